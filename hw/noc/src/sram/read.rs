//! From reads to packets.

use dpu_abi::sram::{MAX_ACCESS_BYTES, SramReadSig};
use hdl_gen::packet::{BEAT_BYTES, BeatSig, LastBeat, OFFSET_BITS, Packets};
use hdl_gen::prelude::*;

use super::align::straddle;
use crate::sharing::AddressedSig;

/// How many reads of one user may be under way. Block RAM of the least depth holds their data.
const OPEN_READS: usize = 8;

/// Passes a user's reads on while there is room for their data, and queues that.
/// Latency 0 out and 3 back; full rate for reads of more than a beat.
#[module]
pub fn read_channel(
    reads: Stream<SramReadSig>,
    fetched: Flow<BeatSig<()>>,
) -> (Stream<SramReadSig>, Packets<()>) {
    let data = fetched.queue(OPEN_READS * MAX_ACCESS_BYTES / BEAT_BYTES);
    let has_credit = credits(OPEN_READS, reads.fire(), data.ends());
    (reads.pass_when(has_credit).skid(), data)
}

/// The words that a read takes.
#[derive(Clone, Copy, Signal)]
struct Plan {
    first_index: UInt,
    /// How many follow the first.
    further_words: UInt,
    /// Whether the first word only starts the first beat, which the second completes.
    is_unaligned: Bool,
    beat: BeatPlan,
}

/// How a word and the one before it become a beat.
#[derive(Clone, Copy, Signal)]
struct BeatPlan {
    port: UInt,
    skipped: UInt,
    bytes: UInt,
}

/// Asks for the words of each read, which come back as `word` so many `cycles` later, and makes a
/// packet of them. That takes 2 more; full rate, and a cycle more for a read that is not aligned.
#[module]
pub fn word_reader(
    reads: Stream<AddressedSig<SramReadSig>>,
    index_bits: usize,
    word: UInt,
    cycles: usize,
) -> (Flow<UInt>, Flow<AddressedSig<BeatSig<()>>>) {
    let plans = reads.map(|read| plan(read, index_bits)).stage();
    let (is_busy, plan) = (plans.valid, plans.payload);
    let step = reg(plan.further_words.zeroed());
    let last = step.eq(plan.further_words);
    plans.ready.set(last);
    step.set_when(is_busy, last.select(0, step + 1));
    let wanted = Flow::new(is_busy, plan.first_index + step.resize(index_bits));

    let makes_beat = is_busy & !(plan.is_unaligned & step.eq(0));
    let beats = Flow::new(makes_beat, (plan.beat, last)).delayed_by(cycles);
    let earlier = word.sample(is_busy.delayed_by(cycles));
    let fetched = beats.map(|(BeatPlan { port, skipped, bytes }, last)| {
        let (data, bytes) = (straddle(earlier, word, skipped), last.select(bytes, BEAT_BYTES));
        AddressedSig { port, item: BeatSig { head: (), data, bytes, last }.zero_tail() }
    });
    (wanted, fetched.stage())
}

/// An overlong read is cut short, so that its data still fits its user's queue.
#[named]
fn plan(read: AddressedSig<SramReadSig>, index_bits: usize) -> Plan {
    let SramReadSig { address, length } = read.item;
    let (offset, length_bits) = (address.bits(..OFFSET_BITS), index_width(MAX_ACCESS_BYTES));
    let (is_empty, is_longest) = (length.eq(0), length.bits(length_bits..).any());
    let final_byte = is_longest.select(MAX_ACCESS_BYTES - 1, length.bits(..length_bits) - 1);
    let is_unaligned = offset.any();
    let last = LastBeat::of_last_byte(final_byte);
    let LastBeat { index: further_beats, bytes } = is_empty.select(last.zeroed(), last);
    Plan {
        first_index: address.bits(OFFSET_BITS..).resize(index_bits),
        further_words: further_beats.widen(further_beats.width() + 1).increment_if(is_unaligned),
        is_unaligned,
        beat: BeatPlan { port: read.port, skipped: offset - 1, bytes },
    }
}
