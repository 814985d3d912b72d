//! Between the node's clock, which is *near*, and a core's, which is *far*.
//!
//! A reset crosses as a handshake, so that it works at any ratio, and with a clock that has stopped:
//!
//! 1. The near side goes down: it offers nothing, and drops what arrives. It lowers `may_run`.
//! 2. The far side resets the core and its ends of the queues, and then raises `has_rested`.
//! 3. The near side resets its ends of the queues, and raises `may_run`.
//! 4. The far side leaves reset and lowers `has_rested`. The near side is up again.
//!
//! So a queue's pointer jumps only while the other end does not look at it.

use hdl_gen::prelude::*;
use hdl_gen::{reset_by, reset_flag};

use super::Clock;

/// The far cycles of reset within which the queues' synchronisers have settled.
const LEAST_RESET_CYCLES: u32 = 4;
/// The far clock is the slower, so a queue this deep takes a payload in each of its cycles.
const FLOW_DEPTH: usize = 16;

#[derive(Clone, Copy)]
pub(super) struct Crossing {
    /// Both are reset with the core.
    pub near: ClockDomain,
    pub far: ClockDomain,
    /// The reset of `near`, which lasts until the core has left its own.
    pub is_down: Bool,
    pub is_far_reset: Bool,
    /// That of the near ends of the queues, unless there is only one clock.
    near_ends: Option<ClockDomain>,
}

impl Crossing {
    /// `own` is the core's clock with its signal, if it has one.
    #[named]
    pub fn new(own: Option<(Clock, Bool)>, is_reset: Bool) -> Self {
        let Some((clock, core_clk)) = own else {
            let near = reset_by(is_reset, ClockDomain::current);
            return Self {
                near,
                far: near,
                is_down: is_reset,
                is_far_reset: is_reset,
                near_ends: None,
            };
        };
        let (may_run, is_far_reset) = (reg_at_power_on(false), wire_like(is_reset));
        let far = ClockDomain::derived("core", core_clk, is_far_reset);
        let has_rested = far.run(|| {
            let (is_running, has_rested) = (reg_at_power_on(false), reg_at_power_on(false));
            is_running.set(synchronize(may_run));
            is_far_reset.set(!is_running);
            let cycles = clock.reset_cycles.max(LEAST_RESET_CYCLES);
            let age = reg_at_power_on(uint(index_width(cycles as usize), 0));
            let is_old = age.eq(cycles - 1);
            age.set(is_running.select(0, age.increment_if(!is_old)));
            has_rested.set(is_old & !is_running);
            has_rested
        });
        let (is_clearing, is_due) = (reg_at_power_on(false), reg_at_power_on(true));
        is_clearing.set(synchronize(has_rested));
        let resumes = is_clearing & !may_run & !is_reset;
        may_run.set((may_run & (is_clearing | !is_due)) | resumes);
        is_due.set(is_reset | (is_due & !resumes));
        let is_down = reset_flag();
        is_down.set(is_reset | is_due | is_clearing);
        let near = reset_by(is_down, ClockDomain::current);
        let near_ends = Some(reset_by(is_clearing, ClockDomain::current));
        Self { near, far, is_down, is_far_reset, near_ends }
    }

    /// Describes `body` on the far side with a reset net of its own, which leaves the other's loads to
    /// the core. On a core's own clock it is a cycle late, within which no input can come.
    #[named]
    pub fn reset_apart<R>(self, body: impl FnOnce() -> R) -> R {
        if self.near_ends.is_none() {
            return reset_when(self.is_far_reset, body);
        }
        let was_reset = self.far.run(reset_flag);
        was_reset.set(false);
        reset_by(was_reset, body)
    }

    /// Takes `stream` to the core. A `depth` of 16 gives a payload in each of its cycles. The far
    /// payload may show an earlier request's while it is not valid, and stays after it has passed.
    #[named]
    pub fn inward<T: Signal>(self, stream: Stream<T>, depth: usize) -> Stream<T> {
        let Some(near_ends) = self.near_ends else { return stream };
        near_ends.run(|| stream.pass_when(!self.is_down).cross_to(self.far, depth))
    }

    /// Brings `stream` from the core. A reset withdraws what is on offer.
    #[named]
    pub fn outward<T: Signal>(self, stream: Stream<T>, depth: usize) -> Stream<T> {
        let Some(near_ends) = self.near_ends else { return stream };
        self.far.run(|| stream.cross_to(near_ends, depth)).filter(!self.is_down)
    }

    #[named]
    pub fn outward_flow<T: Signal>(self, flow: Flow<T>) -> Flow<T> {
        if self.near_ends.is_none() {
            return flow;
        }
        self.outward(self.far.run(|| flow.into_stream()), FLOW_DEPTH).into_flow()
    }

    /// Holds soon after the far `event`, and may do so until the reset.
    #[named]
    pub fn outward_alarm(self, event: Bool) -> Bool {
        if self.near_ends.is_none() {
            return event;
        }
        let has_happened = self.far.run(|| reg(false));
        has_happened.set_when(event, true);
        synchronize(has_happened) & !self.is_down
    }

    /// Follows the far `level`, which comes from a register.
    pub fn outward_level(self, level: Bool) -> Bool {
        if self.near_ends.is_none() { level } else { synchronize(level) }
    }

    /// Lets `serve` have each of `questions` on the far side, where it gives the answer as it takes
    /// the question. Only then is the question taken here, and in that cycle the result is the answer.
    #[named]
    pub fn ask<Q: Signal, A: Signal>(
        self,
        questions: Stream<Q>,
        serve: impl FnOnce(Stream<Q>) -> A,
    ) -> A {
        if self.near_ends.is_none() {
            return self.far.run(|| serve(questions));
        }
        let is_waiting = self.near.run(|| reg(false));
        let asked = Stream::new(questions.valid & !is_waiting, questions.payload);
        is_waiting.set_when(asked.fire(), true);
        let arrived = self.inward(asked, 2);
        let is_served = arrived.fire();
        let answers = self.outward_flow(Flow::new(is_served, self.far.run(|| serve(arrived))));
        is_waiting.set_when(answers.valid, false);
        questions.ready.set(answers.valid);
        answers.payload
    }
}
