//! A record of each QP and each slot, and the search for those that are in use.

use dpu_abi::debug::{
    FoundSig, Moment, MomentSig, QpProgress, QpRecordSig, RequestRecord, RequestRecordSig, Silence,
};
use dpu_abi::registers::QpState;
use dpu_abi::sizes::Sizes;
use dpu_roce::Probes;
use hdl_gen::prelude::*;

use super::GateTaps;

/// Follows every QP. A search takes a cycle for each QP that it passes.
#[module]
pub fn queue_pairs(
    sizes: &Sizes,
    probes: Probes,
    callers: Flow<UInt>,
    searches: Stream<UInt>,
    now: UInt,
) -> (Flow<FoundSig>, QpRecordSig) {
    let depth = sizes.queue_pairs as usize;
    let heard_now = MomentSig { time: now, has_happened: true.constant() };
    let progress = latest(QpProgress::zeros(), depth, probes.requester.progress);
    let expected_psns = latest(U::<24>::zeros(), depth, probes.expected_psns);
    let silences = latest(Silence::zeros(), depth, probes.requester.silences);
    let heard = latest(Moment::zeros(), depth, callers.stage().map(|index| (index, heard_now)));

    search(searches, depth, progress.ready(), |looks, index| {
        let record = QpRecordSig {
            progress: progress.read(looks, index),
            expected_psn: expected_psns.read(looks, index),
            silence: silences.read(looks, index),
            heard: heard.read(looks, index),
        };
        (record.progress.state.ne(QpState::Closed) | record.progress.holds_work, record)
    })
}

/// Follows every slot. A search takes a cycle for each slot that it passes.
///
/// A request and a release can come in one cycle, so each has a table. Both flip a slot's turn, and
/// the slot is busy while the two differ.
#[module]
pub fn requests(
    sizes: &Sizes,
    gate: GateTaps,
    searches: Stream<UInt>,
    now: UInt,
) -> (Flow<FoundSig>, RequestRecordSig) {
    let depth = sizes.slots as usize;
    let admissions = gate.admitted.stage().map(|(slot, turn, request)| {
        (slot, (turn, RequestRecordSig { admitted_at: now, ..request }))
    });
    let admitted = latest((bool::zeros(), RequestRecord::zeros()), depth, admissions);
    let released = Table::new(bool::zeros(), depth);
    let release = gate.released.stage();

    search(searches, depth, admitted.ready() & !release.valid, |looks, slot| {
        let last_turn = released
            .read(looks | release.valid, release.valid.select(release.payload, slot.resize(16)));
        let flip = release.stage().stage();
        released.write(flip.valid, flip.payload, !last_turn);
        let (turn, request) = admitted.read(looks, slot);
        (turn ^ last_turn, request)
    })
}

/// A table of the latest value that `updates` gave for each index.
#[named]
fn latest<T: Signal>(initial: T, depth: usize, updates: Flow<(UInt, T)>) -> Table<T> {
    let table = Table::new(initial, depth);
    table.write(updates.valid & table.ready(), updates.payload.0, updates.payload.1);
    table
}

/// Finds the first index, from each of `starts` on, of which `look` says two cycles later that it is
/// in use. Gives the answers, and the record that was found last.
#[named]
fn search<T: Signal>(
    starts: Stream<UInt>,
    depth: usize,
    may_look: Bool,
    look: impl FnOnce(Bool, UInt) -> (Bool, T),
) -> (Flow<FoundSig>, T) {
    let (is_searching, next) = (reg(false), reg(uint(17, 0)));
    let looks = Flow::new(is_searching & may_look, next);
    next.set_when(looks.valid, next + 1);
    let (is_in_use, record) = look(looks.valid, next);

    // The looks that were under way when a search ended belong to no search.
    let seen = looks.stage().map(|index| (index.resize(16), index.lt(depth))).stage();
    let (index, exists) = seen.payload;
    let ends = is_searching & seen.valid & (is_in_use | !exists);
    is_searching.set_when(ends, false);

    let start = starts.into_flow();
    when(start.valid, || (is_searching, next).set((true.constant(), start.payload.widen(17))));
    let found = reg(record.zeroed());
    found.set_when(ends, record);
    (Flow::new(ends, FoundSig { index, exists }).stage(), found)
}
