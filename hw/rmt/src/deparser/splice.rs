//! Pops and pushes words near the front of a frame, and moves the rest of it to fit.
//!
//! Every beat is rotated by the frame's growth, modulo a beat. A beat that leaves then has its low
//! lanes from one rotated beat, and its high lanes from the next. If the frame grows these are the
//! beat before and the held one; if it shrinks, the held one and the one that arrives. So each beat
//! leaves a cycle after it came, whichever way its neighbours move.

use dpu_abi::rmt::Destination;
use dpu_abi::wire::MIN_FRAME_BYTES;
use hdl_gen::packet::{BEAT_BYTES, BeatSig, COUNT_BITS, Packets, low_bytes_mask};
use hdl_gen::prelude::*;

use super::Splice;
use crate::vector::END_BITS;
use crate::words::{LANE_BITS, WORD_BITS, blend, lanes_below, rotate, spread};

/// All that the splicer needs to know of a beat, worked out a cycle ahead.
#[derive(Clone, Copy, Signal)]
pub struct Marks {
    destination: Enum<Destination>,
    /// The frame's growth in words, modulo a beat; but a whole beat if it grows by that.
    turn: UInt,
    shrinks: Bool,
    /// The words before the splice, and before the end of what is pushed.
    kept: UInt,
    front: UInt,
    is_first: Bool,
    /// Whether the frame's first beat out is made while this one is held.
    leads: Bool,
    /// Whether it is never held: it is popped whole, or the beat before takes all that is left of it.
    is_skipped: Bool,
    is_swallowed: Bool,
    /// Whether it is a last beat that makes two.
    spills: Bool,
    /// If it is a last beat, the bytes of the frame's last beat out.
    tail: UInt,
    has_popped: Bool,
}

impl Splice {
    /// Whether the frame ends in `beat`, which is number `index`, before the removed words do.
    #[named]
    pub fn outruns(self, beat: BeatSig<()>, index: UInt) -> Bool {
        let (end_beat, end_lane) =
            (self.end.bits(LANE_BITS..).widen(index.width()), self.end.bits(..LANE_BITS));
        let words = beat.bytes.bits(1..);
        let is_full = words.top_bit() & (index + 1).eq(end_beat) & end_lane.eq(0);
        beat.last
            & ((index.lt(end_beat) & !is_full)
                | (index.eq(end_beat) & words.lt(end_lane.widen(LANE_BITS + 1))))
    }
}

impl Marks {
    #[named]
    pub fn of(
        beat: BeatSig<()>,
        index: UInt,
        splice: Splice,
        destination: Enum<Destination>,
    ) -> Self {
        let growth = splice.pushed.widen(END_BITS + 1) - splice.popped.widen(END_BITS + 1);
        let shrinks = growth.top_bit();
        let lost_beats = shrinks.select(!growth.bits(LANE_BITS..END_BITS), 0).widen(index.width());
        let turn = concat([growth.bits(..LANE_BITS), (growth.bit(LANE_BITS) & !shrinks).pack()]);
        let (is_first, is_popped) = (index.eq(0), index.lt(lost_beats));
        // A frame that is cut short still leaves as one beat, to be dropped.
        let leads = index.eq(lost_beats) | (is_popped & beat.last);
        let destination = splice.outruns(beat, index).select(Destination::Drop, destination);

        let total = beat.bytes.widen(8) + (turn.widen(8) << 1);
        let is_over = total.gt(BEAT_BYTES);
        let tail =
            (is_over | (shrinks & leads)).select(total - BEAT_BYTES, total).bits(..COUNT_BITS);
        Self {
            destination,
            turn,
            shrinks,
            kept: splice.at.bits(..=LANE_BITS),
            front: (splice.at + splice.pushed).bits(..=LANE_BITS),
            is_first,
            leads,
            is_skipped: is_popped & !beat.last,
            is_swallowed: beat.last & shrinks & !leads & !is_over,
            spills: beat.last & !shrinks & is_over,
            tail,
            has_popped: splice.pops,
        }
    }
}

/// `pushed` has the words to push in their lanes, while a first beat is on offer. Latency 1; full
/// rate, but for the beat that a frame may gain.
#[module]
pub fn splicer(beats: Packets<Marks>, pushed: UInt) -> Packets<Enum<Destination>> {
    let (next, is_offered) = (beats.payload, beats.valid);
    let turned = rotate(next.data, next.head.turn.bits(..LANE_BITS), WORD_BITS);
    let (is_held, is_spilling, moves) = (reg(false), reg(false), back_edge::<bool>());
    let (is_taken, _) = beats.accept_when(moves);
    let held = BeatSig { data: turned, ..next }.sample(is_taken);
    let marks = held.head;

    let needs_next = marks.shrinks & !held.last;
    let swallows = needs_next & next.head.is_swallowed;
    let will_spill = marks.spills & !is_spilling;
    let last = (held.last & !will_spill) | swallows;
    let bytes = last.select(swallows.select(next.head.tail, marks.tail), BEAT_BYTES);

    // The frame's front takes the place of the beat before its first.
    let (leads, previous) = (marks.leads & !is_spilling, reg_like(held.data));
    let (from_previous, from_next, kept) =
        byte_sources(marks.turn, marks.shrinks, leads.select(marks.front, 0), bytes);
    let data = blend(spread(from_previous), previous, blend(spread(from_next), turned, held.data));

    let head = swallows.select(next.head.destination, marks.destination);
    let beat = BeatSig { head, data: data & kept, bytes, last };
    let is_runt = leads & marks.has_popped & bytes.lt(MIN_FRAME_BYTES);
    let beat = BeatSig { bytes: is_runt.select(MIN_FRAME_BYTES, bytes), ..beat };
    let spliced = Stream::new(is_held & (is_offered | !needs_next), beat);

    moves.set(!is_held | (spliced.ready & !will_spill));
    let starts = is_taken & next.head.is_first;
    let front = blend(spread(lanes_below(next.head.kept)), next.data, pushed);
    previous.set_when(spliced.fire() | starts, starts.select(front, held.data));
    is_spilling.set_when(spliced.fire(), will_spill);
    is_held.set_when(spliced.fire(), will_spill);
    is_held.set_when(is_taken, !next.head.is_skipped & !next.head.is_swallowed);
    spliced
}

/// The lanes that come from the beat before, those that otherwise come from the next, and the bits that
/// count. As a module of its own, it leaves one LUT a bit to choose by them.
#[module]
fn byte_sources(turn: UInt, shrinks: Bool, front: UInt, bytes: UInt) -> (UInt, UInt, UInt) {
    let is_low = lanes_below(turn);
    let from_previous = lanes_below(front) | shrinks.select(0, is_low);
    (from_previous, shrinks.select(!is_low, 0), low_bytes_mask(bytes))
}
