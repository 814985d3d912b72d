//! The responder's state of one QP.

use dpu_abi::engine::Tag;
use dpu_abi::registers::{QpCommandSig, ResponderPolicy};
use dpu_abi::sizes::Mtu;
use dpu_abi::wire::AckKind;
use hdl_gen::prelude::*;

use super::ring::Ring;
use super::{Address, Length, Psn};

#[derive(Bundle, Clone, Copy)]
pub struct QueuePair {
    pub is_ready: bool,
    pub number: U<24>,
    pub is_datagram: bool,
    /// The peer's IP address, or on a UD QP the Q_Key.
    pub credential: u32,
    pub mtu: Mtu,
    pub policy: ResponderPolicy,
    pub expected_psn: Psn,
    /// How many messages it has completed.
    pub message_number: U<24>,
    /// The expected PSN has been asked for, so later ones are dropped in silence.
    pub has_asked: bool,
    pub message: Message,
    /// READs and atomics that are yet to be answered, and the PSN after the last of them.
    pub answers: Ring<Answer>,
    pub answers_until: Psn,
    /// The ACK or NAK that is owed once they have been.
    pub owed: Acknowledgement,
    /// The slot of the latest atomic's result, and how many results are saved.
    pub latest_atomic: U<4>,
    pub saved_atomics: U<5>,
    pub receives: Ring<Buffer>,
    /// Whether it waits for a turn to send, and to flush a receive.
    pub awaits_turn: bool,
    pub awaits_flush: bool,
}

/// The SEND or WRITE that has begun and not ended.
#[derive(Bundle, Clone, Copy)]
pub struct Message {
    pub is_open: bool,
    pub is_write: bool,
    pub address: Address,
    /// What a WRITE still lacks, or a SEND's buffer has left.
    pub remaining: Length,
    pub received: u32,
}

/// What is left to send of a READ's or an atomic's response.
#[derive(Bundle, Clone, Copy)]
pub struct Answer {
    pub is_atomic: bool,
    pub has_begun: bool,
    pub psn: Psn,
    pub address: Address,
    pub remaining: Length,
    pub message_number: U<24>,
}

/// An ACK is always for the latest PSN and a NAK for the expected one, so many come down to one.
#[derive(Bundle, Clone, Copy)]
pub struct Acknowledgement {
    pub is_due: bool,
    pub kind: AckKind,
    pub code: U<5>,
}

/// A posted receive.
#[derive(Bundle, Clone, Copy)]
pub struct Buffer {
    pub address: Address,
    pub capacity: Length,
    pub tag: Tag,
}

impl QueuePairSig {
    /// Afresh, with the settings of `command`.
    pub fn opened(self, command: QpCommandSig) -> Self {
        let path = command.path;
        Self {
            is_ready: true.constant(),
            number: path.number,
            is_datagram: path.is_datagram,
            credential: path.is_datagram.select(path.qkey, path.peer_ip),
            mtu: command.policy.mtu,
            policy: command.responder,
            expected_psn: command.recv_psn,
            message_number: self.message_number.zeroed(),
            has_asked: false.constant(),
            message: MessageSig { is_open: false.constant(), ..self.message },
            saved_atomics: self.saved_atomics.zeroed(),
            ..self
        }
    }

    pub fn has_replies(self) -> Bool {
        self.answers.any | self.owed.is_due
    }
}
