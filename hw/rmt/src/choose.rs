//! Choosing and comparing, which is most of the pipeline's area.
//!
//! [`one_of_four`] fills one LUT for each bit that it gives. Left to itself, Yosys spends twice as many
//! LUTs and half as many levels again on the same logic; a module it maps as it is.

use hdl_gen::prelude::*;

const LUT_INPUTS: usize = 6;

#[module]
fn one_of_four(index: UInt, options: [UInt; 4]) -> UInt {
    let half = |low: usize| index.bit(0).select::<UInt, _, _>(options[low + 1], options[low]);
    index.bit(1).select(half(2), half(0))
}

/// The one of the options that `index`, of one bit or two, names.
pub fn one_of(index: UInt, option: impl Fn(usize) -> UInt) -> UInt {
    match index.width() {
        1 => index.bit(0).select(option(1), option(0)),
        _ => one_of_four(index, std::array::from_fn(option)),
    }
}

/// The bits of `index` in twos, lowest first, each with the weight of its lower bit.
pub fn digits(index: UInt) -> Vec<(UInt, usize)> {
    let digit = |low: usize| (index.bits(low..index.width().min(low + 2)), 1 << low);
    (0..index.width()).step_by(2).map(digit).collect()
}

/// The option that `index` names. If there is none, the result means nothing.
pub fn pick(index: UInt, options: &[UInt]) -> UInt {
    let bits = index_width(options.len());
    let or_last = |options: &[UInt], at: usize| options[at.min(options.len() - 1)];
    match options.len() {
        1 => options[0],
        2..=4 => one_of(index.bits(..bits), |at| or_last(options, at)),
        // Those after the first four share a LUT with the best of the four.
        5..=7 => {
            let finalists = [&[pick(index, &options[..4])], &options[4..]].concat();
            one_of(index.bit(2).select(index.bits(..2) + 1, 0), |at| or_last(&finalists, at))
        }
        _ => {
            let low_bits = (bits - 1) / 2 * 2;
            let groups = options.chunks(1 << low_bits).map(|group| pick(index, group));
            pick(index.bits(low_bits..), &Vec::from_iter(groups))
        }
    }
}

/// Three candidates fill one LUT for each bit of the payload.
#[module]
fn first_of_three(candidates: [Flow<UInt>; 3]) -> Flow<UInt> {
    Flow::first_valid(&candidates)
}

/// The first that is valid of each three `candidates`: one level of the tree of [`first_valid`].
pub fn firsts<T: Signal>(candidates: &[Flow<T>]) -> Vec<Flow<T>> {
    let first = |group: &[Flow<T>]| match <[_; 3]>::try_from(group) {
        Ok(three) => {
            first_of_three(three.map(|it| it.map(T::pack))).map(|it| group[0].payload.with_bits(it))
        }
        Err(_) => Flow::first_valid(group),
    };
    candidates.chunks(3).map(first).collect()
}

/// As [`Flow::first_valid`], in as few levels as may be.
pub fn first_valid<T: Signal>(candidates: &[Flow<T>]) -> Flow<T> {
    match candidates {
        [only] => *only,
        _ => first_valid(&firsts(candidates)),
    }
}

/// Whether `set` has the header whose number is `header`.
pub fn contains(set: UInt, header: UInt) -> Bool {
    (set >> header).bit(0)
}

/// Whether `key` and `value` agree in the bits of `mask`.
pub fn agrees(key: UInt, value: UInt, mask: UInt) -> Bool {
    is_zero((key ^ value) & mask, LUT_INPUTS / 3)
}

/// Whether `key` equals `value`.
pub fn equals(key: UInt, value: UInt) -> Bool {
    is_zero(key ^ value, LUT_INPUTS / 2)
}

/// Each LUT looks at so many of `bits`, and a carry chain gathers what they find.
fn is_zero(bits: UInt, per_lut: usize) -> Bool {
    let luts = bits.width().div_ceil(per_lut);
    let parts = bits.widen(luts * per_lut).chunks(luts);
    let are_zero = !parts.into_iter().fold(uint(luts, 0), |any, part| any | part);
    (are_zero.widen(luts + 1) + 1).top_bit()
}
