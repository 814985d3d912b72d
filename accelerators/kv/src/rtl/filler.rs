//! Writes values into fresh pages.

use dpu_abi::hverb::{Handle, SegmentSig};
use dpu_abi::sizes::Sizes;
use dpu_kv_host::abi::Capacity;
use hdl_gen::packet::{self, BeatSig, Packets, whole_beats};
use hdl_gen::prelude::*;

use crate::rtl::messages::{LastWord, Length, LinkSig, Page, Value, ValueSig, WORD_BITS};

/// Part of a value. All but the last are whole pages, and different values' parts interleave.
#[derive(Bundle, Clone, Copy)]
pub struct Piece {
    pub handle: Handle,
    pub starts_value: bool,
    pub ends_value: bool,
    /// The connection failed, so the rest never comes.
    pub is_broken: bool,
    /// The value's length, up to the end of this piece.
    pub length: Length,
}

/// A page that is on its way into memory.
#[derive(Bundle, Clone, Copy)]
pub struct Filled {
    pub handle: Handle,
    pub starts_value: bool,
    pub ends_value: bool,
    pub is_broken: bool,
    /// All of the value, if this page ends it.
    pub value: Value,
}

#[derive(Interface)]
pub struct Filling {
    /// A packet for each page.
    pub writes: Packets<UInt>,
    /// One for each of `writes`.
    pub filled: Stream<FilledSig>,
    pub links: Flow<LinkSig>,
}

/// The pages that a value has so far.
#[derive(Clone, Copy, Signal)]
struct Chain {
    first: UInt,
    last: UInt,
}

/// Takes a page from `pool` for every four beats, or fewer at a piece's end. So a value holds only
/// as many as have arrived. Latency 3, full rate.
#[module]
pub fn kv_filler(
    sizes: &Sizes,
    capacity: &Capacity,
    inline: Packets<PieceSig>,
    segments: Packets<SegmentSig>,
    pool: Stream<UInt>,
) -> Filling {
    let no_page = uint(index_width(capacity.pages as usize), 0);
    let current = reg_like(Chain { first: no_page, last: no_page });
    // A piece's last page is noted four beats before the next piece of its value looks here.
    let by_slot = Ram::like(current, sizes.slots as usize);
    let pieces = packet::merge([inline, segments.map_head(piece_of)]).skid();
    let beats = pieces.stage_with(|go, beat| {
        (beat.sample(go), by_slot.read(go, by_slot.wrap(beat.head.handle.slot)))
    });
    let (beat, resumed) = beats.payload;
    let (piece, is_first, word) = (beat.head, reg(true), reg(uint(WORD_BITS, 0)));
    let (starts_page, ends_page) = (word.eq(0), word.all() | beat.last);

    let before = is_first.select(resumed, current);
    let page = starts_page.select(pool.payload.resize(no_page.width()), current.last);
    let starts_value = is_first & piece.starts_value;
    let chain = Chain { first: starts_value.select(page, before.first), last: page };
    let placed = Stream::new(beats.valid & (pool.valid | !starts_page), (beat, chain, ends_page));
    let (passes, takes_page) = (placed.fire(), placed.fire() & starts_page);
    beats.ready.set(passes);
    pool.ready.set(takes_page);
    when(passes, || {
        current.set(chain);
        is_first.set(beat.last);
        word.set(beat.last.select(0, word + 1));
    });
    by_slot.write(takes_page, by_slot.wrap(piece.handle.slot), chain);
    let link = LinkSig { from: before.last.widen(Page::WIDTH), to: page.widen(Page::WIDTH) };
    let links = Flow::new(takes_page & !starts_value, link).stage();

    let placed = placed.stage();
    let (beat, chain, ends_page) = placed.payload;
    let (to_memory, to_commit) = placed.fork();
    let address = concat([uint(WORD_BITS, 0), chain.last]).widen(32);
    let writes = to_memory.with(BeatSig::full(address, beat.data, ends_page));
    let PieceSig { handle, length, is_broken, .. } = beat.head;
    let last_word = whole_beats(length.decrement_if(length.any())).resize(LastWord::WIDTH);
    let filled = to_commit.filter(ends_page).with(FilledSig {
        handle,
        starts_value: chain.first.eq(chain.last),
        ends_value: beat.last & beat.head.ends_value,
        is_broken,
        value: ValueSig { first_page: chain.first.widen(Page::WIDTH), length, last_word },
    });
    Filling { writes, filled, links }
}

/// A failed segment takes a page like any other, so it counts as one byte.
fn piece_of(segment: SegmentSig) -> PieceSig {
    let offset = segment.offset.resize(Length::WIDTH);
    PieceSig {
        handle: segment.handle,
        starts_value: !offset.any(),
        ends_value: segment.ends_read | segment.failed,
        is_broken: segment.failed,
        length: offset + segment.failed.select(1, segment.length.resize(Length::WIDTH)),
    }
}
