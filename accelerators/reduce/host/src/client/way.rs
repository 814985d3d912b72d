//! How a reduction of any element type gets done by a node that knows five.

use hdl_gen::U;

use super::arithmetic::{from_integer, load, store, to_integer};
use super::{Element, Operator};
use crate::abi::Format;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Way {
    /// The node works on the caller's buffers.
    AsItIs(Format),
    /// It works on a copy in signed integers, and the library converts the result back.
    Widened(Format),
    /// Each member gets all inputs, and combines them itself.
    Gathered,
}

impl Way {
    pub fn of(operator: Operator, element: Element) -> Self {
        use Element::*;
        use Operator::*;
        match (element.real(), operator) {
            (F32, _) => Self::AsItIs(Format::F32),
            (Bf16, _) => Self::AsItIs(Format::Bf16),
            (F16, _) => Self::AsItIs(Format::F16),
            (I32, Sum | Min | Max) | (U32, Sum) => Self::AsItIs(Format::I32),
            (I64, Sum | Min | Max) | (U64, Sum) => Self::AsItIs(Format::I64),
            (I8 | I16 | U8 | U16 | Bool, _) => Self::Widened(Format::I32),
            (I32 | U32, _) | (U64 | F64, Min | Max) => Self::Widened(Format::I64),
            (I64 | U64 | F64 | Complex64 | Complex128, _) => Self::Gathered,
        }
    }

    pub fn format(self) -> Format {
        match self {
            Self::AsItIs(format) | Self::Widened(format) => format,
            Self::Gathered => Format::I32,
        }
    }

    /// How many bytes travel for `length` of the caller's.
    pub fn carried(self, element: Element, length: usize) -> usize {
        match self {
            Self::Widened(format) => (length / element.bytes()).saturating_mul(format.bytes()),
            Self::AsItIs(_) | Self::Gathered => length,
        }
    }
}

/// The [`Terms::variety`](crate::abi::Terms::variety) that tells apart types with one format.
pub(super) fn variety(element: Element) -> U<4> {
    let is_format = element as u8 <= Element::F16 as u8;
    U::new(if is_format { 0 } else { element as u128 })
}

/// What is taken from each `u64`, so that it fits a signed integer.
fn bias(element: Element) -> i128 {
    if element == Element::U64 { 1 << 63 } else { 0 }
}

pub(super) fn widen(operator: Operator, element: Element, format: Format, input: &[u8]) -> Vec<u8> {
    let mut wide = vec![0; Way::Widened(format).carried(element, input.len())];
    for (place, own) in wide.chunks_mut(format.bytes()).zip(input.chunks(element.bytes())) {
        store(place, (to_integer(element, operator, load(own)) - bias(element)) as u64);
    }
    wide
}

/// Makes the caller's result of what the node has made of so many `members`' widened inputs.
pub(super) fn narrow(
    operator: Operator,
    element: Element,
    members: usize,
    (format, wide): (Format, &[u8]),
    output: &mut [u8],
) {
    let carrier = if format == Format::I32 { Element::I32 } else { Element::I64 };
    for (place, wide) in output.chunks_mut(element.bytes()).zip(wide.chunks(format.bytes())) {
        let total = to_integer(carrier, operator, load(wide)) + bias(element);
        store(place, from_integer(element, operator, members, total));
    }
}
