//! Verbs on the node's own memories.

use dpu_abi::memory::{MemoryReplies, MemoryRequests};
use dpu_abi::regions::{Action, OperandsSig, OutcomeSig, RegionFault};
use dpu_regions_host::abi::{Capacity, ClearingSig, MAX_CLEARED_PAGES, PAGE_BYTES};
use hdl_gen::packet::{self, BEAT_BYTES, BeatSig, Packets, byte_count};
use hdl_gen::prelude::*;

use super::messages::{PullSig, Transfer, TransferSig, fault_if, whole_outcome};
use super::store::{Access, AccessSig, Party, TagSig, region_store};

const PAGE_BEATS: usize = PAGE_BYTES as usize / BEAT_BYTES;

#[derive(Interface)]
pub struct Local {
    pub pulls: Stream<PullSig>,
    pub outcomes: Packets<OutcomeSig>,
    pub has_cleared: Bool,
    pub memory: Option<MemoryRequests>,
}

/// Reads and writes each move a beat a cycle. Atomics go one at a time.
#[module]
pub fn local_verbs(
    capacity: &Capacity,
    labels: usize,
    transfers: Flow<(TransferSig, OperandsSig)>,
    payloads: Packets<PullSig>,
    clearings: Stream<ClearingSig>,
    memory: Option<MemoryReplies>,
) -> Local {
    let work = transfers.map(|(it, operands)| (it.action, access(it), operands)).queue(labels);
    let (action, access, operands) = work.payload;
    let (reads, others) = work.split(action.eq(Action::Read));
    let (writes, atomics) = others.split(action.eq(Action::Write));
    let AccessSig { tag, address, length, is_in_memory } = access;
    let pull = TransferSig { label: tag.label, length, address, is_in_memory, ..Transfer::zeros() }
        .pull(true);

    let (found, stored) = (back_edge::<Flow<Found>>(), back_edge::<Flow<bool>>());
    let atomics = atomics.with((access, action.eq(Action::FetchAdd), operands));
    let updater = updater(atomics, found, stored);
    let payloads = payloads.map_head(|PullSig { label, length, address, is_in_memory, .. }| {
        let tag = TagSig { party: Party::Verb.constant(), label };
        AccessSig { tag, address, length, is_in_memory }
    });
    let all_reads = round_robin([reads.with(access), updater.reads]);
    let all_writes = packet::merge([payloads.skid(), updater.writes, zeros(clearings)]).skid();
    let store = region_store(capacity, all_reads, all_writes, memory);

    let outcome = |(tag, failed): (TagSig, Bool)| {
        whole_outcome(tag.label, fault_if(failed, RegionFault::MemoryError))
    };
    let BeatSig { head: (tag, failed), data, .. } = store.data.payload;
    let (data_of_verbs, words) = store.data.split(tag.party.eq(Party::Verb));
    found.set(words.into_flow().map(|_| FoundSig { word: data.bytes(..8), failed }));
    let (tag, failed) = store.written.payload;
    let (written, others) = store.written.split(tag.party.eq(Party::Verb));
    let others = others.into_flow();
    stored.set(others.filter(tag.party.eq(Party::Updater)).map(|_| failed));

    let written = written.map(|it| BeatSig::only(outcome(it), uint(0, 0)));
    Local {
        pulls: writes.with(pull).cut(),
        outcomes: packet::merge([data_of_verbs.map_head(outcome), written, updater.outcomes])
            .skid(),
        has_cleared: (others.valid & tag.party.eq(Party::Agent)).delayed(),
        memory: store.memory,
    }
}

fn access(TransferSig { label, length, address, is_in_memory, .. }: TransferSig) -> AccessSig {
    AccessSig {
        tag: TagSig { party: Party::Verb.constant(), label },
        address,
        length,
        is_in_memory,
    }
}

/// A packet of zeros for each page. The agent hears of the last.
#[named]
fn zeros(clearings: Stream<ClearingSig>) -> Packets<AccessSig> {
    let ClearingSig { first_page, further_pages, is_in_memory } = clearings.payload;
    let final_beat = concat([!uint(index_width(PAGE_BEATS), 0), further_pages]);
    let (beats, index, is_final) =
        clearings.repeat(MAX_CLEARED_PAGES as usize * PAGE_BEATS, |index| index.eq(final_beat));
    let (in_page, page) =
        (index.bits(..index_width(PAGE_BEATS)), index.bits(index_width(PAGE_BEATS)..));
    let address = concat([uint(index_width(PAGE_BYTES as usize), 0), first_page + page.widen(20)]);
    let tag = TagSig { party: is_final.select(Party::Agent, Party::Nobody), label: u16::zeros() };
    let beats =
        beats.with((AccessSig { tag, address, is_in_memory, ..Access::zeros() }, in_page.all()));
    beats.cut().map(|(head, last)| BeatSig::full(head, uint(8 * BEAT_BYTES, 0), last))
}

/// The word that an atomic has read.
#[derive(Bundle, Clone, Copy)]
struct Found {
    word: u64,
    failed: bool,
}

#[derive(Bundle, Clone, Copy)]
enum Phase {
    Idle,
    Read,
    AwaitWord,
    Decide,
    Write,
    AwaitWrite,
    Answer,
}

#[derive(Interface)]
struct Updater {
    reads: Stream<AccessSig>,
    writes: Packets<AccessSig>,
    outcomes: Packets<OutcomeSig>,
}

/// Does one of `atomics` after the other, each of which says whether it adds. `stored` tells whether
/// its write has failed.
#[module]
fn updater(
    atomics: Stream<(AccessSig, Bool, OperandsSig)>,
    found: Flow<FoundSig>,
    stored: Flow<Bool>,
) -> Updater {
    let phase = reg(Phase::Idle);
    let (begins, atomic) = atomics.accept_when(phase.eq(Phase::Idle));
    let (access, adds, OperandsSig { operand, compare }) = atomic.sample(begins);
    let access =
        AccessSig { tag: TagSig { party: Party::Updater.constant(), ..access.tag }, ..access };
    let (word, has_failed) = (found.payload.word.sample(found.valid), reg(false));
    let decides = phase.eq(Phase::Decide);
    let (new, changes) =
        (adds.select(word, 0) + operand, !has_failed & (adds | word.eq(compare))).sample(decides);

    let reads = Stream::new(phase.eq(Phase::Read), access);
    let bytes = changes.select(byte_count(8), 0);
    let writes =
        Stream::new(phase.eq(Phase::Write), BeatSig { bytes, ..BeatSig::only(access, new) });
    let head = whole_outcome(access.tag.label, fault_if(has_failed, RegionFault::MemoryError));
    let outcomes = Stream::new(phase.eq(Phase::Answer), BeatSig::only(head, word));
    switch(phase, |current| match current {
        Phase::Idle => phase.set_when(begins, Phase::Read),
        Phase::Read => phase.set_when(reads.ready, Phase::AwaitWord),
        Phase::AwaitWord => {
            (phase, has_failed)
                .set_when(found.valid, (Phase::Decide.constant(), found.payload.failed));
        }
        Phase::Decide => phase.set(Phase::Write),
        Phase::Write => phase.set_when(writes.ready, Phase::AwaitWrite),
        Phase::AwaitWrite => {
            (phase, has_failed)
                .set_when(stored.valid, (Phase::Answer.constant(), has_failed | stored.payload));
        }
        Phase::Answer => phase.set_when(outcomes.ready, Phase::Idle),
    });
    Updater { reads, writes, outcomes }
}
