//! The cache's storage behind the memory port. Nothing on chip grows with it.
//!
//! ```text
//!      index ⇄ ┐
//!      heads ⇄ ┤
//!     values ⇄ ┼ ⇄ port
//! free pages ⇄ ┤
//!    sampler ⇄ ┘
//! ```

mod free_pages;
mod sharing;

use dpu_abi::memory::{
    MAX_ACCESS_WORDS, MemoryReadSig, MemoryReplies, MemoryRequests, PartialWriteSig, WORD_BYTES,
};
use dpu_kv_host::abi::Capacity;
use hdl_gen::packet::BeatSig;
use hdl_gen::prelude::*;

use crate::rtl::eviction::sampler::kv_sampler;
use crate::rtl::index::external::kv_external_index;
use crate::rtl::item::{Head, word_bits};
use crate::rtl::messages::{changes_in_flight, orders_in_flight};
use crate::rtl::storage::{Accesses, HeadAccesses, HeadAnswers, Storage};

/// The places of [`Capacity::key_places`] that one word of the index stands for. It has a way more,
/// as its rows are shorter than those on chip.
const PLACES_IN_WORD: usize = 4;

/// What lies where in the cache's window, in words: the pages, the index, and the ring of free pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Layout {
    pub page_words: usize,
    pub index_words: usize,
    pub ring_words: usize,
}

impl Layout {
    pub fn of(capacity: &Capacity) -> Self {
        let pages = capacity.pages as usize;
        Self {
            page_words: pages * capacity.page_bytes() / WORD_BYTES,
            index_words: capacity.key_places as usize / PLACES_IN_WORD,
            ring_words: pages.next_power_of_two() / free_pages::IN_WORD,
        }
    }

    pub fn bytes(self) -> u64 {
        (self.page_words + self.index_words + self.ring_words) as u64 * WORD_BYTES as u64
    }

    pub(crate) fn index(self, word: UInt) -> UInt {
        word.widen(32) + self.page_words
    }

    fn ring(self, word: UInt) -> UInt {
        word.widen(32) + (self.page_words + self.index_words)
    }
}

/// Gives the storage, and its accesses to the port.
#[named]
pub fn storage(
    capacity: &Capacity,
    accesses: Accesses,
    port: MemoryReplies,
) -> (Storage, MemoryRequests) {
    let Accesses { probes, heads, values, freed_pages, search, .. } = accesses;
    let ([for_index, for_heads, for_values, for_ring], sampled, share) = sharing::users(port);

    let index = kv_external_index(capacity, probes, for_index);
    let (heads, of_heads) = kv_external_heads(capacity, heads, for_heads);
    let of_values = MemoryRequests { writes: values.writes.map_head(whole_words), ..values };
    let ring = free_pages::kv_free_pages(capacity, freed_pages, for_ring);
    let words = sampled.into_flow().map(|word| word.data);
    let (of_sampler, victims) = kv_sampler(capacity, search, index.clock, words);

    let port = share([index.accesses, of_heads, of_values, ring.accesses], of_sampler);
    let storage = Storage {
        findings: index.findings,
        heads,
        values: for_values,
        free_pages: ring.pages,
        victims,
        takes_effects: true.constant(),
        is_ready: index.is_ready,
        loses_books: index.loses_books | ring.loses_books,
    };
    (storage, port)
}

/// A head moves as the first words of its page.
#[module]
fn kv_external_heads(
    capacity: &Capacity,
    accesses: HeadAccesses,
    memory: MemoryReplies,
) -> (HeadAnswers, MemoryRequests) {
    let address = |page: UInt| concat([uint(word_bits(capacity), 0), page]).widen(32);
    let heads = accesses.writes.queue(changes_in_flight(capacity));
    let (page, words) = (heads.payload.0, heads.payload.1.words());
    let (writes, word, last) = heads.repeat(words.len(), |word| word.eq(words.len() - 1));
    let writes = writes.with(BeatSig::full(whole_words(address(page)), word.choose(&words), last));
    let reads = accesses.reads.queue(orders_in_flight(capacity));
    let reads = reads.map(|page| read_of(address(page), words.len()));

    let data = gathered(memory.data.into_flow().map(|word| (word.data, word.head)), words.len());
    let data = data.map(|(words, failed)| (Head::of_words(capacity, [words]), failed));
    (HeadAnswers { data, written: memory.written.into_flow() }, MemoryRequests { reads, writes })
}

pub fn read_of(address: UInt, words: usize) -> MemoryReadSig {
    MemoryReadSig { address, words: uint(index_width(MAX_ACCESS_WORDS + 1), words as u128) }
}

fn whole_words(address: UInt) -> UInt {
    PartialWriteSig { address, bytes: !u64::zeros() }.pack()
}

/// Each `count` of `words` as one, and whether any of them has failed. Latency 1 from the last.
#[named]
pub fn gathered(words: Flow<(UInt, Bool)>, count: usize) -> Flow<(UInt, Bool)> {
    let (Flow { valid, payload: (word, failed) }, index) =
        (words, wrapping_count(count, words.valid));
    let whole = concat((0..count).map(|at| word.sample(valid & index.eq(at))));
    let has_failed = reg(false);
    has_failed.set_when(valid, failed | (has_failed & index.any()));
    Flow::new((valid & index.eq(count - 1)).delayed(), (whole, has_failed))
}
