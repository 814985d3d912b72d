//! All that one instance of a core has to itself.

use dpu_abi::hverb::{ClaimSig, SegmentSig, Verdict, WriteSig};
use hdl_gen::packet::{BEAT_BYTES, Packets};
use hdl_gen::prelude::*;

use super::fetcher::{Arrival, Window, plain_feed, plain_fetcher};
use super::intake::Job;
use super::packer::plain_packer;
use super::runner::{Task, plain_runner};
use super::writer::{Destination, plain_writer};
use super::{CoreIn, CoreOut, Limits};

/// A lane that is alone leaves its input in the inbox, and the NoC limits its READs.
const ALONE: Window = Window { read_bytes: 16 * 1024, reads: 32 };
/// One of several has a buffer for all that it fetches, so that it never holds the others up.
const AMONG_OTHERS: Window = Window { read_bytes: 8 * 1024, reads: 4 };
/// The jobs that may be in a lane that is alone: a round trip's worth of 4 KiB each.
const JOBS: usize = 16;

#[derive(Interface)]
pub struct LaneIn {
    pub jobs: Stream<Job>,
    pub segments: Packets<SegmentSig>,
    /// For each of its two streams of claims.
    pub verdicts: [Flow<Enum<Verdict>>; 2],
    pub core: CoreOut,
}

#[derive(Interface)]
pub struct LaneOut {
    /// For READs, and for room. Each has one claim under way at a time.
    pub claims: [Stream<ClaimSig>; 2],
    pub writes: Packets<WriteSig>,
    pub core: CoreIn,
    pub fault: Bool,
    pub is_busy: Bool,
    /// It has a job, and waits for that job's client.
    pub is_blocked: Bool,
}

/// Takes jobs through the core, in order. One of several lanes has one job at a time.
#[module]
pub fn plain_lane(limits: &Limits, heard: LaneIn) -> LaneOut {
    let LaneIn { jobs, segments, verdicts: [read_verdicts, room_verdicts], core } = heard;
    let is_alone = limits.instances == 1;
    let (window, depth) = if is_alone { (ALONE, JOBS) } else { (AMONG_OTHERS, 2) };

    let (starts, job) = (jobs.tap(), jobs.payload);
    let (slot, connection) = (job.handle.slot, job.connection).sample(starts.valid);
    let destinations = starts.map(|job| Destination { handle: job.handle, capacity: job.capacity });
    let destinations = destinations.queue(depth);
    let live =
        Occupancy::new(depth.next_power_of_two()).track(starts.valid, destinations.fire()).count;
    // The agent cannot give a connection to another tenant while it has a request.
    let follows = live.any() & job.connection.eq(connection);

    let is_own = segments.payload.head.handle.slot.eq(slot) & live.any();
    let segments = segments.map_head(|it| Arrival { ends_read: it.ends_read, failed: it.failed });
    let beats = window.reads * window.read_bytes / BEAT_BYTES;
    let arrivals =
        if is_alone { segments } else { segments.into_flow().filter(is_own).queue(beats) };
    let consumed = arrivals.fire() & arrivals.payload.last & arrivals.payload.head.ends_read;
    let fetcher = plain_fetcher(&window, starts, read_verdicts, consumed.delayed());
    jobs.ready.set(match is_alone {
        true => fetcher.is_free & !live.top_bit() & (follows | !fetcher.is_owed),
        false => !live.any(),
    });

    let counts = starts.map(|job| job.length).stage().map(|it| it.div_ceil(window.read_bytes));
    let input = plain_feed(counts.queue(depth), arrivals);
    let Job { status, arguments, capacity, .. } = job;
    let tasks = Flow::new(starts.valid, Task { status, arguments, capacity, follows }).queue(depth);
    let runner = plain_runner(limits, tasks, input, core);
    let (chunks, data) = plain_packer(runner.parts);
    let is_fast = limits.output_bytes >= BEAT_BYTES / 2;
    let (room, writes) = plain_writer(is_fast, destinations, chunks, data, room_verdicts);
    let (core, fault, is_busy) = (runner.core, runner.fault, runner.is_busy);
    let is_blocked = (live.any() & !is_busy).delayed();
    LaneOut { claims: [fetcher.claims, room], writes, core, fault, is_busy, is_blocked }
}
