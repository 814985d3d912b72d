//! Between beats and a core's words, which may have any number of bytes.

use hdl_gen::axi_stream::{Word, narrow};
use hdl_gen::packet::{BEAT_BYTES, COUNT_BITS, Packets, byte_count, keep_mask};
use hdl_gen::prelude::*;

use crate::plain::{OutcomeSig, Part};

/// Cuts each packet into words of `bytes`, which are zeros after a reset and after the last. An empty
/// packet is one word that keeps nothing. A word or a beat passes in every cycle.
#[named]
pub fn into_words(beats: Packets<()>, bytes: usize) -> Stream<Word<()>> {
    if BEAT_BYTES.is_multiple_of(bytes) {
        return narrow(beats, bytes);
    }
    // A word is gathered from slices, of which all but the last are as wide as a beat.
    let sizes = Vec::from_iter((0..bytes).step_by(BEAT_BYTES).map(|at| BEAT_BYTES.min(bytes - at)));
    let slices = into_slices(beats, &sizes).cut();
    let (is_full, (slot, slice)) = (reg(false), slices.payload);
    let gathered = Vec::from_iter(sizes.iter().enumerate().map(|(index, &size)| {
        (slice.data.bytes(..size), slice.keep.bits(..size)).sample(slices.fire() & slot.eq(index))
    }));
    let word = Word {
        data: is_full.select(concat(gathered.iter().map(|it| it.0)), 0),
        keep: is_full.select(concat(gathered.iter().map(|it| it.1)), 0),
        last: is_full & slice.last.sample(slices.fire()),
        user: (),
    };
    let words = Stream::new(is_full, word);
    let (loads, _) = slices.accept_when(!is_full | words.ready);
    is_full.set_when(words.ready, false);
    is_full.set_when(loads & slot.eq(sizes.len() - 1), true);
    words
}

/// A beat's bytes, with a bit for each: whether it counts, and whether its packet goes on after it.
#[derive(Clone, Copy, Signal)]
struct Marked {
    data: UInt,
    keep: UInt,
    goes_on: UInt,
}

/// Cuts each packet into slices of these `sizes` in turn, and tells the turn of each. Empty ones
/// complete the last round. Each is taken from a window of two beats: the one on offer, and the one before.
#[named]
fn into_slices(beats: Packets<()>, sizes: &[usize]) -> Stream<(UInt, Word<()>)> {
    let (widest, odd) = (sizes[0], sizes[sizes.len() - 1]);
    // Every slice starts at a multiple of this, which spares the shifter its lowest steps.
    let grain = 1 << odd.trailing_zeros();
    let marked = beats.map(|beat| {
        let keep = keep_mask(beat.bytes);
        let goes_on = concat([keep.bits(1..), (!beat.last).pack()]);
        (Marked { data: beat.data, keep, goes_on }, beat.last)
    });
    let marked = marked.cut();
    let (has_ended, (next, is_last_beat)) = (reg(false), marked.payload);
    let next = Marked {
        keep: has_ended.select(0, next.keep),
        goes_on: has_ended.select(0, next.goes_on),
        ..next
    };
    let earlier = reg_like(next);

    // How many grains of the earlier beat are used up, less one.
    let offset_bits = index_width(BEAT_BYTES / grain);
    let (used, slot) = (reg(!uint(offset_bits, 0)), counter(sizes.len()));
    let ends_word = slot.eq(sizes.len() - 1);
    let grains = |bytes: usize| uint(offset_bits + 1, (bytes / grain) as u128);
    let reach = used.widen(offset_bits + 1) + ends_word.select(grains(odd), grains(widest));
    let needs_next = reach.top_bit();
    let window = |of: fn(Marked) -> UInt, bits: usize| {
        let both = concat([of(earlier), of(next)]).bits(bits * grain..);
        (both >> concat([uint(index_width(bits * grain), 0), used])).bits(..bits * widest)
    };
    let keep = window(|it| it.keep, 1);
    let mask = concat(keep.chunks(1).into_iter().map(|bit| bit.repeat(8)));
    let last = ends_word & !window(|it| it.goes_on, 1).bit(odd - 1);
    let slice = Word { data: window(|it| it.data, 8) & mask, keep, last, user: () };

    let slices = Stream::new(marked.valid | has_ended | !needs_next, (slot, slice));
    let (loads, _) = marked.accept_when(slices.ready & needs_next & !has_ended);
    earlier.data.set_when(loads, next.data);
    when(slices.fire(), || {
        when(needs_next, || (earlier.keep, earlier.goes_on).set((next.keep, next.goes_on)));
        has_ended.set(!last & (has_ended | (needs_next & is_last_beat)));
        used.set(last.select(!uint(offset_bits, 0), reach.bits(..offset_bits)));
        slot.set(ends_word.select(0, slot.increment_if(true.constant())));
    });
    slices
}

/// The bytes of each word, in parts of at most a beat. A `keep` of no bits keeps them all.
#[named]
pub fn into_parts(words: Stream<Word<OutcomeSig>>) -> Stream<Part> {
    let (word, bytes) = (words.payload, words.payload.data.width() / 8);
    let count = bytes.div_ceil(BEAT_BYTES);
    let slices = if count == 1 {
        words.map(|word| (word, byte_count(bytes)))
    } else {
        let (turns, turn, is_last) = words.repeat(count, |turn| turn.eq(count - 1));
        let slice =
            |bits: UInt, width: usize| turn.choose(&bits.widen(count * width).chunks(width));
        let keep = if word.keep.width() > 0 { slice(word.keep, BEAT_BYTES) } else { word.keep };
        let data = slice(word.data, 8 * BEAT_BYTES);
        let size = is_last.select(byte_count(bytes - BEAT_BYTES * (count - 1)), BEAT_BYTES);
        turns.with((Word { data, keep, last: word.last & is_last, ..word }, size)).cut()
    };
    match word.keep.width() {
        0 => {
            slices.map(|(it, bytes)| Part { data: it.data, bytes, last: it.last, outcome: it.user })
        }
        _ => slices.map(|it| it.0).pipelined(close_gaps).stage(),
    }
}

/// Moves the bytes that each word keeps down to its start. Step `n` moves those by 2ⁿ places that have
/// bit `n` set in the number of gaps below them. A stage for each step.
#[named]
fn close_gaps(pipe: &mut Pipeline, word: Word<OutcomeSig>) -> Part {
    let bytes = word.keep.width();
    // `marks` has every 2ⁿ-th gap, and `gaps` the low `n` bits of their number.
    let (mut data, mut keep, mut marks, mut gaps) = (word.data, word.keep, !word.keep, uint(0, 0));
    for distance in (0..index_width(bytes)).map(|step| 1_usize << step) {
        let is_odd =
            (0..index_width(bytes)).fold(marks, |sums, it| sums ^ (sums << (1_usize << it)));
        let moves = keep & is_odd;
        let arrives = moves >> distance;
        let mask = concat(arrives.chunks(1).into_iter().map(|bit| bit.repeat(8)));
        (data, keep, marks, gaps) = pipe.step((
            (data & !mask) | ((data >> (8 * distance)) & mask),
            (keep & !moves) | arrives,
            marks & !is_odd,
            concat([gaps, is_odd.top_bit().pack()]),
        ));
    }
    let gaps = concat([gaps, marks.top_bit().pack()]).widen(COUNT_BITS);
    let (last, outcome) = pipe.get((word.last, word.user));
    Part { data, bytes: byte_count(bytes) - gaps, last, outcome }
}

#[cfg(test)]
mod tests {
    use dpu_abi::raap::Status;
    use hdl_gen::packet::Beat;
    use hdl_testbench::{Bench, Result};

    use super::*;
    use crate::plain::Outcome;

    /// Each part becomes a packet of its own, whose head says whether it was the last.
    #[test]
    fn packets_of_every_length_pass_through_words_of_any_width() -> Result {
        const WIDTHS: [usize; 7] = [3, 8, 12, 63, 65, 128, 200];
        let (mut bench, ends) = Bench::new(|io| {
            WIDTHS.map(|bytes| {
                let (source, beats) = io.source::<Beat<()>>(&format!("in_{bytes}"));
                let user = OutcomeSig { status: Status::Ok.constant(), ..Outcome::zeros() };
                let words = into_words(beats.map(|beat| beat.zero_tail()), bytes);
                let mask = concat(words.payload.keep.chunks(1).into_iter().map(|it| it.repeat(8)));
                assert(!(words.payload.data & !mask).any(), "a word shows what it does not keep");
                let words =
                    words.map(|Word { data, keep, last, .. }| Word { data, keep, last, user });
                let parts = into_parts(words).map(|part| hdl_gen::packet::BeatSig {
                    bytes: part.bytes,
                    ..hdl_gen::packet::BeatSig::only(part.last, part.data)
                });
                (source, io.sink::<Beat<bool>>(&format!("out_{bytes}"), parts))
            })
        })?;
        bench.stall_all(0.2);
        for length in (0..=410).chain([600, 1600]) {
            let input = Vec::from_iter((0..length).map(|at: usize| (at * 7 + length) as u8 | 1));
            ends.iter().for_each(|&(source, _)| bench.send_packet(source, (), &input));
            for (bytes, (_, sink)) in WIDTHS.into_iter().zip(ends) {
                let (mut output, mut parts) = (Vec::<u8>::new(), 0);
                loop {
                    let part = bench.receive_one(sink, 100)?;
                    output.extend(&part.data[..part.bytes.get() as usize]);
                    parts += 1;
                    if part.head {
                        break;
                    }
                }
                assert_eq!(output, input, "{length} bytes in words of {bytes}");
                assert_eq!(parts, length.div_ceil(bytes).max(1) * bytes.div_ceil(BEAT_BYTES));
            }
        }
        Ok(())
    }
}
