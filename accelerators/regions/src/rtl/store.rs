//! The node's own SRAM and its external memory, as one store that is addressed by the byte.

use dpu_abi::memory::{
    MAX_ACCESS_WORDS, MemoryReadSig, MemoryReplies, MemoryRequests, PartialWriteSig, WORD_BYTES,
};
use dpu_abi::regions::MAX_VERB_BYTES;
use dpu_parts::words::{Span, Word, from_words, to_words};
use dpu_regions_host::abi::Capacity;
use hdl_gen::packet::{BeatSig, Packets};
use hdl_gen::prelude::*;

/// The accesses that may be under way each way, which covers the memory's latency.
const OPEN_ACCESSES: usize = 64;
const ACCESS_BITS: usize = index_width(MAX_ACCESS_WORDS);

/// Whom an access is for.
#[derive(Bundle, Clone, Copy)]
pub enum Party {
    Verb,
    Updater,
    Agent,
    Nobody,
}

#[derive(Bundle, Clone, Copy)]
pub struct Tag {
    pub party: Party,
    pub label: u16,
}

#[derive(Bundle, Clone, Copy)]
pub struct Access {
    pub tag: Tag,
    pub address: u32,
    /// A write is as long as its packet.
    pub length: u16,
    pub is_in_memory: bool,
}

/// Beside each tag goes whether the memory has answered with an error.
#[derive(Interface)]
pub struct Store {
    pub data: Packets<(TagSig, Bool)>,
    /// A later read sees the write.
    pub written: Stream<(TagSig, Bool)>,
    pub memory: Option<MemoryRequests>,
}

/// Serves reads in order, and writes in order, each at a beat a cycle.
#[module]
pub fn region_store(
    capacity: &Capacity,
    reads: Stream<AccessSig>,
    writes: Packets<AccessSig>,
    memory: Option<MemoryReplies>,
) -> Store {
    let sram = Ram::<[u8; WORD_BYTES]>::new(capacity.sram_bytes as usize / WORD_BYTES);
    let (plans, fetches) = reads.skid().fork();
    let plans = plans.map(|it| (it.tag, span(it))).queue(OPEN_ACCESSES);
    let fetches = bursts(fetches);
    let changes = to_words(writes.map_head(|it| ((it.tag, it.is_in_memory), it.address)));
    let ((tag, is_in_memory), word) = changes.payload;

    let Some(MemoryReplies { data, written }) = memory else {
        let (changes, ends) = changes.fork();
        change(sram, changes.with(word).into_flow());
        let words =
            fetch(sram, fetches.map(|(burst, _)| burst)).map(|(word, _)| (word, false.constant()));
        let written = ends.filter(word.last).with((tag, false.constant())).queue(8);
        return Store { data: from_words(plans, words), written, memory: None };
    };

    let (burst, is_far) = fetches.payload;
    let (fetches, sources) = fetches.fork();
    let (memory_reads, sram_reads) = fetches.with(burst).split(is_far);
    let sources = sources.with(is_far).queue(OPEN_ACCESSES);
    let words = in_order(sources, fetch(sram, sram_reads), data);

    // An access to the memory is no longer than a page.
    let ends_access = word.last | word.index.bits(..ACCESS_BITS).all();
    let (changes, ends) = changes.fork();
    let (memory_writes, sram_writes) = changes.split(is_in_memory);
    change(sram, sram_writes.with(word).into_flow());
    let head = PartialWriteSig { address: word.index.widen(32), bytes: word.mask }.pack();
    let memory_writes = memory_writes.with(BeatSig::full(head, word.data, ends_access)).cut();

    let ends = ends.filter(ends_access).with((tag, is_in_memory, word.last)).queue(OPEN_ACCESSES);
    let (tag, is_in_memory, is_last) = ends.payload;
    let answered = ends.join_if(is_in_memory, written);
    let (fails, had_failed) = (is_in_memory & answered.payload.1, reg(false));
    had_failed.set_when(answered.fire(), (had_failed | fails) & !is_last);
    Store {
        data: from_words(plans, words),
        written: answered.filter(is_last).with((tag, had_failed | fails)).cut(),
        memory: Some(MemoryRequests { reads: memory_reads.cut(), writes: memory_writes }),
    }
}

fn span(access: AccessSig) -> Span {
    Span { address: access.address, length: access.length.resize(index_width(MAX_VERB_BYTES + 1)) }
}

/// Cuts the words of each read into bursts. Beside each goes whether it is for the memory.
#[named]
fn bursts(reads: Stream<AccessSig>) -> Stream<(MemoryReadSig, Bool)> {
    let reads =
        reads.map(|it| (span(it).first_word(), span(it).further_words(), it.is_in_memory)).stage();
    let (first, further, is_in_memory) = reads.payload;
    let (final_burst, final_word) = (further.bits(ACCESS_BITS..), further.bits(..ACCESS_BITS));
    let (bursts, index, last) =
        reads.repeat(1 << final_burst.width(), |index| index.eq(final_burst));
    let address = first.widen(32) + (index.widen(32) << ACCESS_BITS);
    let words = last.select(final_word.widen(ACCESS_BITS + 1) + 1, MAX_ACCESS_WORDS);
    bursts.with((MemoryReadSig { address, words }, is_in_memory)).cut()
}

/// The words of each burst, and whether each is its last.
#[named]
fn fetch(sram: Ram<[u8; WORD_BYTES]>, bursts: Stream<MemoryReadSig>) -> Stream<(UInt, Bool)> {
    let bursts =
        bursts.map(|it| (sram.wrap(it.address), (it.words - 1).bits(..ACCESS_BITS))).stage();
    let (first, further) = bursts.payload;
    let (steps, step, last) = bursts.repeat(MAX_ACCESS_WORDS, |step| step.eq(further));
    let words = steps.with((first + sram.wrap(step), last)).pipelined(|pipe, (address, last)| {
        meet!(pipe, word = pipe.fetch(sram, address), last);
        (word, last)
    });
    words.cut()
}

#[named]
fn change(sram: Ram<[u8; WORD_BYTES]>, words: Flow<Word>) {
    let Word { index, data, mask, .. } = words.payload;
    sram.write_bytes(words.valid, sram.wrap(index), data, mask);
}

/// One burst from the memory or from the SRAM, as each of `sources` says. Beside each word goes whether
/// it is bad.
#[named]
fn in_order(
    sources: Stream<Bool>,
    near: Stream<(UInt, Bool)>,
    far: Packets<Bool>,
) -> Stream<(UInt, Bool)> {
    let (is_far, beat) = (sources.payload, far.payload);
    let (is_offered, word, last) = is_far
        .select((far.valid, beat.data, beat.last), (near.valid, near.payload.0, near.payload.1));
    let words = Stream::new(sources.valid & is_offered, (word, is_far & beat.head));
    far.ready.set(sources.valid & is_far & words.ready);
    near.ready.set(sources.valid & !is_far & words.ready);
    sources.ready.set(words.fire() & last);
    words.cut()
}
