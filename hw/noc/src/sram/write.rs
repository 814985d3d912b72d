//! From packets to masked words.

use hdl_gen::packet::{BEAT_BYTES, COUNT_BITS, OFFSET_BITS, Packets};
use hdl_gen::prelude::*;

use super::align::straddle;
use crate::sharing::AddressedSig;

/// Room for two of the longest writes, so that one arrives while the other leaves.
const WAITING_BEATS: usize = 2 * dpu_abi::sram::MAX_ACCESS_BYTES / BEAT_BYTES;

/// A change to some bytes of one word.
#[derive(Clone, Copy, Signal)]
pub struct WordWrite {
    pub index: UInt,
    pub data: UInt,
    /// One bit for each byte.
    pub mask: UInt,
}

/// Lets a packet start only once it has ended. Latency 3 from then, full rate.
#[module]
pub fn whole_packets(packets: Packets<UInt>) -> Packets<UInt> {
    let whole = Occupancy::new(WAITING_BEATS);
    let one_came = packets.ends().delayed();
    let passed = packets.queue(WAITING_BEATS).pass_when(whole.any);
    whole.track(one_came, passed.ends());
    passed.skid()
}

/// Turns each packet, whose head is its address, into words, and says whose it was beside its last
/// word. Latency 1; full rate, and a cycle more for a packet that ends beyond its last beat's word.
#[module]
pub fn word_writer(
    packets: Packets<AddressedSig<UInt>>,
) -> (Flow<WordWrite>, Flow<AddressedSig<()>>) {
    let (is_spilling, is_inside) = (reg(false), reg(false));
    let (is_taken, beat) = packets.accept_when(!is_spilling);
    let is_busy = is_taken | is_spilling;

    let following = reg_like(beat.head);
    let AddressedSig { port, item: address } = is_inside.select(following, beat.head);
    let (index, offset) = (address.bits(OFFSET_BITS..), address.bits(..OFFSET_BITS));
    following.set_when(is_taken, AddressedSig { port, item: concat([offset, index + 1]) });

    // A beat's bytes end up in two words: first those that fit, and then those carried over.
    let end = beat.bytes + offset.widen(COUNT_BITS);
    let before_end = !(!uint(2 * BEAT_BYTES, 0) << end);
    let fitting = before_end.bits(..BEAT_BYTES) & (!uint(BEAT_BYTES, 0) << offset);
    let (carried, latest) = (before_end.bits(BEAT_BYTES..), beat.data).sample(is_taken);
    let mask = is_spilling.select(0, fitting) | is_inside.select(carried, 0);

    let spills = !is_spilling & beat.last & end.gt(BEAT_BYTES);
    let ends = is_spilling | (beat.last & !spills);
    when(is_busy, || (is_spilling, is_inside).set((spills, !ends)));
    // The bytes are moved after the stage, where registers select them.
    let previous = latest.sample(is_taken.delayed());
    let changes = Flow::new(is_busy, (index, !offset, mask)).stage();
    let changes = changes.map(|(index, skipped, mask)| WordWrite {
        index,
        data: straddle(previous, latest, skipped),
        mask,
    });
    (changes, Flow::new(is_busy & ends, AddressedSig { port, item: () }).stage())
}
