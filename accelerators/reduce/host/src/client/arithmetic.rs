//! Reductions in software, for what the node cannot do, and to check what it does.
//!
//! An element is handled as its bits, in the low end of a `u64`.

use super::{Element, Operator};
use crate::abi::BIN_BITS;

/// How far below its largest term a sum of `f64` reaches. That leaves an `i128` room for its carries.
const F64_REACH: i32 = 116;

#[derive(Clone, Copy)]
pub(crate) enum Class {
    Bool,
    Signed,
    Unsigned,
    Float(Layout),
}

/// The widths of a float's fields.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Layout {
    exponent: u32,
    fraction: u32,
}

/// What a reduction of these `inputs` gives, bit for bit. They must be equally long.
pub fn combine(operator: Operator, element: Element, inputs: &[&[u8]]) -> Vec<u8> {
    let (element, mut column) = (element.real(), Vec::new());
    let mut result = vec![0; inputs.first().map_or(0, |it| it.len())];
    for (index, place) in result.chunks_exact_mut(element.bytes()).enumerate() {
        column.clear();
        column.extend(inputs.iter().map(|it| load(&it[index * place.len()..][..place.len()])));
        let bits = match (element.class(), operator) {
            (Class::Float(layout), Operator::Sum) => layout.sum(&column, 1),
            (Class::Float(layout), Operator::Average) => layout.sum(&column, column.len()),
            _ => {
                let keys = column.iter().map(|&bits| to_integer(element, operator, bits));
                let total = match operator {
                    Operator::Min => keys.min(),
                    Operator::Max => keys.max(),
                    Operator::Sum | Operator::Average => Some(keys.sum()),
                };
                from_integer(element, operator, column.len(), total.unwrap_or(0))
            }
        };
        store(place, bits);
    }
    result
}

pub(super) fn load(bytes: &[u8]) -> u64 {
    bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte))
}

pub(super) fn store(place: &mut [u8], bits: u64) {
    place.iter_mut().zip(bits.to_le_bytes()).for_each(|(place, byte)| *place = byte);
}

/// An element's value. For a float it is a signed integer of the same size and order, among which a
/// NaN wins.
pub(super) fn to_integer(element: Element, operator: Operator, bits: u64) -> i128 {
    let unused = 128 - 8 * element.bytes();
    match element.class() {
        Class::Bool => (bits != 0).into(),
        Class::Unsigned => bits.into(),
        Class::Signed => i128::from(bits) << unused >> unused,
        Class::Float(layout) => {
            let (is_negative, magnitude) = match layout.is_nan(bits) {
                true => (operator == Operator::Min, layout.nan()),
                false => (bits >= layout.sign(), bits & !layout.sign()),
            };
            if is_negative { !i128::from(magnitude) } else { magnitude.into() }
        }
    }
}

/// The result, from the sum, least or greatest of so many `members`' [integers](to_integer).
pub(super) fn from_integer(
    element: Element,
    operator: Operator,
    members: usize,
    total: i128,
) -> u64 {
    let total = if operator == Operator::Average { total / members as i128 } else { total };
    match element.class() {
        Class::Bool => (total != 0).into(),
        Class::Float(layout) if total < 0 && layout.is_nan(!total as u64) => layout.nan(),
        Class::Float(layout) if total < 0 => !total as u64 | layout.sign(),
        _ => total as u64,
    }
}

/// A bit's *place* is the biased exponent that it would have as a float's leading bit.
impl Layout {
    pub const BF16: Self = Self { exponent: 8, fraction: 7 };
    pub const F16: Self = Self { exponent: 5, fraction: 10 };
    pub const F32: Self = Self { exponent: 8, fraction: 23 };
    pub const F64: Self = Self { exponent: 11, fraction: 52 };

    fn sign(self) -> u64 {
        1 << (self.exponent + self.fraction)
    }

    fn infinity(self) -> u64 {
        self.sign() - (1 << self.fraction)
    }

    fn nan(self) -> u64 {
        self.infinity() | 1 << (self.fraction - 1)
    }

    fn is_nan(self, bits: u64) -> bool {
        bits & !self.sign() > self.infinity()
    }

    /// The place of a float's leading bit, which in a subnormal is zero.
    fn lead(self, bits: u64) -> i32 {
        ((bits & !self.sign()) >> self.fraction).max(1) as i32
    }

    /// Each term is cut off at a place that the largest decides, so that their order cannot matter.
    fn sum(self, terms: &[u64], divisor: usize) -> u64 {
        let has = |infinity: u64| terms.iter().any(|&it| it == infinity || self.is_nan(it));
        match (has(self.infinity()), has(self.sign() | self.infinity())) {
            (true, true) => return self.nan(),
            (true, false) => return self.infinity(),
            (false, true) => return self.sign() | self.infinity(),
            (false, false) => {}
        }
        let (top, bin) =
            (terms.iter().map(|&it| self.lead(it)).max().unwrap_or(1), BIN_BITS as i32);
        let floor = if self == Self::F64 { top - F64_REACH } else { (top / bin - 1) * bin };
        let units = |&bits: &u64| {
            let lead = self.lead(bits);
            let mantissa = i128::from((bits & !self.sign()) - ((lead as u64 - 1) << self.fraction));
            let up = lead - self.fraction as i32 - floor;
            let units = if up >= 0 { mantissa << up } else { mantissa >> (-up).min(64) };
            if bits >= self.sign() { -units } else { units }
        };
        let total: i128 = terms.iter().map(units).sum();
        let sign = if total < 0 { self.sign() } else { 0 };
        if total == 0 { 0 } else { sign | self.round(total.unsigned_abs(), floor, divisor as u128) }
    }

    /// The float nearest to `units` of the `place`, divided by `divisor`.
    fn round(self, units: u128, place: i32, divisor: u128) -> u64 {
        let up = units.leading_zeros().saturating_sub(8);
        let (dividend, place) = (units << up, place - up as i32);
        let digits = (dividend / divisor) | u128::from(!dividend.is_multiple_of(divisor));
        let lead = (place + digits.ilog2() as i32).max(1);
        let dropped = lead - self.fraction as i32 - place;
        let mantissa = (digits + (1 << (dropped - 1)) - 1 + (digits >> dropped & 1)) >> dropped;
        let bits = ((lead as u128 - 1) << self.fraction) + mantissa;
        bits.min(self.infinity().into()) as u64
    }
}
