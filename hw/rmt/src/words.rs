//! Moving and adding 16-bit words. The first byte on the wire is in the lowest bits.

use hdl_gen::packet::BEAT_BYTES;
use hdl_gen::prelude::*;

use crate::choose::{digits, one_of};

pub const WORD_BITS: usize = 16;
/// The words, or *lanes*, of a beat.
pub const LANES: usize = BEAT_BYTES / 2;
pub const LANE_BITS: usize = index_width(LANES);

/// The `count` words of `data` from word `at` on, with zeros beyond its end. The coarsest step comes
/// first, so that each has fewer words to move than the last.
pub fn words_at(data: UInt, at: UInt, count: usize) -> UInt {
    digits(at).into_iter().rev().fold(data, |data, (digit, weight)| {
        let kept = WORD_BITS * (count + weight - 1);
        one_of(digit, |steps| (data >> (WORD_BITS * weight * steps)).resize(kept))
    })
}

/// `value`, rotated towards its high end by `amount` units of `unit` bits.
pub fn rotate(value: UInt, amount: UInt, unit: usize) -> UInt {
    digits(amount).into_iter().fold(value, |value, (digit, weight)| {
        one_of(digit, |steps| {
            let cut = value.width() - unit * weight * steps;
            concat([value.bits(cut..), value.bits(..cut)])
        })
    })
}

/// One bit for each lane of a beat, set in the lowest `count`.
pub fn lanes_below(count: UInt) -> UInt {
    !(!uint(LANES, 0) << count)
}

/// A beat's worth of bits, which are ones in the `lanes` that are set.
pub fn spread(lanes: UInt) -> UInt {
    concat(lanes.chunks(1).into_iter().map(|lane| lane.repeat(WORD_BITS)))
}

/// The bits of `chosen` where `mask` is set, and of `other` elsewhere.
pub fn blend(mask: UInt, chosen: UInt, other: UInt) -> UInt {
    (chosen & mask) | (other & !mask)
}

/// A beat of zeros with `words` laid into it from `lane` on. It has those that fit if `starts_here`,
/// and those that would spill from the beat before if `started_before`.
pub fn lay(words: UInt, lane: UInt, starts_here: Bool, started_before: Bool) -> UInt {
    let count = words.width() / WORD_BITS;
    lay_turned(turned(words, lane), count, lane, starts_here, started_before)
}

/// The first half of [`lay`]: a pattern that has each of `words` in its lane, if it is repeated.
pub fn turned(words: UInt, lane: UInt) -> UInt {
    let period = (words.width() / WORD_BITS).next_power_of_two();
    rotate(words.widen(WORD_BITS * period), lane.bits(..index_width(period)), WORD_BITS)
}

/// The second half, for `count` words.
pub fn lay_turned(
    turned: UInt,
    count: usize,
    lane: UInt,
    starts_here: Bool,
    started_before: Bool,
) -> UInt {
    let covered = covered_lanes(count, lane, starts_here, started_before);
    turned.repeat(WORD_BITS * LANES / turned.width()) & spread(covered)
}

/// A module of its own, or Yosys repeats some of it for every bit of a lane.
#[module]
fn covered_lanes(count: usize, lane: UInt, starts_here: Bool, started_before: Bool) -> UInt {
    let covered = (!uint(count, 0)).widen(2 * LANES) << lane;
    starts_here.select(covered.bits(..LANES), 0) | started_before.select(covered.bits(LANES..), 0)
}

/// The plain sum of some 16-bit `terms`, at most 64 in all, and of earlier such sums.
pub fn sum(terms: impl IntoIterator<Item = UInt>) -> UInt {
    const BITS: usize = WORD_BITS + 6;
    terms.into_iter().fold(uint(BITS, 0), |sum, term| sum + term.widen(BITS))
}

/// The Internet checksum of the terms of a [`sum`].
pub fn checksum_of(sum: UInt) -> UInt {
    let (low, carries) = (sum.bits(..WORD_BITS).widen(17), sum.bits(WORD_BITS..).widen(17));
    let folded = low + carries;
    !folded.bits(..WORD_BITS).increment_if(folded.top_bit())
}
