//! Types with a bit layout, which serve both software and hardware.

use std::fmt;

use super::boolean::Bool;
use super::interface::{leaves, rebuild};
use super::signal::{Operand, Signal, split};
use super::uint::{UInt, uint};
use crate::error::{ErrorKind, fail};
use crate::ir::bits::{BitReader, Bits};
use crate::ir::context::build;
use crate::regmap::FieldNote;

/// A plain Rust value that has a bit layout and a matching signal type.
///
/// Derive it for a struct or a fieldless enum. `bool`, the integers, [`U<N>`](U),
/// [`I<N>`](crate::I) and byte arrays have it already. The first field, or byte, takes the lowest bits.
pub trait Bundle: Copy {
    /// The same fields, as signals.
    type Sig: Signal;
    /// The width in bits.
    const WIDTH: usize;
    /// The length of [`Bundle::to_bytes`].
    const BYTES: usize = Self::WIDTH.div_ceil(8);

    #[doc(hidden)]
    fn write(&self, bits: &mut Bits);

    #[doc(hidden)]
    fn read(bits: &mut BitReader<'_>) -> Option<Self>;

    /// A constant signal with every bit zero; also the shape to declare state with.
    fn zeros() -> Self::Sig;

    /// This value as a constant signal.
    fn constant(self) -> Self::Sig {
        Self::unpack(build(|graph| {
            let node = graph.constant(bits_of(&self));
            UInt::of(graph, node)
        }))
    }

    /// The signal whose packed form is `bits`.
    #[track_caller]
    fn unpack(bits: UInt) -> Self::Sig {
        Self::zeros().with_bits(bits)
    }

    /// The signal whose form in network order is `bytes`. Undoes [`Signal::pack_big_endian`].
    #[track_caller]
    fn unpack_big_endian(bytes: UInt) -> Self::Sig {
        let shape = Self::zeros();
        let mut fields = split(bytes.swap_bytes(), leaves(&shape).into_iter().rev().collect());
        fields.reverse();
        rebuild(&shape, fields)
    }

    /// Its bits as bytes, lowest first, padded with zeros.
    fn to_bytes(&self) -> Vec<u8> {
        bits_of(self).into_bytes()
    }

    /// The value at the start of `bytes`; `None` if they are too few or name no variant of an enum.
    fn from_bytes(bytes: &[u8]) -> Option<Self> {
        Self::read(&mut BitReader::new(bytes.get(..Self::BYTES)?))
    }

    /// Each field's name and width, lowest first, with nested fields joined by `_`.
    fn fields() -> Vec<(String, usize)> {
        let mut fields = Vec::new();
        let listed = crate::design::elaborate("layout", || {
            crate::Interface::map_leaves(&Self::zeros(), "", &mut |name, _, leaf| {
                fields.push((name.to_owned(), leaf.width()));
                leaf
            });
        });
        listed.expect("a design of constants alone is valid");
        fields
    }

    /// The doc comment and the kind of access of each of its [`fields`](Bundle::fields).
    fn field_notes() -> Vec<FieldNote> {
        vec![FieldNote::default()]
    }
}

pub(crate) fn bits_of(value: &impl Bundle) -> Bits {
    let mut bits = Bits::default();
    value.write(&mut bits);
    bits
}

/// An unsigned value of `N` bits, up to 128. Wider values are byte arrays.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct U<const N: usize>(u128);

impl<const N: usize> U<N> {
    /// All bits clear.
    pub const ZERO: Self = Self(0);
    /// All bits set.
    pub const MAX: Self = Self(if N == 0 { 0 } else { u128::MAX >> (128 - N) });

    /// # Panics
    /// If `value` needs more than `N` bits; in a constant, that is a compile error.
    #[track_caller]
    pub const fn new(value: u128) -> Self {
        Self::checked(value).expect("the value does not fit the width")
    }

    /// `value`, if it fits.
    pub const fn checked(value: u128) -> Option<Self> {
        if value <= Self::MAX.0 { Some(Self(value)) } else { None }
    }

    /// The low `N` bits of `value`.
    pub const fn wrapping(value: u128) -> Self {
        Self(value & Self::MAX.0)
    }

    /// The value.
    pub const fn get(self) -> u128 {
        self.0
    }
}

impl<const N: usize> fmt::Debug for U<N> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<const N: usize> Bundle for U<N> {
    type Sig = UInt;
    const WIDTH: usize = N;

    fn write(&self, bits: &mut Bits) {
        bits.push(self.0, N);
    }
    fn read(bits: &mut BitReader<'_>) -> Option<Self> {
        Some(Self::wrapping(bits.take(N)))
    }
    fn zeros() -> UInt {
        uint(N, 0)
    }
}

impl<const N: usize> Bundle for [u8; N] {
    type Sig = UInt;
    const WIDTH: usize = 8 * N;

    fn write(&self, bits: &mut Bits) {
        self.iter().for_each(|byte| byte.write(bits));
    }
    fn read(bits: &mut BitReader<'_>) -> Option<Self> {
        Some(std::array::from_fn(|_| bits.take(8) as u8))
    }
    fn zeros() -> UInt {
        uint(8 * N, 0)
    }
}

impl Bundle for bool {
    type Sig = Bool;
    const WIDTH: usize = 1;

    fn write(&self, bits: &mut Bits) {
        bits.push((*self).into(), 1);
    }
    fn read(bits: &mut BitReader<'_>) -> Option<Self> {
        Some(bits.take(1) == 1)
    }
    fn zeros() -> Bool {
        uint(1, 0).bit(0)
    }
}

impl Bundle for () {
    type Sig = ();
    const WIDTH: usize = 0;

    fn write(&self, _: &mut Bits) {}
    fn read(_: &mut BitReader<'_>) -> Option<Self> {
        Some(())
    }
    fn zeros() {}
    fn field_notes() -> Vec<FieldNote> {
        Vec::new()
    }
}

macro_rules! constant_operands {
    ($([$($generics:tt)*] $ty:ty),*) => {$(
        impl<$($generics)*> Operand for $ty {
            type Sig = <Self as Bundle>::Sig;

            fn into_signal(self, _: Option<Self::Sig>) -> Self::Sig {
                self.constant()
            }
        }
    )*};
}
constant_operands!([] bool, [const N: usize] U<N>, [const N: usize] [u8; N]);

macro_rules! integer_bundles {
    ($($ty:ty),*) => {$(
        impl Bundle for $ty {
            type Sig = UInt;
            const WIDTH: usize = <$ty>::BITS as usize;

            fn write(&self, bits: &mut Bits) {
                bits.push((*self).into(), Self::WIDTH);
            }
            fn read(bits: &mut BitReader<'_>) -> Option<Self> {
                bits.take(Self::WIDTH).try_into().ok()
            }
            fn zeros() -> UInt {
                uint(Self::WIDTH, 0)
            }
        }
    )*};
}
integer_bundles!(u8, u16, u32, u64, u128);

macro_rules! integer_operands {
    ($($ty:ty => $own_width:expr),*) => {$(
        impl Operand for $ty {
            type Sig = UInt;
            const TAKES_WIDTH: bool = true;

            fn into_signal(self, like: Option<UInt>) -> UInt {
                literal(u128::try_from(self).ok(), like.map(Signal::width).or($own_width))
            }
        }
    )*};
}
integer_operands! {
    u8 => Some(8), u16 => Some(16), u32 => Some(32), u64 => Some(64), u128 => Some(128),
    usize => None, i32 => None
}

#[track_caller]
fn literal(value: Option<u128>, width: Option<usize>) -> UInt {
    match (value, width) {
        (Some(value), Some(width)) => uint(width, value),
        (None, _) => fail(ErrorKind::Width, "a negative literal does not fit an unsigned signal"),
        (_, None) => {
            fail(ErrorKind::Width, "this literal has no width: write `uint(width, value)`")
        }
    }
}
