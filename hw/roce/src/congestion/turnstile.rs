//! One side's queue of turns.

use hdl_gen::prelude::*;

use super::PaceSig;

/// More than the accounts can have under way.
const RELEASES_IN_FLIGHT: usize = 6;

/// Whether a QP is limited from now on.
#[derive(Bundle, Clone, Copy)]
pub struct Limit {
    pub qp: u16,
    pub is_limited: bool,
}

#[derive(Interface)]
pub struct Turnstile {
    pub turns: Stream<UInt>,
    /// The paces of limited QPs, whose turns must come back as releases.
    pub limited: Stream<PaceSig>,
    /// Whether the accounts may start on something that could release a turn.
    pub has_room: Bool,
}

/// Queues a QP's turn at once, unless the QP is limited. Latency 4, one pace a cycle.
#[module]
pub fn turnstile(
    queue_pairs: usize,
    paces: Flow<PaceSig>,
    limits: Flow<LimitSig>,
    releases: Flow<UInt>,
) -> Turnstile {
    // Reset need not clear these: opening a QP does, and the accounts have the last word anyway.
    let flags = Ram::<bool>::new(queue_pairs);
    flags.write(limits.valid, flags.wrap(limits.payload.qp), limits.payload.is_limited);
    let is_limited = flags.read(paces.valid, flags.wrap(paces.payload.qp));
    let paces = paces.map(|pace| (flags.wrap(pace.qp), pace.frame_bytes, pace.wants_turn)).stage();
    let (qp, _, wants_turn) = paces.payload;

    // A QP can have two paces waiting: one for its last frame, and one for its next turn.
    let limited = paces.filter(is_limited).stage().queue(2 * queue_pairs);
    let limited = limited.map(|(qp, frame_bytes, wants_turn)| PaceSig {
        qp: qp.widen(16),
        frame_bytes,
        wants_turn,
    });

    let is_direct = paces.valid & wants_turn & !is_limited;
    let releases = releases.map(|qp| flags.wrap(qp));
    let (released, has_room) = releases.queue_with_slack(16, RELEASES_IN_FLIGHT);
    let (is_released, released_qp) = released.skid().accept_when(!is_direct);
    let granted = Flow::new(is_direct | is_released, is_direct.select(qp, released_qp));
    let turns = granted.queue(queue_pairs).map(|qp| qp.widen(16));
    Turnstile { turns, limited, has_room }
}
