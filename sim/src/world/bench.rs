//! The cycle loop.

use std::collections::VecDeque;

use super::axi::Failure;
use super::clients::Clients;
use super::idle::Sleep;
use super::node::Node;
use super::timeline::Timeline;
use super::watchdog::Watchdog;
use super::{Departure, Result, WorldOptions};
use crate::network::Network;
use crate::time::Picos;

/// All of a [`World`](super::World) but its agent, to which it is the register bus.
pub struct Bench {
    pub(super) node: Node,
    pub(super) network: Network,
    pub(super) clients: Clients,
    pub(super) sleep: Sleep,
    pub(super) watchdog: Watchdog,
    pub(super) failure: Failure,
    /// How many slots may stay busy for ever, because they are those of bound queue pairs.
    pub(super) standing_handles: u32,
    /// What has reached the link's far end, if that is outside the simulation.
    pub(super) outside: Option<VecDeque<Departure>>,
    /// Whether programs outside the simulation drive some of its RNICs.
    pub(super) has_programs: bool,
}

impl Bench {
    pub(super) fn new(
        mut node: Node,
        mut network: Network,
        timeline: Option<Timeline>,
        options: &WorldOptions,
    ) -> Result<Self> {
        node.reset()?;
        node.host.keeps_frames = options.is_open;
        network.advance(node.time);
        let mut bench = Self {
            node,
            clients: Clients::new(&mut network, timeline),
            network,
            sleep: Sleep::new(options.skip_idle_time),
            watchdog: Watchdog::new(options.watchdog_cycles),
            failure: Failure::default(),
            standing_handles: 0,
            outside: options.is_open.then(VecDeque::new),
            has_programs: false,
        };
        bench.clients.monitor.borrow_mut().link_delay = options.link.delay;
        bench.start_card()?;
        Ok(bench)
    }

    #[inline]
    pub(super) fn now(&self) -> Picos {
        self.network.clock().get()
    }

    /// Runs until `done`, or until the time is `limit`.
    pub(super) fn run(
        &mut self,
        limit: Picos,
        mut done: impl FnMut(&mut Self) -> bool,
    ) -> Result<()> {
        while !done(self) && self.now() < limit {
            self.step(limit)?;
        }
        Ok(())
    }

    /// Runs one cycle, or skips idle time, though not beyond `limit`.
    #[inline]
    pub(super) fn step(&mut self, limit: Picos) -> Result<()> {
        if let Some(alarm) = self.sleep.alarm {
            return self.doze(alarm, limit);
        }
        self.cycle()?;
        if self.watchdog.count_cycle() {
            self.check_progress(limit)?;
        }
        if self.now() >= self.sleep.awake_until {
            self.try_to_sleep()?;
        }
        Ok(())
    }

    /// Runs one cycle of the node. Unless that is catching up after a sleep, all else follows.
    #[inline]
    pub(super) fn cycle(&mut self) -> Result<()> {
        if self.node.time < self.now() {
            return self.node.cycle_alone();
        }
        if self.node.cycle(&mut self.network)? {
            self.stay_awake();
            self.sleep.has_stirred = true;
        }
        if let Some(trace) = &self.node.trace {
            let note = |sighting| _ = self.clients.monitor.borrow_mut().sight(sighting);
            trace.read(&self.node.model, self.node.time, note);
        }
        self.advance(self.node.time);
        Ok(())
    }

    /// Moves everything but the node on to `time`.
    #[inline]
    pub(super) fn advance(&mut self, time: Picos) {
        if let Some(outside) = &mut self.outside {
            while let Some((time, frame)) = self.network.intercept(time) {
                outside.push_back(Departure { time, frame });
            }
        }
        self.network.advance(time);
        while let Some(index) = self.network.take_interrupt() {
            self.clients.interrupt(index);
        }
        if self.clients.next_timer() <= time {
            self.clients.meet_timers();
        }
    }
}
