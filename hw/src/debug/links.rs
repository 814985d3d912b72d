//! Which links are stalled, and whether each accelerator still moves.

use dpu_abi::debug::{ActivitySig, STALL_CYCLES};
use hdl_gen::prelude::*;

use super::AcceleratorTaps;

/// Holds in one of every [`STALL_CYCLES`] cycles. All links share it, so none needs a counter.
#[named]
pub fn period_ends() -> Bool {
    let cycle = counter(STALL_CYCLES);
    cycle.set(cycle + 1);
    cycle.all().delayed()
}

/// The bits of `waiting` that have held throughout a whole period, and ever since.
#[named]
pub fn stalled(waiting: UInt, period_ends: Bool) -> UInt {
    let none = waiting.zeroed();
    let (waited, in_this_period, stalled) = (reg(none), reg(none), reg(none));
    waited.set(waiting);
    in_this_period.set(period_ends.select(waited, in_this_period & waited));
    stalled.set(period_ends.select(in_this_period, stalled) & waited);
    stalled
}

/// Follows an accelerator, whose inbox gets a beat whenever `gets_input` holds.
#[named]
pub fn activity(
    taps: AcceleratorTaps,
    gets_input: Bool,
    period_ends: Bool,
    now: UInt,
) -> ActivitySig {
    let (takes_input, moves) = (taps.takes_input.delayed(), taps.moves.delayed());
    let (moved_at, inbox_beats) = (reg(0_u32), reg(U::<24>::ZERO));
    moved_at.set_when(takes_input | moves, now);
    inbox_beats.set_when(gets_input & !takes_input, inbox_beats + 1);
    inbox_beats.set_when(takes_input & !gets_input, inbox_beats - 1);
    ActivitySig {
        moved_at,
        inbox_beats,
        stalled_links: stalled(taps.waiting, period_ends).widen(8),
    }
}
