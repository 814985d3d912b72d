//! The registers through which the agent exchanges a few small RoCEv2 packets with peers.
//!
//! *Mail* is whole frames as the engine sees them: without a VLAN tag or a tunnel's headers.

use hdl_gen::packet::BEAT_BYTES;
use hdl_gen::prelude::*;
use hdl_gen::regmap::{Command, Ro, Rw};

/// InfiniBand's QP for management datagrams. Its UD SENDs are always mail.
pub const MANAGEMENT_QP: u32 = 1;
/// The numbers from this one up can be lent to software, with [`LEND_QUEUE_PAIRS`].
pub const FIRST_LENT_QP: u32 = 0xff_ff00;
/// The beats of the longest mail. A management datagram takes six with its ICRC.
pub const MAIL_BEATS: usize = 8;

hdl_gen::registers! {
    /// Whether SEND Only packets and ACKs for the QP numbers from 0xffff00 up are mail, as the UD
    /// SENDs for QP 1 always are.
    pub const LEND_QUEUE_PAIRS: Rw<bool> = Rw::at(0x1500, false);
    /// Whether a beat of mail waits. Frames have passed every check, and end before their pad and
    /// their ICRC.
    pub const MAIL_STATUS: Ro<MailStatus> = Ro::at(0x1504);
    /// Goes on to the next beat of mail.
    pub const NEXT_MAIL: Command<(), ()> = Command::at(0x1508);
    /// The bytes of the beat that waits.
    pub const MAIL_DATA: Ro<[u8; BEAT_BYTES]> = Ro::at(0x1540);
    /// Stores one beat of a frame. A last one sends the frame, whose ICRC is filled in, and is
    /// answered once that has left the mailbox.
    pub const SEND_MAIL: Command<MailBeat, ()> = Command::at(0x1580);
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct MailStatus {
    /// How many of its bytes count.
    pub bytes: U<7>,
    /// Whether it ends its frame.
    pub last: bool,
    pub is_waiting: bool,
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct MailBeat {
    pub data: [u8; BEAT_BYTES],
    /// How many of a last beat's bytes count.
    pub bytes: U<7>,
    pub last: bool,
    /// Its place in the frame.
    pub index: U<3>,
}
