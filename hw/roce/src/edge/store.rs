//! Holds the host's frames until they are whole.

use hdl_gen::packet::{BEAT_BYTES, Beat, Packets};
use hdl_gen::prelude::*;

/// The longest frame to or from the host, without its FCS: a whole number of beats.
pub const MAX_HOST_FRAME_BYTES: usize = 150 * BEAT_BYTES;
const MAX_FRAME_BEATS: usize = MAX_HOST_FRAME_BYTES / BEAT_BYTES;
/// The depth of a block RAM at its widest.
const STORE_BEATS: usize = 512;

/// What a store does with a frame for which it has no room.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum WhenFull {
    Drop,
    Wait,
}

/// Passes on whole frames, without gaps, and drops overlong ones. Says of each frame whether it was
/// kept. A frame starts to leave 3 cycles after its end; full rate.
#[module]
pub fn frame_store(frames: Packets<()>, when_full: &WhenFull) -> (Packets<()>, Flow<Bool>) {
    let beats = Ram::<Beat<()>>::block(STORE_BEATS);
    let pointer = || reg(uint(index_width(STORE_BEATS), 0));
    let (head, whole_until, tail) = (pointer(), pointer(), pointer());
    // It is a cycle old, and a full ring would look empty.
    let has_room = (tail - head).lt(STORE_BEATS - 2).delayed();

    let index = frames.beat_index(index_width(MAX_FRAME_BEATS));
    let (arrives, beat) = frames.accept_when(has_room | (*when_full == WhenFull::Drop));
    let is_dropping = reg(false);
    let is_kept = has_room & !is_dropping & (beat.last | index.ne(MAX_FRAME_BEATS - 1));
    beats.write(arrives & has_room, tail, beat);
    when(arrives, || {
        tail.set(is_kept.select(tail + 1, whole_until));
        whole_until.set_when(is_kept & beat.last, tail + 1);
        is_dropping.set(!is_kept & !beat.last);
    });

    let oldest = Stream::new(head.ne(whole_until), head);
    head.set_when(oldest.fire(), head + 1);
    let whole = oldest.stage_with(|go, address| beats.read(go, address)).stage();
    (whole, Flow::new(arrives & beat.last, is_kept).stage())
}
