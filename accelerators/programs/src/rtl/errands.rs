//! Carries the jobs out.
//!
//! ```text
//!       ┌─► divider ────────────────────────────────────┐
//! jobs ─┼───────────────────┬─► verbs ··· outcomes ─────┴─┬─► fills
//!       └─► room for the ───┼─► reader ─┬─► payloads      │
//! endings ─►   result       └───────────┴─────────────────┴─► writes
//! ```
//!
//! Whatever goes into the result has its room before it is read. So an outcome never waits for a client.

use dpu_abi::hverb::{Claim, ClaimSig, Handle, Verdict, Write, WriteSig};
use dpu_abi::regions::{
    Action, DemandSig, Operands, OperandsSig, Outcome, OutcomeSig, RegionReplies, RegionVerbSig,
};
use dpu_abi::sizes::pages_for;
use dpu_parts::insist;
use dpu_parts::words::{Span, from_words, to_words};
use dpu_programs_host::abi::{Errand, MEMORY_BYTES, VERBS_PER_THREAD};
use hdl_gen::packet::{self, BEAT_BYTES, BeatSig, Packets};
use hdl_gen::prelude::*;

use super::divider::{DivisionSig, divider};
use super::messages::{
    Done, DoneSig, Fill, JobSig, PLACE_BITS, ReleaseSig, TaskSig, Turn, address_of, none, thread_of,
};

#[derive(Interface)]
pub struct ErrandsIn {
    pub jobs: Stream<JobSig>,
    pub endings: Stream<TaskSig>,
    pub verdicts: Stream<Enum<Verdict>>,
    pub regions: RegionReplies,
    /// From the scratch, one for each fetch.
    pub rows: Stream<UInt>,
}

#[derive(Interface)]
pub struct Errands {
    pub claims: Stream<ClaimSig>,
    pub writes: Packets<WriteSig>,
    pub verbs: Stream<RegionVerbSig>,
    pub payloads: Packets<()>,
    pub fills: Stream<Fill>,
    pub fetches: Stream<UInt>,
    /// Of the jobs that end with a WRITE. The others end with a fill.
    pub dones: Flow<DoneSig>,
    pub releases: Flow<ReleaseSig>,
}

/// Where the bytes of a job go.
#[derive(Bundle, Clone, Copy)]
struct Note {
    is_output: bool,
    handle: Handle,
    /// In the result, or else in the thread's memory.
    position: u32,
}

/// A WRITE, and the job that ends with it.
type Posting = (WriteSig, Flow<DoneSig>);

/// How many labels so many `threads` have.
pub fn labels(threads: usize) -> usize {
    threads * VERBS_PER_THREAD
}

#[module]
pub fn errands(threads: usize, heard: ErrandsIn) -> Errands {
    let ErrandsIn { jobs, endings, verdicts, regions, rows } = heard;
    let JobSig { task, operands, is_signed } = jobs.payload;
    let is = |errands: &[Errand]| task.errand.is_any(errands);
    let (notes, places) =
        (Ram::<Note>::new(labels(threads)), Ram::<U<PLACE_BITS>>::new(labels(threads)));
    let is_output = is(&[Errand::Output]);
    let position = is_output.select(task.position, task.place.widen(32));
    notes.write(
        jobs.fire(),
        notes.wrap(task.label),
        NoteSig { is_output, handle: task.caller.handle, position },
    );
    places.write(jobs.fire(), places.wrap(task.label), task.place);

    let (divisions, jobs) = jobs.split(is(&[Errand::Divide, Errand::Remainder]));
    let (results, accesses) = jobs.split(is(&[Errand::Output, Errand::Reply]));
    let (dividend, divisor, wants_remainder) =
        (operands.operand, operands.compare, is(&[Errand::Remainder]));
    let divisions = divisions.with(DivisionSig {
        label: task.label,
        dividend,
        divisor,
        is_signed,
        wants_remainder,
    });
    let quotients = divider(divisions.queue(threads)).map(|(label, word)| {
        let head =
            OutcomeSig { label: label.widen(16), ends_verb: true.constant(), ..Outcome::zeros() };
        BeatSig::only(head, word)
    });

    let wishes = round_robin([results.with(task), endings]);
    let (claims, granted) = insist(labels(threads), wishes, claim_of, verdicts);
    let granted = granted.map(|(task, _)| task).queue_through(16);
    let ready = granted.payload;
    let (outputs, others) = granted.split(ready.errand.eq(Errand::Output));
    let (replies, exits) = others.split(ready.errand.eq(Errand::Reply));
    let verbs =
        [accesses.with(verb_of(task, operands)), outputs.with(verb_of(ready, Operands::zeros()))];
    let releases =
        exits.tap().map(|it| ReleaseSig { thread: thread_of(it.label), tenant: it.caller.tenant });
    let exits = exits.map(|it| {
        let write = WriteSig { status: it.status, finish: true.constant(), ..write_of(it) };
        BeatSig::only((write, none::<Done>()), uint(0, 0))
    });

    let (fetches, replies, payloads) = reader(places, replies, regions.demands, rows);
    let (fills, outputs) = deliver(notes, packet::merge([regions.outcomes, quotients]).skid());
    let writes = packet::merge([outputs, replies, exits]).skid();
    let dones = writes.payload.head.1.filter(writes.ends()).stage();
    Errands {
        claims,
        writes: writes.map_head(|(write, _)| write),
        verbs: round_robin(verbs).skid(),
        payloads,
        fills,
        fetches,
        dones,
        releases: releases.stage(),
    }
}

#[named]
fn claim_of(task: TaskSig) -> ClaimSig {
    let write_pages = task.length.any().select(pages_for(task.length.widen(16)), 0);
    ClaimSig {
        handle: task.caller.handle,
        write_pages,
        finish: task.errand.eq(Errand::Exit),
        ..Claim::zeros()
    }
}

#[named]
fn verb_of(task: TaskSig, operands: OperandsSig) -> RegionVerbSig {
    let action = wire(Action::Read);
    action.set_when(task.errand.eq(Errand::Write), Action::Write);
    action.set_when(task.errand.eq(Errand::CompareSwap), Action::CompareSwap);
    action.set_when(task.errand.eq(Errand::FetchAdd), Action::FetchAdd);
    let TaskSig { label, caller, region, offset, length, .. } = task;
    let (label, length) = (label.widen(16), length.widen(16));
    RegionVerbSig { label, connection: caller.connection, action, region, offset, length, operands }
}

fn write_of(task: TaskSig) -> WriteSig {
    WriteSig { handle: task.caller.handle, offset: task.position, ..Write::zeros() }
}

/// Reads the bytes of `replies` and of the writes that are `demands` from their threads' memories. Gives
/// the rows to fetch, the replies' WRITEs, and the writes' payloads.
#[named]
fn reader(
    places: Ram<U<PLACE_BITS>>,
    replies: Stream<TaskSig>,
    demands: Stream<DemandSig>,
    rows: Stream<UInt>,
) -> (Stream<UInt>, Packets<Posting>, Packets<()>) {
    let span = |label: UInt, place: UInt, length: UInt| Span {
        address: address_of(thread_of(label), place),
        length: length.resize(index_width(MEMORY_BYTES + 1)),
    };
    let replies = replies.map(|task| {
        let done =
            Flow::new(true.constant(), DoneSig { thread: thread_of(task.label), ..Done::zeros() });
        ((task.caller.handle, task.position, done), span(task.label, task.place, task.length))
    });
    let demands =
        demands.stage_with(|go, it| (it.sample(go), places.read(go, places.wrap(it.label))));
    let demands = demands.map(|(it, place)| {
        ((Handle::zeros(), u32::zeros(), none::<Done>()), span(it.label, place, it.length))
    });

    let (plans, spans) = round_robin([replies, demands]).skid().fork();
    let spans = spans.map(|(_, span)| (span.first_word(), span.further_words())).stage();
    let (first, further) = spans.payload;
    let (steps, step, _) = spans.repeat(2 * MEMORY_BYTES / BEAT_BYTES, |step| step.eq(further));
    // The last may be another thread's, and none of its bytes counts.
    let fetches = steps.with(first + step.widen(first.width())).cut();

    let packets = from_words(plans.queue(4), rows.map(|row| (row, false.constant())));
    let packets = packets.map(|beat| beat.zero_tail()).cut();
    let ((handle, offset, done), _) = packets.payload.head;
    let (replies, payloads) = packets.split(done.valid);
    let posting = (WriteSig { handle, offset, ..Write::zeros() }, done);
    (fetches, replies.map_head(|_| posting), payloads.map_head(|_| ()))
}

/// Sends each of `outcomes` where its job's note says.
#[named]
fn deliver(notes: Ram<Note>, outcomes: Packets<OutcomeSig>) -> (Stream<Fill>, Packets<Posting>) {
    let (mut pipe, beat) = Pipeline::new(outcomes);
    meet!(pipe, note = pipe.read(notes, notes.wrap(beat.head.label)), beat);
    let OutcomeSig { label, position, ends_verb, fault } = beat.head;
    let done = Flow::new(ends_verb, DoneSig { thread: thread_of(label), fault });
    step!(pipe, note, done, beat, position = note.position + position.widen(32));
    let noted =
        pipe.finish_with_skid(beat.with_head((note.is_output, note.handle, position, done)));

    let (is_output, handle, offset, done) = noted.payload.head;
    let (outputs, landings) = noted.split(is_output);
    let write = WriteSig { handle, offset, more: !done.valid, ..Write::zeros() };
    let words = to_words(landings.map_head(|_| (done, address_of(done.payload.thread, offset))));
    let fills = words.map(|(done, word)| Fill {
        word,
        start: none::<Turn>(),
        done: done.filter(word.last),
    });
    (fills, outputs.map_head(|_| (write, done)))
}
