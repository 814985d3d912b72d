//! Finds the QPs whose deadline has passed.

use dpu_abi::registers::{Deadline, DeadlineSig};
use dpu_abi::sizes::Sizes;
use hdl_gen::prelude::*;

const DISARMED: Deadline = Deadline { time: 0, armed: false };

/// Whether the time base has reached `time`. It wraps, so deadlines lie within half its range.
pub fn has_reached(now: UInt, time: UInt) -> Bool {
    !(now - time).top_bit()
}

/// Looks at one QP's deadline each cycle, round and round, so an expiry is up to one cycle a QP
/// late. It is named in every round until the tracker moves the deadline. Also gives the earliest
/// deadline of the latest round.
#[module]
pub fn timers(
    sizes: &Sizes,
    updates: Flow<(UInt, DeadlineSig)>,
    now: UInt,
) -> (Stream<UInt>, DeadlineSig) {
    let queue_pairs = sizes.queue_pairs as usize;
    let deadlines = Table::new(DISARMED, queue_pairs);
    deadlines.write(updates.valid, updates.payload.0, updates.payload.1);

    let scan = wrapping_count(queue_pairs, true.constant());
    let (mut pipe, qp) = Pipeline::from_flow(Flow::new(deadlines.ready(), scan));
    let deadline = pipe.read(deadlines, qp);
    meet!(pipe, deadline, qp);

    let (earliest_so_far, earliest) = (reg(DISARMED), reg(DISARMED));
    let is_earlier = !earliest_so_far.armed | has_reached(earliest_so_far.time, deadline.time);
    when(pipe.valid(), || {
        earliest_so_far.set_when(qp.eq(0) | (deadline.armed & is_earlier), deadline);
        earliest.set_when(qp.eq(0), earliest_so_far);
    });

    // An expiry that finds the queue full is found again in the next round.
    let due = pipe.flow(qp.widen(16)).filter(deadline.armed & has_reached(now, deadline.time));
    let expired = due.stage().queue_or_drop(16, 2);
    (expired, earliest)
}
