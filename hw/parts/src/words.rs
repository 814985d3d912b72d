//! Between packets, whose bytes start with their first beat, and a memory whose words are beats.

use hdl_gen::packet::{
    BEAT_BYTES, BeatSig, COUNT_BITS, LastBeat, OFFSET_BITS, Packets, keep_mask, odd_bytes,
    whole_beats,
};
use hdl_gen::prelude::*;

const BEAT_BITS: usize = 8 * BEAT_BYTES;

/// A change to some bytes of one word.
#[derive(Clone, Copy, Signal)]
pub struct Word {
    pub index: UInt,
    pub data: UInt,
    /// One bit for each byte.
    pub mask: UInt,
    /// Whether it is the last of its packet.
    pub last: Bool,
}

/// Some bytes of a memory.
#[derive(Clone, Copy, Signal)]
pub struct Span {
    pub address: UInt,
    pub length: UInt,
}

impl Span {
    /// The first of the words that [`from_words`] needs for it.
    pub fn first_word(self) -> UInt {
        whole_beats(self.address)
    }

    /// How many follow that one: one for each beat, however the bytes lie.
    pub fn further_words(self) -> UInt {
        let (whole, odd) = (whole_beats(self.length), odd_bytes(self.length));
        whole.increment_if(odd.any() | !whole.any())
    }
}

/// Turns each packet into the words that put it at its address, which is the second part of its head.
/// An empty one gives a word that changes nothing.
///
/// Latency 3; full rate, and a cycle more for a packet that ends beyond its last beat's word.
#[named]
pub fn to_words<H: Signal>(packets: Packets<(H, UInt)>) -> Stream<(H, Word)> {
    let turned = packets.stage().map(|BeatSig { head: (head, address), data, bytes, last }| {
        let offset = odd_bytes(address);
        let end = bytes + offset.widen(COUNT_BITS);
        let data = (data.repeat(2) << in_bits(offset)).bits(BEAT_BITS..);
        (head, address, data, end, last, last & end.gt(BEAT_BYTES))
    });
    let turned = turned.stage();
    let (head, address, data, end, last, spills) = turned.payload;

    // A beat's bytes end up in two words: first those that fit, and then those carried over.
    let (words, is_spill, ends_beat) = turned.twice_if(spills);
    let (is_first, following) = (reg(true), reg_like(whole_beats(address)));
    let index = is_first.select(whole_beats(address), following);
    (is_first, following).set_when(words.fire(), (last & ends_beat, index + 1));
    let earlier = data.sample(words.fire() & !is_spill);

    let is_carried = keep_mask(odd_bytes(address));
    let lanes = earlier.chunks(8).into_iter().zip(data.chunks(8)).enumerate();
    let data = concat(lanes.map(|(lane, (old, new))| is_carried.bit(lane).select(old, new)));
    let before_end = keep_mask(concat([odd_bytes(end), (end.top_bit() & !is_spill).pack()]));
    let mask = before_end & !is_first.select(is_carried, 0);
    words.with((head, Word { index, data, mask, last: last & ends_beat })).cut()
}

/// Makes a packet of each of `spans`, from the `words` that [`Span`] names. Beside a word goes whether
/// it is bad, and beside a beat whether any word was so far.
///
/// Latency 1; full rate, and a cycle more for each packet.
#[named]
pub fn from_words<H: Signal>(
    spans: Stream<(H, Span)>,
    words: Stream<(UInt, Bool)>,
) -> Packets<(H, Bool)> {
    let plans = spans.map(|(head, span)| {
        (
            head,
            odd_bytes(span.address),
            span.further_words(),
            LastBeat::of_length(span.length).bytes,
        )
    });
    let plans = plans.stage();
    let (head, offset, further, last_bytes) = plans.payload;
    let (steps, step, last) = plans.repeat(1 << further.width(), |step| step.eq(further));

    let (word, is_bad) = words.payload;
    let steps = steps.join(words);
    let (earlier, was_bad) = (word.sample(steps.fire() & !last), reg(false));
    was_bad.set_when(steps.fire(), (was_bad | is_bad) & !last);
    let data = (concat([earlier, word]) >> in_bits(offset)).bits(..BEAT_BITS);
    let bytes = last.select(last_bytes, BEAT_BYTES);
    let beat = BeatSig { head: (head, was_bad | is_bad), data, bytes, last };
    steps.filter(step.any()).with(beat).stage().skid()
}

fn in_bits(bytes: UInt) -> UInt {
    concat([uint(3, 0), bytes.bits(..OFFSET_BITS)])
}
