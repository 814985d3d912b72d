//! Writes values into fresh pages.

use dpu_abi::hverb::{Handle, HandleSig, SegmentSig};
use dpu_abi::sizes::Sizes;
use dpu_kv_host::abi::Capacity;
use hdl_gen::packet::{self, Beat, BeatSig, Packets};
use hdl_gen::prelude::*;

use crate::rtl::item::{SHORT_BYTES, Value, in_lanes, listed_pages, most_value_pages, word_bits};
use crate::rtl::messages::{Length, Page};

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

/// A page that is on its way into memory, or a value that needs none.
#[derive(Clone, Copy, Signal)]
pub struct Filled {
    pub handle: HandleSig,
    pub starts_value: Bool,
    pub ends_value: Bool,
    pub is_broken: Bool,
    /// All of the value, if this ends it.
    pub value: Value,
}

/// That page `to` follows page `from` in a value.
#[derive(Bundle, Clone, Copy)]
pub struct Link {
    pub from: Page,
    pub to: Page,
}

#[derive(Interface)]
pub struct Filling {
    /// A packet for each page.
    pub writes: Packets<UInt>,
    /// One for each of `writes`, and for each short value.
    pub filled: Stream<Filled>,
    pub links: Flow<LinkSig>,
}

/// The pages that a value has so far.
#[derive(Clone, Copy, Signal)]
struct Chain {
    /// The first ones, as many as a head lists.
    listed: UInt,
    last: UInt,
    last_index: UInt,
}

/// A beat of [`Filling::writes`].
pub fn word_shape() -> BeatSig<UInt> {
    Beat::<u32>::zeros()
}

/// Takes a page from `pool` for each page's worth of beats, so a value holds only as many as have
/// arrived. A fetched value that fits any head takes none. Latency 3, full rate.
#[module]
pub fn kv_filler(
    sizes: &Sizes,
    capacity: &Capacity,
    inline: Packets<PieceSig>,
    segments: Packets<SegmentSig>,
    pool: Stream<UInt>,
) -> Filling {
    let page_bits = index_width(capacity.pages as usize);
    let current = reg_like(Chain {
        listed: uint(listed_pages(capacity) * page_bits, 0),
        last: uint(page_bits, 0),
        last_index: uint(index_width(most_value_pages(capacity)), 0),
    });
    // A piece's last page is noted before its last beat, after which the next piece looks here.
    // The list is apart, since it can be wide enough for a slower kind of memory.
    let lists = Ram::like(current.listed, sizes.slots as usize);
    let ends = Ram::like((current.last, current.last_index), sizes.slots as usize);
    let pieces = packet::merge([inline, segments.map_head(piece_of)]).skid();
    let beats = pieces.stage_with(|go, beat| {
        let is_paged = beat.head.length.gt(SHORT_BYTES);
        let slot = ends.wrap(beat.head.handle.slot);
        let (listed, (last, last_index)) = (lists.read(go, slot), ends.read(go, slot));
        ((beat, is_paged).sample(go), Chain { listed, last, last_index })
    });
    let ((beat, is_paged), resumed) = beats.payload;
    let (piece, is_first, word) = (beat.head, reg(true), reg(uint(word_bits(capacity), 0)));
    let (starts_page, ends_page) = (word.eq(0) & is_paged, word.all() | beat.last);

    let (before, page) = (is_first.select(resumed, current), pool.payload.resize(page_bits));
    let starts_value = is_first & piece.starts_value;
    let last_index = starts_value.select(0, before.last_index + 1);
    let listed = before.listed.chunks(page_bits).into_iter().enumerate();
    let listed = concat(listed.map(|(index, earlier)| last_index.eq(index).select(page, earlier)));
    let is_offered = beats.valid & (pool.valid | !starts_page);
    let placed = Stream::new(is_offered, (beat, is_paged, ends_page));
    let (passes, takes_page) = (placed.fire(), placed.fire() & starts_page);
    beats.ready.set(passes);
    pool.ready.set(takes_page);
    (is_first, word).set_when(passes, (beat.last, beat.last.select(0, word + 1)));
    let grown = Chain { listed, last: page, last_index };
    current.set_when(takes_page, grown);
    lists.write(takes_page, lists.wrap(piece.handle.slot), listed);
    ends.write(takes_page, ends.wrap(piece.handle.slot), (page, last_index));
    let link = LinkSig { from: before.last.widen(Page::WIDTH), to: page.widen(Page::WIDTH) };
    let links = Flow::new(takes_page & !starts_value, link).stage();

    // `current` moves in step with this stage.
    let placed = placed.stage();
    let (beat, is_paged, ends_page) = placed.payload;
    let (to_memory, to_commit) = placed.fork();
    let address = concat([uint(word_bits(capacity), 0), current.last]).widen(32);
    let writes = to_memory.filter(is_paged).with(BeatSig::full(address, beat.data, ends_page));

    let list = concat(current.listed.chunks(page_bits).into_iter().map(|it| it.widen(Page::WIDTH)));
    let short = in_lanes(beat.data.bits(..list.width().max(8 * SHORT_BYTES)));
    let listed = concat([list, short.bits(list.width()..)]);
    let PieceSig { handle, length, is_broken, ends_value, .. } = beat.head;
    let filled = to_commit.filter(ends_page).with(Filled {
        handle,
        starts_value: !is_paged | !current.last_index.any(),
        ends_value: beat.last & ends_value,
        is_broken,
        value: Value { bytes: is_paged.select(listed, short), length, is_paged },
    });
    Filling { writes, filled, links }
}

/// A failed segment counts as one byte, as its beat takes a page like any other.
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
