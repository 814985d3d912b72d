//! One posted message: its request packets, and the responses that fit it.

use super::{Outcome, Remote, Violation, Work};
use crate::time::Picos;
use crate::wire::{AtomicEth, Opcode, Packet, Reth};

/// A PSN that does not wrap: the packets since the queue pair was connected.
pub(super) type Position = i64;

pub(super) struct Message {
    pub id: u64,
    pub work: Work,
    /// When it will have been fetched from host memory.
    pub ready_at: Picos,
    pub start: Position,
    pub end: Position,
    /// How many messages came before it, and how many of those were READs or atomics.
    pub number: u64,
    pub fetches_before: u64,
    /// What has come back so far.
    pub outcome: Outcome,
    /// Where a READ was asked for again. The answer may begin anew there.
    pub resumed_at: Vec<Position>,
}

/// Which packet of its message one is.
#[derive(Clone, Copy)]
struct Place {
    is_first: bool,
    is_last: bool,
    offset: usize,
    length: usize,
}

impl Message {
    fn place(&self, position: Position, mtu: usize) -> Place {
        let offset = (position - self.start) as usize * mtu;
        Place {
            is_first: position == self.start,
            is_last: position + 1 == self.end,
            offset,
            length: mtu.min(self.work.length() - offset),
        }
    }

    /// Fills in `blank` as the request at `position`. A READ asks for all from there on.
    pub fn request<'a>(&'a self, position: Position, mtu: usize, blank: Packet<'a>) -> Packet<'a> {
        let Place { is_first, is_last, offset, length } = self.place(position, mtu);
        let rest = |remote: &Remote| {
            let Remote { address, rkey } = remote.at(offset);
            Reth { address, rkey, length: (self.work.length() - offset) as u32 }
        };
        let atomic = |&Remote { address, rkey }, operand, compare| Packet {
            atomic: Some(AtomicEth { address, rkey, operand, compare }),
            ..blank
        };
        // SENDs and WRITEs number their six opcodes alike.
        let carry = |first: Opcode, data: &'a [u8], immediate: Option<u32>, reth| {
            let immediate = immediate.filter(|_| is_last);
            let step = match (is_first, is_last) {
                (true, false) => 0,
                (false, false) => 1,
                (false, true) => 2,
                (true, true) => 4,
            };
            let opcode = Opcode(first.0 + step + u8::from(immediate.is_some()));
            (opcode, Packet { reth, immediate, payload: &data[offset..][..length], ..blank })
        };
        let (opcode, mut packet) = match &self.work {
            Work::Send { data, immediate } => carry(Opcode::SEND_FIRST, data, *immediate, None),
            Work::Write { to, data, immediate } => {
                carry(Opcode::WRITE_FIRST, data, *immediate, is_first.then(|| rest(to)))
            }
            Work::Read { from, .. } => {
                (Opcode::READ_REQUEST, Packet { reth: Some(rest(from)), ..blank })
            }
            Work::FetchAdd { at, add } => (Opcode::FETCH_ADD, atomic(at, *add, 0)),
            Work::CompareSwap { at, compare, swap } => {
                (Opcode::COMPARE_SWAP, atomic(at, *swap, *compare))
            }
        };
        packet.bth.opcode = opcode;
        packet
    }

    /// Whether the packet at `position` is the one that needs a receive at the peer.
    pub fn needs_receive_at(&self, position: Position) -> bool {
        match self.work {
            Work::Send { .. } => position == self.start,
            Work::Write { immediate: Some(_), .. } => position + 1 == self.end,
            _ => false,
        }
    }

    /// Checks that a READ response or an atomic's ACK is the one that belongs at `position`.
    pub fn check(&self, position: Position, mtu: usize, packet: &Packet) -> Result<(), Violation> {
        let opcode = packet.bth.opcode;
        let Place { is_first, is_last, length, .. } = self.place(position, mtu);
        let length = match self.work {
            Work::FetchAdd { .. } | Work::CompareSwap { .. } if opcode == Opcode::ATOMIC_ACK => 0,
            Work::Read { .. } if opcode != Opcode::ATOMIC_ACK => {
                let opens = matches!(opcode, Opcode::READ_FIRST | Opcode::READ_ONLY);
                let closes = matches!(opcode, Opcode::READ_LAST | Opcode::READ_ONLY);
                if closes != is_last || (opens != is_first && !self.resumed_at.contains(&position))
                {
                    return Err(Violation::ResponseOpcode);
                }
                length
            }
            _ => return Err(Violation::ResponseOpcode),
        };
        if packet.payload.len() == length { Ok(()) } else { Err(Violation::ResponseLength) }
    }

    /// Keeps what the next response in order carries.
    pub fn absorb(&mut self, packet: &Packet) {
        match (&mut self.outcome, packet.original) {
            (outcome, Some(original)) => *outcome = Outcome::Original(original),
            (Outcome::Data(data), None) => data.extend_from_slice(packet.payload),
            (outcome, None) => *outcome = Outcome::Data(packet.payload.to_vec()),
        }
    }
}
