//! Skipping the time in which the node only waits.
//!
//! A node whose port has long been quiet is put to sleep, unless it holds a request that no timer
//! explains or is pacing a queue pair. An accelerator can name such a timer, for the requests
//! that only wait in it. The rest of the world then jumps from event to event. A frame,
//! a register access or the node's own deadline wakes it, and it catches up before anything else
//! moves: most of the way with `ADVANCE_TIME`, and the rest cycle by cycle. So sleep costs its time
//! base nothing.
//!
//! Frames from outside are often far apart, so an open world looks earlier, before `NEXT_DEADLINE`
//! is up to date: a node whose replay store is empty has nothing to resend, and so needs no timer.

use dpu_abi::congestion::LIMITED_QPS;
use dpu_abi::registers::{ADVANCE_TIME, BUSY_SLOTS, FREE_PAGES, NEXT_DEADLINE, TIME};
use dpu_abi::sizes::{Sizes, TICK_CYCLES};
use dpu_abi::time::Waiting;
use dpu_driver::{BusError, Registers};
use hdl_gen::regmap::Ro;

use super::{Bench, Result, World, WorldError};
use crate::time::Picos;

const TICK: Picos = Picos(Picos::CYCLE.0 * TICK_CYCLES as u64);
/// Longer than a frame needs to pass through the node and have its effect.
const PIPELINE: Picos = Picos(Picos::CYCLE.0 * 1024);
/// Longer than an `ADVANCE_TIME` command takes.
const COMMAND: Picos = TICK;
/// Far longer than the node stays awake after a frame or a register access.
pub(super) const LONG_WAIT: Picos = Picos::from_nanos(1_000_000);
/// Times wrap around, so one step must stay well within half of their range.
const MAX_TICKS: u64 = 1 << 30;
const NOBODY_WAITS: (u32, Option<Picos>) = (0, Some(Picos::NEVER));

#[derive(Default)]
pub(super) struct Sleep {
    may_skip: bool,
    /// How much longer than the pipeline `NEXT_DEADLINE` takes to be up to date.
    timer_passes: Picos,
    replay_pages: u32,
    /// The register of each accelerator that can hold requests which only wait.
    pub waiting: Vec<Ro<Waiting>>,
    /// Whether `awake_until` leaves those passes out.
    is_early: bool,
    pub awake_until: Picos,
    /// While the node sleeps, when its own timer needs it.
    pub alarm: Option<Picos>,
    /// Whether a frame or a timer may have changed the node since the agent last asked.
    pub has_stirred: bool,
}

impl Sleep {
    pub fn new(may_skip: bool) -> Self {
        Self { may_skip, has_stirred: true, ..Self::default() }
    }
}

impl World {
    /// Moves the node's time base on by up to `span`, though that time does not pass for anything
    /// else. While a timer is about to run out, simulated time is soon enough for it.
    pub(crate) fn hasten_timers(&mut self, span: Picos) -> Result<()> {
        self.with_agent(|agent| {
            let bench = agent.bus_mut();
            let deadline = bench.get(NEXT_DEADLINE)?;
            let left = bench.just_before(deadline.time)?.map(|time| time - bench.now());
            match left.filter(|&left| deadline.armed && left > LONG_WAIT) {
                Some(left) => Ok(bench.command(ADVANCE_TIME, (span.min(left).0 / TICK.0) as u32)?),
                None => Ok(()),
            }
        })
    }
}

impl Bench {
    /// `NEXT_DEADLINE` is up to date only after a whole pass over the queue pairs has begun and
    /// ended.
    pub(super) fn allow_for_timer_passes(&mut self, sizes: &Sizes) {
        self.sleep.timer_passes = Picos::CYCLE * (2 * u64::from(sizes.queue_pairs));
        self.sleep.replay_pages = sizes.replay_pages;
        self.stay_awake();
    }

    #[inline]
    pub(super) fn stay_awake(&mut self) {
        self.sleep.is_early = self.outside.is_some() || self.has_programs;
        let passes = if self.sleep.is_early { Picos::ZERO } else { self.sleep.timer_passes };
        self.sleep.awake_until = self.node.time + PIPELINE + passes;
    }

    #[cold]
    pub(super) fn try_to_sleep(&mut self) -> Result<()> {
        let last_activity = self.sleep.awake_until;
        let alarm = self.read_alarm().map_err(|error| self.failure.explain(error))?;
        let stayed_quiet = self.sleep.awake_until == last_activity;
        if self.sleep.is_early && stayed_quiet && alarm.is_none() {
            self.sleep.is_early = false;
            self.sleep.awake_until = self.node.time + self.sleep.timer_passes;
        } else {
            self.stay_awake();
        }
        self.sleep.alarm = alarm.filter(|_| stayed_quiet);
        Ok(())
    }

    /// When the node will next act by itself; `None` if it may be at work now.
    fn read_alarm(&mut self) -> Result<Option<Picos>, BusError> {
        if self.get(LIMITED_QPS)? > 0 {
            // On a quiet port every rate recovers, but that can outlast the watchdog's patience.
            self.watchdog.feed();
            return Ok(None);
        }
        let requests = self.get(BUSY_SLOTS)?.saturating_sub(self.standing_handles);
        let (waiting, due) = if requests > 0 { self.read_waiting()? } else { NOBODY_WAITS };
        let only_waits = requests <= waiting;
        if only_waits && waiting > 0 && due.is_some() {
            // A deadline can outlast the watchdog's patience too.
            self.watchdog.feed();
        }
        if self.sleep.is_early {
            let has_no_work = self.get(FREE_PAGES)? == self.sleep.replay_pages;
            return Ok(due.filter(|_| only_waits && has_no_work));
        }
        let deadline = self.get(NEXT_DEADLINE)?;
        if !deadline.armed {
            return Ok(due.filter(|_| only_waits));
        }
        let alarm = self.just_before(deadline.time)?;
        if alarm.is_some_and(|alarm| alarm > self.now() + LONG_WAIT) {
            // Many clients' retries can outlast the watchdog's patience, but they do run out.
            self.watchdog.feed();
        }
        Ok(alarm.zip(due).map(|(one, other)| one.min(other)))
    }

    /// How many requests only wait, and the alarm that they need.
    fn read_waiting(&mut self) -> Result<(u32, Option<Picos>), BusError> {
        let (mut total, mut alarm) = NOBODY_WAITS;
        for register in self.sleep.waiting.clone() {
            if let Waiting { requests: requests @ 1.., deadline } = self.get(register)? {
                total += u32::from(requests);
                let horizon = self.now() + TICK * u64::from(Waiting::HORIZON);
                let due = self.just_before(deadline)?;
                alarm = alarm.min(due.map(|due| if due > horizon { Picos::NEVER } else { due }));
            }
        }
        Ok((total, alarm))
    }

    /// A moment before the node's time base reaches `time`, unless that is at hand.
    fn just_before(&mut self, time: u32) -> Result<Option<Picos>, BusError> {
        // The present tick is partly over, so it does not count.
        let ticks = time.wrapping_sub(self.get(TIME)?).cast_signed().saturating_sub(1);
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
        self.sleep.has_stirred |= self.now() >= alarm;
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
