//! The free pages, as a ring of their numbers behind the memory port.

use dpu_abi::memory::{MemoryReplies, MemoryRequests, WORD_BYTES};
use dpu_kv_host::abi::Capacity;
use hdl_gen::packet::BeatSig;
use hdl_gen::prelude::*;

use super::{Layout, read_of, whole_words};
use crate::rtl::messages::Page;

/// The numbers in one word of the ring.
pub const IN_WORD: usize = 16;
/// The words that are read before they are needed.
const READ_AHEAD: usize = 8;

#[derive(Interface)]
pub struct FreePages {
    pub pages: Stream<UInt>,
    pub accesses: MemoryRequests,
    pub loses_books: Bool,
}

/// Offers each page once, by counting, and again each time it is `freed`. A freed page waits until
/// enough have come to fill a word.
#[module]
pub fn kv_free_pages(capacity: &Capacity, freed: Stream<UInt>, memory: MemoryReplies) -> FreePages {
    let (layout, next) = (Layout::of(capacity), counter(capacity.pages as usize + 1));
    let unused = Stream::new(next.ne(capacity.pages), next.resize(Page::WIDTH));
    next.set_when(unused.fire(), next + 1);

    let index = wrapping_count(IN_WORD, freed.fire());
    let words = freed.stage_with(|go, page| {
        (concat((0..IN_WORD).map(|at| page.sample(go & index.eq(at)))), index.all().sample(go))
    });
    let (word, is_full) = words.payload;
    let writes = words.filter(is_full);
    let address = layout.ring(wrapping_count(layout.ring_words, writes.fire()));
    let writes = writes.with(BeatSig::full(
        whole_words(address),
        word.widen(8 * WORD_BYTES),
        true.constant(),
    ));

    let (written, data) = (memory.written.into_flow(), memory.data.into_flow());
    let (stored, asks) = (Occupancy::new(layout.ring_words), back_edge::<bool>());
    stored.track(written.valid, asks);
    let words = data.map(|word| word.data.bits(..IN_WORD * Page::WIDTH)).queue(READ_AHEAD);
    let has_room = credits(READ_AHEAD, asks, words.fire());
    let address = layout.ring(wrapping_count(layout.ring_words, asks));
    let reads = Stream::new(stored.any & has_room, read_of(address, 1));
    asks.set(reads.fire());

    let (returned, index, _) = words.repeat(IN_WORD, |index| index.all());
    let returned = returned.map(|word| index.choose(&word.chunks(Page::WIDTH)));
    FreePages {
        pages: priority([unused, returned]),
        accesses: MemoryRequests { reads: reads.cut(), writes },
        loses_books: (written.valid & written.payload) | (data.valid & data.payload.head),
    }
}
