//! One-bit signals.

use std::ops::{BitAnd, BitOr, BitXor, Not};

use super::bundle::Bundle;
use super::interface::{Interface, Visitor, leaves, rebuild};
use super::signal::{Operand, Signal};
use super::state::reg;
use super::uint::UInt;

/// A condition. [`Signal::pack`] makes it a one-bit number.
#[derive(Clone, Copy, Debug)]
pub struct Bool(pub(crate) UInt);

impl Bool {
    /// `if_true` where it holds, and otherwise `if_false`.
    #[track_caller]
    pub fn select<S, A, B>(self, if_true: A, if_false: B) -> S
    where
        S: Signal,
        A: Operand<Sig = S>,
        B: Operand<Sig = S>,
    {
        let (if_true, if_false) = if A::TAKES_WIDTH {
            let if_false = if_false.into_signal(None);
            (if_true.into_signal(Some(if_false)), if_false)
        } else {
            let if_true = if_true.into_signal(None);
            (if_true, if_false.into_signal(Some(if_true)))
        };
        let mut chosen = Vec::new();
        for (a, b) in leaves(&if_true).into_iter().zip(leaves(&if_false)) {
            chosen.push(UInt::derive(&[self.0, a, b], |graph| {
                let (a, b) = (a.node(graph), b.node(graph));
                let (left, right) = (graph.width(a), graph.width(b));
                if left != right {
                    return graph.unequal("`select`", [a, b], left.max(right));
                }
                graph.select(self.0.node(graph), a, b)
            }));
        }
        rebuild(&if_true, chosen)
    }

    /// Its value one cycle ago; false after reset.
    #[track_caller]
    pub fn delayed(self) -> Self {
        let delayed = reg(false);
        delayed.set(self);
        delayed
    }

    /// Its value so many `cycles` ago; false after reset.
    #[track_caller]
    pub fn delayed_by(mut self, cycles: usize) -> Self {
        for _ in 0..cycles {
            self = self.delayed();
        }
        self
    }
}

/// Whether every condition holds; true if there are none.
#[track_caller]
pub fn all(conditions: impl IntoIterator<Item = Bool>) -> Bool {
    // A closure would take the blame for a mistake of the caller's.
    let mut so_far = true.constant();
    for next in conditions {
        so_far = so_far & next;
    }
    so_far
}

/// Whether any condition holds; false if there are none.
#[track_caller]
pub fn any(conditions: impl IntoIterator<Item = Bool>) -> Bool {
    let mut so_far = false.constant();
    for next in conditions {
        so_far = so_far | next;
    }
    so_far
}

impl Interface for Bool {
    fn map_leaves(&self, path: &str, visit: &mut Visitor<'_>) -> Self {
        Self(self.0.map_leaves(path, visit))
    }
}

impl Signal for Bool {}

macro_rules! operators {
    ($($name:ident $method:ident),*) => {$(
        impl<T: Operand<Sig = Bool>> $name<T> for Bool {
            type Output = Bool;

            #[track_caller]
            fn $method(self, other: T) -> Bool {
                Bool(self.0.$method(other.into_signal(None).0))
            }
        }
    )*};
}
operators!(BitAnd bitand, BitOr bitor, BitXor bitxor);

impl Not for Bool {
    type Output = Self;

    #[track_caller]
    fn not(self) -> Self {
        Self(!self.0)
    }
}
