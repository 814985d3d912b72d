//! RAM and ROM.

use super::boolean::Bool;
use super::bundle::{Bundle, bits_of};
use super::interface::{Interface, Visitor};
use super::naming::hint;
use super::signal::{Operand, Signal};
use super::stage::arriving;
use super::uint::{UInt, concat, index_width};
use crate::error::{ErrorKind, fail};
use crate::ir::context::build;
use crate::ir::graph::{
    self, ALWAYS, CASCADE_HEIGHT, DeepAccess, Lane, MemoryId, Op, Storage, ULTRA_WIDTH, Write,
};

/// The deepest memory that Verilator takes without complaint.
const MAX_DEPTH: usize = 1 << 28;
/// The bits of three block RAMs, which are worth spending to save a column of UltraRAMs.
const MAX_REMAINDER_BITS: usize = 3 * 36 * 1024;
/// So is this much of a word at any depth, which takes two block RAMs for each UltraRAM.
const NARROW_REMAINDER: usize = 18;

/// A memory of words of type `T`, with one write port and any number of read ports.
///
/// Reset does not clear it; a [`Table`](crate::Table) does. A read in the cycle of a write to the
/// same address gives the old word. Addresses are exactly as wide as the depth needs.
#[derive(Clone, Copy)]
pub struct Ram<T: Operand> {
    memory: Memory,
    /// Block RAM for a word's highest bits, if they would leave an UltraRAM mostly empty.
    remainder: Option<Memory>,
    shape: T::Sig,
}

impl<T: Bundle + Operand<Sig = <T as Bundle>::Sig>> Ram<T> {
    /// Block RAM of `depth` words.
    #[track_caller]
    pub fn block(depth: usize) -> Self {
        Self::of(Storage::Block, T::zeros(), depth)
    }

    /// UltraRAM, whose blocks are 4,096 words of 72 bits. Words a little too wide for some of them
    /// end in block RAM.
    #[track_caller]
    pub fn ultra(depth: usize) -> Self {
        Self::trimmed(Storage::Ultra, T::zeros(), depth)
    }

    /// RAM made of LUTs, for up to a hundred or so words.
    #[track_caller]
    pub fn distributed(depth: usize) -> Self {
        Self::of(Storage::Distributed, T::zeros(), depth)
    }

    /// Whichever kind suits the size.
    #[track_caller]
    pub fn new(depth: usize) -> Self {
        Self::fitted(T::zeros(), depth)
    }
}

impl<S: Signal> Ram<S> {
    /// As [`Ram::new`], for words of the type and widths of `shape`.
    #[track_caller]
    pub fn like(shape: S, depth: usize) -> Self {
        Self::fitted(shape, depth)
    }

    /// As [`Ram::like`], but it may be read in another clock domain, which UltraRAM cannot.
    #[track_caller]
    pub(crate) fn dual_clock(shape: S, depth: usize) -> Self {
        let storage = match storage_for(shape.width(), depth) {
            Storage::Ultra => Storage::Block,
            other => other,
        };
        let ram = Self::of(storage, shape, depth);
        build(|graph| graph.memories[ram.memory.id].is_dual_clock = true);
        ram
    }
}

pub(crate) fn storage_for(width: usize, depth: usize) -> Storage {
    match (depth, width) {
        (..=128, _) => Storage::Distributed,
        (4096.., 64..) => Storage::Ultra,
        _ => Storage::Block,
    }
}

impl<T: Operand + Copy> Ram<T> {
    #[track_caller]
    fn of(storage: Storage, shape: T::Sig, depth: usize) -> Self {
        Self { memory: Memory::new(storage, shape.width(), depth), remainder: None, shape }
    }

    #[track_caller]
    fn fitted(shape: T::Sig, depth: usize) -> Self {
        Self::trimmed(storage_for(shape.width(), depth), shape, depth)
    }

    #[track_caller]
    fn trimmed(storage: Storage, shape: T::Sig, depth: usize) -> Self {
        let (width, left_over) = (shape.width(), shape.width() % ULTRA_WIDTH);
        let is_little =
            left_over <= NARROW_REMAINDER || left_over.saturating_mul(depth) <= MAX_REMAINDER_BITS;
        if storage != Storage::Ultra || !is_little || left_over == 0 || left_over == width {
            return Self::of(storage, shape, depth);
        }
        let memory = Memory::new(storage, width - left_over, depth);
        Self { memory, remainder: Some(Memory::new(Storage::Block, left_over, depth)), shape }
    }

    /// The low bits of `index` that address this memory, for a ring's pointer or an index known to
    /// be in range.
    #[track_caller]
    pub fn wrap(self, index: UInt) -> UInt {
        index.resize(index_width(self.memory.depth))
    }

    /// Reads `address` when `enable` holds. The word arrives a cycle later, and stays until the
    /// next read.
    ///
    /// UltraRAM of over 4,096 words is then built from banks and a multiplexer, which is too slow
    /// beyond 16,384. Use [`Ram::fetch`] for it where the time can be spared.
    #[track_caller]
    pub fn read(self, enable: Bool, address: UInt) -> T::Sig {
        self.choose_access(DeepAccess::Banked);
        arriving(self.shape.with_bits(self.word_at(enable, address)), enable, 1)
    }

    /// As [`Ram::read`], but the word comes from a register, after as many cycles as the memory's depth
    /// needs: 2, or for UltraRAM of over 4,096 words, 3 and one more for each 32,768 or part of it.
    /// Nothing can stall it. [`Pipeline::fetch`](crate::Pipeline::fetch) does the counting.
    #[track_caller]
    pub fn fetch(self, enable: Bool, address: UInt) -> T::Sig {
        let (mut is_due, mut address) = (enable.any_stage(), address.any_stage());
        let rows = self.choose_access(DeepAccess::Cascaded);
        let (before, after) =
            if rows > 1 { (1, 1 + rows.div_ceil(CASCADE_HEIGHT)) } else { (0, 1) };
        for _ in 0..before {
            (is_due, address) = (is_due.delayed(), address.sample(is_due));
            hint(&is_due, "fetches");
            hint(&address, "fetched_address");
        }
        let mut word = self.word_at(is_due, address);
        for _ in 0..after {
            is_due = is_due.delayed();
            word = word.sample(is_due);
            hint(&word, "fetched");
        }
        arriving(self.shape.with_bits(word), enable, (before + 1 + after) as u32)
    }

    #[track_caller]
    fn word_at(self, enable: Bool, address: UInt) -> UInt {
        let word = self.memory.read(address).sample(enable);
        hint(&word, "word");
        concat([word].into_iter().chain(self.remainder.map(|it| it.read(address).sample(enable))))
    }

    /// Settles how its rows of UltraRAM are joined, if it has several, and gives their number.
    #[track_caller]
    fn choose_access(self, access: DeepAccess) -> usize {
        let rows = build(|graph| graph.memories[self.memory.id].ultra_rows());
        for memory in [self.memory].into_iter().chain(self.remainder).filter(|_| rows > 1) {
            match build(|graph| graph.memories[memory.id].access.replace(access)) {
                None => memory.register_write(),
                Some(earlier) if earlier == access => {}
                Some(_) => {
                    fail(ErrorKind::Misuse, "a deep UltraRAM takes `read` or `fetch`, not both")
                }
            }
        }
        rows
    }

    /// The word at `address`, within the cycle. Only RAM that is made of LUTs can do that.
    #[track_caller]
    pub fn at(self, address: UInt) -> T::Sig {
        if build(|graph| graph.memories[self.memory.id].storage != Storage::Distributed) {
            fail(ErrorKind::Misuse, "only a distributed RAM is read within the cycle: use `read`");
        }
        self.shape.with_bits(self.memory.read(address))
    }

    /// Writes `word` to `address` when `enable` holds.
    #[track_caller]
    pub fn write(self, enable: Bool, address: UInt, word: impl Operand<Sig = T::Sig>) {
        let data = word.into_signal(Some(self.shape)).pack();
        let Some(remainder) = self.remainder else {
            return self.memory.write(enable, address, &[(None, data)]);
        };
        let cut = self.memory.width.min(data.width());
        self.memory.write(enable, address, &[(None, data.bits(..cut))]);
        remainder.write(enable, address, &[(None, data.bits(cut..))]);
    }

    /// As [`Ram::write`], but changes only the bytes whose bit in `mask` is set.
    #[track_caller]
    pub fn write_bytes(
        self,
        enable: Bool,
        address: UInt,
        word: impl Operand<Sig = T::Sig>,
        mask: UInt,
    ) {
        let bytes = word.into_signal(Some(self.shape)).pack().chunks(8);
        let (needed, found) = (bytes.len(), mask.width());
        if needed != found {
            let message = format!("a mask for {needed} bytes has {needed} bits, not {found}");
            fail(ErrorKind::Width, message);
        }
        let lanes: Vec<_> = mask.chunks(1).into_iter().map(Some).zip(bytes).collect();
        let Some(remainder) = self.remainder else {
            return self.memory.write(enable, address, &lanes);
        };
        let (low, high) = lanes.split_at(needed.min(self.memory.width / 8));
        self.memory.write(enable, address, low);
        remainder.write(enable, address, high);
    }
}

/// A constant table.
#[derive(Clone, Copy)]
pub struct Rom<T> {
    memory: Memory,
    shape: T,
}

impl<T: Signal> Rom<T> {
    /// A table of `words`, padded with zeros to a power of two. It is made of logic.
    #[track_caller]
    pub fn new<B: Bundle<Sig = T>>(words: impl IntoIterator<Item = B>) -> Self {
        Self::of(words, false)
    }

    /// The same in block RAM, of which each copy serves two reads. What is read must go straight
    /// into a register without a reset, as `sample` makes one.
    ///
    /// Yosys takes very long over a table with more than eight reads, so make several.
    #[track_caller]
    pub fn block<B: Bundle<Sig = T>>(words: impl IntoIterator<Item = B>) -> Self {
        Self::of(words, true)
    }

    #[track_caller]
    fn of<B: Bundle<Sig = T>>(words: impl IntoIterator<Item = B>, is_block: bool) -> Self {
        let mut words: Vec<_> = words.into_iter().map(|word| bits_of(&word)).collect();
        let depth = if words.is_empty() { 0 } else { words.len().next_power_of_two() };
        words.resize(depth, crate::ir::bits::Bits::new(0, B::WIDTH));
        let memory = Memory::new(Storage::Rom { words, is_block }, B::WIDTH, depth);
        Self { memory, shape: B::zeros() }
    }

    /// The word at `address`.
    #[track_caller]
    pub fn at(self, address: UInt) -> T {
        self.shape.with_bits(self.memory.read(address))
    }
}

#[derive(Clone, Copy)]
struct Memory {
    id: MemoryId,
    handle: UInt,
    width: usize,
    depth: usize,
}

impl Memory {
    #[track_caller]
    fn new(storage: Storage, width: usize, depth: usize) -> Self {
        build(|graph| {
            graph.require_unconditional("a memory");
            if !(1..=MAX_DEPTH).contains(&depth) {
                let message = format!("a memory holds 1 to {MAX_DEPTH} words, not {depth}");
                graph.fail(ErrorKind::Misuse, message);
            }
            let handle = graph.push(Op::Pin(graph.domain), width);
            let memory = graph::Memory {
                storage,
                depth,
                write: None,
                is_dual_clock: false,
                access: None,
                handle,
            };
            graph.memories.push(memory);
            Self { id: graph.memories.len() - 1, handle: UInt::of(graph, handle), width, depth }
        })
    }

    fn address(self, graph: &graph::Graph, address: UInt) -> graph::NodeId {
        self.handle.node(graph);
        let address = address.node(graph);
        graph.require_width("this memory's address", index_width(self.depth), graph.width(address));
        address
    }

    /// `lanes` are the parts of the word, each with its own enable if it has one.
    #[track_caller]
    fn write(self, enable: Bool, address: UInt, lanes: &[(Option<UInt>, UInt)]) {
        build(|graph| {
            let parts = lanes.iter().flat_map(|&(enable, data)| enable.into_iter().chain([data]));
            graph.common_stage_in_arm(&Vec::from_iter(parts.chain([enable.0, address])));
            let address = self.address(graph, address);
            let lanes = lanes.iter().map(|(enable, data)| Lane {
                enable: enable.map(|enable| enable.node(graph)),
                data: data.node(graph),
            });
            let lanes: Vec<_> = lanes.collect();
            let width = lanes.iter().map(|lane| graph.width(lane.data)).sum();
            graph.require_width("this memory's word", self.width, width);
            let enable = graph.in_scope(enable.0.node(graph));
            let write = Write { enable, address, lanes, domain: graph.domain, site: graph.site };
            if let Some(first) = graph.memories[self.id].write.replace(write) {
                let (file, line) = (first.site.file(), first.site.line());
                let message = format!("a memory has one write port, already used at {file}:{line}");
                graph.fail(ErrorKind::DrivenTwice, message);
            }
        });
        self.register_write();
    }

    /// Puts registers before the write port of a cascaded memory, once it is known to be one and has
    /// that port. Its reads wait a cycle too, so they see the same writes.
    #[track_caller]
    fn register_write(self) {
        let taken = build(|graph| {
            let memory = &mut graph.memories[self.id];
            let is_cascaded = memory.access == Some(DeepAccess::Cascaded);
            let write = memory.write.take_if(|_| is_cascaded)?;
            Some((write, std::mem::replace(&mut graph.scope, ALWAYS)))
        });
        let Some((write, scope)) = taken else { return };
        let signal = |id| build(|graph| UInt::of(graph, id));
        let late = |name: &str, parts: Vec<graph::NodeId>| {
            let registered = concat(parts.into_iter().map(signal)).sample(true.constant());
            hint(&registered, name);
            registered
        };
        let enable = Bool(signal(write.enable)).delayed();
        hint(&enable, "writes");
        let address = late("written_address", vec![write.address]);
        let data = late("written", write.lanes.iter().map(|lane| lane.data).collect());
        let mask = late("written_mask", write.lanes.iter().flat_map(|lane| lane.enable).collect());
        let pieces = data.chunks(self.width / write.lanes.len()).into_iter().enumerate();
        let lanes: Vec<_> = pieces
            .map(|(at, data)| ((at < mask.width()).then(|| mask.bits(at..=at)), data))
            .collect();
        build(|graph| {
            let lane = |(enable, data): (Option<UInt>, UInt)| Lane {
                enable: enable.map(|it| it.node(graph)),
                data: data.node(graph),
            };
            let lanes = lanes.into_iter().map(lane).collect();
            let (enable, address) = (enable.0.node(graph), address.node(graph));
            graph.memories[self.id].write = Some(Write { enable, address, lanes, ..write });
            graph.scope = scope;
        });
    }

    /// Each read is a port of its own, so it is never shared with an equal one.
    #[track_caller]
    fn read(self, address: UInt) -> UInt {
        UInt::derive(&[address], |graph| {
            let address = self.address(graph, address);
            match self.width {
                0 => graph.number(0, 0),
                width => graph.push(Op::Read(self.id, address), width),
            }
        })
    }
}

// A memory cannot cross a port. These let a binding name it.
impl<T: Operand + Copy> Interface for Ram<T> {
    fn map_leaves(&self, path: &str, visit: &mut Visitor<'_>) -> Self {
        self.memory.handle.map_leaves(path, visit);
        *self
    }
}

impl<T: Signal> Interface for Rom<T> {
    fn map_leaves(&self, path: &str, visit: &mut Visitor<'_>) -> Self {
        self.memory.handle.map_leaves(path, visit);
        *self
    }
}
