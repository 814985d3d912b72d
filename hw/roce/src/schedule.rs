//! Feeds a pipeline that reads a QP's state, and writes it back four cycles later.

use dpu_abi::wire::{ICRC_BYTES, Reth, RoceHeaders};
use hdl_gen::prelude::*;

use crate::congestion::PaceSig;

/// The slack that a queue behind such a pipeline needs, if events start only while it has room.
pub const IN_FLIGHT: usize = 10;

/// Takes the first of `candidates` whose QP had no event in the last two cycles; a `Table` forwards
/// the rest of the way. Each names a QP by its number or index. Gives the cause and the index, and
/// `details` as they were when it was taken. Latency 1, one event a cycle.
#[named]
pub fn most_urgent<C: Variants, T: Signal>(
    candidates: impl IntoIterator<Item = (C, Stream<UInt>)>,
    details: T,
    queue_pairs: usize,
    is_open: Bool,
) -> (Flow<(Enum<C>, UInt)>, T) {
    let latest = Flow::feedback_like(uint(index_width(queue_pairs), 0));
    let recent = [latest, latest.stage()];
    let events = priority(candidates.into_iter().map(|(cause, candidate)| {
        let index = candidate.payload.bits(..index_width(queue_pairs));
        let is_recent = any(recent.map(|other| other.valid & other.payload.eq(index)));
        candidate.pass_when(is_open & !is_recent).with((cause.constant(), index, details))
    }));
    let events = events.into_flow();
    latest.set(events.map(|(_, index, _)| index));
    (events.map(|(cause, index, _)| (cause, index)), events.payload.2)
}

impl PaceSig {
    /// What an event tells congestion control. Every frame is charged as if it had a RETH.
    pub(crate) fn after(
        index: UInt,
        has_sent: Bool,
        payload_bytes: UInt,
        wants_turn: Bool,
    ) -> Self {
        let frame_bytes =
            payload_bytes.resize(16) + (RoceHeaders::BYTES + Reth::BYTES + ICRC_BYTES);
        Self { qp: index.widen(16), frame_bytes: has_sent.select(frame_bytes, 0), wants_turn }
    }
}

/// Whether `psn` is before `other`. PSNs wrap, and those of one QP lie close together.
pub fn precedes(psn: UInt, other: UInt) -> Bool {
    (psn - other).top_bit()
}
