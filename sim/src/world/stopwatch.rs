//! Times plain RC requests, at the node's port.

use std::collections::{HashMap, VecDeque};
use std::net::Ipv4Addr;

use super::report::{Latency, Samples};
use crate::network::Direction;
use crate::time::Picos;
use crate::wire::{Aeth, Body, Frame, Opcode, Packet, Psn};

#[derive(Default)]
pub struct Stopwatch {
    /// The node's queue pair, by its peer's address and number.
    partners: HashMap<(Ipv4Addr, u32), u32>,
    /// For each of the node's queue pairs, the packets that end a request, and when they arrived.
    unanswered: HashMap<u32, VecDeque<(Psn, Picos)>>,
    samples: Samples,
}

impl Stopwatch {
    pub fn watch(&mut self, node_qpn: u32, client: Ipv4Addr, client_qpn: u32) {
        self.partners.insert((client, client_qpn), node_qpn);
    }

    /// Notes a frame whose first bit passes the port at `time`.
    pub fn see(&mut self, direction: Direction, time: Picos, frame: &[u8]) {
        let Ok(Frame { body: Body::Roce(ip, packet), .. }) = Frame::parse(frame) else { return };
        match (direction, self.partners.get(&(ip.destination, packet.bth.qpn))) {
            (Direction::ToNode, _) => self.request(time, &packet),
            (Direction::FromNode, Some(&qpn)) => self.response(qpn, time, &packet),
            (Direction::FromNode, None) => {}
        }
    }

    fn request(&mut self, time: Picos, Packet { bth, .. }: &Packet) {
        let unanswered = self.unanswered.entry(bth.qpn).or_default();
        // A resend starts the clock again, for itself and for all that will follow it.
        while unanswered.pop_back_if(|(psn, _)| !psn.is_before(bth.psn)).is_some() {}
        if matches!(bth.opcode, Opcode::WRITE_LAST | Opcode::WRITE_ONLY | Opcode::READ_REQUEST) {
            unanswered.push_back((bth.psn, time));
        }
    }

    fn response(&mut self, qpn: u32, time: Picos, Packet { bth, aeth, .. }: &Packet) {
        if !bth.opcode.is_response() || aeth.is_some_and(|aeth| aeth.syndrome > Aeth::ACK) {
            return;
        }
        let unanswered = self.unanswered.entry(qpn).or_default();
        let is_answered = |it: &mut (Psn, Picos)| !bth.psn.is_before(it.0) && it.1 <= time;
        while let Some((_, arrived)) = unanswered.pop_front_if(is_answered) {
            self.samples.add(time - arrived);
        }
    }

    pub fn latency(&self) -> Option<Latency> {
        self.samples.latency()
    }
}
