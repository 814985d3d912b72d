//! The results of each QP's latest atomics, so that a duplicate is answered and not executed.

use dpu_abi::sizes::RESPONDER_RESOURCES;
use hdl_gen::prelude::*;

use super::Psn;

#[derive(Bundle, Clone, Copy)]
pub struct Place {
    pub slot: U<4>,
    pub qp: u16,
}

#[derive(Bundle, Clone, Copy)]
pub struct Saved {
    pub place: Place,
    pub psn: Psn,
    pub value: u64,
}

/// Looks for `psn` among the `saved` results that end at `latest`.
#[derive(Bundle, Clone, Copy)]
pub struct Search {
    pub latest: Place,
    pub saved: U<5>,
    pub psn: Psn,
}

#[derive(Bundle, Clone, Copy)]
enum Phase {
    Idle,
    Read,
    Wait,
    Compare,
    Done,
}

/// Searches from the latest result back, a fetch and a cycle for each step, once `search` is valid. Gives whether
/// the search is over, whether it found the PSN, and the value; and keeps them until `is_taken`.
#[module]
pub fn atomic_history(
    queue_pairs: usize,
    results: Flow<SavedSig>,
    search: Flow<SearchSig>,
    is_taken: Bool,
) -> (Bool, Bool, UInt) {
    let SavedSig { place, psn, value } = results.payload;
    let history = Ram::like((psn, value), queue_pairs * RESPONDER_RESOURCES);
    history.write(results.valid, history.wrap(place.pack()), (psn, value));

    let (phase, is_found, looking) = (reg(Phase::Idle), reg(false), reg_like(search.payload));
    let reads = phase.eq(Phase::Read) & looking.saved.any();
    let (psn, value) = history.fetch(reads, history.wrap(looking.latest.pack()));
    let arrives = reads.delayed_by(latency(reads, psn) - 1);
    switch(phase, |state| match state {
        Phase::Idle => {
            when(search.valid, || {
                looking.set(search.payload);
                is_found.set(false);
                phase.set(Phase::Read);
            });
        }
        Phase::Read => phase.set(looking.saved.any().select(Phase::Wait, Phase::Done)),
        Phase::Wait => phase.set_when(arrives, Phase::Compare),
        Phase::Compare => {
            looking.latest.slot.set(looking.latest.slot - 1);
            looking.saved.set(looking.saved - 1);
            is_found.set(psn.eq(looking.psn));
            phase.set(psn.eq(looking.psn).select(Phase::Done, Phase::Read));
        }
        Phase::Done => phase.set_when(is_taken, Phase::Idle),
    });
    let is_over = phase.eq(Phase::Done);
    (is_over, is_found, value)
}
