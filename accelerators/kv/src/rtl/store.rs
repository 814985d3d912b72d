//! The pages, when they are on chip.

use dpu_abi::memory::{MemoryReplies, MemoryRequests, WORD_BYTES};
use dpu_kv_host::abi::Capacity;
use hdl_gen::packet::BeatSig;
use hdl_gen::prelude::*;

use crate::rtl::messages::WORD_BITS;

/// Stands in for the memory port, for accesses that start at a page's first word and end within it.
///
/// A read takes 5 cycles at the default size, and a write 1. Each moves a word a cycle, and neither ever fails.
#[module]
pub fn kv_store(capacity: &Capacity, accesses: MemoryRequests) -> MemoryReplies {
    let MemoryRequests { reads, writes } = accesses;
    let words = Ram::<[u8; WORD_BYTES]>::ultra((capacity.pages as usize) << WORD_BITS);
    let within = |page: UInt, word: UInt| words.wrap(concat([word, page.bits(WORD_BITS..)]));
    let never = false.constant();

    let address = within(writes.at_first_beat(writes.payload.head), writes.beat_index(WORD_BITS));
    words.write(writes.fire(), address, writes.payload.data);
    let ends_write = writes.payload.last;
    let written = writes.filter(ends_write).with(()).cut().with(never);

    let read = reads.payload;
    let (reads, word, ends_read) =
        reads.repeat(1 << WORD_BITS, |word| (word + 1).eq(read.words.resize(WORD_BITS)));
    let data =
        reads.with((within(read.address, word), ends_read)).pipelined(|pipe, (address, last)| {
            meet!(pipe, data = pipe.fetch(words, address), last);
            (data, last)
        });
    let data = data.map(|(data, last)| BeatSig::full(never, data, last));
    MemoryReplies { data, written }
}
