//! Keeps an accelerator inside its window of the shared SRAM.

use dpu_abi::registers::SramWindowSig;
use dpu_abi::sizes::Sizes;
use dpu_abi::sram::{MAX_ACCESS_BYTES, SramReadSig, SramReplies, SramRequests};
use hdl_gen::packet::{BEAT_BYTES, BeatSig, OFFSET_BITS, Packets};
use hdl_gen::prelude::*;

use crate::outbox::end_of;

const ACCESS_BEATS: usize = MAX_ACCESS_BYTES / BEAT_BYTES;
/// The reads, and the writes, that may be under way.
const ACCESSES: usize = 32;

/// Bytes that lie inside the SRAM.
#[derive(Bundle, Clone, Copy)]
pub struct Window {
    base: U<24>,
    length: U<25>,
}

impl WindowSig {
    /// The address of `length` bytes at `offset`, and whether they all lie in the window.
    pub fn locate(self, offset: UInt, length: UInt) -> (UInt, Bool) {
        (self.base + offset.resize(24), end_of(offset, length).le(self.length.widen(33)))
    }
}

/// The window that the agent has `set`, or an empty one if that sticks out of the SRAM. Latency 1.
#[named]
pub fn usable(sizes: &Sizes, set: SramWindowSig) -> WindowSig {
    let window = reg(Window::zeros());
    let narrowed = WindowSig { base: set.base.resize(24), length: set.length.resize(25) };
    window.set(end_of(set.base, set.length).le(sizes.sram_bytes).select(narrowed, Window::zeros()));
    window
}

/// What [`guard`] drives.
#[derive(Interface)]
pub struct Guarded {
    /// For the SRAM.
    pub requests: SramRequests,
    /// For the accelerator.
    pub replies: SramReplies,
    pub bad_read: Bool,
    pub bad_write: Bool,
}

/// Turns an accelerator's offsets into addresses, and makes a bad access a harmless one, so that
/// every access still gets its answer in its turn.
///
/// It adds 4 cycles to a read. A write goes on 6 cycles after its last beat. Full rate.
#[module]
pub fn guard(window: WindowSig, asked: SramRequests, answered: SramReplies) -> Guarded {
    let located = asked.reads.cut().map(|read| locate_read(window, read)).stage();
    let bad_read = located.fire() & !located.payload.1;
    let (to_sram, remembered) = located.fork();
    let reads = to_sram.map(|(read, _)| read).cut();
    let verdicts = remembered.map(|(_, is_good)| is_good).queue(ACCESSES);
    let judged = answered.data.with_heads(verdicts);
    let data = judged
        .map(|beat| BeatSig { data: beat.head.select(beat.data, 0), ..beat }.with_head(()))
        .cut();

    let (writes, bad_write) = guard_writes(window, asked.writes.cut());
    let replies = SramReplies { data, written: answered.written.delayed() };
    Guarded { requests: SramRequests { reads, writes }, replies, bad_read, bad_write }
}

/// A bad read fetches the start of the SRAM, for beats that are then blanked.
#[named]
fn locate_read(window: WindowSig, read: SramReadSig) -> (SramReadSig, Bool) {
    let (address, is_inside) = window.locate(read.address, read.length);
    let is_short = read.length.le(MAX_ACCESS_BYTES);
    let is_good = is_inside & is_short;
    let length = is_short.select(read.length, MAX_ACCESS_BYTES);
    (SramReadSig { address: is_good.select(address, 0), length }, is_good)
}

/// Stores each write until its length is known, and empties a bad one. Also says when one is bad.
#[named]
fn guard_writes(window: WindowSig, writes: Packets<UInt>) -> (Packets<UInt>, Bool) {
    let (beat, offset) = (writes.payload, writes.at_first_beat(writes.payload.head));
    let index = counter(ACCESS_BEATS + 1);
    let is_too_long = index.top_bit();
    index.set_when(writes.fire(), beat.last.select(0, index.increment_if(!is_too_long)));
    let length = concat([uint(OFFSET_BITS, 0), index]) + beat.bytes.widen(13);

    let (ends, beats) = writes.fork();
    let measured = ends.filter(beat.last).with((offset, length, is_too_long)).stage();
    let located = measured.map(|(offset, length, is_too_long)| {
        let (address, is_inside) = window.locate(offset, length);
        (address, is_inside & !is_too_long)
    });
    let located = located.stage();
    let is_bad = located.fire() & !located.payload.1;

    let last = beat.last | index.eq(ACCESS_BEATS - 1);
    let kept = beats.filter(!is_too_long).with(BeatSig { last, ..beat.with_head(()) });
    let stored = kept.queue(2 * ACCESS_BEATS).with_heads(located.queue(ACCESSES));
    let (beat, (address, is_good)) = (stored.payload, stored.payload.head);
    let bytes = is_good.select(beat.bytes, 0);
    let passed = BeatSig { bytes, ..beat.with_head(is_good.select(address, 0)) };
    (stored.filter(is_good | beat.last).with(passed).cut(), is_bad)
}
