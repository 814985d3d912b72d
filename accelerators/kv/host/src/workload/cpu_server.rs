//! The cache's baseline: one core that polls for requests, and serves them from a hash table.
//!
//! Each lookup is timed on this machine, with whatever interrupts it. The queue in front of the core
//! is then computed from those times and Poisson arrivals. No NIC is involved, and polling is free.

use std::collections::HashMap;
use std::hint::black_box;
use std::time::{Duration, Instant};

use dpu_sim::Samples;
use dpu_sim::time::Picos;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::ycsb::{Action, Distribution, Generator, Workload, key};

/// A YCSB workload for the server.
#[derive(Clone, Copy, Debug)]
pub struct CpuServer {
    pub workload: Workload,
    /// At least one.
    pub records: u64,
    pub operations: u64,
    pub value_bytes: usize,
    /// The operations that arrive in a microsecond.
    pub rate: f64,
    pub seed: u64,
}

/// What a [`CpuServer`] found. A latency is a request's wait and its lookup.
#[derive(Default)]
pub struct CpuServerOutcome {
    pub requests: u64,
    /// The time of all lookups together.
    pub busy: Duration,
    pub all: Samples,
    pub gets: Samples,
    pub sets: Samples,
}

struct Lookup {
    is_set: bool,
    time: Duration,
}

impl CpuServer {
    pub fn run(&self) -> CpuServerOutcome {
        let mut random = ChaCha8Rng::seed_from_u64(self.seed);
        let lookups = self.time_lookups(&mut random);
        // A read-modify-write is two requests.
        let mean_gap_picos = 1e6 / self.rate * self.operations as f64 / lookups.len() as f64;
        let (mut outcome, mut backlog) = (CpuServerOutcome::default(), 0_u64);
        for Lookup { is_set, time } in lookups {
            let gap = -(1.0 - random.random::<f64>()).ln() * mean_gap_picos;
            backlog = backlog.saturating_sub(gap as u64) + Picos::from(time).0;
            outcome.requests += 1;
            outcome.busy += time;
            outcome.all.add(Picos(backlog));
            if is_set { &mut outcome.sets } else { &mut outcome.gets }.add(Picos(backlog));
        }
        outcome
    }

    fn time_lookups(&self, random: &mut ChaCha8Rng) -> Vec<Lookup> {
        let mut message = vec![1_u8; self.value_bytes];
        // With room for workload D's inserts, since a cache's table would not pause to grow.
        let inserts = if self.workload == Workload::D { self.operations / 10 } else { 0 };
        let mut table =
            HashMap::<String, Vec<u8>>::with_capacity((self.records + inserts) as usize);
        table.extend((0..self.records).map(|record| (key(record), message.clone())));
        let clock_cost = (0..1000).map(|_| Instant::now().elapsed()).min().unwrap_or_default();
        let (mut generator, mut lookups) =
            (Generator::new(self.workload, Distribution::Zipfian, self.records), Vec::new());
        for _ in 0..self.operations {
            let (action, record) = generator.choose(random);
            let requests: &[bool] = match action {
                Action::Read => &[false],
                Action::ReadModifyWrite => &[false, true],
                _ => &[true],
            };
            let key = key(record);
            for &is_set in requests {
                let start = Instant::now();
                match table.get_mut(black_box(&key)) {
                    Some(value) if is_set => value.copy_from_slice(&message),
                    Some(value) => message.copy_from_slice(value),
                    None => drop(table.insert(key.clone(), message.clone())),
                }
                black_box(&mut message);
                lookups.push(Lookup { is_set, time: start.elapsed().saturating_sub(clock_cost) });
            }
            if action == Action::Insert {
                generator.acknowledge(record);
            }
        }
        lookups
    }
}
