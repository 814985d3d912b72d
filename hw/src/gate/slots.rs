//! Exactly once: a slot takes only the sequence number that it expects, and only while it is free.

use dpu_abi::hverb::RequestKind;
use dpu_abi::sizes::Sizes;
use dpu_noc::AdmittedSig;
use hdl_gen::prelude::*;

use super::whitelist::{CandidateSig, is_below};

#[derive(Bundle, Clone, Copy)]
struct Slot {
    /// What its next request must carry.
    sequence: u32,
    is_busy: bool,
    /// Flips with each request. Unlike `sequence` it survives a `RESET_SLOT`, as the NoC's does.
    turn: bool,
}

#[derive(Bundle, Clone, Copy)]
enum Errand {
    Admit,
    Release,
    Reset,
}

/// Each call is admitted, or raises one of the two reasons to drop it. A binding has no sequence
/// number, and needs only a free slot.
#[derive(Interface)]
pub struct SlotsOut {
    pub admitted: Flow<CandidateSig>,
    /// Its sequence number is not the next.
    pub duplicate: Bool,
    /// It is the next, but the one before has not finished.
    pub collision: Bool,
    /// For each reset, whether it was refused.
    pub reset_answers: Flow<Bool>,
    /// For each binding, whether it was refused.
    pub bind_answers: Flow<Bool>,
    pub busy_slots: UInt,
    pub ready: Bool,
}

/// Latency 3, never stalls. A candidate and a release must not come in the same cycle; a reset
/// waits for a cycle with neither. A call counts only if `is_good` holds two cycles after it.
#[module]
pub fn slot_table(
    sizes: &Sizes,
    candidates: Flow<CandidateSig>,
    is_good: Bool,
    releases: Flow<UInt>,
    resets: Stream<UInt>,
) -> SlotsOut {
    let table = Table::new(Slot::zeros(), sizes.slots as usize);
    assert(!(candidates.valid & releases.valid), "a request and a release meet at the slot table");
    let is_taken = candidates.valid | releases.valid;
    let (is_reset, reset_slot) = resets.accept_when(table.ready() & !is_taken);
    let errand = wire((Errand::Reset.constant(), reset_slot));
    errand.set_when(releases.valid, (Errand::Release.constant(), releases.payload));
    let wanted = candidates.payload.request.handle.slot;
    errand.set_when(candidates.valid, (Errand::Admit.constant(), wanted));

    let (mut pipe, (errand, index)) = Pipeline::from_flow(Flow::new(is_taken | is_reset, errand));
    let slot = pipe.read(table, index);
    meet!(pipe, slot, errand, index);
    let candidate = candidates.delayed_by(pipe.latency()).payload;

    let is = |kind: Errand| pipe.fire() & errand.eq(kind);
    let is_call = candidate.request.kind.eq(RequestKind::Call);
    let (calls, binds) = (is(Errand::Admit) & is_call & is_good, is(Errand::Admit) & !is_call);
    let is_next = slot.sequence.eq(candidate.sequence);
    let admits = ((calls & is_next) | binds) & !slot.is_busy;
    let may_reset = !slot.is_busy & is_below(index, sizes.slots);
    let changed = wire(slot);
    switch(errand, |errand| match errand {
        Errand::Admit => {
            let sequence = slot.sequence.increment_if(is_call);
            changed.set(SlotSig { sequence, is_busy: true.constant(), turn: !slot.turn });
        }
        Errand::Release => changed.is_busy.set(false),
        Errand::Reset => changed.sequence.set(0),
    });
    table.write(admits | is(Errand::Release) | (is(Errand::Reset) & may_reset), index, changed);
    assert(!is(Errand::Release) | slot.is_busy, "a free slot is released");

    let request = AdmittedSig { turn: !slot.turn, ..candidate.request };
    let judged = Flow::new(is(Errand::Admit), CandidateSig { request, ..candidate }).stage();
    let admitted = Flow::new(admits.delayed(), judged.payload);
    let busy_slots = counter(sizes.slots as usize + 1);
    busy_slots.set_when(admitted.valid, busy_slots + 1);
    busy_slots.set_when(is(Errand::Release).delayed(), busy_slots - 1);
    SlotsOut {
        admitted,
        duplicate: (calls & !is_next).delayed(),
        collision: (calls & is_next & slot.is_busy).delayed(),
        reset_answers: Flow::new(is(Errand::Reset), !may_reset).stage(),
        bind_answers: Flow::new(binds, slot.is_busy).stage(),
        busy_slots,
        ready: table.ready(),
    }
}
