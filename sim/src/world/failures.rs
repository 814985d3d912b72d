//! The agent's watch over the clients' queue pairs, as its service keeps it beside a card.

use dpu_agent::FAILURE_INTERVAL;

use super::{Bench, Result, World};
use crate::time::Picos;

impl World {
    /// Runs until `done`, or until the time is `limit`. Meanwhile clients learn why their
    /// connections have failed. Revoking those is left to [`disconnect`](Self::disconnect).
    pub(super) fn run(
        &mut self,
        limit: Picos,
        mut done: impl FnMut(&mut Bench) -> bool,
    ) -> Result<()> {
        while !done(self.bench()) && self.now() < limit {
            if self.bench().clients.unfinished() == 0 {
                self.bench().step(limit)?;
            } else if self.now() < self.failures_at {
                let until = limit.min(self.failures_at);
                self.bench().step(until)?;
            } else {
                self.report_failures()?;
            }
        }
        Ok(())
    }

    #[cold]
    fn report_failures(&mut self) -> Result<()> {
        self.failures_at = self.now() + FAILURE_INTERVAL.into();
        for (connection, refusal) in self.with_agent(|agent| agent.failures())? {
            self.bench().clients.dismiss(connection, refusal);
        }
        Ok(())
    }
}
