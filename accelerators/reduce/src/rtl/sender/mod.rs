//! Returns each job's parts, in order, as they become complete.
//!
//! ```text
//! jobs ─► tasks ─► next part ─► its progress ─► step ─► claim ─┬─► deliveries
//!           ▲                                                  │
//!           └──────────────── after the merger, if it is used ─┘
//! ```

mod steps;

use dpu_abi::hverb::{ClaimSig, Handle, Verdict};
use dpu_reduce_host::abi::{Capacity, MAX_MEMBERS};
use hdl_gen::prelude::*;

use crate::rtl::asking::ask;
use crate::rtl::health::{StandingSig, standing_of};
use crate::rtl::messages::{
    Action, DeliverySig, EndedSig, FOR_THE_ROOT, JobSig, LinedSig, MemberSig, Part, Progress,
    ProgressSig, Turn, seat_of,
};
use crate::rtl::runs::first_run;
use steps::{Survey, Task};

/// What [`reduce_sender`] listens to.
#[derive(Clone, Copy, Signal)]
pub struct SenderIn {
    pub jobs: Flow<JobSig>,
    pub members: Flow<MemberSig>,
    pub parts: Flow<LinedSig>,
    pub progress: Flow<(UInt, ProgressSig)>,
    /// For each delivery to the merger, how many pairs it sent.
    pub passed: Flow<UInt>,
}

/// What [`reduce_sender`] drives.
#[derive(Interface)]
pub struct Sender {
    pub claims: Stream<ClaimSig>,
    pub deliveries: Stream<DeliverySig>,
    /// The group of each WRITE that will be made, and of each part that leaves its line.
    pub writes: Flow<UInt>,
    pub parts_sent: Flow<UInt>,
    pub ended: Flow<EndedSig>,
}

/// A job makes a delivery in about 30 cycles. Jobs overlap fully.
#[module]
pub fn reduce_sender(
    capacity: &Capacity,
    heard: SenderIn,
    standings: Vec<StandingSig>,
    verdicts: Stream<Enum<Verdict>>,
) -> Sender {
    let SenderIn { jobs, members, parts, progress, passed } = heard;
    let (groups, member, lined) = (capacity.groups as usize, members.payload, parts.payload);
    let handles = Ram::<Handle>::new(groups * MAX_MEMBERS);
    handles.write(members.valid, handles.wrap(seat_of(member.group, member.rank)), member.handle);
    let lines = Ram::<Part>::new(groups << Turn::WIDTH);
    lines.write(parts.valid, lines.wrap(concat([lined.turn, lined.group])), lined.part);
    let progresses = Ram::<Progress>::new(capacity.slots as usize);
    progresses.write(progress.valid, progresses.wrap(progress.payload.0), progress.payload.1);

    let (again, merging) = (back_edge::<Flow<Task>>(), back_edge::<Flow<Task>>());
    let merged = merging.queue(groups).join(passed.queue(groups)).map(steps::after_merger);
    let tasks = priority([jobs.queue(groups).map(steps::first), merged, again.queue(groups)]);

    let (mut pipe, task) = Pipeline::new(tasks.skid());
    let (job, standing) = (task.job, standing_of(&standings, task.job.group));
    let part = pipe.read(lines, lines.wrap(concat([task.turn, job.group])));
    let rank = job.operation.is_any(&FOR_THE_ROOT).select(job.root, task.rank);
    let handle = pipe.read(handles, handles.wrap(seat_of(job.group, rank)));
    meet!(pipe, part, has_part = standing.parts.any());
    step!(pipe, part);

    meet!(pipe, progress = pipe.read(progresses, progresses.wrap(part.slot)), part);
    let is_complete = progress.reads.eq(part.reads);
    step!(pipe, task, has_part, part, handle, blocks = progress.blocks(), is_complete);

    // Looked at again, so that a READ that completed its slot by failing is known.
    let standing = standing_of(&standings, task.job.group);
    let run = first_run(blocks, task.block, part.length);
    step!(pipe, task, survey = Survey { has_part, part, is_complete, run, handle, standing });
    step!(pipe, task, step = steps::step(task, survey));
    let planned =
        pipe.finish((task, step.next, step.claim.valid, step.delivery, step.pops, step.retires));
    let (claims, answered) = ask(planned, step.claim, verdicts, groups);

    let ((task, next, has_claimed, delivery, pops, retires), goes_on) = answered.payload;
    let (group, done) = (task.job.group, answered.tap());
    let made = done.filter(goes_on).map(|_| group);
    let merges =
        goes_on & delivery.valid & delivery.payload.errand.action.is_any(&Action::ON_THE_TABLE);
    again.set(done.filter(!retires & !merges).map(|_| goes_on.select(next, task)));
    merging.set(done.filter(merges).map(|_| next));
    Sender {
        claims,
        deliveries: answered.filter(goes_on & delivery.valid).with(delivery.payload).queue(4),
        writes: made.filter(has_claimed).stage(),
        parts_sent: made.filter(pops).stage(),
        ended: done.filter(retires).map(|_| EndedSig { group, length: task.end }).stage(),
    }
}
