//! Follows the pages of each value that is to be sent or freed.

use dpu_abi::memory::{MAX_ACCESS_WORDS, MemoryReadSig};
use dpu_kv_host::abi::Capacity;
use hdl_gen::prelude::*;

use crate::rtl::filler::LinkSig;
use crate::rtl::item::{Value, most_value_pages, word_bits};
use crate::rtl::messages::Page;

/// A value in pages.
#[derive(Clone, Copy, Signal)]
pub struct Walk {
    pub list: UInt,
    pub length: UInt,
    /// Its pages are to be freed, and otherwise read.
    pub frees: Bool,
}

#[derive(Interface)]
pub struct Walked {
    pub reads: Stream<MemoryReadSig>,
    /// The pages to free, each with whether it is its value's last.
    pub doomed: Stream<(UInt, Bool)>,
}

/// A page a cycle; latency 2 to the read.
#[module]
pub fn kv_walker(capacity: &Capacity, links: Flow<LinkSig>, walks: Stream<Walk>) -> Walked {
    let word_bits = word_bits(capacity);
    let last_word = Value { length: walks.payload.length, ..Value::none() }.last_word();
    let walks = walks.map(|walk| (walk, last_word)).stage();
    let (walk, last_word) = walks.payload;
    let (due, index, is_last) =
        walks.repeat(most_value_pages(capacity), |index| index.eq(last_word.bits(word_bits..)));
    let page = match capacity.is_in_memory {
        true => index.choose(&walk.list.chunks(Page::WIDTH)),
        false => linked(capacity, links, walk.list, index.any(), due.fire() & !is_last),
    };
    let last_words = last_word.bits(..word_bits).widen(index_width(MAX_ACCESS_WORDS + 1)) + 1;
    let words = is_last.select(last_words, 1 << word_bits);

    let visits = due.with((page, words, is_last, walk.frees)).cut();
    let (page, words, is_last, frees) = visits.payload;
    let (doomed, sent) = visits.split(frees);
    let address = concat([uint(word_bits, 0), page]).widen(32);
    Walked {
        reads: sent.with(MemoryReadSig { address, words }),
        doomed: doomed.with((page, is_last)).queue(2 * most_value_pages(capacity)),
    }
}

/// The page `first`, or once the walk `has_begun` the one after that from which it last `moved`.
#[named]
fn linked(
    capacity: &Capacity,
    links: Flow<LinkSig>,
    first: UInt,
    has_begun: Bool,
    moves: Bool,
) -> UInt {
    let pages = capacity.pages as usize;
    let next_pages = Ram::like(uint(index_width(pages), 0), pages);
    let LinkSig { from, to } = links.payload;
    next_pages.write(links.valid, next_pages.wrap(from), next_pages.wrap(to));

    let next = wire_like(next_pages.wrap(to));
    let page = has_begun.select(next, next_pages.wrap(first));
    next.set(next_pages.read(moves, page));
    page.widen(Page::WIDTH)
}
