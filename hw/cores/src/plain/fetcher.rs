//! Fetches each job's input, and makes one packet of it.

use dpu_abi::hverb::{Claim, ClaimSig, Verdict};
use hdl_gen::packet::{BeatSig, Packets};
use hdl_gen::prelude::*;

use super::intake::Job;
use crate::parts::insist;

/// How much is fetched at a time, and how far ahead.
#[derive(Clone, Copy)]
pub struct Window {
    pub read_bytes: usize,
    /// A power of two.
    pub reads: usize,
}

/// What is left of a segment's head.
#[derive(Clone, Copy, Signal)]
pub struct Arrival {
    pub ends_read: Bool,
    pub failed: Bool,
}

#[derive(Interface)]
pub struct Fetcher {
    pub claims: Stream<ClaimSig>,
    /// Whether it can take a job.
    pub is_free: Bool,
    /// Whether some READ has not been consumed.
    pub is_owed: Bool,
}

/// Makes the READs of each job that `starts`, one claim at a time. `consumed` holds as the last of a
/// READ's data leaves its buffer.
#[module]
pub fn plain_fetcher(
    window: &Window,
    starts: Flow<Job>,
    verdicts: Flow<Enum<Verdict>>,
    consumed: Bool,
) -> Fetcher {
    let (is_fetching, handle) = (reg(false), starts.payload.handle.sample(starts.valid));
    let (read_offset, remaining) = (reg_like(u32::zeros()), reg_like(u32::zeros()));
    let is_last = remaining.le(window.read_bytes);
    let read_length = is_last.select(remaining.bits(..16), window.read_bytes);
    let read = true.constant();
    let claim = ClaimSig { handle, read, read_offset, read_length, ..Claim::zeros() };

    let has_room = wire_like(read);
    let wanted = Stream::new(is_fetching & has_room, claim);
    let owed =
        Occupancy::new(window.reads.next_power_of_two()).track(wanted.fire(), consumed).count;
    has_room.set(!owed.top_bit());
    when(wanted.fire(), || {
        read_offset.set(read_offset + window.read_bytes);
        remaining.set(remaining - window.read_bytes);
        is_fetching.set(!is_last);
    });
    when(starts.valid, || {
        read_offset.set(0);
        remaining.set(starts.payload.length);
        is_fetching.set(starts.payload.length.any());
    });
    Fetcher { claims: insist(wanted, verdicts), is_free: !is_fetching, is_owed: owed.any() }
}

/// Joins each of `counts` READs into a packet, with zeros after its bytes. A beat's head tells that
/// the connection has failed. Latency 2; full rate, but for a cycle between packets.
#[module]
pub fn plain_feed(counts: Stream<UInt>, segments: Packets<Arrival>) -> Packets<Bool> {
    let (is_active, left) = (reg(false), reg_like(counts.payload));
    let (starts, count) = counts.accept_when(!is_active);
    let is_empty = (!count.any()).sample(starts);

    let beat = segments.payload;
    let ends_read = beat.last & beat.head.ends_read;
    let beat = BeatSig {
        head: beat.head.failed & !is_empty,
        data: beat.data,
        bytes: is_empty.select(0, beat.bytes),
        last: is_empty | (ends_read & left.eq(1)),
    };
    let input = Stream::new(is_active & (is_empty | segments.valid), beat);
    segments.ready.set(input.ready & is_active & !is_empty);
    left.set_when(segments.fire() & ends_read, left - 1);
    left.set_when(starts, count);
    is_active.set_when(input.fire() & beat.last, false);
    is_active.set_when(starts, true);
    input.cut().map(BeatSig::zero_tail).stage()
}
