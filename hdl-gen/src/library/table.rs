//! Per-item state in RAM, for pipelines that read, modify and write it every cycle.

use crate::internal::Visitor;
use crate::prelude::*;

/// A RAM that reset clears, and whose reads see every earlier write.
///
/// After reset it writes `initial` to one word a cycle, and must be left alone until it is
/// [`ready`](Table::ready). A read gives its word two cycles later, straight from a register and
/// with the writes of those two cycles forwarded into it. So a pipeline that never stalls can write
/// the word back in that same cycle, and read the same index in every cycle.
#[derive(Clone, Copy)]
pub struct Table<T: Signal> {
    words: Ram<T>,
    update: Flow<(UInt, T)>,
    ready: Bool,
}

impl<T: Signal> Table<T> {
    /// A table of `depth` words. Indices may be of any width, and only their low bits count.
    #[track_caller]
    #[named]
    pub fn new(initial: impl Operand<Sig = T>, depth: usize) -> Self {
        let initial = initial.into_signal(None);
        let words = Ram::like(initial, depth);
        let (ready, sweep) = (reg(false), reg(uint(index_width(depth), 0)));
        when(!ready, || {
            sweep.set(sweep + 1);
            ready.set(sweep.eq(depth - 1));
        });
        let update = wire_like(Flow::new(ready, (sweep, initial)));
        let (index, word) = ready.select(update.payload, (sweep, initial));
        words.write(update.valid | !ready, index, word);
        assert(ready | !update.valid, "a table is written before it is ready");
        Self { words, update, ready }
    }

    /// Whether the sweep after reset is over. It takes `depth` cycles.
    pub fn ready(self) -> Bool {
        self.ready
    }

    /// Reads `index` when `enable` holds. The word arrives two cycles later.
    #[track_caller]
    #[named]
    pub fn read(self, enable: Bool, index: UInt) -> T {
        let (written_index, written) = self.update.payload;
        let is_written = |index: UInt| self.update.valid & written_index.eq(index);
        let index = self.words.wrap(index);
        let stored = self.words.read(enable, index);
        let (read_index, overtaken, newer) = (index, is_written(index), written).sample(enable);
        let current = is_written(read_index).select(written, overtaken.select(newer, stored));
        current.sample(enable.delayed())
    }

    /// Writes `word` to `index` when `enable` holds. There is one write port.
    #[track_caller]
    pub fn write(self, enable: Bool, index: UInt, word: impl Operand<Sig = T>) {
        let word = word.into_signal(Some(self.update.payload.1));
        self.update.set(Flow::new(enable, (self.words.wrap(index), word)));
    }
}

// A table cannot cross a port. This lets a binding name it.
impl<T: Signal> Interface for Table<T> {
    fn map_leaves(&self, path: &str, visit: &mut Visitor<'_>) -> Self {
        self.words.map_leaves(path, visit);
        *self
    }
}
