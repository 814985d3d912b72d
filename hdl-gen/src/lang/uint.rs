//! Unsigned numbers, whose widths are chosen while the design is built.

use std::num::NonZeroU32;
use std::ops::{Add, BitAnd, BitOr, BitXor, Bound, Mul, Not, RangeBounds, Shl, Shr, Sub};

use super::boolean::Bool;
use super::interface::{Direction, Interface, Visitor};
use super::signal::{Operand, Signal};
use super::stage::{Stage, Timing};
use crate::error::{ErrorKind, fail};
use crate::ir::context::build;
use crate::ir::graph::{Binary, Graph, NodeId, Reduction};

/// An unsigned number of any width, zero included.
///
/// Operands must be equally wide, and so is the result: `+`, `-` and `*` wrap. Use
/// [`widen`](UInt::widen) first to keep a carry.
#[derive(Clone, Copy, Debug)]
pub struct UInt {
    id: NodeId,
    design: u32,
    /// Its place among the graph's confinements, counted from 1.
    confinement: Option<NonZeroU32>,
    pub(super) timing: Timing,
}

/// The constant `value`, `width` bits wide.
#[track_caller]
pub fn uint(width: usize, value: u128) -> UInt {
    if width < 128 && value >> width != 0 {
        fail(ErrorKind::Width, format!("the literal {value} does not fit in {width} bits"));
    }
    UInt::make(|graph| graph.number(value, width))
}

/// Joins `parts` into one number, the first in the lowest bits.
#[track_caller]
pub fn concat(parts: impl IntoIterator<Item = UInt>) -> UInt {
    let parts: Vec<_> = parts.into_iter().collect();
    UInt::derive(&parts, |graph| {
        let parts: Vec<_> = parts.iter().map(|part| part.node(graph)).collect();
        graph.concat(&parts)
    })
}

/// How many bits it takes to tell `count` things apart.
pub const fn index_width(count: usize) -> usize {
    count.next_power_of_two().trailing_zeros() as usize
}

impl UInt {
    pub(crate) fn of(graph: &Graph, id: NodeId) -> Self {
        Self { id, design: graph.serial, confinement: None, timing: Timing::Known(None) }
    }

    pub(crate) fn in_stage(self, stage: Option<Stage>) -> Self {
        Self { timing: Timing::Known(stage), ..self }
    }

    pub(super) fn in_stage_of_its_values(self) -> Self {
        Self { timing: Timing::OfWire, ..self }
    }

    /// As [`UInt::make`], for logic that reads `operands` and so has their stage.
    #[track_caller]
    pub(crate) fn derive(operands: &[Self], node: impl FnOnce(&mut Graph) -> NodeId) -> Self {
        let mut stage = None;
        let made = Self::make(|graph| {
            stage = graph.common_stage(operands);
            node(graph)
        });
        made.in_stage(stage)
    }

    pub(super) fn confined_by(self, confinement: usize) -> Self {
        Self { confinement: NonZeroU32::new(confinement as u32 + 1), ..self }
    }

    #[track_caller]
    pub(crate) fn make(node: impl FnOnce(&mut Graph) -> NodeId) -> Self {
        build(|graph| {
            graph.tally.values += 1;
            let id = node(graph);
            Self::of(graph, id)
        })
    }

    /// Its node, whichever module that is in.
    pub(crate) fn peek(self, graph: &Graph) -> NodeId {
        if self.design != graph.serial {
            graph.fail(ErrorKind::Misuse, "this signal belongs to another design");
        }
        self.id
    }

    /// Its node, for use in the current module.
    pub(crate) fn node(self, graph: &Graph) -> NodeId {
        let id = self.peek(graph);
        if let Some(confinement) = self.confinement {
            graph.require_within(confinement.get() as usize - 1);
        }
        if graph.nodes[id].instance != graph.instance && graph.constant_of(id).is_none() {
            let (signal, here) = (graph.describe(id), &graph.instances[graph.instance].module);
            let message = format!("{signal} is used in `{here}` without passing through a port");
            graph.fail(ErrorKind::Misuse, message);
        }
        id
    }

    #[track_caller]
    pub(super) fn binary(self, op: Binary, symbol: &str, other: impl Operand<Sig = Self>) -> Self {
        let other = other.into_signal(Some(self));
        Self::derive(&[self, other], |graph| {
            let (a, b) = (self.node(graph), other.node(graph));
            let (left, right) = (graph.width(a), graph.width(b));
            if left != right {
                let is_test = matches!(op, Binary::Equal | Binary::Less | Binary::SignedLess);
                return graph.unequal(symbol, [a, b], if is_test { 1 } else { left.max(right) });
            }
            graph.binary(op, a, b)
        })
    }

    #[track_caller]
    pub(crate) fn equals(self, other: Self) -> Bool {
        Bool(self.binary(Binary::Equal, "a comparison", other))
    }

    /// Whether it is less than `other`.
    #[track_caller]
    pub fn lt(self, other: impl Operand<Sig = Self>) -> Bool {
        Bool(self.binary(Binary::Less, "a comparison", other))
    }

    /// Whether it is greater than `other`.
    #[track_caller]
    pub fn gt(self, other: impl Operand<Sig = Self>) -> Bool {
        other.into_signal(Some(self)).lt(self)
    }

    /// Whether it is at most `other`.
    #[track_caller]
    pub fn le(self, other: impl Operand<Sig = Self>) -> Bool {
        !self.gt(other)
    }

    /// Whether it is at least `other`.
    #[track_caller]
    pub fn ge(self, other: impl Operand<Sig = Self>) -> Bool {
        !self.lt(other)
    }

    /// The smaller of it and `other`.
    #[track_caller]
    pub fn min(self, other: impl Operand<Sig = Self>) -> Self {
        let other = other.into_signal(Some(self));
        self.lt(other).select(self, other)
    }

    /// The larger of it and `other`.
    #[track_caller]
    pub fn max(self, other: impl Operand<Sig = Self>) -> Self {
        let other = other.into_signal(Some(self));
        self.lt(other).select(other, self)
    }

    /// Whether any bit is set.
    #[track_caller]
    pub fn any(self) -> Bool {
        self.reduction(Reduction::Or)
    }

    /// Whether every bit is set.
    #[track_caller]
    pub fn all(self) -> Bool {
        self.reduction(Reduction::And)
    }

    /// Whether an odd number of bits is set.
    #[track_caller]
    pub fn parity(self) -> Bool {
        self.reduction(Reduction::Xor)
    }

    #[track_caller]
    fn reduction(self, op: Reduction) -> Bool {
        Bool(Self::derive(&[self], |graph| graph.reduction(op, self.node(graph))))
    }

    /// The bits in `range`, where bit 0 is the lowest.
    #[track_caller]
    pub fn bits(self, range: impl RangeBounds<usize>) -> Self {
        self.part(range, 1)
    }

    /// The bytes in `range`, where byte 0 is the lowest.
    #[track_caller]
    pub fn bytes(self, range: impl RangeBounds<usize>) -> Self {
        self.part(range, 8)
    }

    #[track_caller]
    fn part(self, range: impl RangeBounds<usize>, unit: usize) -> Self {
        let width = self.width();
        let low = match range.start_bound() {
            Bound::Included(&start) => start * unit,
            Bound::Excluded(&start) => (start + 1) * unit,
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&last) => (last + 1) * unit,
            Bound::Excluded(&end) => end * unit,
            Bound::Unbounded => width,
        };
        if low > end || end > width {
            fail(
                ErrorKind::Width,
                format!("bits {low}..{end} are outside a signal of {width} bits"),
            );
        }
        Self::derive(&[self], |graph| graph.slice(self.node(graph), low, end - low))
    }

    /// Bit `index`.
    #[track_caller]
    pub fn bit(self, index: usize) -> Bool {
        Bool(self.bits(index..=index))
    }

    /// Its highest bit: after a subtraction that may wrap, whether the result is negative.
    #[track_caller]
    pub fn top_bit(self) -> Bool {
        self.bit(self.width().saturating_sub(1))
    }

    /// Its pieces of `width` bits, lowest first.
    #[track_caller]
    pub fn chunks(self, width: usize) -> Vec<Self> {
        let total = self.width();
        if width == 0 || !total.is_multiple_of(width) {
            fail(ErrorKind::Width, format!("{total} bits do not divide into pieces of {width}"));
        }
        let mut pieces = Vec::new();
        for low in (0..total).step_by(width) {
            pieces.push(self.bits(low..low + width));
        }
        pieces
    }

    /// Its bytes in reverse order.
    #[track_caller]
    pub fn swap_bytes(self) -> Self {
        concat(self.chunks(8).into_iter().rev())
    }

    /// `count` copies of it, side by side.
    #[track_caller]
    pub fn repeat(self, count: usize) -> Self {
        Self::derive(&[self], |graph| graph.repeat(self.node(graph), count))
    }

    /// The same value in `width` bits, which must be no fewer than it has.
    #[track_caller]
    pub fn widen(self, width: usize) -> Self {
        let Some(extra) = width.checked_sub(self.width()) else {
            fail(ErrorKind::Width, format!("cannot widen {} bits to {width}", self.width()))
        };
        concat([self, uint(extra, 0)])
    }

    /// Its low `width` bits, extended with zeros if it has fewer.
    #[track_caller]
    pub fn resize(self, width: usize) -> Self {
        self.bits(..width.min(self.width())).widen(width)
    }

    /// It divided by `divisor`, a power of two, and rounded up. The result is as wide as it needs.
    #[track_caller]
    pub fn div_ceil(self, divisor: usize) -> Self {
        if !divisor.is_power_of_two() {
            fail(ErrorKind::Misuse, format!("the divisor {divisor} is not a power of two"));
        }
        let shift = index_width(divisor).min(self.width());
        let quotient = self.bits(shift..).widen(self.width() - shift + 1);
        quotient.increment_if(self.bits(..shift).any())
    }

    /// It plus one if `condition` holds.
    #[track_caller]
    pub fn increment_if(self, condition: Bool) -> Self {
        self + condition.pack().resize(self.width())
    }

    /// It minus one if `condition` holds.
    #[track_caller]
    pub fn decrement_if(self, condition: Bool) -> Self {
        self - condition.pack().resize(self.width())
    }

    /// The option that it indexes; the last one if it is out of range.
    #[track_caller]
    pub fn choose<S: Signal>(self, options: &[S]) -> S {
        let Some((&last, others)) = options.split_last() else {
            fail(ErrorKind::Misuse, "there is nothing to choose from")
        };
        let mut chosen = last;
        for (index, &option) in others.iter().enumerate().rev() {
            chosen = self.eq(index).select(option, chosen);
        }
        chosen
    }
}

impl Interface for UInt {
    fn map_leaves(&self, path: &str, visit: &mut Visitor<'_>) -> Self {
        visit(path, Direction::Forward, *self)
    }
}

impl Signal for UInt {
    #[track_caller]
    fn width(self) -> usize {
        build(|graph| graph.width(self.peek(graph)))
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $op:ident $symbol:literal),*) => {$(
        impl<T: Operand<Sig = UInt>> $name<T> for UInt {
            type Output = UInt;

            #[track_caller]
            fn $method(self, other: T) -> UInt {
                self.binary(Binary::$op, $symbol, other)
            }
        }
    )*};
}
operators! {
    Add add Add "`+`", Sub sub Sub "`-`", Mul mul Mul "`*`",
    BitAnd bitand And "`&`", BitOr bitor Or "`|`", BitXor bitxor Xor "`^`"
}

impl Not for UInt {
    type Output = Self;

    #[track_caller]
    fn not(self) -> Self {
        Self::derive(&[self], |graph| graph.not(self.node(graph)))
    }
}

impl Shl<usize> for UInt {
    type Output = Self;

    #[track_caller]
    fn shl(self, distance: usize) -> Self {
        concat([uint(distance.min(self.width()), 0), self]).bits(..self.width())
    }
}

impl Shr<usize> for UInt {
    type Output = Self;

    #[track_caller]
    fn shr(self, distance: usize) -> Self {
        self.bits(distance.min(self.width())..).widen(self.width())
    }
}

impl Shl for UInt {
    type Output = Self;

    #[track_caller]
    fn shl(self, distance: Self) -> Self {
        Self::derive(&[self, distance], |graph| {
            graph.binary(Binary::ShiftLeft, self.node(graph), distance.node(graph))
        })
    }
}

impl Shr for UInt {
    type Output = Self;

    #[track_caller]
    fn shr(self, distance: Self) -> Self {
        Self::derive(&[self, distance], |graph| {
            graph.binary(Binary::ShiftRight, self.node(graph), distance.node(graph))
        })
    }
}
