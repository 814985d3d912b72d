//! The pages, when they are on chip.

use dpu_abi::memory::{MemoryReplies, MemoryRequests, WORD_BYTES};
use dpu_kv_host::abi::Capacity;
use hdl_gen::packet::BeatSig;
use hdl_gen::prelude::*;

use crate::rtl::item::{Head, word_bits};
use crate::rtl::storage::{HeadAccesses, HeadAnswers};

/// Each word of a page is in a bank of its own, so a head takes one cycle. Values move a word in each
/// of the cycles that heads leave. A read takes 4 cycles at the default size, and nothing ever fails.
#[module]
pub fn kv_store(
    capacity: &Capacity,
    heads: HeadAccesses,
    values: MemoryRequests,
) -> (HeadAnswers, MemoryReplies) {
    let (word_bits, never) = (word_bits(capacity), false.constant());
    let banks =
        (0..1 << word_bits).map(|_| Ram::<[u8; WORD_BYTES]>::ultra(capacity.pages as usize));
    let banks = Vec::from_iter(banks);
    let page_at = |address: UInt| banks[0].wrap(address.bits(word_bits..));

    let Flow { valid: writes_head, payload: (page, head) } = heads.writes;
    let (beat, writes) = (values.writes.payload, values.writes.pass_when(!writes_head));
    let page = writes_head.select(banks[0].wrap(page), page_at(writes.at_first_beat(beat.head)));
    let word = writes.beat_index(word_bits);
    for ((index, bank), of_head) in banks.iter().enumerate().zip(head.words()) {
        let is_written = writes_head | (writes.fire() & word.eq(index));
        bank.write(is_written, page, writes_head.select(of_head, beat.data));
    }
    let written = writes.filter(beat.last).with(()).cut().with(never);

    let (reads, has_room) = (values.reads.skid(), back_edge::<bool>());
    let read = reads.payload;
    let (reads, word, ends_read) =
        reads.repeat(banks.len(), |word| (word + 1).eq(read.words.resize(word_bits)));
    let is_head = heads.reads.valid;
    let (is_value, _) = reads.accept_when(has_room & !is_head);
    let page = is_head.select(banks[0].wrap(heads.reads.payload), page_at(read.address));
    let fetches = Flow::new(is_head | is_value, (page, is_head, word, ends_read));
    let (mut pipe, (page, is_head, word, ends_read)) = Pipeline::from_flow(fetches);
    meet!(
        pipe,
        words = concat(banks.iter().map(|&bank| pipe.fetch(bank, page))),
        is_head,
        word,
        ends_read
    );

    let words = words.chunks(8 * WORD_BYTES);
    let data = pipe.flow((word.choose(&words), ends_read)).filter(!is_head);
    let data = data.short_queue_granting(has_room, pipe.latency());
    let answers = HeadAnswers {
        data: pipe.flow((Head::of_words(capacity, words), never)).filter(is_head),
        written: heads.writes.map(|_| never),
    };
    (
        answers,
        MemoryReplies { data: data.map(|(data, last)| BeatSig::full(never, data, last)), written },
    )
}
