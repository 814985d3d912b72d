//! Takes one request at a time through the core, watches it, and resets it.

use dpu_abi::chain::EndingSig;
use dpu_abi::raap::{Cause, Detail, DetailSig, Status};
use hdl_gen::packet::{BeatSig, Packets};
use hdl_gen::prelude::*;

use super::lane::Task;
use super::notices::Notices;
use super::{CoreIn, CoreOut, Limits, Outcome, OutcomeSig};
use crate::parts::times_out;

/// The cycles after a result in which the core must offer nothing more.
const QUIET_CYCLES: usize = 4;
/// A core that has ended its result, and takes no input for so long, wants no more. Until then it is
/// fed, which shows up one that answers a request with several packets.
const SATED_CYCLES: u32 = 1024;

#[derive(Interface)]
pub struct RunnerIn {
    pub tasks: Stream<Task>,
    pub input: Packets<Bool>,
    /// More of the present result is of no use.
    pub is_wasted: Bool,
    pub notices: Notices,
    pub core: CoreOut,
}

#[derive(Interface)]
pub struct Runner {
    pub core: CoreIn,
    /// Each beat has any number of bytes. A result ends with one of none, which has its ending.
    pub parts: Packets<EndingSig>,
    /// The core stalled, or broke a rule.
    pub fault: Bool,
    /// A request is waiting for the core.
    pub is_busy: Bool,
    /// The rest of the input can no longer change the result.
    pub is_discarding: Bool,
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
/// Time counts against the core only while it lacks neither input nor room. Output that overflows or
/// is wasted is no progress, so that a result without end times out.
#[module]
pub fn plain_runner(limits: &Limits, heard: RunnerIn) -> Runner {
    let RunnerIn { tasks, input, is_wasted, notices, core: CoreOut { result, state } } = heard;
    let (phase, outcome) = (reg(Phase::Idle), reg_like(Outcome::zeros()));
    let (is_running, is_ending) = (phase.eq(Phase::Run), phase.eq(Phase::End));
    let resets = wire(false);
    let is_reset = stretch(resets, limits.reset_cycles);
    let is_waited_for = tasks.valid;
    let is_free = phase.eq(Phase::Idle) & !is_reset;
    // Not sooner, which would cut a series of writes in two.
    resets.set_when(is_free & is_waited_for & state.is_stale, true);
    let (starts, task) = tasks.accept_when(is_free & !state.is_stale);
    let order = reg(task.order.zeroed());
    order.set_when(is_reset, order.zeroed());
    order.set_when(starts & task.status.eq(Status::Ok), task.order);

    let is_active = reg(false);
    is_active.set(is_running & (is_active | !notices.is_pending));
    let ended = notices.ended.pass_when(!is_active & !is_reset);

    let (is_fed, is_consumed, is_answered) = (reg(false), reg(false), reg(false));
    let (beat, may_feed) = (input.payload, is_running & is_active & state.is_ready & !is_fed);
    let is_fit = !beat.head | limits.keeps_state;
    let fed = Stream::new(input.valid & may_feed & is_fit, beat.with_head(()));
    input.ready.set(fed.fire() | (is_ending & !is_fed));
    is_fed.set_when(input.fire() & beat.last, true);
    is_consumed.set_when(state.takes.valid & state.takes.payload, true);

    let (part, listens, tells) = (result.payload, is_running & !is_answered, is_ending & is_fed);
    let (takes, lengths) = (state.takes.filter(is_running), result.tap().map(|it| it.bytes));
    let taken = taken(limits, starts, fed.tap().map(|it| it.bytes), takes);
    let cause = reg_like(Cause::Unknown.constant());
    let head = ending(outcome, cause, taken, given(starts, lengths));
    let passed = BeatSig { head, data: part.data, bytes: tells.select(0, part.bytes), last: tells };
    let parts = Stream::new((result.valid & listens) | tells, passed);
    result.ready.set(parts.ready & listens);
    let answers = result.fire() & part.last;
    is_answered.set_when(answers, true);
    phase.set_when(tells & parts.ready, Phase::Idle);

    let is_starved = may_feed & !input.valid;
    let is_to_blame = is_running & !is_starved & parts.ready;
    let is_in_vain = overflows(Flow::new(starts, task.capacity), lengths) | is_wasted;
    let gives = result.fire() & part.bytes.any() & !is_in_vain;
    let progress = !is_running | state.takes.valid | gives | ended.fire();
    let is_late = times_out(limits.timeout_cycles, is_to_blame, progress);
    let may_be_sated = is_answered & !limits.keeps_state;
    let is_sated = times_out(SATED_CYCLES, is_to_blame & may_be_sated, progress) | is_late;
    let quiet = counter(QUIET_CYCLES);
    quiet.set((is_running & is_answered & is_consumed).select(quiet + 1, 0));

    // The last that holds is what the core is waited for.
    let babbles = reg(false);
    babbles.set(!progress & (babbles | (result.fire() & is_in_vain)));
    let awaited = wire(is_consumed.select(Cause::ResultUnfinished, Cause::InputRefused));
    awaited.set_when(babbles, Cause::ResultEndless);
    awaited.set_when(state.owes_bus, Cause::BusHung);
    awaited.set_when(!state.is_ready, Cause::NotReady);
    awaited.set_when(!is_active, Cause::NoticeRefused);
    let stall = Flow::new(is_late & !may_be_sated, awaited);
    let breach = Flow::first_valid(&[
        state.failure,
        Flow::new(state.breaks_handshake, Cause::Handshake.constant()),
        Flow::new(is_answered & result.valid, Cause::SecondResult.constant()),
    ]);

    let end = |needs_reset: Bool| {
        phase.set(Phase::End);
        resets.set(needs_reset);
    };
    let fail = |status: Status, failure: Flow<Enum<Cause>>| {
        when(failure.valid, || {
            (outcome.status, cause).set((status.constant(), failure.payload));
            end(true.constant());
        });
    };
    // The agent cannot give a connection to another tenant while it has a request.
    let follows = is_waited_for & task.order.connection.eq(order.connection);
    let may_keep_state = (follows.delayed() & !limits.always_resets) | limits.keeps_state;
    let is_cut_short = input.valid & beat.head & !is_fed;
    when(is_running, || {
        outcome.set_when(answers & outcome.status.eq(Status::Ok), part.outcome);
        outcome.status.set_when(is_cut_short, Status::ConnectionFailed);
        when(quiet.all(), || end(!may_keep_state));
        let is_futile = is_cut_short | (answers & part.outcome.status.ne(Status::Ok));
        when(
            (is_futile & !limits.keeps_state) | (is_sated & may_be_sated),
            || end(true.constant()),
        );
        fail(Status::TimedOut, stall);
        fail(Status::AcceleratorFault, breach);
    });
    when(starts, || {
        [is_fed, is_consumed, is_answered].set([false.constant(); 3]);
        outcome.set(OutcomeSig { status: task.status, ..Outcome::zeros() });
        cause.set(Cause::Unknown);
        phase.set(Phase::Run);
        when(task.status.ne(Status::Ok), || end((!limits.keeps_state).constant()));
    });
    let (arguments, length, connection) = (order.arguments, order.length, order.connection);
    Runner {
        core: CoreIn { is_reset, input: fed, arguments, length, connection, is_active, ended },
        parts: parts.cut(),
        fault: is_running & (stall.valid | breach.valid),
        is_busy: is_to_blame | (is_waited_for & is_reset),
        is_discarding: is_ending | (is_running & is_answered),
    }
}

#[named]
fn ending(outcome: OutcomeSig, cause: Enum<Cause>, taken: UInt, given: UInt) -> EndingSig {
    let detail = DetailSig { given, cause, ..Detail::zeros() };
    let (number, detail) =
        cause.eq(Cause::Unknown).select((outcome.code.widen(32), detail.zeroed()), (taken, detail));
    EndingSig { status: outcome.status, number, detail }
}

/// The bytes that the core has taken since a request's start: whole words, or all that it was `fed`.
#[named]
fn taken(limits: &Limits, starts: Bool, fed: Flow<UInt>, takes: Flow<Bool>) -> UInt {
    let (offered, taken) = (reg_like(u32::zeros()), reg_like(u32::zeros()));
    offered.set_when(fed.valid, offered + fed.payload.widen(32));
    taken.set_when(takes.valid, takes.payload.select(offered, taken + limits.input_bytes));
    [offered, taken].set_when(starts, [u32::zeros(); 2]);
    taken
}

/// The sum of the `lengths` since a request's start, as far as a [`Detail`] can tell it.
#[named]
fn given(starts: Bool, lengths: Flow<UInt>) -> UInt {
    let width = Detail::zeros().given.width();
    let sum = reg_like(uint(width + 1, 0));
    sum.set_when(lengths.valid & !sum.top_bit(), sum + lengths.payload.widen(width + 1));
    sum.set_when(starts, 0);
    sum.top_bit().select(!uint(width, 0), sum.bits(..width))
}

/// Holds for `cycles` after `begins`, after the node's reset, and from power-on.
#[named]
fn stretch(begins: Bool, cycles: u32) -> Bool {
    let full = uint(index_width(cycles as usize), (cycles - 1).into());
    let (holds, left) = (hdl_gen::reset_flag(), reg(full));
    when(holds, || (holds, left).set((left.any(), left.decrement_if(left.any()))));
    when(begins, || (holds, left).set((true.constant(), full)));
    holds
}

/// Holds once the `lengths` since a `capacity` have exceeded it.
#[named]
pub fn overflows(capacity: Flow<UInt>, lengths: Flow<UInt>) -> Bool {
    let (room, lengths) = (reg_like(uint(33, 0)), lengths.stage());
    room.set_when(lengths.valid & !room.top_bit(), room - lengths.payload.widen(33));
    room.set_when(capacity.valid, capacity.payload.widen(33));
    room.top_bit()
}
