//! Carries the sequencer's actions out on the shared SRAM, in order.

use dpu_abi::engine::ReceivedSig;
use dpu_abi::sram::SramReadSig;
use hdl_gen::packet::{BeatSig, Packets, byte_count};
use hdl_gen::prelude::*;

use super::history::SavedSig;
use super::{ActionKind, ActionSig};
use crate::schedule::IN_FLIGHT;

/// How many actions that touch the SRAM have been ordered, and how many are done. Both wrap.
#[derive(Clone, Copy, Signal)]
pub struct Progress {
    pub ordered: UInt,
    pub done: UInt,
}

#[derive(Interface)]
pub struct Executor {
    pub writes: Packets<UInt>,
    pub reads: Stream<SramReadSig>,
    pub results: Flow<SavedSig>,
    pub received: Flow<ReceivedSig>,
    pub progress: Progress,
    pub has_room: Bool,
}

#[derive(Bundle, Clone, Copy)]
enum Atomic {
    /// Until every earlier write has landed.
    Wait,
    Read,
    Fetch,
    Compute,
    Write,
}

/// Every action but a discard makes one SRAM write, if only an empty one, whose end is the action's.
/// Latency 3, one beat a cycle; an atomic takes about 20 cycles.
#[module]
pub fn executor(
    actions: Flow<ActionSig>,
    payloads: Packets<()>,
    old_values: Packets<()>,
    written: Bool,
) -> Executor {
    let (ordered, begun, done) = (reg(0_u16), reg(0_u16), reg(0_u16));
    ordered.set_when(actions.valid & actions.payload.kind.ne(ActionKind::Discard), ordered + 1);
    done.set_when(written, done + 1);
    let (actions, has_room) = actions.queue_with_slack(64, IN_FLIGHT);
    let actions = actions.skid();
    let action = actions.payload;
    let takes_payload = action.kind.is_any(&[ActionKind::Discard, ActionKind::Store]);
    let is_atomic = action.kind.is_any(&[ActionKind::CompareSwap, ActionKind::FetchAdd]);

    let phase = reg(Atomic::Wait);
    let reads = Stream::new(
        phase.eq(Atomic::Read),
        SramReadSig { address: action.address, length: uint(16, 8) },
    );
    let (is_fetched, fetched) = old_values.accept_when(true.constant());
    let old_value = fetched.data.bits(..64).sample(is_fetched);
    let swapped = old_value.eq(action.compare).select(action.operand, old_value);
    let changed = action.kind.eq(ActionKind::FetchAdd).select(old_value + action.operand, swapped);
    let new_value = changed.sample(phase.eq(Atomic::Compute));
    let result = SavedSig { place: action.saved_at, psn: action.psn, value: old_value };
    switch(phase, |state| match state {
        Atomic::Wait => phase.set_when(actions.valid & is_atomic & begun.eq(done), Atomic::Read),
        Atomic::Read => phase.set_when(reads.ready, Atomic::Fetch),
        Atomic::Fetch => phase.set_when(is_fetched, Atomic::Compute),
        Atomic::Compute => phase.set(Atomic::Write),
        Atomic::Write => phase.set_when(actions.ready, Atomic::Wait),
    });

    let own = BeatSig { bytes: is_atomic.select(byte_count(8), 0), ..BeatSig::only((), new_value) };
    let beat = takes_payload.select(payloads.payload, own).with_head(action.address);
    let has_beat = takes_payload.select(payloads.valid, !is_atomic | phase.eq(Atomic::Write));
    let can_report = back_edge::<bool>();
    let beats = Stream::new(actions.valid & has_beat & can_report, beat);
    payloads.ready.set(beats.fire() & takes_payload);
    actions.ready.set(beats.fire() & beat.last);
    let writes = beats.filter(action.kind.ne(ActionKind::Discard));

    let ends = writes.tap().filter(beat.last).map(|_| (action.reports, action.received));
    begun.set_when(ends.valid, begun + 1);
    let reports = ends.queue_granting(can_report, 32, 2);
    let (has_landed, (is_reported, received)) = reports.accept_when(written.delayed());
    assert(has_landed | !written.delayed(), "the SRAM reports a write that was not made");

    Executor {
        writes: writes.cut(),
        reads,
        results: Flow::new(phase.eq(Atomic::Compute), result).stage(),
        received: Flow::new(has_landed & is_reported, received).stage(),
        progress: Progress { ordered, done },
        has_room,
    }
}
