//! Packs the parts of a result into whole beats, and those into chunks.

use dpu_abi::chain::EndingSig;
use hdl_gen::packet::{BEAT_BYTES, BeatSig, COUNT_BITS, Packets, odd_bytes};
use hdl_gen::prelude::*;

/// The most that one WRITE carries: a whole number of packets at any MTU.
pub const CHUNK_BYTES: usize = 4096;
const CHUNK_BEATS: usize = CHUNK_BYTES / BEAT_BYTES;
/// One chunk fills while another waits for room and a third drains.
const CHUNKS: usize = 4;

#[derive(Clone, Copy, Signal)]
pub struct Chunk {
    /// 16 bits wide.
    pub length: UInt,
    /// Whether it ends its result.
    pub last: Bool,
    pub ending: EndingSig,
}

/// Tells of each chunk once all its data is stored. A result's last beat must not be full. So a
/// chunk's last beat may be empty, which the outbox allows. Latency 2, full rate.
#[module]
pub fn plain_chunks(beats: Packets<EndingSig>) -> (Stream<Chunk>, Packets<()>) {
    let (beat, index) = (beats.payload, beats.beat_index(index_width(CHUNK_BEATS)));
    let ends_chunk = beat.last | index.all();
    let length = beat.last.select(concat([odd_bytes(beat.bytes), index]).widen(16), CHUNK_BYTES);
    let (to_store, to_tell) = beats.fork();
    let stored = BeatSig { last: ends_chunk, ..beat.with_head(()) };
    let data = to_store.with(stored).queue(CHUNKS * CHUNK_BEATS);
    let chunk = Chunk { length, last: beat.last, ending: beat.head };
    let chunks = to_tell.filter(ends_chunk).with(chunk).queue(16);
    (chunks, data)
}

/// Makes whole beats of parts that have any number of bytes, but for a result's last, which must have
/// none. So the last beat is not full. Latency 3, full rate.
#[module]
pub fn plain_packer(parts: Packets<EndingSig>) -> Packets<EndingSig> {
    let beats = parts.pipelined(pack);
    let (beat, is_whole) = beats.payload;
    beats.filter(is_whole).with(beat).stage()
}

/// The beat that has been begun, with `part` added, and whether it is complete.
#[named]
fn pack(pipe: &mut Pipeline, part: BeatSig<EndingSig>) -> (BeatSig<EndingSig>, Bool) {
    let (fill, width) = (counter(BEAT_BYTES), part.data.width());
    let end = fill.widen(COUNT_BITS) + part.bytes;
    fill.set_when(pipe.fire(), part.last.select(0, odd_bytes(end)));
    let data = part.data & !(!uint(width, 0) << concat([uint(3, 0), part.bytes]));
    step!(pipe, data, position = fill);
    let placed = data.widen(8 * BEAT_BYTES + width) << concat([uint(3, 0), position]);
    step!(pipe, placed, position, is_full = end.top_bit(), last = part.last, head = part.head);

    let begun = reg(uint(8 * BEAT_BYTES, 0));
    let (data, spill) = (begun | placed.bytes(..BEAT_BYTES), placed.bytes(BEAT_BYTES..));
    begun.set_when(pipe.fire(), (is_full | last).select(spill.widen(8 * BEAT_BYTES), data));
    let bytes = last.select(position.widen(COUNT_BITS), BEAT_BYTES);
    (BeatSig { head, data, bytes, last }, is_full | last)
}
