//! Takes one request at a time through the core, watches it, and resets it.

use dpu_abi::raap::Status;
use hdl_gen::packet::Packets;
use hdl_gen::prelude::*;

use super::{CoreIn, CoreOut, Limits, Outcome, OutcomeSig, Part};
use crate::parts::times_out;

/// The cycles after a result in which the core must offer nothing more.
const QUIET_CYCLES: usize = 4;

#[derive(Clone, Copy, Signal)]
pub struct Task {
    /// Anything but `Ok` keeps it from the core.
    pub status: Enum<Status>,
    pub arguments: UInt,
    pub capacity: UInt,
    /// Whether it is sure to be of the same tenant as the task before it.
    pub follows: Bool,
}

#[derive(Interface)]
pub struct Runner {
    pub core: CoreIn,
    /// Each result ends with a part of no bytes, which has its outcome.
    pub parts: Stream<Part>,
    /// The core stalled, or broke a rule.
    pub fault: Bool,
    /// A request is waiting for the core.
    pub is_busy: Bool,
}

#[derive(Bundle, Clone, Copy)]
enum Phase {
    Idle,
    Run,
    /// Discards what is left of the input, and tells the outcome.
    End,
}

/// Latency 0 to the core and 1 from it, at full rate.
///
/// Time counts against the core only while it lacks neither input nor room. Output that overflows is
/// no progress, so that a result without end times out.
#[module]
pub fn plain_runner(
    limits: &Limits,
    tasks: Stream<Task>,
    input: Packets<Bool>,
    core: CoreOut,
) -> Runner {
    let CoreOut { result, state } = core;
    let (phase, outcome) = (reg(Phase::Idle), reg_like(Outcome::zeros()));
    let (is_running, is_ending) = (phase.eq(Phase::Run), phase.eq(Phase::End));
    let resets = wire(false);
    let is_reset = stretch(resets, limits.reset_cycles);
    let is_waited_for = tasks.valid;
    let is_free = phase.eq(Phase::Idle) & !is_reset;
    // Not sooner, which would cut a series of writes in two.
    resets.set_when(is_free & is_waited_for & state.is_stale, true);
    let (starts, task) = tasks.accept_when(is_free & !state.is_stale);
    let arguments = reg(task.arguments.zeroed());
    arguments.set_when(is_reset, 0);
    arguments.set_when(starts & task.status.eq(Status::Ok), task.arguments);

    let (is_fed, is_consumed, is_answered) = (reg(false), reg(false), reg(false));
    let (beat, may_feed) = (input.payload, is_running & state.is_ready & !is_fed);
    let fed = Stream::new(input.valid & may_feed & !beat.head, beat.with_head(()));
    input.ready.set(fed.fire() | (is_ending & !is_fed));
    is_fed.set_when(input.fire() & beat.last, true);
    is_consumed.set_when(state.takes.valid & state.takes.payload, true);

    let (part, listens, tells) = (result.payload, is_running & !is_answered, is_ending & is_fed);
    let passed = Part { bytes: tells.select(0, part.bytes), last: tells, outcome, ..part };
    let parts = Stream::new((result.valid & listens) | tells, passed);
    result.ready.set(parts.ready & listens);
    is_answered.set_when(result.fire() & part.last, true);
    phase.set_when(tells & parts.ready, Phase::Idle);

    let is_starved = may_feed & !input.valid;
    let is_to_blame = is_running & !is_starved & parts.ready;
    let overflows = overflows(Flow::new(starts, task.capacity), result.tap().map(|it| it.bytes));
    let gives = result.fire() & part.bytes.any() & !overflows;
    let progress = !is_running | state.takes.valid | gives;
    let is_late = times_out(limits.timeout_cycles, is_to_blame, progress);
    let breaks_rules = state.breaks_handshake | (is_answered & result.valid);
    let quiet = counter(QUIET_CYCLES);
    quiet.set((is_running & is_answered & is_consumed).select(quiet + 1, 0));

    let end = |ending: OutcomeSig, needs_reset: Bool| {
        (phase, outcome).set((Phase::End.constant(), ending));
        resets.set(needs_reset);
    };
    let with = |status| OutcomeSig { status, ..Outcome::zeros() };
    let fail = |status: Status| end(with(status.constant()), true.constant());
    let reports_error = result.fire() & part.last & part.outcome.status.ne(Status::Ok);
    let may_keep_state = is_waited_for & task.follows & !limits.always_resets;
    when(is_running, || {
        when(quiet.all(), || end(with(Status::Ok.constant()), !may_keep_state));
        when(reports_error, || end(part.outcome, true.constant()));
        when(is_late, || fail(Status::TimedOut));
        when(breaks_rules, || fail(Status::AcceleratorFault));
        when(input.valid & beat.head & !is_fed, || fail(Status::ConnectionFailed));
    });
    when(starts, || {
        [is_fed, is_consumed, is_answered].set([false.constant(); 3]);
        phase.set(Phase::Run);
        when(task.status.ne(Status::Ok), || end(with(task.status), true.constant()));
    });
    Runner {
        core: CoreIn { is_reset, input: fed, arguments },
        parts: parts.cut(),
        fault: is_running & (is_late | breaks_rules),
        is_busy: is_to_blame | (is_waited_for & is_reset),
    }
}

/// Holds for `cycles` after `begins`, after the node's reset, and from power-on.
#[named]
fn stretch(begins: Bool, cycles: u32) -> Bool {
    let full = uint(index_width(cycles as usize), (cycles - 1).into());
    let (holds, left) = (hdl_gen::reset_flag(), reg(full));
    when(holds, || (holds, left).set((left.any(), left - 1)));
    when(begins, || (holds, left).set((true.constant(), full)));
    holds
}

/// Holds once the `lengths` since a `capacity` have exceeded it.
#[named]
fn overflows(capacity: Flow<UInt>, lengths: Flow<UInt>) -> Bool {
    let (room, lengths) = (reg_like(uint(33, 0)), lengths.stage());
    room.set_when(lengths.valid & !room.top_bit(), room - lengths.payload.widen(33));
    room.set_when(capacity.valid, capacity.payload.widen(33));
    room.top_bit()
}
