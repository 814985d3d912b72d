//! Does to each frame what its plan says.

use dpu_abi::rmt::Destination;
use hdl_gen::packet::{BeatSig, Packets};
use hdl_gen::prelude::*;

use super::splice::{Marks, splicer};
use super::{Edit, Plan, is_turned_early};
use crate::words::{LANE_BITS, WORD_BITS, lay, lay_turned, turned};

/// Of the number of a beat. Counting stops at the highest, which is beyond every edit.
const INDEX_BITS: usize = 9;

/// Queues up to `depth` plans, and makes each one's edits and then its splice. Latency 2 from a
/// beat and 3 from its plan; full rate, but for the beat that a frame may gain. Also says when it drops a
/// frame that ends before its pop does, which only the beats can tell.
#[module]
pub fn rewriter(
    beats: Packets<()>,
    plans: Flow<Plan>,
    depth: usize,
) -> (Packets<Enum<Destination>>, Bool) {
    let planned = beats.with_heads(waiting(plans, depth));
    let (index, BeatSig { head: plan, last, .. }) = (reg(uint(INDEX_BITS, 0)), planned.payload);
    index.set_when(planned.fire(), last.select(0, index.increment_if(!index.all())));

    let pushed = plan.pushed.sample(planned.fire() & index.eq(0));

    let is_cut =
        (planned.fire() & plan.splice.outruns(planned.payload.with_head(()), index)).delayed();

    let (icrc_lane, icrc_beat) = (plan.icrc.at.bits(..LANE_BITS), plan.icrc.at.bits(LANE_BITS..));
    let (icrc_starts, icrc_has_started) = (index.eq(icrc_beat), reg(false));
    icrc_has_started.set_when(planned.fire(), icrc_starts & !last);
    let of_icrc = lay(plan.icrc.words, icrc_lane, icrc_starts, icrc_has_started);

    // The edits are made before the register, so that a stall has only one beat's bits to hold.
    let edited = planned.map(|beat| {
        let [a, b, c, d, e] = std::array::from_fn(|slot| in_window(slot, plan.slots[slot], index));
        let marks = Marks::of(beat.with_head(()), index, plan.splice, plan.destination);
        let data = with_edits(beat.data, a ^ b ^ c, d ^ e ^ of_icrc);
        BeatSig { data, ..beat.with_head(marks) }
    });
    (splicer(edited.stage(), pushed), is_cut)
}

/// Three edits fill a LUT. As a module of its own, this keeps Yosys from grouping them otherwise.
#[module]
fn with_edits(data: UInt, some: UInt, others: UInt) -> UInt {
    data ^ some ^ others
}

/// A queue of at most `depth` plans, a power of two. Its RAM is read within the cycle, which takes a
/// cycle less than [`Flow::queue`], and no register for so wide a word.
#[named]
fn waiting(plans: Flow<Plan>, depth: usize) -> Stream<Plan> {
    let (words, level) = (Ram::like(plans.payload, depth), Occupancy::new(depth));
    let (tail, head) = (wrapping_count(depth, plans.valid), counter(depth));
    words.write(plans.valid, tail, plans.payload);
    assert(!(plans.valid & level.count.top_bit()), "a plan has found no room");
    let oldest = Stream::new(level.any, words.at(head));
    head.set_when(oldest.fire(), head + 1);
    level.track(plans.valid, oldest.fire());
    oldest
}

/// The part of a slot's `edit` that is in beat `index`, and in the parser's window.
fn in_window(slot: usize, edit: Edit, index: UInt) -> UInt {
    let (lane, is_late) = (edit.at.bits(..LANE_BITS), edit.at.bit(LANE_BITS));
    let words = if is_turned_early(slot) { edit.words } else { turned(edit.words, lane) };
    let (count, starts_here) =
        (edit.words.width() / WORD_BITS, is_late.select(index.eq(1), index.eq(0)));
    lay_turned(words, count, lane, starts_here, !is_late & index.eq(1))
}
