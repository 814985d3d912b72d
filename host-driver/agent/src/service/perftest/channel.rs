//! A run through SENDs, on an RC queue pair that the agent plays through the node's mailbox.
//!
//! The two sides take turns, and every message is one packet. So one PSN each way is all its state.

use std::time::Duration;

use dpu_abi::wire::{AckKind, Aeth, Opcode};
use hdl_gen::U;

use super::Run;
use crate::service::Service;
use crate::service::cm::packet::{Packet, Path, bytes_of, split};
use crate::{AnyAgent, QueuePair};

/// The connection manager finds a peer that has gone, so an answer is repeated without a limit.
const RESEND_INTERVAL: Duration = Duration::from_millis(250);

pub struct Channel {
    /// One that the node has lent.
    pub number: u32,
    pub run: Run,
    path: Path,
    peer_qp: u32,
    /// The PSNs of the first message and of its answer.
    first_psns: (u32, u32),
    /// The latest answer until it is acknowledged, and when it is next sent.
    unacknowledged: Option<(Vec<u8>, Duration)>,
}

impl Channel {
    pub fn new(number: u32, path: Path, settings: &QueuePair, run: Run) -> Self {
        let (peer_qp, first_psns) = (settings.peer_qp, (settings.recv_psn, settings.send_psn));
        Self { number, run, path, peer_qp, first_psns, unacknowledged: None }
    }

    /// Takes a packet, if one has come, and sends what is due. An error ends the run.
    pub fn serve(
        &mut self,
        packet: Option<&Packet>,
        service: &mut Service,
        agent: &mut AnyAgent,
    ) -> Result<(), String> {
        match packet {
            Some(packet) if packet.opcode == Opcode::SendOnly => {
                self.receive(packet, service, agent)?
            }
            Some(packet) if packet.psn == self.latest(self.first_psns.1) => {
                let is_ack = split::<Aeth>(packet.body).is_some_and(|it| it.0.kind == AckKind::Ack);
                self.unacknowledged.take_if(|_| is_ack);
            }
            _ => {}
        }
        let psn = self.latest(self.first_psns.1);
        if let Some((answer, due)) = self.unacknowledged.as_mut().filter(|it| it.1 <= service.now) {
            *due = service.now + RESEND_INTERVAL;
            self.path.send(agent, Opcode::SendOnly, self.peer_qp, psn, answer);
        }
        Ok(())
    }

    fn receive(
        &mut self,
        packet: &Packet,
        service: &mut Service,
        agent: &mut AnyAgent,
    ) -> Result<(), String> {
        let expected = U::wrapping(self.latest(self.first_psns.0).get() + 1);
        if packet.psn == expected
            && let Some(answer) = self.run.answer(packet.body, service, agent)?
        {
            self.unacknowledged = Some((answer, service.now));
        }
        // A message that is not acknowledged comes again.
        if self.run.answered > 0 && packet.psn == self.latest(self.first_psns.0) {
            let (kind, code) = (AckKind::Ack, U::new(Aeth::NO_CREDITS.into()));
            let message_number = U::wrapping(self.run.answered as u128);
            let aeth = bytes_of(&Aeth { reserved: false, kind, code, message_number });
            self.path.send(agent, Opcode::Acknowledge, self.peer_qp, packet.psn, &aeth);
        }
        Ok(())
    }

    /// The PSN of the latest message or answer, given that of the first.
    fn latest(&self, first: u32) -> U<24> {
        U::wrapping((u128::from(first) + self.run.answered as u128).wrapping_sub(1))
    }
}
