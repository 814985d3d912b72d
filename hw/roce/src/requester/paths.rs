//! What each QP has learnt about the path to its peer.
//!
//! A QP times one packet after another, from its first transmission until it is complete. Each
//! such *round* gives a round trip, and moves the QP's window for READs.

use dpu_abi::engine::{Window, WindowSig};
use hdl_gen::prelude::*;

use super::Psn;
use crate::schedule::precedes;

/// A mean is of use up to half a millisecond. Only the time-out serves a slower peer.
const TICK_BITS: usize = 10;
/// The mean counts eighths of a tick.
const FRACTION_BITS: usize = 3;
/// What an early probe waits beyond two round trips. On a path that has never lost anything, a late
/// answer is more likely an ACK that has not been asked for yet, which can take 20 µs.
const LOSSY_MARGIN: usize = 2;
const CLEAN_MARGIN: usize = 24;
/// From this round trip on, a quarter of each buffer is too little for line rate.
const DISTANT_TICKS: usize = 8;
/// The window grows by a step in four rounds.
const GROWTH_BITS: usize = 2;
/// After a loss, the window is what line rate takes nearby. More READs would only queue at the
/// peer, where they delay its NAKs, and would all be repeated after the next loss.
const STEPS_AFTER_LOSS: usize = 4;

/// One step of a QP in the tracker.
#[derive(Bundle, Clone, Copy)]
pub struct Observation {
    pub opens: bool,
    /// It sends the packet with `sent_psn` for the first time.
    pub sends: bool,
    pub sent_psn: Psn,
    /// The oldest PSN that is not complete.
    pub oldest_psn: Psn,
    /// It goes back because of what its peer has sent, or because of its timer.
    pub finds_gap: bool,
    pub times_out: bool,
    /// A READ response has met congestion.
    pub is_marked: bool,
    pub timeout: U<24>,
}

/// What the tracker and the NoC make use of. All zeros stand for a path of which nothing is known.
#[derive(Bundle, Clone, Copy)]
pub struct Path {
    /// The ticks without progress before an early probe, if that is sooner than the time-out.
    pub patience: U<12>,
    pub probes_early: bool,
    /// No answer to a packet comes in fewer ticks than this.
    pub echo_ticks: U<2>,
    pub window: Window,
}

#[derive(Bundle, Clone, Copy)]
struct Estimate {
    is_timing: bool,
    timed_psn: Psn,
    sent_at: U<20>,
    is_measured: bool,
    mean: U<{ TICK_BITS + FRACTION_BITS }>,
    /// The shortest round trip, up to 15 ticks.
    least: U<4>,
    has_lost: bool,
    /// Whether the present round has seen a mark.
    is_marked: bool,
    /// How far the window is from its widest.
    throttle: U<{ Window::THROTTLE_BITS + GROWTH_BITS }>,
}

/// Gives a QP's path after each of its steps, which are three cycles apart or more. Latency 6.
#[module]
pub fn paths(
    queue_pairs: usize,
    steps: Flow<(UInt, ObservationSig)>,
    now: UInt,
) -> Flow<(UInt, PathSig)> {
    let table = Table::new(Estimate::zeros(), queue_pairs);
    let (mut pipe, (index, seen)) = Pipeline::from_flow(steps);
    let old = pipe.read(table, index);
    meet!(pipe, old, seen);

    let is_answered = old.is_timing & precedes(old.timed_psn, seen.oldest_psn);
    let elapsed = now.resize(old.sent_at.width()) - old.sent_at;
    let ticks =
        elapsed.bits(TICK_BITS..).any().select((1 << TICK_BITS) - 1, elapsed.resize(TICK_BITS));
    step!(pipe, old, is_answered, ticks);

    let (mean, least) = with_sample(old, ticks);
    step!(pipe, old, seen, index, is_answered, mean, least);

    // A gap ends a round without a sample, as the time to repair it says nothing about the path. A
    // time-out does not: if the peer has only become slower, the mean must grow.
    let ends_round = is_answered | seen.finds_gap;
    let new = wire(old);
    new.is_marked.set((old.is_marked | seen.is_marked) & !ends_round);
    new.has_lost.set(old.has_lost | seen.finds_gap | seen.times_out);
    when(is_answered, || {
        (new.is_measured, new.mean, new.least).set((true.constant(), mean, least))
    });
    when(ends_round, || {
        new.is_timing.set(false);
        new.throttle.set(throttle_after_round(old, seen));
    });
    when(seen.sends & !old.is_timing, || {
        new.is_timing.set(true);
        new.timed_psn.set(seen.sent_psn);
        new.sent_at.set(now.resize(old.sent_at.width()));
    });
    let new = seen.opens.select(Estimate::zeros(), new);
    table.write(pipe.fire(), index, new);
    step!(pipe, new);

    let margin = new.has_lost.select(uint(12, LOSSY_MARGIN as u128), CLEAN_MARGIN);
    step!(pipe, new, index, seen, patience = new.mean.bits(FRACTION_BITS - 1..).widen(12) + margin);

    let is_in_range = new.is_measured & !new.mean.top_bit();
    let path = PathSig {
        patience,
        probes_early: is_in_range & patience.widen(24).lt(seen.timeout),
        echo_ticks: new.least.min(3).resize(2),
        window: WindowSig {
            is_distant: is_distant(new),
            throttle: new.throttle.bits(GROWTH_BITS..),
        },
    };
    pipe.flow((index, path))
}

/// The mean and the least round trip after one of `ticks`. The mean rises faster than it falls,
/// since an early probe that is not needed costs more than one that is late.
#[named]
fn with_sample(old: EstimateSig, ticks: UInt) -> (UInt, UInt) {
    let sample = concat([uint(FRACTION_BITS, 0), ticks]);
    let towards = |shift: usize| old.mean - (old.mean >> shift) + (sample >> shift);
    let mean = sample.gt(old.mean).select(towards(2), towards(3));
    let short = ticks.min(15).resize(4);
    old.is_measured.select((mean, short.min(old.least)), (sample, short))
}

fn is_distant(path: EstimateSig) -> Bool {
    path.least.ge(DISTANT_TICKS)
}

/// A mark halves the window, whether or not the peer obeys the CNP that answers it.
#[named]
fn throttle_after_round(old: EstimateSig, seen: ObservationSig) -> UInt {
    let window = !old.throttle;
    let grown = window.increment_if(!window.all());
    let after_loss = is_distant(old).select(window, window.min(STEPS_AFTER_LOSS << GROWTH_BITS));
    !old.is_marked.select(window >> 1, seen.finds_gap.select(after_loss, grown))
}
