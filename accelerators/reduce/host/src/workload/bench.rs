//! One collective on random bits, with every result checked.

use dpu_client_core::Request;
use dpu_sim::time::Picos;
use dpu_workload::{RemoteNode, Simulated, Target, Totals, WorkloadError};
use rand::RngCore;
use rand::seq::index;

use super::{Collective, ROOT, Round, Team, run_remotely};
use crate::abi::BLOCK_BYTES;
use crate::client::{Element, combine};

/// A benchmark, whose collective has passed its [`check`](Collective::check).
#[derive(Clone, Copy, Debug)]
pub struct CollectiveBench {
    pub collective: Collective,
    pub element: Element,
    pub workers: usize,
    /// The bytes in each worker's vector.
    pub size: u64,
    /// The share of blocks that are zero. They lie at random, and alike for all workers.
    pub zero_blocks: f64,
    pub seed: u64,
}

/// What a [`CollectiveBench`] found.
pub struct CollectiveOutcome {
    /// Its bytes are the [payload](Collective::payload) of the busier direction.
    pub totals: Totals,
    pub round: Round,
    /// How many workers' results differ from software's.
    pub mismatches: u64,
}

impl CollectiveBench {
    pub fn run(&self, target: &mut Simulated) -> Result<CollectiveOutcome, WorkloadError> {
        let team = Team::form(target, self.workers)?;
        target.start()?;
        self.run_beside(Picos::ZERO, &team, target)
    }

    pub fn run_remotely(&self, node: &RemoteNode) -> Result<CollectiveOutcome, WorkloadError> {
        self.check(|requests| run_remotely(node, requests))
    }

    /// Runs it while each worker of `team` computes for a time.
    pub(super) fn run_beside(
        &self,
        computation: Picos,
        team: &Team,
        target: &mut Simulated,
    ) -> Result<CollectiveOutcome, WorkloadError> {
        self.check(|requests| team.run(target, requests, computation))
    }

    /// Has `run` post the workers' requests, and compares their results with software's.
    fn check(
        &self,
        run: impl FnOnce(Vec<Request>) -> Result<Round, WorkloadError>,
    ) -> Result<CollectiveOutcome, WorkloadError> {
        let &Self { collective, element, workers, size, .. } = self;
        let inputs = self.inputs();
        let expected = match collective.operator() {
            Some(operator) => {
                combine(operator, element, &Vec::from_iter(inputs.iter().map(Vec::as_slice)))
            }
            None if collective == Collective::Broadcast => inputs[ROOT].clone(),
            None => inputs.concat(),
        };
        let request = |(rank, input)| collective.request(element, rank, workers, input);
        let round = run(inputs.into_iter().enumerate().map(request).collect())?;
        let differs = |&(rank, result): &(usize, &Vec<u8>)| {
            *result != expected[collective.share(rank, workers, size as usize)]
        };
        let [inward, outward] = collective.payload(workers, size);
        Ok(CollectiveOutcome {
            totals: Totals { requests: workers as u64, bytes: inward.max(outward) },
            mismatches: round.results.iter().enumerate().filter(differs).count() as u64,
            round,
        })
    }

    fn inputs(&self) -> Vec<Vec<u8>> {
        let mut random = dpu_workload::random(self.seed);
        let size = self.size as usize;
        let blocks = size.div_ceil(BLOCK_BYTES);
        let zeros = (self.zero_blocks * blocks as f64).round() as usize;
        let filled = index::sample(&mut random, blocks, blocks - zeros);
        let vector = |_| {
            let mut vector = vec![0; size];
            for start in filled.iter().map(|block| block * BLOCK_BYTES) {
                random.fill_bytes(&mut vector[start..size.min(start + BLOCK_BYTES)]);
            }
            vector
        };
        (0..self.workers).map(vector).collect()
    }
}
