//! Visits every limited QP once a tick.

use hdl_gen::prelude::*;

use super::rate_law::{RateStateSig, VisitSig};

/// Keeps the `listed` QPs and their states in a queue, and lets all of them out in each round, one
/// a cycle. Those that stay limited come back as `returns`.
///
/// A round that is late stands for 2, 4 or 8 ticks. Time beyond that is lost, as in a jump of the
/// time base or with over 2,000 limited QPs, which makes the QPs slower and never faster.
#[module]
pub fn rounds(
    queue_pairs: usize,
    returns: Flow<(UInt, RateStateSig)>,
    listed: UInt,
    now: UInt,
) -> Stream<VisitSig> {
    let ring = returns.map(|(qp, state)| (qp.bits(..index_width(queue_pairs)), state));
    let (in_round, unvisited, ticks_log2) = (reg(false), reg(listed.zeroed()), reg(uint(2, 0)));
    let due = ring.queue(queue_pairs).pass_when(in_round);
    let stored = Occupancy::new(queue_pairs).track(returns.valid, due.fire()).count;
    when(due.fire(), || {
        unvisited.set(unvisited - 1);
        in_round.set(unvisited.ne(1));
    });

    // The lag is a cycle old, but no round is that short.
    let (served_until, lag) = (reg(0_u32), reg(0_u32));
    lag.set(now - served_until);
    let is_far_behind = lag.bits(4..).any();
    let span_log2 = (is_far_behind | lag.bit(3))
        .select(3, lag.bit(2).select(2, lag.bit(1).select(1, uint(2, 0))));
    let starts = reg(false);
    starts.set(!starts & !in_round & listed.any() & stored.eq(listed) & lag.any());
    when(starts, || {
        in_round.set(true);
        unvisited.set(stored);
        ticks_log2.set(span_log2);
        served_until.set(is_far_behind.select(now, served_until + (uint(32, 1) << span_log2)));
    });
    served_until.set_when(!listed.any(), now);
    due.map(|(qp, state)| VisitSig { qp: qp.widen(16), ticks_log2, state }).cut()
}
