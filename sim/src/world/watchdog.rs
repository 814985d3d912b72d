//! Ends a run that has stopped making progress.

use dpu_abi::counters::Counter;
use dpu_abi::registers::{BUSY_SLOTS, FREE_PAGES, NEXT_DEADLINE};
use dpu_agent::AgentError;
use dpu_driver::Registers;
use hdl_gen::Variants;

use super::{Bench, Result, WorldError};
use crate::time::Picos;

pub(super) struct Watchdog {
    period: u64,
    cycles: u64,
    /// The monitor's progress when this period began; `None` lets the period pass.
    progress: Option<u64>,
}

impl Watchdog {
    pub fn new(period: u64) -> Self {
        Self { period, cycles: 0, progress: None }
    }

    /// Counts a cycle, and tells whether it ends a period.
    #[inline]
    pub fn count_cycle(&mut self) -> bool {
        self.cycles += 1;
        self.cycles >= self.period
    }

    /// Grants a wait that is just beginning a whole period.
    pub fn feed(&mut self) {
        self.progress = None;
    }
}

impl Bench {
    /// Waiting until a `limit`, with no request under way, needs no progress.
    #[cold]
    pub(super) fn check_progress(&mut self, limit: Picos) -> Result<()> {
        // The monitor does not follow programs' connections, and the node's resends do run out.
        let frames = if self.has_programs { self.node.wire.frames_out } else { 0 };
        let progress = Some(self.clients.monitor.borrow().progress + frames);
        let has_stalled = std::mem::replace(&mut self.watchdog.progress, progress) == progress;
        self.watchdog.cycles = 0;
        let is_awaited = self.has_programs || self.clients.unfinished() > 0;
        if has_stalled && (limit == Picos::NEVER || is_awaited) {
            let state = self.describe().map_err(|error| self.failure.explain(error))?;
            return Err(WorldError::Stalled { cycles: self.watchdog.period, state });
        }
        Ok(())
    }

    /// What the registers say of a node that has stalled.
    fn describe(&mut self) -> Result<String, AgentError> {
        let mut facts = vec![
            format!("unfinished requests {}", self.clients.unfinished()),
            format!("busy slots {}", self.get(BUSY_SLOTS)?),
            format!("free pages {}", self.get(FREE_PAGES)?),
            format!(
                "{} running",
                if self.get(NEXT_DEADLINE)?.armed { "a timer" } else { "no timer" }
            ),
        ];
        for counter in Counter::ALL {
            match self.count(counter.register())? {
                0 => {}
                count => facts.push(format!("{} {count}", counter.snake_name())),
            }
        }
        Ok(facts.join(", "))
    }
}
