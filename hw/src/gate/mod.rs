//! The request gate: it admits each request of a known client exactly once, and nothing else.
//!
//! ```text
//!  datagrams ─ arrivals ─┬─ headers ─► whitelist ─► slot table ─┬─► admitted, refused
//!                        └─ bodies ─────────────────────────────┴─► dispatch ─► requests
//! ```
//!
//! A header is looked up while the engine still checks its frame, whose verdict comes just as the
//! slot table decides. A datagram takes two cycles or more, and releases and `BIND`s use the others.
//!
//! An admitted request has a slot, and every queue has room for all slots. So nothing that an
//! accelerator does can hold a datagram up.

mod arrival;
mod bind;
mod dispatch;
#[cfg(test)]
mod proofs;
mod slots;
#[cfg(test)]
mod tests;
mod whitelist;

use dpu_abi::counters::Counter;
use dpu_abi::engine::Datagrams;
use dpu_abi::hverb::{HandleSig, RequestKind, RequestSig};
use dpu_abi::raap::Status;
use dpu_abi::registers::{BIND, BUSY_SLOTS, RESET_SLOT, WHITELIST};
use dpu_abi::sizes::Sizes;
use dpu_noc::sharing::AddressedSig;
use dpu_noc::{AdmittedSig, RefusalSig};
use hdl_gen::packet::{Beat, BeatSig, Packets};
use hdl_gen::prelude::*;
use hdl_gen::regmap::{CsrBusSig, RegMap};

use whitelist::Flaw;

/// What [`gate`] drives.
#[derive(Interface)]
pub struct GateOut {
    /// What each handle stands for, a cycle or more before `requests` or `refused` shows the handle.
    pub admitted: Flow<AdmittedSig>,
    /// For each accelerator, its requests. Their bodies are followed by zeros.
    pub requests: Vec<Packets<RequestSig>>,
    /// Known clients' malformed requests.
    pub refused: Stream<RefusalSig>,
    /// The connection that each good datagram names.
    pub callers: Flow<UInt>,
    /// Whether the tables have been cleared since reset.
    pub ready: Bool,
    /// The register bus's read data.
    pub read_data: UInt,
}

/// Takes a beat of `datagrams` in every cycle. A request reaches an idle accelerator 7 cycles after
/// its last beat. `repeats` are requests that the NoC has taken back, to be delivered again.
#[module]
pub fn gate(
    sizes: &Sizes,
    accelerators: usize,
    datagrams: Datagrams,
    released: Flow<UInt>,
    repeats: Stream<AddressedSig<HandleSig>>,
    csr: CsrBusSig,
) -> GateOut {
    let map = RegMap::new(csr);
    let (entries, entry_written) = map.command(WHITELIST);
    let (resets, reset_answers) = map.command(RESET_SLOT);
    let (binds, bind_answers) = map.command(BIND);
    entry_written.set(entries.tap().map(|_| ()));

    let (headers, bodies) = arrival::arrivals(datagrams.frames);
    let screened = whitelist::whitelist(sizes, accelerators, headers, entries);
    let screening = latency(headers.valid, screened.runt);
    let until_verdict = Datagrams::VERDICT_CYCLES - screening;
    let callers = headers.map(|(_, header)| header.connection).delayed_by(screening);
    let ready = reg(false);
    let is_free = ready & !callers.valid;
    let (releases, slot) = released.queue(sizes.slots as usize).accept_when(is_free);
    let (bindings, is_impossible) = bind::bindings(sizes, accelerators, binds);
    let (binds, binding) = bindings.accept_when(is_free & !releases);
    let candidates = callers.valid.select(screened.candidates, Flow::new(binds, binding));
    let releases = Flow::new(releases, slot);
    let slots = slots::slot_table(sizes, candidates, datagrams.is_good, releases, resets);
    let decides_after = latency(candidates.valid, slots.admitted.valid) - 1;
    assert_eq!(decides_after, until_verdict, "the slot table decides as the verdict comes");
    bind_answers.set(Flow::new(is_impossible, true.constant()).or(slots.bind_answers));
    reset_answers.set(slots.reset_answers);
    ready.set(screened.ready & slots.ready);

    let flaw = slots.admitted.payload.flaw;
    let is_sound = flaw.eq(Flaw::None);
    let malformed = slots.admitted.filter(!is_sound);
    let status = flaw.eq(Flaw::Version).select(Status::UnsupportedVersion, Status::Malformed);
    let refusals = malformed.map(|it| RefusalSig { handle: it.request.handle, status });
    let refused = refusals.queue(sizes.slots as usize);
    let admitted = slots.admitted.map(|candidate| candidate.request);
    let callers = callers.delayed_by(until_verdict);
    let arrivals = with_bodies(callers.valid.delayed(), admitted.filter(is_sound), bodies);
    let requests = dispatch::dispatch(sizes, accelerators, arrivals, repeats);

    let if_good = |event: Bool| event.delayed_by(until_verdict) & datagrams.is_good;
    let strangers = screened.stranger.delayed_by(until_verdict).filter(datagrams.is_good).stage();
    map.ro(BUSY_SLOTS, slots.busy_slots.widen(32));
    for (counter, event) in [
        (Counter::Requests, admitted.valid & admitted.payload.kind.eq(RequestKind::Call)),
        (Counter::WhitelistDrops, strangers.valid),
        (Counter::RuntRequests, if_good(screened.runt)),
        (Counter::CreditDrops, if_good(screened.bad_credit)),
        (Counter::DuplicateRequests, slots.duplicate),
        (Counter::BusySlotDrops, slots.collision),
        (Counter::MalformedRequests, malformed.valid),
    ] {
        map.count(counter.register(), event);
    }
    let causes = first_of(&strangers.payload).into_iter().map(|it| strangers.valid & it);
    let flaws = Flaw::ALL[1..].iter().map(|&it| malformed.valid & flaw.eq(it));
    let read_data = map.finish() | cause_counters(csr, causes.chain(flaws).collect());
    let callers = callers.filter(datagrams.is_good);
    GateOut { admitted, requests, refused, callers, ready, read_data }
}

/// Counts the causes of whitelist drops, and then the flaws of requests. In one map with the others,
/// the decoding of their addresses would have too many loads.
#[module]
fn cause_counters(csr: CsrBusSig, events: Vec<Bool>) -> UInt {
    let map = RegMap::new(csr);
    let counters = Counter::WHITELIST_CAUSES.into_iter().chain(Counter::REQUEST_FLAWS);
    counters.zip(events).for_each(|(counter, event)| map.count(counter.register(), event));
    map.finish()
}

/// Gives each `admitted` call its body, and a binding an empty one. `is_decided` holds for every
/// datagram, and the others' bodies are dropped. Latency 0, unless a longer body is still passing.
#[named]
fn with_bodies(
    is_decided: Bool,
    admitted: Flow<AdmittedSig>,
    bodies: Packets<()>,
) -> Flow<BeatSig<AddressedSig<RequestSig>>> {
    let AdmittedSig { handle, port, connection, input, output, kind, .. } = admitted.payload;
    let (input_length, output_capacity) = (input.length, output.length);
    let item = RequestSig { handle, connection, input_length, output_capacity, kind };
    let fate = (AddressedSig { port, item }, admitted.valid, is_decided);
    let fates = Flow::new(is_decided | admitted.valid, fate).queue_through(8);

    let (head, is_kept, has_body) = fates.payload;
    let empty = BeatSig { last: true.constant(), ..Beat::<()>::zeros() };
    let beat = has_body.select(bodies.payload, empty);
    assert(bodies.valid | !(fates.valid & has_body), "a body is later than its fate");
    bodies.ready.set(fates.valid & has_body);
    fates.ready.set(beat.last);
    Flow::new(fates.valid & is_kept, beat.with_head(head))
}
