//! Sums of floats, which depend on no order.
//!
//! ```text
//! addends ─► bins ◄─► accumulators ─► normalise ─► divide ─► round ─► slots
//!                                         ▲
//!   parts ─► those that are complete ─────┘
//! ```
//!
//! A running sum is far wider than its float, so it has a memory of its own, with room for half of
//! each slot's elements. A part of such a sum therefore fills only one half of its slot.

mod bins;
mod rounder;
mod rounding;
#[cfg(test)]
mod tests;

use dpu_reduce_host::abi::{Capacity, Format, SLOT_BYTES};
use hdl_gen::packet::BEAT_BYTES;
use hdl_gen::prelude::*;

pub use rounder::UnroundedSig;

use crate::rtl::messages::{ProgressSig, Word};
use bins::{Sum, SumSig, reduce_bins};
use rounder::{ReadSig, reduce_rounder};

/// The 32-bit words in a beat.
const LANES: usize = BEAT_BYTES / 4;
/// The width of a word's place in its half of a slot.
const IN_HALF: usize = Word::WIDTH - 1;

/// A [`Format`] of floats.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Float {
    F32,
    Bf16,
    F16,
}

pub fn float_of(format: Enum<Format>) -> Enum<Float> {
    let narrow = format.eq(Format::F16).select(Float::F16, Float::Bf16.constant());
    format.eq(Format::F32).select(Float::F32, narrow)
}

/// A step of a shifter. As a module it takes one LUT for each bit, where Yosys would spend two.
#[module]
fn one_of_four(index: UInt, options: [UInt; 4]) -> UInt {
    index.choose(&options)
}

/// A beat of one member's floats.
#[derive(Clone, Copy, Signal)]
pub struct Addend {
    pub slot: UInt,
    pub word: UInt,
    pub float: Enum<Float>,
    /// Whether it starts the sums.
    pub is_first: Bool,
    pub data: UInt,
}

/// What [`reduce_floats`] drives.
#[derive(Interface)]
pub struct Floats {
    /// The rounded sums, each word with its address in the slots.
    pub writes: Stream<(UInt, UInt)>,
    /// The final progress of each slot whose sums have all been written.
    pub finished: Stream<(UInt, ProgressSig)>,
}

/// Adds a beat in every cycle. Two for the same word must be four cycles apart, and none may come
/// later than the `progress` that it makes. Rounds sixteen sums in each cycle in which no beat needs
/// those of earlier ones.
#[module]
pub fn reduce_floats(
    capacity: &Capacity,
    addends: Flow<Addend>,
    parts: Flow<UnroundedSig>,
    progress: Flow<(UInt, ProgressSig)>,
) -> Floats {
    let depth = capacity.slots as usize * SLOT_BYTES / BEAT_BYTES / 2;
    let found = [(); 2].map(|()| wire_like([Sum::zeros(); LANES]));
    let rounder = reduce_rounder(capacity, parts, progress, found);

    let Addend { slot, word, float, is_first, data } = addends.payload;
    let (place, needs_sums) = (concat([word.bits(..IN_HALF), slot]), addends.valid & !is_first);
    let (rounds, ReadSig { place: to_round, is_high }) = rounder.reads.accept_when(!needs_sums);
    let to_read = needs_sums.select(place, to_round);

    // The high lanes take a whole word, or the float in its high half. The low lanes take the other.
    for (is_high_lane, found) in [false, true].into_iter().zip(found) {
        let is_used = float.ne(Float::F32) | is_high_lane.constant();
        let (mut pipe, place) = Pipeline::from_flow(addends.filter(is_used).map(|_| place));
        let accumulators = Ram::like(found, depth);
        let is_read = (needs_sums & is_used) | (rounds & is_high.eq(is_high_lane));
        found.set(accumulators.read(is_read, accumulators.wrap(to_read)).any_stage());

        let words = data.chunks(32);
        let lane = |index: usize| {
            let term = if is_high_lane { words[index] } else { words[index].bits(..16) };
            reduce_bins(pipe.flow((term, float, is_first)), found[index])
        };
        let sums: [SumSig; LANES] = pipe.ask(|| std::array::from_fn(lane));
        meet!(pipe, sums, place);
        accumulators.write(pipe.fire(), accumulators.wrap(place), sums);
    }
    Floats { writes: rounder.writes, finished: rounder.finished }
}
