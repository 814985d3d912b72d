//! Rust enums in hardware.

use std::marker::PhantomData;

use super::boolean::{Bool, any};
use super::bundle::{Bundle, bits_of};
use super::control::{Arm, refuse_idle};
use super::interface::{Interface, Visitor};
use super::signal::Signal;
use super::uint::UInt;
use crate::ir::context::build;
use crate::ir::graph::{Op, Variant};

/// A fieldless enum whose variants can be listed. `#[derive(Bundle)]` provides it.
pub trait Variants: Bundle<Sig = Enum<Self>> + 'static {
    /// Every variant, in the order of declaration.
    const ALL: &'static [Self];

    #[doc(hidden)]
    const TYPE_NAME: &'static str;

    /// Its discriminant.
    fn code(self) -> u128;

    /// Its name in the source.
    fn name(self) -> &'static str;

    #[doc(hidden)]
    fn doc_comment(self) -> &'static str {
        ""
    }

    /// The variant whose discriminant is `code`.
    fn from_code(code: u128) -> Option<Self> {
        Self::ALL.iter().copied().find(|variant| variant.code() == code)
    }

    /// Its name in `snake_case`.
    fn snake_name(self) -> String {
        snake_case(self.name())
    }
}

pub(super) fn snake_case(name: &str) -> String {
    let mut snake = String::new();
    for letter in name.chars() {
        if letter.is_uppercase() && !snake.is_empty() {
            snake.push('_');
        }
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}

/// A signal that holds a variant of `E`. Unpacked from outside data, it may hold any code.
#[derive(Clone, Copy, Debug)]
pub struct Enum<E>(UInt, PhantomData<E>);

impl<E: Variants> Enum<E> {
    /// The variant whose discriminant is `code`.
    #[track_caller]
    pub fn from_code(code: UInt) -> Self {
        let found = code.width();
        build(|graph| graph.require_width(E::TYPE_NAME, E::WIDTH, found));
        Self(code, PhantomData)
    }

    /// Whether it is one of `variants`.
    #[track_caller]
    pub fn is_any(self, variants: &[E]) -> Bool {
        any(variants.iter().map(|variant| self.eq(variant.constant())))
    }
}

impl<E> Interface for Enum<E> {
    fn map_leaves(&self, path: &str, visit: &mut Visitor<'_>) -> Self {
        Self(self.0.map_leaves(path, visit), PhantomData)
    }
}

impl<E: Copy> Signal for Enum<E> {}

/// A constant that is emitted by name.
pub fn variant<E: Variants>(value: E) -> Enum<E> {
    let name = value.snake_name();
    let label = format!("{}_{name}", snake_case(E::TYPE_NAME)).to_uppercase();
    Enum::from_code(UInt::make(|graph| {
        graph.variants.entry(label.clone()).or_insert(Variant { name, doc: value.doc_comment() });
        graph.intern(Op::Constant(bits_of(&value), Some(label)), E::WIDTH)
    }))
}

/// Describes what happens in each state of `value`.
///
/// `arm` is called once for each variant, so a `match` in it must cover them all. An arm may be
/// empty, but as in [`when`](crate::when), one that makes values must set something.
#[track_caller]
pub fn switch<E: Variants>(value: Enum<E>, arm: impl FnMut(E)) {
    describe_arms(value, arm);
}

#[track_caller]
fn describe_arms<E: Variants, F: FnMut(E)>(value: Enum<E>, mut arm: F) {
    let (choice, mut is_idle) = (Arm::new_choice(Some(value.0)), true);
    for &variant in E::ALL {
        let label = variant.constant();
        let scope = Arm::open_in(choice, Some(label.0), value.eq(label));
        arm(variant);
        is_idle &= !scope.close(&format!("the arm for `{}`", variant.name()));
    }
    if is_idle {
        refuse_idle::<F>("this `switch`");
    }
}
