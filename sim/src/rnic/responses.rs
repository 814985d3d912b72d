//! What an RC responder owes its peer, in PSN order.

use std::collections::VecDeque;

use crate::time::Picos;
use crate::wire::{Aeth, Opcode, Psn, Reth};

/// An ACK or NAK, the answer to an atomic, or the unsent rest of the answer to a READ.
#[derive(Clone, Copy)]
pub(super) struct Response {
    pub ready_at: Picos,
    /// The PSN of its next packet.
    pub psn: Psn,
    pub aeth: Aeth,
    pub read: Option<ReadCursor>,
    /// What an atomic found.
    pub original: Option<u64>,
}

/// How far the answer to a READ has come.
#[derive(Clone, Copy)]
pub(super) struct ReadCursor {
    /// The first PSN of the original request, which identifies the READ.
    pub origin: Psn,
    pub unsent: Reth,
    /// Whether the next packet is a First or an Only.
    pub opens: bool,
}

impl ReadCursor {
    /// Moves past one packet, and returns its opcode and the bytes that it carries.
    pub fn step(&mut self, mtu: u32) -> (Opcode, Reth) {
        let carried = Reth { length: self.unsent.length.min(mtu), ..self.unsent };
        self.unsent = skip(self.unsent, carried.length);
        let opcode = match (std::mem::take(&mut self.opens), self.unsent.length == 0) {
            (true, true) => Opcode::READ_ONLY,
            (true, false) => Opcode::READ_FIRST,
            (false, false) => Opcode::READ_MIDDLE,
            (false, true) => Opcode::READ_LAST,
        };
        (opcode, carried)
    }
}

/// What is left of `reth` after its first `bytes`.
pub(super) fn skip(reth: Reth, bytes: u32) -> Reth {
    Reth { address: reth.address.wrapping_add(bytes.into()), length: reth.length - bytes, ..reth }
}

/// Abandons what is unsent of the READ that began at `origin`, and every response after it.
/// Returns whether a sequence NAK was among them.
pub(super) fn rewind(responses: &mut VecDeque<Response>, origin: Psn) -> bool {
    let mut lost_nak = false;
    responses.retain(|response| {
        let is_earlier = response.psn.is_before(origin);
        lost_nak |= !is_earlier && response.aeth.syndrome == Aeth::NAK_SEQUENCE;
        is_earlier
    });
    lost_nak
}
