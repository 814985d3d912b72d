//! What a world does differently for clients that are programs outside it.

use super::{Result, World};
use crate::time::Picos;

impl World {
    /// From now on it sleeps as early as an open world does, and its watchdog always runs.
    pub(crate) fn expect_programs(&mut self) {
        self.bench().has_programs = true;
    }

    /// Makes it an ordinary world again, which can be audited. The programs' RNICs must be closed.
    pub(crate) fn see_programs_off(&mut self) -> Result<()> {
        self.bench().has_programs = false;
        self.bench().wake()
    }

    /// Runs until the time is `limit`, or until a program's RNIC has a completion.
    pub(crate) fn run_for_programs(&mut self, limit: Picos) -> Result<()> {
        self.bench().run(limit, |bench| bench.clients.is_other_interrupted)
    }

    /// Whether a program's RNIC has had a completion since the last call.
    pub(crate) fn take_interrupt(&mut self) -> bool {
        std::mem::take(&mut self.bench().clients.is_other_interrupted)
    }

    /// A program has asked for something new, which may rightly keep the node awake.
    pub(crate) fn feed_watchdog(&mut self) {
        self.bench().watchdog.feed();
    }
}
