//! Copies from one tenant's region to another's, on the order of a third.

use dpu_client_core::Rights;
use dpu_sim::ConnectOptions;
use dpu_workload::{LimitError, Simulated, Target, Totals, WorkloadError, limit, random};
use rand::RngCore;

use super::{Owned, connect};
use crate::calls::{Sharing, Storage};
use crate::client;

/// The benchmark keeps both regions, and a copy of one.
const MAX_BYTES: u64 = 1 << 30;

#[derive(Clone, Debug)]
pub struct CopyBench {
    pub size: u64,
    pub requests: u32,
    /// How many are in flight.
    pub depth: u32,
    pub from: Storage,
    pub to: Storage,
    pub seed: u64,
}

pub struct CopyOutcome {
    pub totals: Totals,
    /// The copies whose destination does not hold their source.
    pub mismatches: u64,
}

impl CopyBench {
    pub fn check(&self) -> Result<(), LimitError> {
        let bytes = self.size.saturating_mul(self.requests.into());
        limit!(
            (1..=MAX_BYTES).contains(&bytes),
            "--size times --requests must be from 1 byte to 1 GiB"
        );
        limit!((1..=1024).contains(&self.depth), "--depth must be from 1 to 1024");
        Ok(())
    }

    /// Each copy has bytes of its own in both regions.
    pub fn run(&self, target: &mut Simulated) -> Result<CopyOutcome, WorkloadError> {
        let (size, rnic) = (self.size as usize, target.world.rnic_config());
        let mut bytes = vec![0; size * self.requests as usize];
        random(self.seed).fill_bytes(&mut bytes);
        let options = ConnectOptions { mtu: target.mtu, rnic, ..<_>::default() };
        let mut region = |tenant, storage, right: Rights, bytes: &[u8]| {
            let sharing = Sharing::default().with("caller", right);
            Owned::new(target.world, (tenant, &options), (storage, 1), &sharing, bytes)
        };
        let source = region("source", self.from, Rights::READ, &bytes)?;
        let inverse = Vec::from_iter(bytes.iter().map(|byte| !byte));
        let destination = region("destination", self.to, Rights::WRITE, &inverse)?;
        let options = ConnectOptions { credits: self.depth as usize, ..options };
        target.clients.push(connect(target.world, "caller", options)?);

        target.start()?;
        for offset in (0..self.requests).map(|index| index * size as u32) {
            // A request that waited for a credit would count that time as its latency.
            if target.world.outstanding() == self.depth as usize {
                finish_one(target)?;
            }
            let (from, to) = (source.region.at(offset), destination.region.at(offset));
            target.post(0, client::copy(from, to, size as u32));
        }
        while finish_one(target)? {}

        let found = destination.contents(target.world)?;
        let mismatches = found.chunks(size).zip(bytes.chunks(size)).filter(|(a, b)| a != b).count();
        [source, destination].into_iter().try_for_each(|it| it.withdraw(target.world))?;
        let totals = Totals { requests: self.requests.into(), bytes: bytes.len() as u64 };
        Ok(CopyOutcome { totals, mismatches: mismatches as u64 })
    }
}

/// Waits for a copy to succeed; `false` if none is under way.
fn finish_one(target: &mut Simulated) -> Result<bool, WorkloadError> {
    let Some((_, ack)) = target.next_ack()? else { return Ok(false) };
    ack.result.map(|_| true).map_err(|cause| target.explain(cause))
}
