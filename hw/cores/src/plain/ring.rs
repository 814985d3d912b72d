//! Puts the data of READs back into the order of their jobs.
//!
//! Different connections answer in no particular order. So each READ is given its place in a ring
//! before it is made, its data goes there whenever it comes, and the ring is emptied in order.

use dpu_abi::hverb::SegmentSig;
use dpu_abi::sizes::{PAGE_BYTES, Sizes};
use hdl_gen::packet::{BEAT_BYTES, BeatSig, LastBeat, Packets, whole_beats};
use hdl_gen::prelude::*;

use super::Limits;

/// How much is fetched at a time, and how far ahead. All are powers of two.
#[derive(Clone, Copy)]
pub struct Window {
    pub read_bytes: usize,
    pub reads: usize,
    ring_bytes: usize,
}

impl Window {
    pub fn of(sizes: &Sizes, limits: &Limits) -> Self {
        if limits.instances > 1 {
            return Self { read_bytes: 8 << 10, reads: 4, ring_bytes: 32 << 10 };
        }
        let (read_bytes, reads) = (16 << 10, 32);
        // No connection may have READs out for more than half of a large inbox.
        let inbox = (sizes.inbox_pages as usize * PAGE_BYTES).min(limits.inbox_bytes() as usize);
        let usable = if inbox > 256 << 10 { inbox / 2 } else { inbox };
        Self { read_bytes, reads, ring_bytes: usable.min(reads * read_bytes) }
    }

    fn read_beats(&self) -> usize {
        self.read_bytes / BEAT_BYTES
    }
}

/// A READ, which starts at a multiple of the window's `read_bytes` in its input.
#[derive(Clone, Copy, Signal)]
pub struct Read {
    /// They count round the window's `reads`.
    pub label: UInt,
    pub length: UInt,
    pub ends_job: Bool,
}

/// How far a READ's data has come.
#[derive(Clone, Copy, Signal)]
struct Progress {
    /// The index of its latest beat.
    latest: UInt,
    failed: Bool,
}

/// A READ that has its place.
#[derive(Clone, Copy, Signal)]
struct Place {
    label: UInt,
    /// Where the next one starts.
    end: UInt,
    last: LastBeat,
    is_empty: Bool,
    ends_job: Bool,
}

/// Gives a packet for each job, with zeros after its bytes, and whether there is room for another
/// of `reads`. If a READ fails, the packet ends with an empty beat whose head holds.
///
/// It takes `segments` as they come. Latency 9 or so; full rate, but for a cycle after each READ.
#[module]
pub fn plain_ring(
    window: &Window,
    reads: Flow<Read>,
    segments: Flow<BeatSig<SegmentSig>>,
) -> (Packets<Bool>, Bool) {
    let size = window.ring_bytes / BEAT_BYTES;
    let words = Ram::like(segments.payload.data, size);
    let (head, tail) = (counter(2 * size), counter(2 * size));
    let starts = Ram::like(words.wrap(tail), window.reads);
    starts.write(reads.valid, reads.payload.label, words.wrap(tail));
    let end = tail + reads.payload.length.div_ceil(BEAT_BYTES).resize(tail.width());
    tail.set_when(reads.valid, end);
    let places = reads.map(|read| (read, end)).queue(window.reads).map(|(read, end)| Place {
        label: read.label,
        end,
        last: LastBeat::of_length(read.length),
        is_empty: !read.length.any(),
        ends_job: read.ends_job,
    });
    let places = places.cut();
    let freed = places.tap();
    head.set_when(freed.valid, freed.payload.end);
    let owed = Occupancy::new(window.reads).track(reads.valid, freed.valid).count;
    let fits = (tail - head).le(size - window.read_beats());
    let has_room = (fits & !owed.top_bit() & !reads.valid).delayed();

    let arrivals = store(window, words, starts, segments);
    let progress = progress(window, arrivals, places.payload.label, freed.valid);
    // Progress only grows, so old news are safe. But those of the READ before must not count.
    let progress = progress.filter(places.valid & !freed.valid).stage();
    let wanted = in_order(window, places, progress, head);
    let beats = wanted.pipelined(|pipe, wanted| {
        meet!(pipe, data = pipe.fetch(words, words.wrap(wanted.data)), wanted);
        BeatSig { data, ..wanted }
    });
    (beats.map(BeatSig::zero_tail).cut(), has_room)
}

/// Writes each beat to its place. Gives its READ's label and progress once it can be read.
#[named]
fn store(
    window: &Window,
    words: Ram<UInt>,
    starts: Ram<UInt>,
    segments: Flow<BeatSig<SegmentSig>>,
) -> Flow<(UInt, Progress)> {
    let (width, segment) = (index_width(window.read_beats()), segments.payload.head);
    let latest = whole_beats(segment.offset).bits(..width) + segments.beat_index(width);
    let label = starts.wrap(segment.label);
    let start = starts.at(label);
    let progress = Progress { latest, failed: segment.failed };
    let placed = segments.map(|beat| (label, progress, start, beat.data)).stage();
    let (label, progress, start, data) = placed.payload;
    let address = start + progress.latest.widen(start.width());
    words.write(placed.valid & !progress.failed, address, data);
    placed.map(|_| (label, progress)).stage()
}

/// The progress of the READ with the label `oldest`, if it has had any. It is forgotten as it `ends`.
#[named]
fn progress(
    window: &Window,
    arrivals: Flow<(UInt, Progress)>,
    oldest: UInt,
    ends: Bool,
) -> Flow<Progress> {
    let (label, latest) = arrivals.payload;
    let by_label = Ram::like(latest, window.reads);
    by_label.write(arrivals.valid, label, latest);
    let ended = Flow::new(ends, oldest).stage();
    let has_begun = Vec::from_iter((0..window.reads).map(|index| {
        let has_begun = reg(false);
        has_begun.set_when(ended.valid & ended.payload.eq(index), false);
        has_begun.set_when(arrivals.valid & label.eq(index), true);
        has_begun
    }));
    Flow::new(oldest.choose(&has_begun), by_label.at(oldest))
}

/// The beats of the jobs' packets as they arrive, each with its address in place of its data. The
/// oldest READ starts at `head`.
#[named]
fn in_order(
    window: &Window,
    places: Stream<Place>,
    progress: Flow<Progress>,
    head: UInt,
) -> Packets<Bool> {
    let (place, index) = (places.payload, counter(window.read_beats()));
    let fails = progress.valid & progress.payload.failed;
    let is_there = place.is_empty | fails | (progress.valid & index.le(progress.payload.latest));
    let ends_read = fails | index.eq(place.last.index.resize(index.width()));
    let beat = BeatSig {
        head: fails,
        data: head + index.widen(head.width()),
        bytes: ends_read.select(place.last.bytes, BEAT_BYTES),
        last: ends_read & place.ends_job,
    };
    let beats = Stream::new(places.valid & is_there, beat);
    places.ready.set(beats.fire() & ends_read);
    index.set_when(beats.fire(), ends_read.select(0, index + 1));

    let (beats, has_failed) = (beats.cut(), reg(false));
    let (beat, is_lost) = (beats.payload, has_failed | beats.payload.head);
    has_failed.set_when(beats.fire(), is_lost & !beat.last);
    let ending = BeatSig { head: is_lost, bytes: is_lost.select(0, beat.bytes), ..beat };
    beats.filter(!is_lost | beat.last).with(ending)
}
