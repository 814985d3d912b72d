//! How well collectives overlap with computation, by the measures of DPU-Bench (Michalowicz et al.).
//!
//! Each case runs twice: first alone, and then while every worker computes for just that long. The
//! computation is modelled: it is simulated time in which none of the worker's software runs.

use dpu_abi::sizes::Sizes;
use dpu_sim::time::Picos;
use dpu_workload::{LimitError, Simulated, Totals, WorkloadError};

use super::{Collective, CollectiveBench, Team};
use crate::client::Element;

/// A sweep over every combination of these.
#[derive(Clone, Debug)]
pub struct OffloadBench {
    pub collectives: Vec<Collective>,
    pub workers: Vec<usize>,
    /// The bytes in each worker's vector.
    pub sizes: Vec<u64>,
    pub seed: u64,
}

/// What came of one combination.
#[derive(Clone, Copy, Debug)]
pub struct Overlap {
    pub case: CollectiveBench,
    /// Of both runs together.
    pub totals: Totals,
    pub mismatches: u64,
    /// The collective's own time, and so the computation's.
    pub alone: Picos,
    /// The time of both at once.
    pub overlapped: Picos,
    /// The [least](Collective::port_time) that the port allows the collective.
    pub port: Picos,
}

impl Overlap {
    /// 1 if the computation hides all of the collective, and 0.5 if one follows the other.
    pub fn efficiency(&self) -> f64 {
        self.alone.0 as f64 / self.overlapped.0 as f64
    }

    /// The share of the collective that the computation hides.
    pub fn hidden(&self) -> f64 {
        (2.0 - self.overlapped.0 as f64 / self.alone.0 as f64).max(0.0)
    }

    /// The collective's own time, as a multiple of what the port allows.
    pub fn over_port(&self) -> f64 {
        self.alone.0 as f64 / self.port.0 as f64
    }
}

impl OffloadBench {
    pub fn check(&self, node: &Sizes) -> Result<(), LimitError> {
        self.cases()
            .try_for_each(|it| it.collective.check(it.element, it.workers, it.size, Some(node)))
    }

    /// The payload that the node sends in the whole sweep.
    pub fn outward_bytes(&self) -> u64 {
        self.cases().map(|it| 2 * it.collective.payload(it.workers, it.size)[1]).sum()
    }

    /// Runs a sweep that has passed [`check`](Self::check).
    pub fn run(&self, target: &mut Simulated) -> Result<Vec<Overlap>, WorkloadError> {
        self.cases().map(|case| Self::measure(case, target)).collect()
    }

    fn cases(&self) -> impl Iterator<Item = CollectiveBench> {
        let groups = |&collective| self.workers.iter().map(move |&workers| (collective, workers));
        self.collectives.iter().flat_map(groups).flat_map(move |(collective, workers)| {
            let (element, zero_blocks, seed) = (Element::I32, 0.0, self.seed);
            let case = move |&size| CollectiveBench {
                collective,
                element,
                workers,
                size,
                zero_blocks,
                seed,
            };
            self.sizes.iter().map(case)
        })
    }

    fn measure(case: CollectiveBench, target: &mut Simulated) -> Result<Overlap, WorkloadError> {
        let team = Team::form(target, case.workers)?;
        let mut run = |computation| {
            target.world.settle()?;
            case.run_beside(computation, &team, target)
        };
        let alone = run(Picos::ZERO)?;
        let overlapped = run(alone.round.time)?;
        team.disband(target)?;
        Ok(Overlap {
            case,
            totals: Totals { requests: 2 * alone.totals.requests, bytes: 2 * alone.totals.bytes },
            mismatches: alone.mismatches + overlapped.mismatches,
            alone: alone.round.time,
            overlapped: overlapped.round.time,
            port: case.collective.port_time(case.workers, case.size, target.mtu),
        })
    }
}
