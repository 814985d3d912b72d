//! Per-item state in RAM, for pipelines that read, modify and write it every cycle.

use super::lanes::{is_registered, sample_freely};
use super::pipeline::ReadPort;
use crate::internal::Visitor;
use crate::ir::context::build;
use crate::lang::interface::leaves;
use crate::lang::stage::arriving;
use crate::prelude::*;

/// Beyond so many bits, what a read keeps for one cycle is no load on an enable that logic drives.
const WIDE: usize = 128;

/// Names each address of a memory of `depth` words once after reset, one a cycle. Gives whether that
/// is over, and the address.
#[track_caller]
#[named]
pub fn sweep(depth: usize) -> (Bool, UInt) {
    let (ready, address) = (reg(false), counter(depth));
    (ready, address).set_when(!ready, (address.eq(depth - 1), address + 1));
    (ready, address)
}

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
        let (ready, sweep) = sweep(depth);
        let update = Flow::feedback_like((sweep, initial));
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
        let (read_index, overtaken, newer) = match written.width() > WIDE && !is_registered(enable)
        {
            false => (index, is_written(index), written).sample(enable),
            true => sample_freely((index, is_written(index), written), enable),
        };
        let current = is_written(read_index).select(written, overtaken.select(newer, stored));
        arriving(current.sample(enable.delayed()), enable, 2)
    }

    /// Writes `word` to `index` when `enable` holds. There is one write port.
    #[track_caller]
    pub fn write(self, enable: Bool, index: UInt, word: impl Operand<Sig = T>) {
        let word = word.into_signal(Some(self.update.payload.1));
        build(|graph| graph.common_stage(&leaves(&(enable, index, word))));
        self.update.set(Flow::new(enable, (self.words.wrap(index), word)));
    }
}

impl<T: Signal> ReadPort for Table<T> {
    type Word = T;

    fn read_word(self, enable: Bool, index: UInt) -> T {
        self.read(enable, index)
    }
}

// A table cannot cross a port. This lets a binding name it.
impl<T: Signal> Interface for Table<T> {
    fn map_leaves(&self, path: &str, visit: &mut Visitor<'_>) -> Self {
        self.words.map_leaves(path, visit);
        *self
    }
}
