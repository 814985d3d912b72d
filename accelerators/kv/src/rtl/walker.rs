//! Follows the chain of each value that is to be sent or freed.

use dpu_abi::memory::{MAX_ACCESS_WORDS, MemoryReadSig, WORD_BYTES};
use dpu_kv_host::abi::{Capacity, PAGE_BYTES};
use hdl_gen::prelude::*;

use crate::rtl::messages::{Chore, LinkSig, Outcome, OutcomeSig, Page, WORD_BITS};

/// The pages that may await their data: 16 KiB, which is line rate for over a microsecond.
const READS_IN_FLIGHT: usize = 64;

/// One page of an outcome's value. An outcome without a chore has one visit too.
#[derive(Bundle, Clone, Copy)]
pub struct Visit {
    pub outcome: Outcome,
    pub page: Page,
    pub is_last: bool,
}

/// Gives the visits of `outcomes` in order, and reads each page that is to be sent. A page a cycle;
/// latency 1 to the read, and 3 to the visit.
#[module]
pub fn kv_walker(
    capacity: &Capacity,
    links: Flow<LinkSig>,
    outcomes: Stream<OutcomeSig>,
) -> (Stream<MemoryReadSig>, Stream<VisitSig>) {
    let pages = capacity.pages as usize;
    let next_pages = Ram::like(uint(index_width(pages), 0), pages);
    let LinkSig { from, to } = links.payload;
    next_pages.write(links.valid, next_pages.wrap(from), next_pages.wrap(to));

    let outcome = outcomes.payload;
    let last_page = outcome.value.last_page();
    let (due, index, is_last) = outcomes.repeat(1 << last_page.width(), |index| {
        outcome.chore.eq(Chore::Nothing) | index.eq(last_page)
    });
    let next = wire_like(next_pages.wrap(to));
    let page = index.any().select(next, next_pages.wrap(outcome.value.first_page));
    let due = due.with(VisitSig { outcome, page: page.widen(Page::WIDTH), is_last });
    next.set(next_pages.read(due.fire() & !is_last, page));

    let last_words =
        outcome.value.last_word.bits(..WORD_BITS).widen(index_width(MAX_ACCESS_WORDS + 1)) + 1;
    let words = is_last.select(last_words, PAGE_BYTES / WORD_BYTES);
    let staged = due.map(|visit| (visit, words)).stage();
    let (visit, words) = staged.payload;
    let (to_memory, to_replies) = staged.fork();
    let address = concat([uint(WORD_BITS, 0), visit.page]).widen(32);
    let is_sent = visit.outcome.chore.eq(Chore::Send);
    let reads = to_memory.filter(is_sent).with(MemoryReadSig { address, words });
    let visits = to_replies.with(visit).queue(READS_IN_FLIGHT);
    (reads, visits)
}
