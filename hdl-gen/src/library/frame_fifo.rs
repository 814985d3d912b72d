//! Holds frames until they are whole.

use crate::error::{ErrorKind, fail};
use crate::packet::{BEAT_BYTES, Beat, OFFSET_BITS, Packets};
use crate::prelude::*;

/// How much a [`frame_fifo`] holds.
#[derive(Clone, Copy, Debug)]
pub struct FrameLimits {
    /// The beats in all. Full rate needs a few more than `frame_beats`.
    pub beats: usize,
    /// The beats of the longest frame that it keeps.
    pub frame_beats: usize,
    /// What becomes of a frame that finds it full.
    pub when_full: WhenFull,
}

/// What a [`frame_fifo`] does with a frame for which it has no room.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WhenFull {
    /// It drops the whole frame, and so never holds its source up.
    Drop,
    /// It makes the source wait.
    Wait,
}

/// What became of a frame.
#[derive(Clone, Copy, Signal)]
pub struct Ending {
    /// Whether it will leave.
    pub is_kept: Bool,
    /// Its length, if it is kept. 16 bits.
    pub bytes: UInt,
}

/// Passes on whole frames, without gaps, and drops overlong ones. While `abandon` holds it ignores
/// its input, and forgets a frame that has not ended. A frame starts to leave 3 cycles after its
/// end; full rate.
#[module]
pub fn frame_fifo(
    frames: Packets<()>,
    abandon: Bool,
    limits: &FrameLimits,
) -> (Packets<()>, Flow<Ending>) {
    if !(2..=u16::MAX as usize / BEAT_BYTES).contains(&limits.frame_beats)
        || limits.beats < limits.frame_beats + 3
    {
        fail(
            ErrorKind::Misuse,
            "a frame FIFO holds frames of 2 to 1023 beats, and 3 beats more in all",
        );
    }
    let beats = Ram::<Beat<()>>::block(limits.beats.next_power_of_two());
    let pointer = || counter(limits.beats);
    let (head, whole_until, tail) = (pointer(), pointer(), pointer());
    // It is a cycle old, and a full ring would look empty.
    let has_room = (tail - head).lt(limits.beats - 2).delayed();

    let (is_taken, beat) = frames.accept_when(has_room | (limits.when_full == WhenFull::Drop));
    let arrives = is_taken & !abandon;
    let (index, is_dropping) = (counter(limits.frame_beats), reg(false));
    let is_kept = has_room & !is_dropping & (beat.last | index.ne(limits.frame_beats - 1));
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
    let bytes = (index.widen(16) << OFFSET_BITS) + beat.bytes.widen(16);
    let endings = Flow::new(arrives & beat.last, Ending { is_kept, bytes }).stage();
    (whole, endings)
}
