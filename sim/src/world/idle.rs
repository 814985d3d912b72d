//! Skipping the time in which the node only waits.
//!
//! A node whose port has long been quiet is put to sleep, unless it holds a request that no timer
//! explains or is pacing a queue pair. The rest of the world then jumps from event to event. A frame, a register access or
//! the node's own deadline wakes it, and it catches up before anything else moves: most of the way
//! with `ADVANCE_TIME`, and the rest cycle by cycle. So sleep costs its time base nothing.

use dpu_abi::congestion::LIMITED_QPS;
use dpu_abi::registers::{ADVANCE_TIME, BUSY_SLOTS, NEXT_DEADLINE, TIME};
use dpu_abi::sizes::TICK_CYCLES;
use dpu_host_driver::agent::{AgentError, Registers};

use super::{Bench, Result, World, WorldError};
use crate::time::Picos;

const TICK: Picos = Picos(Picos::CYCLE.0 * TICK_CYCLES as u64);
/// Longer than a frame needs to pass through the node and have its effect.
const PIPELINE: Picos = Picos(Picos::CYCLE.0 * 1024);
/// Longer than an `ADVANCE_TIME` command takes.
const COMMAND: Picos = TICK;
/// Times wrap around, so one step must stay well within half of their range.
const MAX_TICKS: u64 = 1 << 30;

pub(super) struct Sleep {
    may_skip: bool,
    /// How long the port must have been quiet.
    quiet: Picos,
    pub awake_until: Picos,
    /// While the node sleeps, when its own timer needs it.
    pub alarm: Option<Picos>,
}

impl Sleep {
    pub fn new(may_skip: bool) -> Self {
        Self { may_skip, quiet: PIPELINE, awake_until: Picos::ZERO, alarm: None }
    }
}

impl World {
    /// Moves the node's time base on by `span`, though that time does not pass for anything else.
    pub(crate) fn hasten_timers(&mut self, span: Picos) -> Result<()> {
        let ticks = (span.0 / TICK.0).min(MAX_TICKS) as u32;
        self.with_agent(|agent| agent.bus_mut().command(ADVANCE_TIME, ticks))
    }
}

impl Bench {
    /// `NEXT_DEADLINE` is up to date only after a whole pass over the queue pairs has begun and
    /// ended.
    pub(super) fn allow_for_timer_passes(&mut self, queue_pairs: u32) {
        self.sleep.quiet = PIPELINE + Picos::CYCLE * (2 * u64::from(queue_pairs));
        self.stay_awake();
    }

    #[inline]
    pub(super) fn stay_awake(&mut self) {
        self.sleep.awake_until = self.node.time + self.sleep.quiet;
    }

    #[cold]
    pub(super) fn try_to_sleep(&mut self) -> Result<()> {
        let last_activity = self.sleep.awake_until;
        let alarm = self.read_alarm().map_err(|error| self.failure.explain(error))?;
        let stayed_quiet = self.sleep.awake_until == last_activity;
        self.stay_awake();
        self.sleep.alarm = alarm.filter(|_| stayed_quiet);
        Ok(())
    }

    /// When the node will next act by itself; `None` if it may be at work now.
    fn read_alarm(&mut self) -> Result<Option<Picos>, AgentError> {
        if self.get(LIMITED_QPS)? > 0 {
            // On a quiet port every rate recovers, but that can outlast the watchdog's patience.
            self.watchdog.feed();
            return Ok(None);
        }
        let (busy_slots, deadline) = (self.get(BUSY_SLOTS)?, self.get(NEXT_DEADLINE)?);
        if !deadline.armed {
            return Ok((busy_slots <= self.standing_handles).then_some(Picos::NEVER));
        }
        // The present tick is partly over, so it does not count.
        let ticks = deadline.time.wrapping_sub(self.get(TIME)?).cast_signed().saturating_sub(1);
        Ok((ticks > 0).then(|| self.now() + TICK * ticks as u64))
    }

    /// When anything next happens while the node sleeps.
    pub(super) fn next_event(&self, alarm: Picos) -> Picos {
        let network = self.network.next_event().unwrap_or(Picos::NEVER);
        network.min(self.clients.next_timer()).min(alarm)
    }

    /// Jumps to the next event while the node sleeps.
    pub(super) fn doze(&mut self, alarm: Picos, limit: Picos) -> Result<()> {
        let next = match self.next_event(alarm).min(limit) {
            Picos::NEVER => return Err(WorldError::Idle),
            _ if !self.sleep.may_skip => return self.wake(),
            next => next.max(self.now() + Picos::CYCLE),
        };
        self.advance(Picos::CYCLE * next.0.div_ceil(Picos::CYCLE.0));
        if self.now() >= alarm || self.network.rx_beat().is_some() { self.wake() } else { Ok(()) }
    }

    /// Brings a sleeping node up to the present.
    pub(super) fn wake(&mut self) -> Result<()> {
        if self.sleep.alarm.take().is_none() {
            return Ok(());
        }
        while self.node.time + COMMAND + TICK <= self.now() {
            let ticks = ((self.now() - self.node.time - COMMAND).0 / TICK.0).min(MAX_TICKS);
            self.node.time = self.node.time + TICK * ticks;
            self.command(ADVANCE_TIME, ticks as u32)
                .map_err(|error| self.failure.explain(error))?;
        }
        while self.node.time < self.now() {
            self.cycle()?;
        }
        self.stay_awake();
        Ok(())
    }
}
