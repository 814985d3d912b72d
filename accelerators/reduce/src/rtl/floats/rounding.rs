//! Makes a float of a finished sum, in three steps that lose nothing but the last.
//!
//! Every sum is divided: by the number of members for an average, and otherwise by 1.

use dpu_reduce_host::abi::{BIN_BITS, MAX_MEMBERS};
use hdl_gen::prelude::*;

use super::bins::{Bin, IN_BIN, ReachSig, SumSig};
use super::{Float, one_of_four};

/// The most by which a divisor's logarithm, rounded up, can lower an exponent.
const DIVISOR_BITS: usize = index_width(MAX_MEMBERS);
/// The mantissa of an `f32` and a bit to round by, with all that a division takes away.
const DIVIDEND_BITS: usize = 24 + 1 + DIVISOR_BITS;
const EXPONENT_BITS: usize = 9;

/// A number from 1 to 64, as 2 to the power of `shift`, divided by a fraction from 1 to under 2.
#[derive(Bundle, Clone, Copy)]
pub struct Divisor {
    pub shift: U<3>,
    /// The fraction, in units of 2⁻³¹ and rounded up.
    pub reciprocal: u32,
}

/// The divisor that is one more than `last_rank`.
pub fn divisor(last_rank: UInt) -> DivisorSig {
    let of = |count: u64| {
        let shift = count.next_power_of_two().ilog2();
        let reciprocal = (1_u64 << (DIVIDEND_BITS as u32 + shift)).div_ceil(count) as u32;
        Divisor { shift: U::new(shift.into()), reciprocal }
    };
    Rom::new((1..=MAX_MEMBERS as u64).map(of)).at(last_rank)
}

/// A number on its way to being rounded.
#[derive(Clone, Copy, Signal)]
pub struct Number {
    is_negative: Bool,
    digits: UInt,
    /// Whether it has any bit below those.
    is_inexact: Bool,
    /// How many more places the digits could move up, before the result would be subnormal.
    room: UInt,
    reach: ReachSig,
}

/// Takes one of two sums, and gives its leading bits, with the exponent lowered by `shift`. The sums
/// may come straight from a memory. Latency 6, full rate.
#[module]
pub fn reduce_normalise(orders: Flow<(Bool, UInt)>, sums: [SumSig; 2]) -> Number {
    let (mut pipe, (is_high, shift)) = Pipeline::from_flow(orders);
    let reach: ReachSig = is_high.select(sums[1].reach, sums[0].reach);
    let [[a, b], [c, d]] = sums.map(|it| [concat([it.odd, it.even]), concat([it.even, it.odd])]);
    let bins = one_of_four(concat([reach.top.bits(..1), is_high.pack()]), [a, b, c, d]);
    let (lower, upper) = (bins.bits(..Bin::WIDTH), bins.bits(Bin::WIDTH..));
    step!(pipe, lower, upper, reach, shift);

    let carries = lower.bits(BIN_BITS..).signed().widen(Bin::WIDTH).pack();
    let total = concat([lower.bits(..BIN_BITS), upper + carries]);
    let (is_negative, digits) = (total.top_bit(), total.bits(..total.width() - 1));
    let digits = (digits ^ is_negative.pack().repeat(digits.width())).increment_if(is_negative);
    // The top bin's lowest bit has the exponent 32 × `top`, and the least normal one is 1.
    let above_bin = uint(EXPONENT_BITS, (Bin::WIDTH - 3) as u128) - shift.widen(EXPONENT_BITS);
    let room = concat([uint(IN_BIN, 0), reach.top]).widen(EXPONENT_BITS) + above_bin;
    step!(pipe, number = Number { is_negative, digits, is_inexact: false.constant(), room, reach });

    step!(pipe, number, groups = leading_zeros(number, 16, 4));
    step!(pipe, number = move_up(number, 16, groups), groups = leading_zeros(number, 4, 3));
    step!(pipe, number = move_up(number, 4, groups), groups = leading_zeros(number, 1, 3));
    step!(pipe, number = move_up(number, 1, groups));
    number
}

/// How many groups of `places` zeros, up to `most`, lead the digits and have room to go.
#[named]
fn leading_zeros(Number { digits, room, .. }: Number, places: usize, most: usize) -> UInt {
    let count = |groups: usize| uint(index_width(most + 1), groups as u128);
    (1..=most).fold(count(0), |fewer, groups| {
        let are_zero = !digits.bits(digits.width() - groups * places..).any();
        (are_zero & room.bits(index_width(places)..).ge(groups)).select(count(groups), fewer)
    })
}

/// Drops so many `groups` of `places` leading zeros, and keeps the digits that may still matter.
#[named]
fn move_up(number: Number, places: usize, groups: UInt) -> Number {
    let cut = number.digits.width() - (DIVIDEND_BITS + places - 1);
    let moved = |groups: usize| number.digits << (groups * places);
    let by_few = one_of_four(groups.bits(..2), [0, 1, 2, 3].map(|it| moved(it).bits(cut..)));
    // With four groups, that has chosen nothing but zeros.
    let digits = by_few | groups.bits(2..).any().select(moved(4).bits(cut..), 0);
    let loses_bits = groups.choose(&[0, 1, 2, 3].map(|it| moved(it).bits(..cut).any()));
    let room = number.room - (groups.widen(EXPONENT_BITS) << index_width(places));
    Number { digits, is_inexact: number.is_inexact | loses_bits, room, ..number }
}

/// Multiplies the digits by a [`Divisor::reciprocal`]. Latency 2, full rate.
///
/// The reciprocal's excess adds less than 1 to the result, and a remainder of the true division adds
/// at least 1. So all but its lowest six bits are the true quotient, and those are zero just if that
/// is exact.
#[module]
pub fn reduce_divide(numbers: Flow<(Number, UInt)>) -> Number {
    let (mut pipe, (number, reciprocal)) = Pipeline::from_flow(numbers);
    // Each product of halves fits one DSP.
    let halves = |factor: UInt| [factor.bits(..16), factor.bits(16..)].map(|it| it.widen(32));
    let ([a, b], [c, d]) = (halves(number.digits), halves(reciprocal));
    step!(pipe, outer = concat([(a * c).bits(16..), b * d]), inner = [a * d, b * c]);

    let product = outer + (inner[0].widen(33) + inner[1].widen(33)).widen(outer.width());
    let digits = product.bits(DIVIDEND_BITS - 16..).bits(..=DIVIDEND_BITS);
    let number = pipe.get(number);
    step!(pipe, quotient = Number { digits, ..number });
    quotient
}

/// Rounds a quotient to nearest even. A narrow float enters the high half of the result, and moves
/// the one before it to the low half. Latency 3, full rate.
#[module]
pub fn reduce_round(quotients: Flow<(Number, Enum<Float>)>) -> UInt {
    let (mut pipe, (Number { is_negative, digits, is_inexact, room, reach }, float)) =
        Pipeline::from_flow(quotients);
    let (is_large, is_normal) = (digits.top_bit(), digits.bits(DIVIDEND_BITS - 1..).any());
    let fraction = is_large.select(digits.bits(..DIVIDEND_BITS), digits.bits(..DIVIDEND_BITS) << 1);
    let exponent = is_normal.select((room + 1).increment_if(is_large), 0);
    step!(pipe, fraction, exponent, is_inexact, float);

    // All formats keep their fraction where `f32` has it.
    let below = DIVIDEND_BITS - 23;
    let increment = |fraction_bits: usize| {
        let last = DIVIDEND_BITS - fraction_bits;
        let breaks_tie = fraction.bit(last) | fraction.bits(..last - 1).any() | is_inexact;
        (fraction.bit(last - 1) & breaks_tie).pack().widen(23 + EXPONENT_BITS) << (last - below)
    };
    let increment = float.pack().choose(&[23, 7, 10].map(increment));
    let rounded = concat([fraction.bits(below..), exponent]) + increment;
    step!(pipe, rounded, is_negative, reach, float);

    let (fraction, exponent, is_f16) =
        (rounded.bits(..23), rounded.bits(23..), float.eq(Float::F16));
    let overflows: Bool = is_f16.select(exponent.ge(31), exponent.ge(255));
    let is_nan = reach.is_special & reach.top.bits(..2).all();
    let is_negative: Bool = reach.is_special.select(!reach.top.bit(0), is_negative);
    let infinity_or_nan = concat([uint(22, 0), is_nan.pack(), uint(8, 0xff)]);
    let bits: UInt = (reach.is_special | overflows)
        .select(infinity_or_nan, concat([fraction, exponent.bits(..8)]));
    let high = concat([is_f16.select(bits.bits(13..28), bits.bits(16..)), is_negative.pack()]);
    let high = high.any_stage().sample(pipe.fire().any_stage());
    let low: UInt = float.eq(Float::F32).select(bits.bits(..16), high);
    concat([low.any_stage().sample(pipe.fire().any_stage()), high])
}
