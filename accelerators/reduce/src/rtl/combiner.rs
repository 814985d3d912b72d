//! Combines READ data with what its slot holds.

use dpu_abi::hverb::SegmentSig;
use dpu_abi::sizes::PAGE_BYTES;
use dpu_reduce_host::abi::Capacity;
use hdl_gen::packet::{BEAT_BYTES, BeatSig, Packets, whole_beats};
use hdl_gen::prelude::*;

use crate::rtl::floats::{Addend, float_of};
use crate::rtl::messages::{Label, OpeningSig, Progress, ProgressSig, Word};
use crate::rtl::{operators, slots};

/// The width of a word's place in its page. Segments start at a page, whatever their MTU.
const IN_PAGE: usize = index_width(PAGE_BYTES / BEAT_BYTES);

/// What [`reduce_combiner`] drives.
#[derive(Interface)]
pub struct Combiner {
    pub reads: Flow<UInt>,
    pub writes: Flow<(UInt, UInt)>,
    /// The beats of sums of floats, which do not enter their slots yet.
    pub addends: Flow<Addend>,
    /// Each change of a slot's progress. The data is in the slot two cycles later, unless it
    /// `awaits_rounding`.
    pub progress: Flow<(UInt, ProgressSig)>,
    pub awaits_rounding: Bool,
    /// The group of each READ that is over, and whether it failed.
    pub reads_ended: Flow<(UInt, Bool)>,
    pub is_swept: Bool,
}

/// The first data for a page replaces what is there, so slots need no clearing: only their progress
/// is wiped. `held` is what `reads` find. Latency 5, a beat a cycle.
#[module]
pub fn reduce_combiner(
    capacity: &Capacity,
    segments: Packets<SegmentSig>,
    openings: Flow<OpeningSig>,
    wipes: Stream<UInt>,
    held: UInt,
) -> Combiner {
    let uses = Ram::like(openings.payload, capacity.slots as usize);
    uses.write(openings.valid, uses.wrap(openings.payload.slot), openings.payload);
    let progresses = Table::new(Progress::zeros(), capacity.slots as usize);

    let index = segments.beat_index(Word::WIDTH);
    let (mut pipe, beat) = Pipeline::from_flow(a_page_at_a_time(segments));
    let (segment, label) = (beat.head, Label::unpack(beat.head.label));
    let first_word = whole_beats(segment.offset).resize(Word::WIDTH);
    let used_for = pipe.read(uses, uses.wrap(label.slot));
    let (is_last, ends_read) = (beat.last, beat.last & (segment.ends_read | segment.failed));
    meet!(pipe, used_for, slot = label.slot, word = first_word + label.shift + index);
    step!(pipe, slot, word, used_for);

    let reads =
        pipe.flow(slots::address(slot, word)).filter(used_for.combines & !used_for.sums_floats);
    let progress = pipe.read(progresses, slot);
    let rule = operators::rule(used_for.operator, used_for.format);
    let nans = operators::nans(rule, pipe.get(beat.data));
    step!(pipe, word, rule, nans);
    let page = uint(progress.pages.width(), 1) << word.bits(IN_PAGE..);
    meet!(pipe, progress, slot, word, used_for, page, is_last, ends_read, data = beat.data);
    meet!(pipe, rule, nans);

    let ends_page = pipe.fire() & (is_last | word.bits(..IN_PAGE).all());
    let (wipes, wiped) = wipes.accept_when(!ends_page & progresses.ready());
    let more =
        ProgressSig { pages: progress.pages | page, reads: progress.reads.increment_if(ends_read) };
    let change =
        Flow::new(ends_page | wipes, ends_page.select((slot, more), (wiped, Progress::zeros())));
    progresses.write(change.valid, change.payload.0, change.payload.1);
    let reads_ended =
        pipe.flow((used_for.group, pipe.get(segment.failed))).filter(ends_read).stage();

    let is_first = !used_for.combines | !(progress.pages & page).any();
    let addend = Addend { slot, word, float: float_of(used_for.format), is_first, data };
    let addends = pipe.flow(addend).filter(used_for.sums_floats).stage();
    let awaits_rounding = (ends_page & used_for.sums_floats).any_stage().delayed();

    pipe.filter(!used_for.sums_floats);
    let combined = operators::combine(rule, is_first, held, data, nans);
    step!(pipe, combined, address = slots::address(slot, word));
    Combiner {
        reads,
        writes: pipe.flow((address, combined)),
        addends,
        progress: change.stage(),
        awaits_rounding,
        reads_ended,
        is_swept: progresses.ready(),
    }
}

/// Rests after a segment that ends within a page, for as long as the whole page would have taken.
/// So two beats for one word are four cycles apart, by when the first has been written.
#[named]
fn a_page_at_a_time(segments: Packets<SegmentSig>) -> Flow<BeatSig<SegmentSig>> {
    let (cycle, is_resting) = (reg(uint(IN_PAGE, 0)), reg(false));
    let (passes, beat) = segments.accept_when(!is_resting);
    when(passes | is_resting, || {
        cycle.set(cycle + 1);
        is_resting.set((is_resting | beat.last) & !cycle.all());
    });
    Flow::new(passes, beat)
}
