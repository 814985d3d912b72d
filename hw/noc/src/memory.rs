//! The memory port: one AXI4 master, shared by the accelerators that have a window of memory.
//!
//! ```text
//! reads ──► bursts ─► room for the data? ─┐           ┌─► AR     R ─► by owner ─► buffer ─► data
//!                                         ├─► turns ──┤
//! writes ─► store ─► whole bursts ────────┘           └─► AW, W  B ─► by owner ─► written
//! ```
//!
//! A burst starts only with all its data, or room for all of it, so a stuck accelerator never holds
//! the bus.

mod read;
mod write;

use dpu_abi::memory::{MAX_ACCESS_WORDS, MemoryReplies, MemoryRequests, WORD_BYTES};
use hdl_gen::axi4::{self, MasterSig, Requests, Responses, SlaveSig};
use hdl_gen::prelude::*;

/// AXI4 lets no burst cross a boundary of 4 KiB.
const PAGE_BITS: usize = index_width(MAX_ACCESS_WORDS);
/// How many read bursts may be in flight, and how many write bursts.
const MAX_BURSTS: usize = 64;

/// The part of the memory that one accelerator reaches, in words.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Window {
    start: u64,
    /// A power of two.
    words: u64,
}

impl Window {
    /// Lays windows of at least these sizes in bytes end to end, from address 0.
    pub fn lay_out(sizes: impl IntoIterator<Item = u64>) -> Vec<Self> {
        let place = |start: &mut u64, bytes: u64| {
            let words = bytes.div_ceil(WORD_BYTES as u64).next_power_of_two().max(1 << PAGE_BITS);
            Some(Self { start: std::mem::replace(start, *start + words), words })
        };
        sizes.into_iter().scan(0, place).collect()
    }

    /// The first word beyond it.
    pub fn end(self) -> u64 {
        self.start + self.words
    }

    /// The byte address of the word at `offset`.
    fn locate(self, offset: UInt) -> UInt {
        let word = offset.bits(..self.words.ilog2() as usize).widen(32) + self.start;
        concat([uint(index_width(WORD_BYTES), 0), word])
    }
}

/// An access, or its part in one page.
#[derive(Bundle, Clone, Copy)]
struct Burst {
    /// In bytes, from the start of the memory.
    address: U<38>,
    /// One less than its words.
    length: U<PAGE_BITS>,
    ends_access: bool,
}

/// Joins `users` to a memory. A word a cycle each way; a read takes 12 cycles more than the memory
/// does. Every AXI4 output comes from a register.
#[module]
pub fn memory_port(
    windows: &[Window],
    users: Vec<MemoryRequests>,
    memory: SlaveSig,
) -> (Vec<MemoryReplies>, MasterSig) {
    let (reads, writes) = users.into_iter().map(|user| (user.reads, user.writes)).unzip();

    let (master, (wstrb, replies)) = axi4::master(memory, |Responses { b, r }| {
        let (ar, data) = read::memory_reads(windows, reads, r.cut());
        let (aw, w, written) = write::memory_writes(windows, writes, b.cut());
        let [aw, ar] = [aw, ar].map(|bursts| bursts.map(|it| (it.address, it.length)));
        let wstrb = w.payload.1;
        let w = w.map(|(data, _, ends_burst)| (data, ends_burst));
        (Requests { aw, w, ar }, (wstrb, data.into_iter().zip(written)))
    });
    (
        replies.map(|(data, written)| MemoryReplies { data, written }).collect(),
        MasterSig { wstrb, ..master },
    )
}

/// Whether `failed` has held for this part of an access or an earlier one.
#[named]
fn has_failed(passes: Bool, failed: Bool, ends_access: Bool) -> Bool {
    let failed_before = reg(false);
    failed_before.set_when(passes, (failed_before | failed) & !ends_access);
    failed_before | failed
}
