//! Cuts each job into parts, and makes their READs.
//!
//! ```text
//! jobs ─► tasks ─► scout ─► survey ─► step ─► claim ─┬─► parts
//!           ▲                                        │
//!           └────────────────────────────────────────┘
//! ```

mod maps;
mod steps;

use dpu_abi::hverb::{ClaimSig, Verdict};
use dpu_reduce_host::abi::{Capacity, MAX_MEMBERS, Operator, SLOT_BYTES};
use hdl_gen::prelude::*;

use crate::rtl::asking::ask;
use crate::rtl::floats::{UnroundedSig, float_of};
use crate::rtl::health::{StandingSig, standing_of};
use crate::rtl::messages::{
    JobSig, Length, LinedSig, MemberSig, OFFSET_BITS, OpeningSig, PartKind, PartSig, seat_of,
};
use crate::rtl::runs::first_run;
use steps::{Survey, Task};

/// What [`reduce_fetcher`] listens to.
#[derive(Interface)]
pub struct FetcherIn {
    pub jobs: Flow<JobSig>,
    pub members: Flow<MemberSig>,
    pub pool: Stream<UInt>,
    pub free_slots: UInt,
    /// What `map_reads` find.
    pub word: UInt,
}

/// What [`reduce_fetcher`] drives.
#[derive(Interface)]
pub struct Fetcher {
    pub claims: Stream<ClaimSig>,
    /// The group of each READ that has been made.
    pub reads: Flow<UInt>,
    pub openings: Flow<OpeningSig>,
    pub parts: Flow<LinedSig>,
    /// The parts that the rounder must see before the sender can.
    pub unrounded: Flow<UnroundedSig>,
    pub map_reads: Stream<UInt>,
}

/// A job makes a READ in about 30 cycles, and any other step in about 13. Jobs overlap fully.
#[module]
pub fn reduce_fetcher(
    capacity: &Capacity,
    heard: FetcherIn,
    standings: Vec<StandingSig>,
    verdicts: Stream<Enum<Verdict>>,
) -> Fetcher {
    let FetcherIn { jobs, members, pool, free_slots, word } = heard;
    let (groups, member) = (capacity.groups as usize, members.payload);
    let inputs = Ram::like((member.handle, member.length), groups * MAX_MEMBERS);
    let seat = inputs.wrap(seat_of(member.group, member.rank));
    inputs.write(members.valid, seat, (member.handle, member.length));

    let again = back_edge::<Flow<Task>>();
    let tasks = priority([jobs.queue(groups).map(steps::first), again.queue(groups)]);
    let (map_reads, scouted) = maps::scout(tasks.cut(), word, groups);

    let (mut pipe, (task, piece)) = Pipeline::new(scouted);
    let input = pipe.read(inputs, inputs.wrap(seat_of(task.job.group, task.rank)));
    meet!(pipe, input, sighting = maps::sighting(task, piece));
    step!(pipe, task, handle = input.0, length = input.1);

    let whole_chunks = length.bits(OFFSET_BITS..).widen(task.chunk.width());
    let tail = length.bits(..OFFSET_BITS).widen(Length::WIDTH);
    let bytes =
        task.chunk.lt(whole_chunks).select(SLOT_BYTES, task.chunk.eq(whole_chunks).select(tail, 0));
    step!(pipe, task, sighting, handle, length, bytes, map = maps::rest_of_map(task, length));

    let standing = standing_of(&standings, task.job.group);
    let (run, map) = (first_run(sighting.blocks, task.block, bytes), maps::stretch(task, map));
    step!(
        pipe,
        task,
        survey = Survey { handle, length, bytes, run, map, sighting, standing, free_slots }
    );

    let slot = Flow::new(pool.valid, pool.payload);
    let step = steps::step(capacity, task, survey, slot);
    let openings = pipe.flow(step.opening.payload).filter(step.opening.valid);
    pool.ready.set(openings.valid);
    step!(pipe, task, step);
    let planned = pipe.finish((task, step.next, step.claim.valid, step.part, step.retires));
    let (claims, answered) = ask(planned, step.claim, verdicts, groups);

    let answered = answered.into_flow();
    let ((task, next, has_read, part, retires), goes_on) = answered.payload;
    let (group, made) = (task.job.group, answered.filter(goes_on));
    again.set(answered.filter(!retires).map(|_| goes_on.select(next, task)));
    let lined = LinedSig { group, turn: task.turn, part: part.payload };
    let (job, PartSig { kind, slot, reads, .. }) = (task.job, part.payload);
    let others = job.operator.eq(Operator::Average).select(job.last_rank, 0);
    let unrounded = UnroundedSig { slot, reads, float: float_of(job.format), others };
    let has_sums = part.valid & job.sums_floats & kind.eq(PartKind::Data) & reads.any();
    Fetcher {
        claims,
        reads: made.filter(has_read).map(|_| group).stage(),
        openings: openings.stage(),
        parts: made.filter(part.valid).map(|_| lined).stage(),
        unrounded: made.filter(has_sums).map(|_| unrounded).stage(),
        map_reads,
    }
}
