//! Rounds the sums of each part into its slot, once all its READs are over.

use dpu_reduce_host::abi::{BLOCK_BYTES, Capacity};
use hdl_gen::packet::BEAT_BYTES;
use hdl_gen::prelude::*;

use super::bins::SumSig;
use super::rounding::{divisor, reduce_divide, reduce_normalise, reduce_round};
use super::{Float, IN_HALF, LANES};
use crate::rtl::messages::{Progress, ProgressSig, Rank, Reads, Slot, Word};
use crate::rtl::runs::BLOCKS;
use crate::rtl::slots;

/// The width of a word's place in its block.
const IN_BLOCK: usize = index_width(BLOCK_BYTES / BEAT_BYTES);

/// A part of a sum of floats, whose READs have all been made. It has at least one.
#[derive(Bundle, Clone, Copy)]
pub struct Unrounded {
    pub slot: Slot,
    pub reads: Reads,
    pub float: Float,
    /// What the sums are divided by, less one.
    pub others: Rank,
}

/// The sums of the high lanes or of the low ones, at a place in the accumulators.
#[derive(Bundle, Clone, Copy)]
pub struct Read {
    pub place: U<{ Slot::WIDTH + IN_HALF }>,
    pub is_high: bool,
}

/// What [`reduce_rounder`] drives.
#[derive(Interface)]
pub struct Rounder {
    pub reads: Stream<ReadSig>,
    pub writes: Stream<(UInt, UInt)>,
    pub finished: Stream<(UInt, ProgressSig)>,
}

/// `found` is what `reads` find a cycle later, for the low lanes and the high ones. Latency about 25,
/// and a cycle for each sixteen floats.
#[module]
pub fn reduce_rounder(
    capacity: &Capacity,
    parts: Flow<UnroundedSig>,
    progress: Flow<(UInt, ProgressSig)>,
    found: [[SumSig; LANES]; 2],
) -> Rounder {
    let (started, planned) = once_complete(capacity, parts, progress).fork();
    let planned = planned.map(|(part, progress)| (part, span(part, progress))).stage();
    let (part, (first_word, last_step)) = planned.payload;
    let (steps, index, is_last) = planned.repeat(1 << Word::WIDTH, |index| index.eq(last_step));
    let is_f32 = part.float.eq(Float::F32);
    let (word, is_high) = (first_word + is_f32.select(index, index >> 1), is_f32 | index.bit(0));
    let has_room = back_edge::<bool>();
    let steps = steps.with((part, word, is_high, is_last)).pass_when(has_room).cut();

    let (mut pipe, (part, word, is_high, is_last)) = Pipeline::from_flow(steps.tap());
    let reads = steps.map(|(part, word, is_high, _)| ReadSig {
        place: concat([word.bits(..IN_HALF), part.slot]),
        is_high,
    });
    step!(pipe, is_high, divisor = divisor(part.others));

    let orders = pipe.flow((is_high, divisor.shift));
    let normalise = |lane: usize| reduce_normalise(orders, found.map(|sums| sums[lane]));
    let numbers: [_; LANES] = pipe.ask(|| std::array::from_fn(normalise));
    meet!(pipe, numbers, reciprocal = divisor.reciprocal);
    let quotients = pipe.ask(|| numbers.map(|it| reduce_divide(pipe.flow((it, reciprocal)))));
    meet!(pipe, quotients, float = part.float);
    let floats = pipe.ask(|| quotients.map(|it| reduce_round(pipe.flow((it, float)))));
    meet!(pipe, floats, slot = part.slot, word, is_high, is_last);

    let rounded = pipe.flow((slot, word, concat(floats), is_last)).filter(is_high);
    let rounded = rounded.queue_granting(has_room, 32, pipe.latency() + 4);
    let (slot, word, data, is_last) = rounded.payload;
    let written = rounded.tap().filter(is_last).map(|_| slot).queue(8);
    let finished = written.join(started.map(|(_, progress)| progress).queue(4));
    Rounder { reads, writes: rounded.with((slots::address(slot, word), data)), finished }
}

/// Gives each part once its READs are over, with its progress. The others go round a loop, so a
/// group that is stuck holds up no other.
#[named]
fn once_complete(
    capacity: &Capacity,
    parts: Flow<UnroundedSig>,
    progress: Flow<(UInt, ProgressSig)>,
) -> Stream<(UnroundedSig, ProgressSig)> {
    let slots = capacity.slots as usize;
    let progresses = Ram::<Progress>::new(slots);
    progresses.write(progress.valid, progresses.wrap(progress.payload.0), progress.payload.1);

    let again = back_edge::<Flow<Unrounded>>();
    let waiting = priority([parts.into_stream(), again.queue(slots)]).into_flow();
    let (mut pipe, part) = Pipeline::from_flow(waiting.stage());
    meet!(pipe, progress = pipe.read(progresses, progresses.wrap(part.slot)), part);
    step!(pipe, part, progress, is_complete = progress.reads.eq(part.reads));
    again.set(pipe.flow(part).filter(!is_complete));
    pipe.flow((part, progress)).filter(is_complete).queue(slots)
}

/// The first word of the first block for which data came, and the number of the step that ends the
/// last. A word of narrow floats takes two steps.
#[named]
fn span(part: UnroundedSig, progress: ProgressSig) -> (UInt, UInt) {
    let blocks = progress.blocks();
    let (lower, upper) = (blocks.bits(..BLOCKS / 2), blocks.bits(BLOCKS / 2..));
    let table = |entry: fn(u32) -> u32| {
        let entries = (0..1 << (BLOCKS / 2)).map(|blocks: u32| entry(blocks.max(1)).into());
        Rom::new(entries.map(U::<{ IN_HALF - IN_BLOCK }>::new)).at(lower | upper)
    };
    let first = table(u32::trailing_zeros);
    let further = table(|blocks| blocks.ilog2() - blocks.trailing_zeros());
    let last_word = concat([!uint(IN_BLOCK, 0), further]);
    let last_step = part
        .float
        .eq(Float::F32)
        .select(last_word.widen(Word::WIDTH), concat([uint(1, 1), last_word]));
    (concat([uint(IN_BLOCK, 0), first, upper.any().pack()]), last_step)
}
