//! Brings requests' input from their clients, and takes their results back.

use dpu_abi::chain::{EndingSig, Order};
use dpu_abi::hverb::{ClaimSig, SegmentSig, Verdict, WriteSig};
use dpu_abi::raap::Status;
use dpu_abi::sizes::Sizes;
use hdl_gen::packet::{BEAT_BYTES, BeatSig, Packets};
use hdl_gen::prelude::*;

use super::Limits;
use super::fetcher::plain_fetcher;
use super::intake::Job;
use super::packer::plain_chunks;
use super::ring::{Window, plain_ring};
use super::writer::{Destination, plain_writer};

/// The jobs that may be in a lane that is alone: a round trip's worth of 4 KiB each.
const JOBS: usize = 16;

#[derive(Clone, Copy, Signal)]
pub struct Task {
    /// Anything but `Ok` keeps it from the core.
    pub status: Enum<Status>,
    pub order: Order,
    pub capacity: UInt,
}

/// What there is to do.
#[derive(Interface)]
pub struct Work {
    pub tasks: Stream<Task>,
    /// A packet for each task, as a step of a chain gets it.
    pub input: Packets<Bool>,
}

/// What comes of it.
#[derive(Interface)]
pub struct Done {
    /// A packet for each task, as a step of a chain gives it.
    pub results: Packets<EndingSig>,
    /// The core stalled, or broke a rule.
    pub fault: Bool,
    /// A request is waiting for the core.
    pub is_busy: Bool,
}

#[derive(Interface)]
pub struct LaneIn {
    pub jobs: Stream<Job>,
    /// Those of all lanes.
    pub segments: Flow<BeatSig<SegmentSig>>,
    /// For each of its two streams of claims.
    pub verdicts: [Flow<Enum<Verdict>>; 2],
    pub results: Packets<EndingSig>,
}

#[derive(Interface)]
pub struct LaneOut {
    /// For READs, and for room. Each has one claim under way at a time.
    pub claims: [Stream<ClaimSig>; 2],
    pub writes: Packets<WriteSig>,
    pub work: Work,
    pub has_job: Bool,
}

/// Has jobs done in order. One of several lanes has one job at a time.
#[module]
pub fn plain_lane(sizes: &Sizes, limits: &Limits, heard: LaneIn) -> LaneOut {
    let LaneIn { jobs, segments, verdicts: [read_verdicts, room_verdicts], results } = heard;
    let (is_alone, window) = (limits.instances == 1, Window::of(sizes, limits));
    let depth = if is_alone { JOBS } else { 2 };

    let starts = jobs.tap();
    let destinations = starts.map(|job| Destination { handle: job.handle, capacity: job.capacity });
    let destinations = destinations.queue(depth);
    let live = Occupancy::new(depth).track(starts.valid, destinations.fire());

    let has_room = back_edge::<bool>();
    let fetcher = plain_fetcher(&window, starts, has_room, read_verdicts);
    jobs.ready.set(if is_alone { fetcher.is_free & !live.count.top_bit() } else { live.is_empty });
    let slot = starts.payload.handle.slot.sample(starts.valid);
    let is_own = (segments.payload.head.handle.slot.eq(slot) & live.any) | is_alone;
    let (input, ring_has_room) = plain_ring(&window, fetcher.reads, segments.filter(is_own));
    has_room.set(ring_has_room);

    let tasks = starts.map(|Job { handle, connection, length, capacity, status, arguments }| {
        Task { status, order: Order { slot: handle.slot, connection, length, arguments }, capacity }
    });
    let work = Work { tasks: tasks.queue(depth), input };
    let (chunks, data) = plain_chunks(results);
    let is_fast = limits.output_bytes >= BEAT_BYTES / 2;
    let (room, writes) = plain_writer(is_fast, destinations, chunks, data, room_verdicts);
    LaneOut { claims: [fetcher.claims, room], writes, work, has_job: live.any }
}
