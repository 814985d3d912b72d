//! Where a command's requests go: to a simulated node, or with `--node` to one that runs.

use anyhow::Result;
use dpu_hw::Node;
use dpu_workload::{Measured, Progress, Sample, Site, Totals};

use crate::Common;
use crate::files::Named;
use crate::remote::Remote;
use crate::simulation::{Finished, Simulation};
use crate::summary::{Figures, Style};

#[derive(clap::Args)]
#[group(skip)]
pub struct Destination {
    #[command(flatten)]
    remote: Remote,
    #[command(flatten)]
    pub simulation: Simulation,
}

/// The times of a workload.
pub enum Timed {
    Simulated(Box<Finished>),
    Measured(Measured),
}

impl Destination {
    /// The node to simulate, which must have `accelerator`, unless `--node` names one that runs.
    pub fn node(&self, common: &Common, accelerator: &str) -> Result<Option<Node>> {
        if self.remote.is_named() {
            return Ok(None);
        }
        self.remote.require_none()?;
        common.node_with(accelerator).map(Some)
    }

    /// Checks a command's files against each other and its own, and says where the summary goes.
    pub fn check_files(
        &self,
        common: &Common,
        inputs: &[Named],
        outputs: &[Named],
    ) -> Result<Style> {
        let credentials = self.remote.credentials();
        let inputs = [inputs, &[("the credentials", credentials.as_deref())]].concat();
        self.simulation.check_files(common, &inputs, outputs)
    }

    /// Lets `work` use the `node` that [`node`](Self::node) gave. `progress` starts once that is ready.
    pub fn run<T>(
        &self,
        common: &Common,
        node: Option<&Node>,
        progress: impl FnOnce() -> Progress<'static>,
        work: impl FnOnce(Site) -> Result<T>,
    ) -> Result<(T, Timed)> {
        let Some(node) = node else {
            let node = self.remote.node(common, self.simulation.mtu, progress)?;
            return Ok((work(Site::Running(&node))?, Timed::Measured(node.finish())));
        };
        let (value, finished) =
            self.simulation.measure(node, progress, |it| work(Site::Simulated(it)))?;
        Ok((value, Timed::Simulated(finished.into())))
    }
}

impl Timed {
    /// A simulated node's output over time.
    pub fn samples(&self) -> &[Sample] {
        if let Self::Simulated(finished) = self { &finished.samples } else { &[] }
    }

    /// Only a benchmark has `mismatches`.
    pub fn figures(&self, totals: Totals, mismatches: Option<u64>) -> Figures {
        match self {
            Self::Simulated(finished) => Figures::simulated(finished, totals, mismatches),
            Self::Measured(measured) => Figures::measured(measured, totals, mismatches),
        }
    }
}
