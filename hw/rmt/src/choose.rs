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

/// The option that `index` names, or zero if there is none.
pub fn pick(index: UInt, options: &[UInt]) -> UInt {
    let needed = index_width(options.len());
    let (mut level, zero) = (options.to_vec(), options[0].zeroed());
    for (digit, _) in digits(index.bits(..needed)) {
        let choose = |group: &[UInt]| one_of(digit, |at| *group.get(at).unwrap_or(&zero));
        level = level.chunks(4).map(choose).collect();
    }
    index.bits(needed..).any().select(0, level[0])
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
