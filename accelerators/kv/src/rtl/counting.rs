//! Increments and decrements. A counter is decimal text, as in memcached, so they work on its digits.

use dpu_kv_host::abi::DIGITS;
use hdl_gen::prelude::*;

use crate::rtl::item::Value;

const DIGIT_BITS: usize = 4;
/// The high half of every digit's character.
const DIGIT_ZONE: u128 = b'0' as u128 >> DIGIT_BITS;
const LENGTH_BITS: usize = index_width(DIGITS + 1);

/// Gives the new value for each pair of a value and an amount, and whether both were numbers. An
/// increment wraps around at 2^64, and a decrement stops at zero. The result stays until the next.
#[module]
pub fn kv_counting(sums: Flow<(Value, UInt, Bool)>) -> Flow<(Value, Bool)> {
    let (mut pipe, (value, amount, counts_down)) = Pipeline::from_flow(sums);
    let length = value.length.resize(LENGTH_BITS);
    let (held, is_text) = digits_of(value.bytes, length);
    let (amount, is_amount) = digits_of(amount, uint(LENGTH_BITS, DIGITS as u128));
    let has_length = value.length.any() & value.length.le(DIGITS) & !value.is_paged;
    step!(pipe, held, amount, counts_down, is_text = is_text & is_amount & has_length);

    let largest = decimal(u64::MAX.into());
    let is_number = is_text & held.le(largest) & amount.le(largest);
    let complement =
        concat(amount.chunks(DIGIT_BITS).into_iter().map(|it| uint(DIGIT_BITS, 9) - it));
    let (total, carries) =
        add(&mut pipe, held, counts_down.select(complement, amount), counts_down);
    step!(pipe, total, carries);

    let less_two_to_64 = decimal(10_u128.pow(DIGITS as u32) - (1 << u64::BITS));
    let (wrapped, wraps) = add(&mut pipe, total, less_two_to_64, false.constant());
    meet!(pipe, wrapped, wraps, total, carries, counts_down);

    let (up, down) = ((carries | wraps).select(wrapped, total), carries.select(total, 0));
    step!(pipe, digits = counts_down.select(down, up));

    let lengths = digits.chunks(DIGIT_BITS).into_iter().zip(1..);
    let length =
        one_hot_select(lengths.map(|(digit, length)| (digit.any(), uint(LENGTH_BITS, length))));
    step!(pipe, digits, length);

    let from_the_top =
        (digits << in_digits(uint(LENGTH_BITS, DIGITS as u128) - length)).chunks(DIGIT_BITS);
    let text = from_the_top.into_iter().rev().flat_map(|it| [it, uint(DIGIT_BITS, DIGIT_ZONE)]);
    step!(pipe, value = Value::inline(concat(text), length), is_number);
    pipe.flow((value, is_number))
}

/// The digits of the first `length` characters of `text`, lowest first, and whether all are digits.
#[named]
fn digits_of(text: UInt, length: UInt) -> (UInt, Bool) {
    let characters = text.bytes(..DIGITS).chunks(8);
    let is_digit = |it: UInt| it.bits(DIGIT_BITS..).eq(DIGIT_ZONE) & it.bits(..DIGIT_BITS).le(9);
    let is_text = all(characters.iter().enumerate().map(|(at, &it)| length.le(at) | is_digit(it)));
    let from_the_top = concat(characters.iter().rev().map(|it| it.bits(..DIGIT_BITS)));
    (from_the_top >> in_digits(uint(LENGTH_BITS, DIGITS as u128) - length), is_text)
}

/// The sum, two stages later, and whether it has a further digit. The digits' carries are those of
/// a binary sum with one bit for each.
#[named]
fn add(pipe: &mut Pipeline, left: UInt, right: UInt, carry: Bool) -> (UInt, Bool) {
    const SUM_BITS: usize = DIGIT_BITS + 1;
    let pairs = left.chunks(DIGIT_BITS).into_iter().zip(right.chunks(DIGIT_BITS));
    let sums = concat(pairs.map(|(left, right)| left.widen(SUM_BITS) + right.widen(SUM_BITS)));
    step!(pipe, sums, carry);

    let reaching = |least: usize| {
        concat(sums.chunks(SUM_BITS).into_iter().map(|sum| sum.ge(least).pack())).widen(DIGITS + 1)
    };
    let (passes_on, makes) = (reaching(9), reaching(10));
    let total = (concat([carry.pack(), passes_on]) + concat([carry.pack(), makes])).bits(1..);
    step!(pipe, sums, carries = total ^ passes_on ^ makes);

    let digits = sums.chunks(SUM_BITS).into_iter().enumerate().map(|(at, sum)| {
        let (gets, gives) = (carries.bit(at).pack(), carries.bit(at + 1).pack());
        // Six more are ten less, in four bits.
        sum.bits(..DIGIT_BITS) + concat([gets, gives, gives, uint(1, 0)])
    });
    (concat(digits), carries.top_bit())
}

fn in_digits(count: UInt) -> UInt {
    concat([uint(index_width(DIGIT_BITS), 0), count])
}

fn decimal(number: u128) -> UInt {
    concat((0..DIGITS as u32).map(|at| uint(DIGIT_BITS, number / 10_u128.pow(at) % 10)))
}
