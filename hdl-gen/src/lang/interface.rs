//! Anything that can cross a module's boundary.

use super::uint::UInt;

/// Whether a leaf is driven by an interface's producer, or back by its consumer.
#[derive(Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs, reason = "exported only through `internal`")]
pub enum Direction {
    Forward,
    Backward,
}

/// Receives each leaf of an interface with its name, and returns the leaf to take its place.
pub type Visitor<'a> = dyn FnMut(&str, Direction, UInt) -> UInt + 'a;

/// A module's argument or result: a signal, a stream, or a collection of them.
///
/// Derive it for a struct. References, integers and `bool` implement it with no ports, which makes
/// them parameters.
pub trait Interface: Sized {
    #[doc(hidden)]
    fn map_leaves(&self, path: &str, visit: &mut Visitor<'_>) -> Self;

    /// Adds the doc comment of each field, with the field's name within `path`.
    #[doc(hidden)]
    fn list_docs(&self, _path: &str, _docs: &mut Docs) {}

    /// What it adds to the name of a module whose argument `name` it is, if it is a parameter.
    #[doc(hidden)]
    fn parameter_word(&self, _name: &str) -> Option<String> {
        None
    }
}

/// Doc comments, each after the name of what it is about.
pub type Docs = Vec<(String, &'static str)>;

/// The name of a field within `path`.
pub fn join(path: &str, field: &str) -> String {
    if path.is_empty() { field.to_owned() } else { format!("{path}_{field}") }
}

/// Every leaf of `value`, in order.
pub(crate) fn leaves(value: &impl Interface) -> Vec<UInt> {
    let mut leaves = Vec::new();
    value.map_leaves("", &mut |_, _, leaf| {
        leaves.push(leaf);
        leaf
    });
    leaves
}

/// A value shaped like `shape`, made of `leaves`.
pub(crate) fn rebuild<T: Interface>(shape: &T, leaves: Vec<UInt>) -> T {
    let mut leaves = leaves.into_iter();
    shape.map_leaves("", &mut |_, _, _| leaves.next().expect("one leaf for each of the shape's"))
}

macro_rules! parameters {
    ($($ty:ty),*) => {$(
        impl Interface for $ty {
            fn map_leaves(&self, _: &str, _: &mut Visitor<'_>) -> Self {
                *self
            }

            fn parameter_word(&self, name: &str) -> Option<String> {
                Some(if *self == 0 { String::new() } else { format!("{name}{self}") })
            }
        }
    )*};
}
parameters!(u8, u16, u32, u64, u128, usize);

impl Interface for bool {
    fn map_leaves(&self, _: &str, _: &mut Visitor<'_>) -> Self {
        *self
    }

    fn parameter_word(&self, name: &str) -> Option<String> {
        Some(if *self { name } else { "" }.to_owned())
    }
}

impl Interface for () {
    fn map_leaves(&self, _: &str, _: &mut Visitor<'_>) {}
}

impl<T: ?Sized> Interface for &T {
    fn map_leaves(&self, _: &str, _: &mut Visitor<'_>) -> Self {
        self
    }
}

impl<T: Interface> Interface for Option<T> {
    fn map_leaves(&self, path: &str, visit: &mut Visitor<'_>) -> Self {
        self.as_ref().map(|value| value.map_leaves(path, visit))
    }

    fn list_docs(&self, path: &str, docs: &mut Docs) {
        self.iter().for_each(|value| value.list_docs(path, docs));
    }
}

impl<T: Interface> Interface for Vec<T> {
    fn map_leaves(&self, path: &str, visit: &mut Visitor<'_>) -> Self {
        let items = self.iter().enumerate();
        items.map(|(i, item)| item.map_leaves(&join(path, &i.to_string()), visit)).collect()
    }

    fn parameter_word(&self, name: &str) -> Option<String> {
        self.len().parameter_word(name)
    }
}

impl<T: Interface, const N: usize> Interface for [T; N] {
    fn map_leaves(&self, path: &str, visit: &mut Visitor<'_>) -> Self {
        std::array::from_fn(|i| self[i].map_leaves(&join(path, &i.to_string()), visit))
    }
}

macro_rules! tuples {
    ($(($($ty:ident $index:tt),+))*) => {$(
        impl<$($ty: Interface),+> Interface for ($($ty,)+) {
            fn map_leaves(&self, path: &str, visit: &mut Visitor<'_>) -> Self {
                ($(self.$index.map_leaves(&join(path, stringify!($index)), visit),)+)
            }

            fn list_docs(&self, path: &str, docs: &mut Docs) {
                $(self.$index.list_docs(&join(path, stringify!($index)), docs);)+
            }
        }
        impl<$($ty: crate::Signal),+> crate::Signal for ($($ty,)+) {}
    )*};
}
tuples! {
    (A 0, B 1)
    (A 0, B 1, C 2)
    (A 0, B 1, C 2, D 3)
    (A 0, B 1, C 2, D 3, E 4)
    (A 0, B 1, C 2, D 3, E 4, F 5)
}
