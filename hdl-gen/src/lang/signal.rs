//! What all signals share, whatever their type.

use super::boolean::{Bool, all};
use super::interface::{Interface, leaves, rebuild};
use super::state::reg_like;
use super::uint::{UInt, concat};
use crate::ir::context::build;

/// A value in hardware: a [`Bool`], a [`UInt`], an [`Enum`](crate::Enum), or a tuple, array or
/// struct of signals.
pub trait Signal: Interface + Copy {
    /// Its width in bits.
    fn width(self) -> usize {
        leaves(&self).into_iter().map(|leaf| build(|graph| graph.width(leaf.peek(graph)))).sum()
    }

    /// Gives a wire its value, or a register its next one. The last `set` that applies wins.
    ///
    /// Some bits of either can be set too, and the others then keep what they had.
    #[track_caller]
    fn set(self, value: impl Operand<Sig = Self>) {
        build(|graph| graph.tally.effects += 1);
        for (target, value) in leaves(&self).into_iter().zip(leaves(&value.into_signal(Some(self))))
        {
            build(|graph| {
                graph.stage_assignment(target, value);
                graph.assign_to(target.node(graph), value.node(graph));
            });
        }
    }

    /// Short for `when(condition, || self.set(value))`.
    #[track_caller]
    fn set_when(self, condition: Bool, value: impl Operand<Sig = Self>) {
        let arm = super::control::Arm::open(condition);
        self.set(value);
        arm.close("`set_when`");
    }

    /// Whether every bit equals `other`'s.
    #[track_caller]
    fn eq(self, other: impl Operand<Sig = Self>) -> Bool {
        let mut equal = Vec::new();
        for (a, b) in leaves(&self).into_iter().zip(leaves(&other.into_signal(Some(self)))) {
            equal.push(a.equals(b));
        }
        all(equal)
    }

    /// Whether any bit differs from `other`'s.
    #[track_caller]
    fn ne(self, other: impl Operand<Sig = Self>) -> Bool {
        !self.eq(other)
    }

    /// A register, without reset, that takes this value whenever `enable` holds.
    #[track_caller]
    fn sample(self, enable: Bool) -> Self {
        let sampled = reg_like(self);
        sampled.set_when(enable, self);
        sampled
    }

    /// All its bits as one number, with the first field lowest.
    #[track_caller]
    fn pack(self) -> UInt {
        concat(leaves(&self))
    }

    /// Its bytes in network order: the first field first, and each field's highest bit first.
    #[track_caller]
    fn pack_big_endian(self) -> UInt {
        concat(leaves(&self).into_iter().rev()).swap_bytes()
    }

    /// A signal of the same type and widths, made of `bits`. Undoes [`Signal::pack`].
    #[track_caller]
    fn with_bits(self, bits: UInt) -> Self {
        rebuild(&self, split(bits, leaves(&self)))
    }

    /// The same signal, free to meet those of any stage of its [`Pipeline`](crate::Pipeline). It is
    /// for logic that is meant to look at several items, such as a check for a hazard.
    fn any_stage(self) -> Self {
        self.map_leaves("", &mut |_, _, leaf| leaf.in_stage(None))
    }

    /// A constant of the same type and widths, with every bit zero.
    fn zeroed(self) -> Self {
        self.with_bits(super::uint::uint(self.width(), 0))
    }
}

/// Cuts `bits`, from the lowest up, into pieces as wide as `shapes`.
#[track_caller]
pub(crate) fn split(bits: UInt, shapes: Vec<UInt>) -> Vec<UInt> {
    let (needed, found) = (shapes.iter().map(|shape| shape.width()).sum(), bits.width());
    build(|graph| graph.require_width("unpacking", needed, found));
    let mut low = 0;
    let mut pieces = Vec::new();
    for shape in shapes {
        pieces.push(bits.bits(low..low + shape.width()));
        low += shape.width();
    }
    pieces
}

impl Signal for () {}
impl<T: Signal, const N: usize> Signal for [T; N] {}

/// What may stand where a signal is expected: a signal, a [`Bundle`](crate::Bundle) value, or an
/// integer, which takes the width of the signal that it meets and must fit it.
pub trait Operand: Sized {
    /// The kind of signal that it stands for.
    type Sig: Signal;

    #[doc(hidden)]
    const TAKES_WIDTH: bool = false;

    #[doc(hidden)]
    #[track_caller]
    fn into_signal(self, like: Option<Self::Sig>) -> Self::Sig;
}

impl<S: Signal> Operand for S {
    type Sig = S;

    fn into_signal(self, _: Option<S>) -> S {
        self
    }
}
