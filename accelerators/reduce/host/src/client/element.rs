//! The types of a reduction's elements.

use std::fmt;
use std::str::FromStr;

use super::arithmetic::{Class, Layout};

/// What a reduction's buffers hold, in little-endian order: NumPy's numeric types, and `bfloat16`.
///
/// Every member gets the same bits, whatever the order of the ranks. An element's result depends on
/// no other element. Minima and maxima are exact.
///
/// **Integers:** sums wrap around. An average is that of the true sum, rounded towards zero.
///
/// **Floats:** a sum or an average is rounded once, to nearest even. Before that, a sum of `n`
/// members is off by at most `n / 2³²` of its largest term. Only a result that is out of range
/// overflows, and a sum of zero is +0. Subnormals count in full. A NaN gives NaN, as does a sum
/// of both infinities. In a minimum or maximum, -0 is below +0.
///
/// The node works on the first five as they are. For the others the library may have to convert the
/// buffers, which takes the CPU at the post and at the ack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Element {
    /// `int32`.
    I32,
    /// `float32`.
    F32,
    /// `int64`.
    I64,
    /// `bfloat16`: the high half of an `f32`.
    Bf16,
    /// `float16`, whose sums are exact before they are rounded.
    F16,
    /// `float64`. For a sum or an average each member gathers all inputs, and adds them itself.
    F64,
    /// `int8`.
    I8,
    /// `int16`.
    I16,
    /// `uint8`.
    U8,
    /// `uint16`.
    U16,
    /// `uint32`.
    U32,
    /// `uint64`.
    U64,
    /// `bool`: a byte, which is true unless it is 0. A sum or a maximum says whether any is true, and
    /// a minimum or an average whether all are.
    Bool,
    /// `complex64`: two of [`F32`](Self::F32). It has no minimum or maximum.
    Complex64,
    /// `complex128`: two of [`F64`](Self::F64), likewise.
    Complex128,
}

/// A name that no [`Element`] has.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("there is no element type `{0}`; the types are {all}", all = names())]
pub struct UnknownElement(String);

fn names() -> String {
    Vec::from_iter(Element::ALL.iter().map(|it| it.name())).join(", ")
}

impl Element {
    /// Every type.
    pub const ALL: &[Self] = &[
        Self::I32,
        Self::F32,
        Self::I64,
        Self::Bf16,
        Self::F16,
        Self::F64,
        Self::I8,
        Self::I16,
        Self::U8,
        Self::U16,
        Self::U32,
        Self::U64,
        Self::Bool,
        Self::Complex64,
        Self::Complex128,
    ];

    /// What NumPy calls it. [`str::parse`] goes the other way.
    pub const fn name(self) -> &'static str {
        self.facts().0
    }

    /// The size of one element.
    pub const fn bytes(self) -> usize {
        self.facts().1
    }

    /// The type of each part of a complex number. Any other is its own.
    pub const fn real(self) -> Self {
        match self {
            Self::Complex64 => Self::F32,
            Self::Complex128 => Self::F64,
            other => other,
        }
    }

    pub(crate) const fn class(self) -> Class {
        self.facts().2
    }

    const fn facts(self) -> (&'static str, usize, Class) {
        match self {
            Self::I8 => ("int8", 1, Class::Signed),
            Self::I16 => ("int16", 2, Class::Signed),
            Self::I32 => ("int32", 4, Class::Signed),
            Self::I64 => ("int64", 8, Class::Signed),
            Self::U8 => ("uint8", 1, Class::Unsigned),
            Self::U16 => ("uint16", 2, Class::Unsigned),
            Self::U32 => ("uint32", 4, Class::Unsigned),
            Self::U64 => ("uint64", 8, Class::Unsigned),
            Self::Bool => ("bool", 1, Class::Bool),
            Self::Bf16 => ("bfloat16", 2, Class::Float(Layout::BF16)),
            Self::F16 => ("float16", 2, Class::Float(Layout::F16)),
            Self::F32 => ("float32", 4, Class::Float(Layout::F32)),
            Self::F64 => ("float64", 8, Class::Float(Layout::F64)),
            Self::Complex64 => ("complex64", 8, Class::Float(Layout::F32)),
            Self::Complex128 => ("complex128", 16, Class::Float(Layout::F64)),
        }
    }
}

impl FromStr for Element {
    type Err = UnknownElement;

    fn from_str(name: &str) -> Result<Self, UnknownElement> {
        let known = Self::ALL.iter().find(|it| it.name() == name);
        known.copied().ok_or_else(|| UnknownElement(name.into()))
    }
}

impl fmt::Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
