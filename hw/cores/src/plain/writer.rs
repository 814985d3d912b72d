//! Claims room for each chunk of a result, and writes it.

use dpu_abi::hverb::{Claim, ClaimSig, HandleSig, Verdict, Write, WriteSig};
use dpu_abi::raap::Status;
use dpu_abi::sizes::PAGE_BYTES;
use hdl_gen::packet::{BeatSig, Packets};
use hdl_gen::prelude::*;

use super::packer::{CHUNK_BYTES, Chunk};
use crate::parts::insist;

#[derive(Clone, Copy, Signal)]
pub struct Destination {
    pub handle: HandleSig,
    pub capacity: UInt,
}

/// What becomes of a chunk.
#[derive(Clone, Copy, Signal)]
struct Plan {
    write: WriteSig,
    pages: UInt,
    /// If not, only a final WRITE is made, which is empty.
    keeps_data: Bool,
}

/// Writes nothing beyond the output's capacity, but counts on, to tell the length that is needed.
/// Only behind a core that `is_fast` does it wait for the fourth chunk to ask for an ACK.
///
/// A chunk takes the time of a verdict, which is less than its data does.
#[module]
pub fn plain_writer(
    is_fast: bool,
    destinations: Stream<Destination>,
    chunks: Stream<Chunk>,
    data: Packets<()>,
    verdicts: Flow<Enum<Verdict>>,
) -> (Stream<ClaimSig>, Packets<WriteSig>) {
    let plans = plan(is_fast, destinations, chunks);
    let Plan { write, pages, keeps_data } = plans.payload;
    let (needs_room, has_room) = (keeps_data | write.finish, reg(false));
    let claim = ClaimSig {
        handle: write.handle,
        write_pages: pages,
        finish: write.finish,
        ..Claim::zeros()
    };
    let wanted = Stream::new(plans.valid & needs_room & !has_room, claim);
    has_room.set_when(wanted.fire(), true);
    has_room.set_when(plans.fire(), false);
    let claims = insist(wanted, verdicts);

    let granted = plans.pass_when(has_room | !needs_room).with((write, keeps_data)).cut();
    let beats = data.with_heads(granted);
    let (beat, (write, keeps_data)) = (beats.payload, beats.payload.head);
    let kept = beats.filter(keeps_data | (write.finish & beat.last));
    let beat = BeatSig { bytes: keeps_data.select(beat.bytes, 0), ..beat.with_head(write) };
    let writes = kept.with(beat).skid();
    (claims, writes)
}

/// Latency 3, full rate.
#[named]
fn plan(is_fast: bool, destinations: Stream<Destination>, chunks: Stream<Chunk>) -> Stream<Plan> {
    let pairs =
        Stream::new(chunks.valid & destinations.valid, (chunks.payload, destinations.payload));
    chunks.ready.set(pairs.fire());
    destinations.ready.set(pairs.fire() & chunks.payload.last);

    // The top bit stays once a result is 4 GiB long.
    let (mut pipe, (chunk, destination)) = Pipeline::new(pairs);
    let offset = reg(uint(33, 0));
    let end = offset.top_bit().select(offset, offset + chunk.length.widen(33));
    offset.set_when(pipe.fire(), chunk.last.select(0, end));
    step!(pipe, destination, end, start = offset);
    let fits = end.le(destination.capacity.widen(33));
    step!(pipe, chunk, start, end, fits, handle = destination.handle);

    let has_failed = chunk.last & chunk.ending.status.ne(Status::Ok);
    let (keeps_data, needed) = (fits & !has_failed, end.top_bit().select(u32::MAX, end.bits(..32)));
    let fourth = index_width(CHUNK_BYTES)..index_width(4 * CHUNK_BYTES);
    let detail = chunk.ending.detail.pack();
    let write = WriteSig {
        handle,
        offset: has_failed.select(chunk.ending.number, fits.select(start.bits(..32), needed)),
        status: has_failed.select(chunk.ending.status, fits.select(Status::Ok, Status::Overflow)),
        finish: chunk.last,
        has_immediate: has_failed & detail.any(),
        immediate: detail,
        more: !chunk.last & end.bits(fourth).any() & is_fast,
        ..Write::zeros()
    };
    let pages = keeps_data.select(chunk.length.div_ceil(PAGE_BYTES).widen(16), 0);
    step!(pipe, plan = Plan { write, pages, keeps_data });
    pipe.finish(plan)
}
