//! A running sum of floats that no order can change.
//!
//! The range of `f32` is cut into *bins* of 32 bits, with fixed edges. A term's bits lie in two
//! neighbouring bins at most. A sum keeps the highest bin that any term has reached, and the one
//! below, each as an integer with room for every member's carries. No carry passes between them, so
//! a bin holds the same whether the lower ones were dropped early or late.
//!
//! Even bins use one integer and odd bins the other. So when the sum rises, nothing has to move.

use dpu_reduce_host::abi::{BIN_BITS, MAX_MEMBERS};
use hdl_gen::prelude::*;

use super::{Float, one_of_four};

/// The width of a bit's place in its bin.
pub const IN_BIN: usize = index_width(BIN_BITS);
/// A bin with its carries and its sign.
pub type Bin = U<{ BIN_BITS + index_width(MAX_MEMBERS) + 1 }>;

/// How high a term or a sum reaches.
#[derive(Bundle, Clone, Copy)]
pub struct Reach {
    /// Its highest bin, or else the signs of its infinities: bit 0 for plus, and bit 1 for minus. A
    /// NaN has both. Sharing these bits saves two UltraRAMs.
    pub top: U<{ 8 - IN_BIN }>,
    pub is_special: bool,
}

#[derive(Bundle, Clone, Copy)]
pub struct Sum {
    pub even: Bin,
    pub odd: Bin,
    pub reach: Reach,
}

/// A float of any format, as `f32` has it. The exponent of an `f16` keeps its own bias, which puts
/// them all in bin 0, and makes their sums exact.
#[derive(Clone, Copy, Signal)]
struct Term {
    is_negative: Bool,
    /// With its leading bit.
    mantissa: UInt,
    /// The place of that bit in the odd bin and the even one together.
    place: UInt,
    reach: ReachSig,
}

/// Adds a float of 16 or 32 bits to the sum that is `held` a cycle later, unless it is the first. A
/// narrow one among 32 bits has the high half. Latency 3, full rate.
#[module]
pub fn reduce_bins(terms: Flow<(UInt, Enum<Float>, Bool)>, held: SumSig) -> SumSig {
    let (mut pipe, (bits, float, is_first)) = Pipeline::from_flow(terms);
    step!(pipe, is_first, term = unpack(bits, float));

    let before = is_first.select(Reach::zeros(), held.reach);
    let (digits, bins) = (spread(term).chunks(BIN_BITS), [held.even, held.odd]);
    let kept = [0, 1].map(|parity| {
        let is_kept = !is_first & reduce_survives(parity, held.reach.top, term.reach.top);
        is_kept.select(bins[parity], 0)
    });
    let added = [0, 1].map(|parity| {
        (is_first | reduce_survives(parity, term.reach.top, held.reach.top))
            .select(digits[parity], 0)
    });
    step!(pipe, kept, added, is_negative = term.is_negative, reach = higher(before, term.reach));

    let [even, odd] = [0, 1].map(|parity| add(kept[parity], added[parity], is_negative));
    step!(pipe, sum = SumSig { even, odd, reach });
    sum
}

#[named]
fn unpack(bits: UInt, float: Enum<Float>) -> Term {
    let (low, high) = (bits.bits(..bits.width() - 16), bits.bits(bits.width() - 16..));
    let (is_negative, is_f16) = (high.top_bit(), float.eq(Float::F16));
    let exponent = is_f16.select(high.bits(10..15).widen(8), high.bits(7..15));
    let width = (low.width() + 7).max(10);
    let aligned = |fraction: UInt| concat([uint(width - fraction.width(), 0), fraction]);
    let of_bf16 = concat([float.eq(Float::F32).select(low, 0), high.bits(..7)]);
    let fraction: UInt = is_f16.select(aligned(high.bits(..10)), aligned(of_bf16));

    let (is_normal, is_special) =
        (exponent.any(), is_f16.select(high.bits(10..15).all(), exponent.all()));
    let signs = concat([!is_negative, is_negative].map(|it| (it | fraction.any()).pack()));
    let top = is_special.select(signs.widen(8 - IN_BIN), exponent.bits(IN_BIN..));
    Term {
        is_negative,
        mantissa: concat([fraction, is_normal.pack()]),
        place: exponent.bits(..=IN_BIN) | (!is_normal).pack().widen(IN_BIN + 1),
        reach: ReachSig { top, is_special },
    }
}

/// The term's bits in the even bin, and then those in the odd one.
#[named]
fn spread(Term { mantissa, place, .. }: Term) -> UInt {
    const RING: usize = 2 * BIN_BITS;
    let shift = |bits: UInt, by: UInt, places: usize| {
        one_of_four(
            by,
            [0, 1, 2, 3].map(|it| bits.widen(bits.width() + 3 * places) << (it * places)),
        )
    };
    let shifted = shift(shift(mantissa, place.bits(..2), 1), place.bits(2..4), 4).widen(RING);
    let turned = [0, 16, 32, 48].map(|places| {
        let cut = (RING + mantissa.width() - 1 - places) % RING;
        concat([shifted.bits(cut..), shifted.bits(..cut)])
    });
    place.bits(4..).choose(&turned)
}

/// Whether the bin of that `parity`, of `own` and the one below, is at most one below `other`. As a
/// table in a module of its own, it takes one LUT.
#[module]
fn reduce_survives(parity: usize, own: UInt, other: UInt) -> Bool {
    let tops = 1_usize << own.width();
    let rule = |(own, other): (usize, usize)| own + usize::from(own % 2 == parity) >= other;
    let table = (0..tops * tops).map(|both| u128::from(rule((both % tops, both / tops))) << both);
    (uint(tops * tops, table.sum()) >> concat([own, other])).bit(0)
}

#[named]
fn higher(one: ReachSig, other: ReachSig) -> ReachSig {
    let signs = |it: ReachSig| -> UInt { it.is_special.select(it.top, 0) };
    let is_special = one.is_special | other.is_special;
    ReachSig {
        top: is_special.select(signs(one) | signs(other), one.top.max(other.top)),
        is_special,
    }
}

/// One adder for both signs, whose lowest bit makes the carry.
fn add(bin: UInt, digits: UInt, is_negative: Bool) -> UInt {
    let (sign, digits) = (is_negative.pack(), digits.widen(Bin::WIDTH));
    (concat([uint(1, 1), bin]) + concat([sign, digits ^ sign.repeat(Bin::WIDTH)])).bits(1..)
}
