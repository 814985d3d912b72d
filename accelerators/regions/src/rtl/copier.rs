//! Copies, chunk by chunk: each is read into a buffer, and written from there.
//!
//! ```text
//! jobs ─► a line for each tenant ─► a free chunk ─► read ─► write ─► notify, after the last ─► ending
//!            ▲─────── while it has bytes left ──┘
//! ```
//!
//! Passing the bytes straight on would need the destination's room before the read. A dead source would
//! then hold that room, and stall a connection whose owner has done nothing wrong.

use dpu_abi::regions::{
    Action, DemandSig, MAX_VERB_BYTES, OperandsSig, OutcomeSig, RegionFault, RegionReplies,
};
use dpu_abi::sizes::Sizes;
use dpu_parts::semaphores;
use dpu_regions_host::abi::{Place, PlaceSig, TENANTS};
use hdl_gen::packet::{BEAT_BYTES, BeatSig, LastBeat, Packets, whole_beats};
use hdl_gen::prelude::*;

use super::intake::is_own;
use super::messages::{EndingSig, Errand, Order, OrderSig, Path, Tenant};

/// Each has a label and a buffer.
pub const CHUNKS: usize = 64;
/// What one tenant may have of them: enough for line rate, even while two others are stuck.
const SHARE: usize = 20;
const CHUNK_BYTES: usize = MAX_VERB_BYTES;
const CHUNK_BEATS: usize = CHUNK_BYTES / BEAT_BYTES;

/// A call that copies.
#[derive(Bundle, Clone, Copy)]
pub struct Job {
    pub path: Path,
    pub tenant: Tenant,
    /// The bytes that no chunk has taken yet.
    pub from: Place,
    pub to: Place,
    pub remaining: u32,
    /// The length of the call's result.
    pub result: u32,
    pub notifies: bool,
    /// It waits for another chunk.
    pub is_in_line: bool,
    pub chunks: U<{ index_width(SHARE + 1) }>,
    /// The first of any chunk.
    pub fault: RegionFault,
}

#[derive(Bundle, Clone, Copy)]
enum Step {
    /// These two are of a job: it is new, or has been given a chunk.
    Start,
    Turn,
    /// These are of a chunk, whose verb has ended.
    Read,
    Write,
    Notify,
}

/// A chunk between its read and its end.
#[derive(Bundle, Clone, Copy)]
struct Chunk {
    step: Step,
    slot: u16,
    /// Where it goes, and the copy's bytes from there on.
    offset: u32,
    reach: u32,
}

/// What has happened to a job. Only a new one comes along.
#[derive(Bundle, Clone, Copy)]
struct Event {
    chunk: Chunk,
    label: U<{ index_width(CHUNKS) }>,
    fault: RegionFault,
    job: Job,
}

#[derive(Interface)]
pub struct Copier {
    pub orders: Stream<(OrderSig, OperandsSig)>,
    pub payloads: Packets<()>,
    pub endings: Stream<EndingSig>,
    pub is_blocked: Bool,
}

/// Deals with one event in five cycles, and a chunk makes three. A tenant's jobs take turns by chunk.
#[module]
pub fn copier(sizes: &Sizes, jobs: Stream<JobSig>, replies: RegionReplies) -> Copier {
    let slots = sizes.slots as usize;
    let (table, chunks) = (Ram::<Job>::new(slots), Ram::<Chunk>::distributed(CHUNKS));
    let (waits, releases) = (back_edge::<Flow<Waiter>>(), back_edge::<Flow<Release>>());

    let waiting = waits.map(|it| (it.tenant, table.wrap(it.slot))).queue(slots);
    let turns = semaphores(TENANTS, slots, SHARE, waiting, releases.map(|it| it.tenant));
    let turns = turns.filter(turns.payload.has_permit()).map(|it| it.item).queue(slots);
    let free = free_list(CHUNKS, releases.map(|it| it.label), Prefer::Freed);
    let is_blocked = turns.valid & !free.valid;

    let outcomes = replies.outcomes.into_flow();
    let (payloads, BeatSig { head, last, .. }) =
        (chunk_buffers(outcomes, replies.demands), outcomes.payload);
    let ended =
        outcomes.filter(last & head.ends_verb).map(|_| (chunks.wrap(head.label), head.fault));
    let ended = ended.queue(CHUNKS).map(|(label, fault)| EventSig {
        chunk: chunks.at(label),
        label,
        fault,
        ..Event::zeros()
    });
    let begun = |step: Step, slot: UInt| ChunkSig {
        step: step.constant(),
        slot: slot.widen(16),
        ..Chunk::zeros()
    };
    let turns = turns.join(free).map(|(slot, label)| EventSig {
        chunk: begun(Step::Turn, slot),
        label,
        ..Event::zeros()
    });
    let starts = jobs.map(|job| EventSig {
        chunk: begun(Step::Start, job.path.handle.slot),
        job,
        ..Event::zeros()
    });

    let events = priority([ended, turns, starts])
        .look_up(|go, it| table.fetch(go, table.wrap(it.chunk.slot)));
    let events = events.into_flow();
    let (event, old) = events.payload;
    let Advance { job, chunk, order, orders, releases: frees, ends } = advance(event, old);
    table.write(events.valid, table.wrap(chunk.slot), job);
    chunks.write(events.valid & orders, event.label, chunk);

    let is_new = event.chunk.step.is_any(&[Step::Start, Step::Turn]);
    let waiter = WaiterSig { tenant: job.tenant, slot: chunk.slot };
    waits.set(Flow::new(events.valid & is_new & job.is_in_line, waiter).stage());
    releases.set(
        Flow::new(events.valid & frees, ReleaseSig { tenant: old.tenant, label: event.label })
            .stage(),
    );
    let endings =
        Flow::new(events.valid & ends, (old.path.handle, job.fault, old.result)).queue(slots);
    Copier {
        orders: Flow::new(events.valid & orders, order).queue(CHUNKS).map(Order::without_operands),
        payloads,
        endings: endings.map(|(handle, fault, length)| EndingSig::new(handle, fault, length)),
        is_blocked,
    }
}

/// A job that wants a chunk.
#[derive(Bundle, Clone, Copy)]
struct Waiter {
    tenant: Tenant,
    slot: u16,
}

/// A chunk that is free again.
#[derive(Bundle, Clone, Copy)]
struct Release {
    tenant: Tenant,
    label: U<{ index_width(CHUNKS) }>,
}

/// What an event makes of its job and its chunk.
#[derive(Clone, Copy, Signal)]
struct Advance {
    job: JobSig,
    chunk: ChunkSig,
    /// The chunk's next verb, if it `orders` one.
    order: OrderSig,
    orders: Bool,
    /// The chunk is free; and so the job is over.
    releases: Bool,
    ends: Bool,
}

#[named]
fn advance(event: EventSig, old: JobSig) -> Advance {
    let is = |step: Step| event.chunk.step.eq(step);
    let had_failed = old.fault.ne(RegionFault::None);
    let is_sound = !had_failed & event.fault.eq(RegionFault::None);
    // The job has no other chunk, and will get none.
    let is_alone = is(Step::Turn).select(old.chunks.eq(0), old.chunks.eq(1) & !old.is_in_line);

    let (reads, writes) = (is(Step::Turn) & is_sound, is(Step::Read) & is_sound);
    let notifies = is(Step::Write) & is_sound & is_alone & old.notifies;
    let orders = reads | writes | notifies;
    let releases = !is(Step::Start) & !orders;

    let job = wire(old);
    job.fault.set_when(!had_failed, event.fault);
    job.is_in_line.set_when(is(Step::Turn), reads & old.remaining.gt(CHUNK_BYTES));
    job.chunks.set_when(releases & !is(Step::Turn), old.chunks - 1);
    when(reads, || {
        (job.from.offset, job.to.offset)
            .set((old.from.offset + CHUNK_BYTES, old.to.offset + CHUNK_BYTES));
        (job.remaining, job.chunks).set((old.remaining - CHUNK_BYTES, old.chunks + 1));
    });
    job.set_when(is(Step::Start), event.job);

    let chunk = wire(event.chunk);
    chunk.step.set(is(Step::Read).select(Step::Write, Step::Notify));
    when(is(Step::Turn), || {
        (chunk.step, chunk.offset, chunk.reach).set((
            Step::Read.constant(),
            old.to.offset,
            old.remaining,
        ));
    });

    let place = is(Step::Turn).select(old.from, PlaceSig { offset: event.chunk.offset, ..old.to });
    let is_full = chunk.reach.bits(index_width(CHUNK_BYTES)..).any();
    let order = OrderSig {
        errand: is(Step::Write).select(Errand::Notify, Errand::Access),
        action: is(Step::Turn).select(Action::Read, Action::Write),
        label: event.label.widen(16),
        connection: old.path.connection,
        region: place.region,
        offset: place.offset,
        length: is_full.select(CHUNK_BYTES, chunk.reach.bits(..16)),
        reach: chunk.reach,
        is_own: is_own(place),
        handle: old.path.handle,
    };
    Advance { job, chunk, order, orders, releases, ends: releases & is_alone }
}

/// Keeps what each chunk has read, and gives it on demand. A beat a cycle each way.
#[module]
fn chunk_buffers(outcomes: Flow<BeatSig<OutcomeSig>>, demands: Stream<DemandSig>) -> Packets<()> {
    let (words, beat_bits) =
        (Ram::<[u8; BEAT_BYTES]>::ultra(CHUNKS * CHUNK_BEATS), index_width(CHUNK_BEATS));
    let BeatSig { head, data, .. } = outcomes.payload;
    let in_chunk = whole_beats(head.position).resize(beat_bits) + outcomes.beat_index(beat_bits);
    words.write(outcomes.valid, words.wrap(concat([in_chunk, head.label])), data);

    let demands = demands.map(|it| (it.label, LastBeat::of_length(it.length))).stage();
    let (label, end) = demands.payload;
    let (beats, index, last) =
        demands.repeat(CHUNK_BEATS, |index| index.eq(end.index.resize(beat_bits)));
    let beats =
        beats.with((words.wrap(concat([index, label])), last.select(end.bytes, BEAT_BYTES), last));
    let payloads = beats.pipelined(|pipe, (address, bytes, last)| {
        meet!(pipe, data = pipe.fetch(words, address), bytes, last);
        BeatSig { head: (), data, bytes, last }
    });
    payloads.cut()
}
