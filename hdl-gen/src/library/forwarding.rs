//! A memory for state that consecutive cycles read and write.

use super::pipeline::ReadPort;
use crate::internal::Visitor;
use crate::ir::context::build;
use crate::lang::interface::leaves;
use crate::prelude::*;

/// A RAM whose reads see the write of their own cycle.
///
/// Unlike a [`Table`] it answers in one cycle, and reset does not clear it. Addresses may be of any
/// width, and only their low bits count.
#[derive(Clone, Copy)]
pub struct ForwardingRam<T: Signal> {
    words: Ram<T>,
    update: Flow<(UInt, T)>,
}

impl<T: Signal> ForwardingRam<T> {
    /// A memory of `depth` words of the type and widths of `shape`.
    #[track_caller]
    #[named]
    pub fn like(shape: T, depth: usize) -> Self {
        let words = Ram::like(shape, depth);
        let update = Flow::feedback_like((uint(index_width(depth), 0), shape));
        words.write(update.valid, update.payload.0, update.payload.1);
        Self { words, update }
    }

    /// Reads `address` when `enable` holds. The word arrives a cycle later, and stays until the
    /// next read.
    #[track_caller]
    #[named]
    pub fn read(self, enable: Bool, address: UInt) -> T {
        let (address, (written_address, written)) = (self.words.wrap(address), self.update.payload);
        let stored = self.words.read(enable, address);
        let is_written = self.update.valid & written_address.eq(address);
        let (is_overtaken, newer) = (is_written, written).sample(enable);
        is_overtaken.select(newer, stored)
    }

    /// Writes `word` to `address` when `enable` holds. There is one write port.
    #[track_caller]
    pub fn write(self, enable: Bool, address: UInt, word: impl Operand<Sig = T>) {
        let word = word.into_signal(Some(self.update.payload.1));
        build(|graph| graph.common_stage(&leaves(&(enable, address, word))));
        self.update.set(Flow::new(enable, (self.words.wrap(address), word)));
    }
}

impl<T: Signal> ReadPort for ForwardingRam<T> {
    type Word = T;

    fn read_word(self, enable: Bool, address: UInt) -> T {
        self.read(enable, address)
    }
}

// A memory cannot cross a port. This lets a binding name it.
impl<T: Signal> Interface for ForwardingRam<T> {
    fn map_leaves(&self, path: &str, visit: &mut Visitor<'_>) -> Self {
        self.words.map_leaves(path, visit);
        *self
    }
}
