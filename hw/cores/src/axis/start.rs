//! The ports that tell a core of a request, `ap_start` among them, and of the end of a connection.

use hdl_gen::packet::Packets;
use hdl_gen::prelude::*;

use super::{Pins, Target};

/// For so many cycles after `ap_done` a core must offer nothing, before it counts as idle.
const IDLE_CYCLES: usize = 16;
/// More frames than any core holds at a time.
const MAX_RUNS: usize = 1 << 16;

/// How a core is started for each request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    Never,
    /// `ap_start` is high until `ap_ready` is.
    ByPorts,
    /// The same bit in its register 0.
    ByRegister,
}

/// Whether it is started again and again until its result has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Restart {
    Never,
    Always,
    /// By its ports, once for each frame. So it never runs ahead of its input.
    EachFrame,
    /// Once its port `ap_done` has ended a run that gave no `tlast`.
    IfUnanswered,
}

#[derive(Clone, Copy)]
pub(super) struct Started {
    /// Holds once for each request.
    pub begins: Bool,
    /// The core's ports restart it.
    pub is_repeating: Bool,
}

/// Takes each of `calls` to the core, and then lets that request's `input` pass.
#[named]
pub(super) fn start(
    pins: &Pins,
    calls: Stream<UInt>,
    input: Packets<()>,
) -> (Started, Packets<()>) {
    let (core, is_starting) = (pins.0, reg(false));
    let (begins, call) = calls.accept_when(!is_starting);
    let (has_begun, is_open) = (reg(false), reg(false));
    has_begun.set_when(begins, true);
    // The crossing's queue keeps an earlier tenant's arguments through a reset.
    let mut values = if core.clock.is_some() { has_begun.select(call, 0) } else { call };
    for argument in &core.arguments {
        if let Target::Port(name) = &argument.target {
            pins.1.port(name).set(values.bits(..argument.bits));
            values = values.bits(argument.bits..);
        }
    }

    let is_repeating = match (core.start, core.restart) {
        (Start::ByPorts, Restart::Always) => has_begun,
        (Start::ByPorts, Restart::IfUnanswered) => is_unanswered(pins),
        _ => false.constant(),
    };
    // Without either port, nothing says when the core has seen its start.
    let has_seen = pins.get("ap_ready").or_else(|| pins.get("ap_done")).map(UInt::any);
    let waits =
        core.start == Start::ByPorts && has_seen.is_some() && core.restart != Restart::EachFrame;
    is_starting.set((begins | (is_starting & !has_seen.unwrap_or(begins))) & waits);
    if core.restart != Restart::EachFrame {
        pins.set("ap_start", if waits { is_starting | is_repeating } else { has_begun });
    }
    pins.set("ap_continue", true.constant());

    is_open.set_when(input.fire() & input.payload.last, false);
    is_open.set_when(begins, true);
    let input = if core.needs_launch() { input.pass_when(is_open) } else { input };
    (Started { begins, is_repeating }, input)
}

/// Starts a core that is to run once for each frame. Holds while all those runs are done.
#[named]
pub(super) fn start_frames(pins: &Pins, announces_frame: Bool) -> Bool {
    if pins.0.restart != Restart::EachFrame {
        return true.constant();
    }
    let (unseen, undone) = (counter(MAX_RUNS), counter(MAX_RUNS));
    let is_starting = unseen.any() | announces_frame;
    pins.set("ap_start", is_starting);
    let count = |runs: UInt, falls: Bool| {
        let step = announces_frame.select(runs + 1, runs - 1);
        runs.set_when(announces_frame ^ (falls & (runs.any() | announces_frame)), step);
    };
    count(unseen, pins.is_high("ap_ready"));
    count(undone, pins.is_high("ap_done"));
    !undone.any().delayed()
}

/// Holds from when the core has finished a run and its output, but not its result.
#[named]
fn is_unanswered(pins: &Pins) -> Bool {
    let (is_done, has_answered, is_unanswered) = (reg(false), reg(false), reg(false));
    let (offers, idle) = (pins.is_high("m_axis_tvalid").delayed(), counter(IDLE_CYCLES));
    is_done.set_when(pins.is_high("ap_done"), true);
    has_answered.set_when(offers & pins.is_high("m_axis_tlast").delayed(), true);
    idle.set((is_done & !offers & !has_answered).select(idle + 1, 0));
    is_unanswered.set_when(idle.all(), true);
    is_unanswered
}

/// Offers the core each connection that has `ended`. The result means nothing.
#[named]
pub(super) fn tell_of_ends(pins: &Pins, ended: Stream<UInt>) -> Bool {
    let width = pins.get("ended_tdata").map_or(0, |port| port.width());
    pins.set("ended_tvalid", ended.valid);
    pins.set("ended_tdata", ended.payload.resize(width));
    ended.ready.set(pins.get("ended_tready").map_or(true.constant(), UInt::any));
    false.constant()
}
