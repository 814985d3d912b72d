//! Connections that run against the order of the description.

use super::stream::Inlet;
use crate::internal::{Direction, Visitor};
use crate::lang::interface::leaves;
use crate::prelude::*;

/// Declares a connection from a block that is described later: a value of a [`Bundle`]'s type, or a
/// [`Flow`] or [`Stream`] of such values. `set` closes it.
///
/// ```
/// # use hdl_gen::prelude::*;
/// /// Counts from 0, by sending each number round again.
/// #[module]
/// fn numbers() -> Stream<UInt> {
///     let again = back_edge::<Stream<u8>>();
///     let has_begun = true.constant().delayed();
///     let first = Stream::new(!has_begun, u8::zeros());
///     let (counted, kept) = priority([first, again.stream()]).fork();
///     again.set(kept.map(|number| number + 1).cut());
///     counted
/// }
/// # Design::new("top", || output("numbers", numbers())).unwrap();
/// ```
#[track_caller]
pub fn back_edge<T: Edge>() -> T::Declared {
    T::declare()
}

/// A back edge for any interface: one like `shape` that can be used now, and the function that feeds it.
#[track_caller]
pub fn back_edge_like<T: Interface>(shape: &T) -> (T, impl FnOnce(T) + use<T>) {
    let early = shape.map_leaves("", &mut |_, _, leaf| wire_like(leaf));
    let mut wires = leaves(&early).into_iter();
    (early, move |source: T| {
        source.map_leaves("", &mut |_, direction, leaf| {
            let wire = wires.next().expect("the source has the shape's leaves");
            if direction == Direction::Forward {
                wire.set(leaf)
            } else {
                leaf.set(wire)
            }
            leaf
        });
    })
}

/// What a [`back_edge`] can carry.
pub trait Edge {
    /// The signals that stand for it.
    type Declared;

    #[doc(hidden)]
    #[track_caller]
    fn declare() -> Self::Declared;
}

impl<B: Bundle> Edge for B {
    type Declared = B::Sig;

    fn declare() -> B::Sig {
        wire_of::<B>()
    }
}

impl<B: Bundle> Edge for Flow<B> {
    type Declared = Flow<B::Sig>;

    fn declare() -> Flow<B::Sig> {
        Flow::feedback::<B>()
    }
}

impl<B: Bundle> Edge for Stream<B> {
    type Declared = StreamEdge<B::Sig>;

    fn declare() -> StreamEdge<B::Sig> {
        StreamEdge(Stream::feedback::<B>().0)
    }
}

/// A stream that can be consumed now and fed later.
#[must_use = "a back edge needs a consumer and a source"]
pub struct StreamEdge<T>(Stream<T>);

impl<T: Signal> StreamEdge<T> {
    /// The stream, for its one consumer.
    pub fn stream(&self) -> Stream<T> {
        Stream { ..self.0 }
    }

    /// Feeds it with `source`.
    #[track_caller]
    pub fn set(self, source: Stream<T>) {
        Inlet(self.0).connect(source);
    }
}

// This lets a binding name it.
impl<T: Signal> Interface for StreamEdge<T> {
    fn map_leaves(&self, path: &str, visit: &mut Visitor<'_>) -> Self {
        Self(self.0.map_leaves(path, visit))
    }
}
