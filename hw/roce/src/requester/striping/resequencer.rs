//! Puts the data of striped READs back in order.
//!
//! ```text
//! segments ─┬─ of other READs ──────────────────────┬─► READ data
//!           └─► ring ─► the oldest, once it is there ┘
//! ```
//!
//! The READs have their places in the ring end to end. A segment is stored where it belongs, and
//! marks the page at which it starts. A failure is stored like a segment, and stands for all that its
//! READ lacks.

use dpu_abi::engine::{ReadData, ReadDataSig};
use dpu_abi::sizes::{PAGE_BYTES, Sizes, pages_for};
use hdl_gen::packet::{self, BEAT_BYTES, BeatSig, COUNT_BITS, Packets};
use hdl_gen::prelude::*;

use super::{PlaceSig, ReleaseSig, ring_pages};
use crate::requester::MTU_BEATS;

/// The bits that number a beat within its page.
const BEAT_BITS: usize = index_width(PAGE_BYTES / BEAT_BYTES);

/// What is kept beside a segment's data.
#[derive(Bundle, Clone, Copy)]
struct Stored {
    head: ReadData,
    final_index: U<{ index_width(MTU_BEATS) }>,
    final_bytes: U<COUNT_BITS>,
}

/// The steps of finding the oldest segment.
#[derive(Bundle, Clone, Copy)]
enum Phase {
    Look,
    Wait,
    Decide,
    Unmark,
    Offer,
}

#[derive(Clone, Copy, Interface)]
struct Ring {
    data: Ram<[u8; BEAT_BYTES]>,
    /// Both by the page at which a segment starts.
    segments: Ram<Stored>,
    marks: Table<Bool>,
}

/// Segments that bypass the ring have latency 1. One beat a cycle, and a segment of the ring in five.
#[module]
pub fn resequencer(
    sizes: &Sizes,
    segments: Packets<(ReadDataSig, PlaceSig)>,
    is_ring_in_use: Bool,
) -> (Packets<ReadDataSig>, Flow<ReleaseSig>) {
    let pages = ring_pages(sizes);
    let ring = Ring {
        data: Ram::new(pages << BEAT_BITS),
        segments: Ram::new(pages),
        marks: Table::new(bool::zeros(), pages),
    };
    let is_in_ring = segments.payload.head.1.is_in_ring;
    let (placed, direct) = segments.split(is_in_ring);
    let whole = store(ring, placed.into_flow());
    let kept = fetch(ring, find_oldest(ring, whole, is_ring_in_use));

    let releases = kept.tap().filter(kept.payload.last).map(|beat| beat.head).stage();
    let releases = releases.map(|head| ReleaseSig {
        pages: pages_for(head.length).resize(8),
        ends_read: head.ends_read,
    });
    (packet::merge([direct.map_head(|(head, _)| head), kept]), releases.stage())
}

fn beat_address(ring: Ring, page: UInt, index: UInt) -> UInt {
    let first = concat([uint(BEAT_BITS, 0), page]);
    ring.data.wrap(first + index.widen(first.width()))
}

/// Gives the first page of each segment, as it becomes whole.
#[named]
fn store(ring: Ring, beats: Flow<BeatSig<(ReadDataSig, PlaceSig)>>) -> Flow<UInt> {
    let index = beats.beat_index(index_width(MTU_BEATS));
    let (head, place) = beats.payload.head;
    let pages_before = head.position.bits(index_width(PAGE_BYTES)..).widen(place.page.width());
    let page = ring.segments.wrap(place.page + pages_before);
    let placed = beats.map(|beat| (beat.with_head(head), page, index)).stage();

    let (beat, page, index) = placed.payload;
    ring.data.write(placed.valid, beat_address(ring, page, index), beat.data);
    let whole = placed.filter(beat.last);
    let stored = StoredSig { head: beat.head, final_index: index, final_bytes: beat.bytes };
    ring.segments.write(whole.valid, page, stored);
    whole.map(|_| page)
}

/// Marks the segments that are `whole`, and gives each with its page when its turn has come.
#[named]
fn find_oldest(ring: Ring, whole: Flow<UInt>, is_in_use: Bool) -> Stream<(StoredSig, UInt)> {
    let (phase, oldest) = (reg(Phase::Look), reg(whole.payload.zeroed()));
    let looks = phase.eq(Phase::Look) & is_in_use;
    let is_there = ring.marks.read(looks, oldest);
    let stored = ring.segments.read(phase.eq(Phase::Decide), oldest);
    let unmarks = phase.eq(Phase::Unmark);
    ring.marks.write(whole.valid | unmarks, whole.valid.select(whole.payload, oldest), whole.valid);
    let pages = pages_for(stored.head.length).resize(oldest.width()).sample(unmarks);

    let offers = Stream::new(phase.eq(Phase::Offer), (stored, oldest));
    oldest.set_when(offers.fire(), oldest + pages);
    switch(phase, |present| match present {
        Phase::Look => phase.set_when(looks, Phase::Wait),
        Phase::Wait => phase.set(Phase::Decide),
        Phase::Decide => phase.set(is_there.select(Phase::Unmark, Phase::Look)),
        Phase::Unmark => phase.set_when(!whole.valid, Phase::Offer),
        Phase::Offer => phase.set_when(offers.ready, Phase::Look),
    });
    offers.stage()
}

#[named]
fn fetch(ring: Ring, segments: Stream<(StoredSig, UInt)>) -> Packets<ReadDataSig> {
    let (StoredSig { head, final_index, final_bytes }, page) = segments.payload;
    let (beats, index, last) = segments.repeat(MTU_BEATS, |index| index.eq(final_index));
    let bytes = last.select(final_bytes, BEAT_BYTES);
    let beats = beats.with((beat_address(ring, page, index), head, bytes, last));
    let fetched = beats.pipelined(|pipe, (address, head, bytes, last)| {
        meet!(pipe, data = pipe.fetch(ring.data, address), head, bytes, last);
        BeatSig { head, data, bytes, last }
    });
    fetched
}
