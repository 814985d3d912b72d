//! Pipelines whose stages all move together.

use crate::lang::interface::{leaves, rebuild};
use crate::lang::naming::{name_after, name_for_good};
use crate::prelude::*;

/// Builds a pipeline one stage at a time.
///
/// [`step`](Pipeline::step) ends a stage, and registers the values that the next one needs. A value
/// that is needed only much later is given to [`hold`](Pipeline::hold), and travels along until the
/// last stage that [`get`](Pipeline::get)s it.
///
/// ```
/// # use hdl_gen::prelude::*;
/// #[module]
/// fn square_plus_self(x: Stream<UInt>) -> Stream<UInt> {
///     let (mut pipe, x) = Pipeline::new(x);
///     let original = pipe.hold(x);
///     let square = pipe.step(x * x);
///     let sum = pipe.step(square + pipe.get(original));
///     pipe.finish(sum)
/// }
/// # Design::new("top", || output("y", square_plus_self(input_stream::<u8>("x")))).unwrap();
/// ```
pub struct Pipeline {
    valid: Bool,
    moving: Bool,
    stage: usize,
    /// Each held leaf: as it was given, and as it is in the current stage.
    held: Vec<(UInt, UInt)>,
}

/// A value that a [`Pipeline`] carries along.
#[derive(Clone, Copy)]
pub struct Held<T> {
    shape: T,
    first_leaf: usize,
}

impl Pipeline {
    /// A pipeline fed by `input`, which stalls as a whole while its result waits; and the payload.
    #[track_caller]
    pub fn new<T: Signal>(input: Stream<T>) -> (Self, T) {
        let moving = wire_like(input.valid);
        name_for_good(moving.0, "moving");
        input.ready.set(moving);
        (Self { valid: input.valid, moving, stage: 0, held: Vec::new() }, input.payload)
    }

    /// A pipeline fed by `input`, which never stalls; and the payload. End it with
    /// [`flow`](Pipeline::flow).
    pub fn from_flow<T: Signal>(input: Flow<T>) -> (Self, T) {
        let moving = true.constant();
        (Self { valid: input.valid, moving, stage: 0, held: Vec::new() }, input.payload)
    }

    /// Whether the current stage holds an item.
    pub fn valid(&self) -> Bool {
        self.valid
    }

    /// Whether an item leaves the current stage in this cycle. A memory read with this as its
    /// enable gives its word to the next stage.
    #[track_caller]
    pub fn fire(&self) -> Bool {
        self.valid & self.moving
    }

    /// Ends the current stage, and gives `values` as the next one sees them.
    #[track_caller]
    pub fn step<T: Signal>(&mut self, values: T) -> T {
        let fire = self.fire();
        self.stage += 1;
        let suffix = format!("s{}", self.stage);
        for (original, current) in &mut self.held {
            *current = current.sample(fire);
            name_after(*current, *original, &suffix);
        }
        let valid = reg(false);
        name_for_good(valid.0, &format!("valid_{suffix}"));
        valid.set_when(self.moving, self.valid);
        self.valid = valid;
        values.sample(fire)
    }

    /// Carries `value` along from the current stage.
    pub fn hold<T: Signal>(&mut self, value: T) -> Held<T> {
        let first_leaf = self.held.len();
        self.held.extend(leaves(&value).into_iter().map(|leaf| (leaf, leaf)));
        Held { shape: value, first_leaf }
    }

    /// A held value, as it is for the item in the current stage.
    pub fn get<T: Signal>(&self, held: Held<T>) -> T {
        rebuild(&held.shape, self.held[held.first_leaf..].iter().map(|leaf| leaf.1).collect())
    }

    /// Removes the item in the current stage unless `keep` holds.
    #[track_caller]
    pub fn filter(&mut self, keep: Bool) {
        self.valid = self.valid & keep;
    }

    /// `payload` for each item as it leaves the current stage.
    #[track_caller]
    pub fn flow<T: Signal>(&self, payload: T) -> Flow<T> {
        Flow::new(self.fire(), payload)
    }

    /// Ends a pipeline that began with [`Pipeline::new`]. Its `ready` reaches every stage, so a
    /// long or wide one is best followed by a [`cut`](Stream::cut) or a queue.
    #[track_caller]
    pub fn finish<T: Signal>(self, payload: T) -> Stream<T> {
        let result = Stream::new(self.valid, payload);
        self.moving.set(result.ready | !result.valid);
        result
    }
}
