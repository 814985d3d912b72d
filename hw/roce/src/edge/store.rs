//! Holds frames until they are whole.

use hdl_gen::packet::{BEAT_BYTES, Beat, Packets};
use hdl_gen::prelude::*;

/// How much a [`frame_store`] holds.
#[derive(Clone, Copy)]
pub struct Store {
    /// In all. Full rate needs a few more than `frame_beats`.
    pub beats: usize,
    /// Of the longest frame that it keeps.
    pub frame_beats: usize,
    pub when_full: WhenFull,
}

/// What a store does with a frame for which it has no room.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WhenFull {
    Drop,
    Wait,
}

/// What became of a frame.
#[derive(Clone, Copy, Signal)]
pub struct Ending {
    pub is_kept: Bool,
    /// Its length, if it is kept. 16 bits.
    pub bytes: UInt,
}

/// Passes on whole frames, without gaps, and drops overlong ones. While `abandon` holds it ignores
/// its input, and forgets a frame that has not ended. A frame starts to leave 3 cycles after its
/// end; full rate.
#[module]
pub fn frame_store(
    frames: Packets<()>,
    abandon: Bool,
    store: &Store,
) -> (Packets<()>, Flow<Ending>) {
    let beats = Ram::<Beat<()>>::block(store.beats.next_power_of_two());
    let pointer = || reg(uint(index_width(store.beats), 0));
    let (head, whole_until, tail) = (pointer(), pointer(), pointer());
    // It is a cycle old, and a full ring would look empty.
    let has_room = (tail - head).lt(store.beats - 2).delayed();

    let (is_taken, beat) = frames.accept_when(has_room | (store.when_full == WhenFull::Drop));
    let arrives = is_taken & !abandon;
    let (index, is_dropping) = (reg(uint(index_width(store.frame_beats), 0)), reg(false));
    let is_kept = has_room & !is_dropping & (beat.last | index.ne(store.frame_beats - 1));
    beats.write(arrives & has_room, tail, beat);
    when(is_taken | abandon, || {
        let goes_on = !abandon & !beat.last;
        tail.set((is_kept & !abandon).select(tail + 1, whole_until));
        index.set(goes_on.select(index + 1, 0));
        is_dropping.set(goes_on & !is_kept);
    });
    whole_until.set_when(arrives & is_kept & beat.last, tail + 1);

    let oldest = Stream::new(head.ne(whole_until), head);
    head.set_when(oldest.fire(), head + 1);
    let whole = oldest.stage_with(|go, address| beats.read(go, address)).stage();
    let bytes = (index.widen(16) << index_width(BEAT_BYTES)) + beat.bytes.widen(16);
    let endings = Flow::new(arrives & beat.last, Ending { is_kept, bytes }).stage();
    (whole, endings)
}
