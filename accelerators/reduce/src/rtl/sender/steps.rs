//! What a task of the sender does next, as logic without state.

use dpu_abi::hverb::{Claim, ClaimSig, HandleSig};
use dpu_abi::sizes::PAGE_BYTES;
use dpu_reduce_host::abi::{Operation, Pair, SLOT_BYTES};
use hdl_gen::packet::whole_beats;
use hdl_gen::prelude::*;

use crate::rtl::health::StandingSig;
use crate::rtl::messages::{
    APPENDING, Action, DeliverySig, ErrandSig, FOR_THE_ROOT, Job, JobSig, PartKind, PartSig, Rank,
    TablePart, Turn,
};
use crate::rtl::runs::{Block, Run};

type Pages = U<{ index_width(SLOT_BYTES / PAGE_BYTES) + 1 }>;

/// How far a job has been returned.
#[derive(Bundle, Clone, Copy)]
pub struct Task {
    pub job: Job,
    /// The part, the member and the block that come next.
    pub turn: Turn,
    pub rank: Rank,
    pub block: Block,
    /// The length of the result so far, for an operation that appends.
    pub end: u32,
    /// What a merge must claim to have room for a whole slot again. Unused room stays claimed.
    pub pages_owed: Pages,
}

pub fn first(job: JobSig) -> TaskSig {
    let pages_owed = uint(Pages::WIDTH, (SLOT_BYTES / PAGE_BYTES) as u128);
    TaskSig { job, pages_owed, ..Task::zeros() }
}

/// The task once the merger has sent that many `pairs` for it.
pub fn after_merger((task, pairs): (TaskSig, UInt)) -> TaskSig {
    let bytes = concat([uint(index_width(Pair::BYTES), 0), pairs]);
    TaskSig { end: appended(task.end, bytes), pages_owed: pages(bytes), ..task }
}

/// An end beyond 4 GiB stays at the largest offset, which fits no buffer.
fn appended(end: UInt, bytes: UInt) -> UInt {
    let sum = end.widen(33) + bytes.widen(33);
    sum.top_bit().select(u32::MAX, sum.bits(..32))
}

fn pages(bytes: UInt) -> UInt {
    bytes.div_ceil(PAGE_BYTES).resize(Pages::WIDTH)
}

/// All that a step depends on.
#[derive(Clone, Copy, Signal)]
pub struct Survey {
    pub has_part: Bool,
    pub part: PartSig,
    /// Whether all READs for the part's slot are over, and the next run of what they brought.
    pub is_complete: Bool,
    pub run: Run,
    /// The request of the member that is next to receive.
    pub handle: HandleSig,
    pub standing: StandingSig,
}

/// It happens unless the claim is answered `Busy`.
#[derive(Clone, Copy, Signal)]
pub struct Step {
    pub claim: Flow<ClaimSig>,
    pub delivery: Flow<DeliverySig>,
    /// The part leaves the line.
    pub pops: Bool,
    pub next: TaskSig,
    pub retires: Bool,
}

/// A job that has lost a member sends nothing more, but still frees its slots and its pairs.
#[named]
pub fn step(task: TaskSig, survey: Survey) -> Step {
    let (job, Survey { part, run, handle, standing, .. }) = (task.job, survey);
    let is_merge = job.operation.eq(Operation::Merge);
    let is_copy = job.operation.is_any(&[Operation::Broadcast, Operation::AllGather]);
    let (is_scatter, is_at_owner) =
        (job.operation.eq(Operation::ReduceScatter), task.rank.eq(part.owner));
    let is_last_receiver =
        is_scatter | job.operation.is_any(&FOR_THE_ROOT) | task.rank.eq(job.last_rank);
    let is_void = standing.is_lost | !run.exists;

    // Whether the part is ready for its action, and whether that is its last.
    let (is_due, is_last) = (wire(survey.is_complete), wire(true));
    let action = wire(Action::Nothing);
    switch(part.kind, |kind| match kind {
        PartKind::Data => {
            when(!is_void, || {
                action.set(is_merge.select(Action::Merge, Action::Write.constant()));
                action.set_when(is_copy & is_at_owner, Action::Nothing);
                is_last.set(is_last_receiver & !run.has_more);
            });
        }
        PartKind::Maps => {}
        PartKind::Table => {
            is_due.set(true);
            action.set(standing.is_lost.select(Action::Purge, Action::Flush.constant()));
        }
        PartKind::End => is_due.set(!standing.writes.any()),
    });
    let sends = action.is_any(&[Action::Write, Action::Merge, Action::Flush]);
    let seeks_owner = survey.has_part & is_scatter & !is_at_owner;
    let acts = survey.has_part & !seeks_owner & is_due & !(sends & standing.writes.top_bit());

    let next = wire(task);
    next.rank.set_when(seeks_owner, part.owner);
    when(acts & is_last, || {
        (next.rank, next.block).set((Rank::zeros(), Block::zeros()));
        next.turn.set(task.turn + 1);
        next.end.set_when(job.operation.eq(Operation::AllGather), appended(task.end, part.length));
    })
    .else_when(acts, || {
        next.rank.set(task.rank.increment_if(!run.has_more));
        next.block.set(run.resume);
    });

    let is_table = part.kind.eq(PartKind::Table);
    let in_vector = concat([run.start, part.chunk]).resize(32);
    let offset = job.operation.is_any(&APPENDING).select(task.end, in_vector);
    let frees = is_last & part.kind.is_any(&[PartKind::Data, PartKind::Maps]);
    let table_part = part.chunk.resize(TablePart::WIDTH);
    let delivery = DeliverySig {
        errand: ErrandSig { action, group: job.group, handle, offset, table_part },
        slot: part.slot,
        first_word: whole_beats(run.start),
        length: is_table.select(SLOT_BYTES, run.length),
        frees,
    };
    let write_pages = is_merge.select(task.pages_owed, pages(run.length)).widen(16);
    Step {
        claim: Flow::new(acts & sends, ClaimSig { handle, write_pages, ..Claim::zeros() }),
        delivery: Flow::new(acts & (frees | action.ne(Action::Nothing)), delivery),
        pops: acts & is_last,
        next,
        retires: acts & part.kind.eq(PartKind::End),
    }
}
