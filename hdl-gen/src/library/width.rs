//! Between beats and narrower words.

use crate::error::{ErrorKind, fail};
use crate::packet::{BEAT_BYTES, BeatSig, COUNT_BITS, Packets, byte_count, keep_mask};
use crate::prelude::*;

/// What an AXI-Stream of any width carries in one cycle.
#[derive(Clone, Copy, Signal)]
pub struct Word<S> {
    /// The bytes, the first in bits 7:0.
    pub data: UInt,
    /// A bit for each byte that counts.
    pub keep: UInt,
    /// Whether the packet ends here.
    pub last: Bool,
    /// What travels beside the bytes.
    pub user: S,
}

/// Cuts beats into words of `bytes`, which come straight from registers that reset clears. An empty
/// packet is one word that keeps nothing. Latency 1, a word a cycle.
#[track_caller]
#[named]
pub fn narrow(beats: Packets<()>, bytes: usize) -> Stream<Word<()>> {
    require_divisor(bytes);
    let BeatSig { data, bytes: count, last, .. } = beats.payload;
    let whole = Word { data, keep: keep_mask(count), last, user: () };
    let (is_full, held) = (reg(false), reg(whole.zeroed()));
    let rest = Word { data: held.data >> (8 * bytes), keep: held.keep >> bytes, ..held };
    let has_more = rest.keep.bit(0);
    let (data, keep) = (held.data.bytes(..bytes), held.keep.bits(..bytes));
    let words = Stream::new(is_full, Word { data, keep, last: held.last & !has_more, user: () });

    let (loads, _) = beats.accept_when(!is_full | (words.ready & !has_more));
    when(words.fire(), || (is_full, held).set((has_more, rest)));
    when(loads, || (is_full, held).set((true.constant(), whole)));
    words
}

/// Gathers words into beats, whose head is their last word's `user`. `keep` counts only on a packet's
/// last word, up to its first zero. Latency 1, a word a cycle.
#[track_caller]
#[named]
pub fn widen<S: Signal>(words: Stream<Word<S>>) -> Packets<S> {
    let (word, width) = (words.payload, words.payload.keep.width());
    require_divisor(width);
    let (lanes, passes) = (BEAT_BYTES / width, words.fire());
    let lane = counter(lanes);
    let ends_beat = word.last | lane.all();
    lane.set_when(passes, word.last.select(0, lane.increment_if(true.constant())));

    // No word passes while the beat before it waits, so the lanes stay until that has left.
    let data = concat((0..lanes).map(|at| word.data.sample(passes & lane.eq(at))));
    let kept = (0..width).rev().fold(byte_count(width), |later, at| {
        (word.last & !word.keep.bit(at)).select(byte_count(at), later)
    });
    let bytes = (lane.widen(COUNT_BITS) << index_width(width)) + kept;
    let placed = words.with((word.user, bytes, word.last, ends_beat)).stage();
    let (head, bytes, last, is_whole) = placed.payload;
    placed.filter(is_whole).with(BeatSig { head, data, bytes, last })
}

#[track_caller]
fn require_divisor(bytes: usize) {
    if !BEAT_BYTES.is_multiple_of(bytes) {
        let message = format!("a beat of {BEAT_BYTES} bytes does not divide into words of {bytes}");
        fail(ErrorKind::Width, message);
    }
}
