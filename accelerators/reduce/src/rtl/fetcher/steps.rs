//! What a task of the fetcher does next, as logic without state.
//!
//! ```text
//!  dense    ┌─► Open ─► Read ─► Close ─┐       and then Flush, if it is a merge, and End
//!           └──────────────────────────┘
//!  sparse   ┌─► Seek ─► Open ─► Read ─► Close ─┐
//!           │    └─► Unmap; Open ─► Map ─► Await ─┤
//!           └─────────────────────────────────────┘
//! ```
//!
//! A sum of floats opens a slot for each half of a chunk. A reduce-scatter goes through the chunks of
//! each member's piece in turn.

use dpu_abi::hverb::{Claim, ClaimSig, HandleSig};
use dpu_reduce_host::abi::{Capacity, Format, Operation, Pair, SLOT_BYTES};
use hdl_gen::packet::whole_beats;
use hdl_gen::prelude::*;

use super::maps::{Sighting, Stretch};
use crate::rtl::health::StandingSig;
use crate::rtl::messages::{
    APPENDING, Chunk, Job, JobSig, LabelSig, OpeningSig, PartKind, PartSig, Rank, Reads, Slot,
    Turn, Word,
};
use crate::rtl::runs::{Block, Run};

#[derive(Bundle, Clone, Copy)]
pub enum Stage {
    /// Takes a slot, unless the input is at its end.
    Open,
    /// READs each run that each member has in the chunk.
    Read,
    /// Puts the slot in line.
    Close,
    /// Skips the chunks in which no member has a block.
    Seek,
    /// READs each member's stretch of the map, and waits for them all.
    Map,
    Await,
    /// Puts the slot of the maps in line.
    Unmap,
    /// Puts each part of the table in line.
    Flush,
    End,
}

/// How far a job has been fetched.
#[derive(Bundle, Clone, Copy)]
pub struct Task {
    pub job: Job,
    pub stage: Stage,
    /// Whose piece a reduce-scatter has come to, and where in the inputs that starts.
    pub owner: Rank,
    pub base: u32,
    pub chunk: Chunk,
    /// Whether a sum of floats is in the chunk's upper half, and whether no member has a block there.
    pub is_upper: bool,
    pub skips_upper: bool,
    pub rank: Rank,
    pub block: Block,
    /// The open slot, and the READs that have been made for it.
    pub slot: Slot,
    pub reads: Reads,
    pub maps: Slot,
    pub has_maps: bool,
    /// Whether the maps have not been searched yet, and so are of the stretch that starts here.
    pub has_new_maps: bool,
    /// That of its next part.
    pub turn: Turn,
}

pub fn first(job: JobSig) -> TaskSig {
    let stage =
        job.operation.eq(Operation::SparseAllReduce).select(Stage::Seek, Stage::Open.constant());
    let rank = job.operation.eq(Operation::Broadcast).select(job.root, 0);
    TaskSig { job, stage, rank, ..Task::zeros() }
}

/// All that a step depends on.
#[derive(Clone, Copy, Signal)]
pub struct Survey {
    /// The request of the task's rank, its length, and how many bytes of the task's chunk it has.
    pub handle: HandleSig,
    pub length: UInt,
    pub bytes: UInt,
    pub run: Run,
    pub map: Stretch,
    pub sighting: Sighting,
    pub standing: StandingSig,
    pub free_slots: UInt,
}

/// The slot is taken at once. The rest happens unless the claim is answered `Busy`.
#[derive(Clone, Copy, Signal)]
pub struct Step {
    pub opening: Flow<OpeningSig>,
    pub claim: Flow<ClaimSig>,
    pub part: Flow<PartSig>,
    pub next: TaskSig,
    pub retires: Bool,
}

/// A job that has lost a member stops between two slots. Its READs of that member fail at once.
#[named]
pub fn step(capacity: &Capacity, task: TaskSig, survey: Survey, free_slot: Flow<UInt>) -> Step {
    let (job, Survey { run, sighting, standing, .. }) = (task.job, survey);
    let is_sparse = job.operation.eq(Operation::SparseAllReduce);
    let is_scatter = job.operation.eq(Operation::ReduceScatter);
    let combines = job.operation.is_any(&Operation::COMBINING);
    let (needs_maps, is_last_rank) = (is_sparse & !task.has_maps, task.rank.eq(job.last_rank));
    let is_over = standing.is_lost | !survey.bytes.any();
    let (may_read, may_line_up) = (standing.may_read(run.length), !standing.parts.top_bit());
    // As with pages, whoever holds least comes first.
    let is_within_share = standing.parts.widen(survey.free_slots.width()).lt(survey.free_slots);
    let table_parts = capacity.pairs as usize * Pair::BYTES / SLOT_BYTES;

    let next = wire(task);
    let (opens, reads, lines_up) = (wire(false), wire(false), wire(false));
    let kind = wire(PartKind::Data);
    let go = |stage: Stage| next.stage.set(stage);
    let read = |then: &dyn Fn()| {
        when(may_read, || {
            reads.set(true);
            next.reads.set(task.reads + 1);
            then();
        });
    };
    let line_up = |part: PartKind, then: &dyn Fn()| {
        kind.set(part);
        when(may_line_up, || {
            lines_up.set(true);
            next.turn.set(task.turn + 1);
            then();
        });
    };
    let pass_run = || {
        next.block.set(run.resume);
        when(!run.has_more & combines & !is_last_rank, || next.rank.set(task.rank + 1))
            .else_when(!run.has_more, || go(Stage::Close));
    };
    switch(task.stage, |stage| match stage {
        Stage::Open => {
            let has_more_members = job.operation.is_any(&APPENDING) & !is_last_rank;
            let has_more_pieces = is_scatter & task.owner.ne(job.last_rank);
            when(is_over, || {
                next.chunk.set_when(!is_sparse, 0);
                when(is_sparse, || go(Stage::Seek))
                    .else_when(has_more_members & !standing.is_lost, || {
                        next.rank.set(task.rank + 1)
                    })
                    .else_when(has_more_pieces & !standing.is_lost, || {
                        (next.owner, next.base).set((task.owner + 1, task.base + survey.length))
                    })
                    .else_when(job.operation.eq(Operation::Merge), || go(Stage::Flush))
                    .otherwise(|| go(Stage::End));
            })
            .else_when(free_slot.valid & may_line_up & is_within_share, || {
                opens.set(true);
                (next.slot, next.reads).set((free_slot.payload, Reads::zeros()));
                next.stage.set(needs_maps.select(Stage::Map, Stage::Read.constant()));
            });
        }
        Stage::Read => when(run.exists, || read(&pass_run)).otherwise(pass_run),
        Stage::Close => line_up(PartKind::Data, &|| {
            let has_upper = job.sums_floats & !task.skips_upper & survey.bytes.gt(SLOT_BYTES / 2);
            let stays = has_upper & !task.is_upper;
            next.is_upper.set(stays);
            next.chunk.set_when(!stays, task.chunk + 1);
            next.rank.set_when(combines, 0);
            next.stage.set((is_sparse & !stays).select(Stage::Seek, Stage::Open.constant()));
        }),
        Stage::Seek => {
            let are_maps_spent = is_over | (sighting.starts_stretch & !task.has_new_maps);
            when(task.has_maps & are_maps_spent, || go(Stage::Unmap))
                .else_when(is_over, || go(Stage::End))
                .else_when(needs_maps, || go(Stage::Open))
                .otherwise(|| {
                    next.chunk.set(sighting.chunk);
                    next.is_upper.set(job.sums_floats & !sighting.halves[0]);
                    next.skips_upper.set(!sighting.halves[1]);
                    next.has_new_maps.set(false);
                    when(sighting.has_found, || go(Stage::Open));
                });
        }
        Stage::Map => read(&|| {
            next.rank.set(is_last_rank.select(0, task.rank + 1));
            when(is_last_rank, || go(Stage::Await));
        }),
        Stage::Await => {
            when(!standing.reads.any(), || {
                next.maps.set(task.slot);
                next.has_maps.set(true);
                next.has_new_maps.set(true);
                go(Stage::Seek);
            });
        }
        Stage::Unmap => line_up(PartKind::Maps, &|| {
            next.has_maps.set(false);
            go(Stage::Seek);
        }),
        Stage::Flush => line_up(PartKind::Table, &|| {
            next.chunk.set(task.chunk + 1);
            when(task.chunk.eq(table_parts - 1), || go(Stage::End));
        }),
        Stage::End => line_up(PartKind::End, &|| ()),
    });

    let (slot, reads_made) = task
        .stage
        .eq(Stage::Unmap)
        .select((task.maps, job.last_rank.widen(Reads::WIDTH) + 1), (task.slot, task.reads));
    let part = PartSig {
        kind,
        slot,
        reads: reads_made,
        chunk: task.chunk,
        length: survey.bytes,
        owner: is_scatter.select(task.owner, task.rank),
    };
    let opening = OpeningSig {
        slot: free_slot.payload,
        group: job.group,
        combines: combines & !needs_maps,
        operator: job.operator,
        format: needs_maps.select(Format::I32, job.format),
        sums_floats: job.sums_floats & !needs_maps,
    };
    Step {
        opening: Flow::new(opens, opening),
        claim: Flow::new(reads, claim(task, survey)),
        part: Flow::new(lines_up, part),
        next,
        retires: lines_up & task.stage.eq(Stage::End),
    }
}

/// The READ of the task's stretch of the map, or of its run.
#[named]
fn claim(task: TaskSig, Survey { handle, run, map, .. }: Survey) -> ClaimSig {
    let offset = task.base + concat([run.start, task.chunk]).resize(32);
    let of_run = (offset, run.length, Word::zeros() - whole_beats(task.base).resize(Word::WIDTH));
    let (read_offset, length, shift) =
        task.stage.eq(Stage::Map).select((map.offset, map.length, map.shift), of_run);
    ClaimSig {
        handle,
        read: true.constant(),
        read_offset,
        read_length: length.widen(16),
        label: LabelSig { slot: task.slot, shift }.pack(),
        ..Claim::zeros()
    }
}
