//! Benchmarks of the key-value cache, with every result checked.

mod cpu_server;
mod driver;
mod ledger;
mod outcome;
mod pace;
mod script;
mod simulated;
pub mod ycsb;

use std::ops::RangeInclusive;

use dpu_abi::sizes::Sizes;
use dpu_driver::{Registers, in_window};
use dpu_sim::World;
use dpu_workload::{LimitError, Load, Neighbour, Simulated, Target, WorkloadError, limit};
use hdl_gen::Bundle;
use hdl_gen::regmap::Ro;

pub use cpu_server::CpuServer;
pub use outcome::KvOutcome;

use crate::abi::{self, CAPACITY, EVICTIONS, MAX_KEY_BYTES, MAX_VALUE_BYTES};
use driver::Driver;
use ledger::Ledger;
use pace::Pace;
use script::{Author, Generated, sweep};
use ycsb::{Action, Distribution, Generator, Trace, Workload};

const MAX_RECORDS: u64 = 1 << 24;
/// Every record's value is remembered, to judge the reads by.
const MAX_RECORD_BYTES: u64 = 2 << 30;
/// A cache is filled in steps of this share of its capacity, which is the measurement's precision.
const FILLING_STEPS: u64 = 128;

/// A benchmark. It loads the records, which is not measured, and then does its work.
#[derive(Clone, Debug)]
pub struct KvBench {
    pub records: u64,
    /// Each value's length is drawn evenly from these.
    pub value_bytes: RangeInclusive<usize>,
    /// The length of each key, which is then its record's number. Without it, keys are YCSB's.
    pub key_bytes: Option<usize>,
    pub distribution: Distribution,
    /// The most reads that share a request. With 1 they are no batches at all.
    pub batch: usize,
    pub clients: u32,
    /// The requests that each client may have in flight.
    pub depth: u32,
    /// Millions of operations a second, which arrive at random. Without it, clients keep their depth.
    pub rate: Option<f64>,
    /// What another client does meanwhile, as fast as it can. Only on a simulated node.
    pub neighbour: Option<Neighbour>,
    /// Decides the operations, the values and the arrivals.
    pub seed: u64,
}

/// What is measured.
#[derive(Debug)]
pub enum KvWork {
    /// This many operations of a core workload.
    Core(Workload, u64),
    Trace(Trace),
}

/// What a cache held just before its first eviction.
#[derive(Clone, Copy, Debug, Default)]
pub struct Filling {
    pub records: u64,
    /// Those of their keys and values.
    pub bytes: u64,
    pub capacity_bytes: u64,
}

impl KvBench {
    /// Whether a node of these sizes, and a bounded amount of memory, can run it. A running node's
    /// sizes are not known: its agent refuses what is too much.
    pub fn check(&self, work: Option<&KvWork>, node: Option<&Sizes>) -> Result<(), LimitError> {
        let (&Self { clients, depth, .. }, longest) = (self, self.longest());
        let is_core = matches!(work, Some(KvWork::Core(..)));
        limit!(!is_core || self.records > 0, "a workload needs at least one record");
        limit!(
            longest <= MAX_VALUE_BYTES,
            "a value has at most {MAX_VALUE_BYTES} bytes, not {longest}"
        );
        let records = match work {
            Some(KvWork::Core(Workload::D, count)) => self.records.saturating_add(count / 20),
            _ => self.records,
        };
        limit!(
            records <= MAX_RECORDS && records * longest as u64 <= MAX_RECORD_BYTES,
            "there may be {MAX_RECORDS} records, inserts included, with {} GiB of values",
            MAX_RECORD_BYTES >> 30
        );
        let digits = records.saturating_sub(1).max(1).ilog10() as usize + 1;
        limit!(
            self.key_bytes.is_none_or(|bytes| (digits..=MAX_KEY_BYTES).contains(&bytes)),
            "the keys of {records} records have {digits} to {MAX_KEY_BYTES} bytes"
        );
        Load { requests: 0, clients, depth }.check(0, node)
    }

    /// Runs a benchmark that has passed [`check`](Self::check), in a world whose cache is empty and
    /// whose figures will be those of `work`. `progress` is told how many bytes of values have moved.
    pub fn run(
        &self,
        work: &KvWork,
        target: &mut Simulated,
        progress: &mut dyn FnMut(u64),
    ) -> Result<KvOutcome, WorkloadError> {
        let mut author = self.author();
        let mut driver =
            Driver::new(target, Ledger::new(true), self.room_for(work), self.batch, progress);
        let loader = driver.connect_loader()?;
        driver.run(sweep(&mut author, Action::Insert, 0..self.records), Pace::closed(1, loader))?;
        driver.reconnect(self.clients as usize, self.depth as usize)?;
        if let Some(neighbour) = &self.neighbour {
            driver.start_neighbour(neighbour)?;
        }
        let written_before = driver.target.world.written_bytes();
        let mut outcome = self.measure(work, &mut driver, &mut author)?;
        let written = driver.target.world.written_bytes() - written_before;
        let neighbours_bits = 8.0 * written.saturating_sub(outcome.found_bytes) as f64;
        outcome.neighbour_gbps =
            self.neighbour.is_some().then(|| neighbours_bits / outcome.span.as_nanos() as f64);
        driver.stop_neighbour()?;
        outcome.set_evictions(read(driver.target.world, EVICTIONS)?);
        Ok(outcome)
    }

    /// The same on a running node, whose records of the same names it overwrites.
    pub fn run_remotely(
        &self,
        work: &KvWork,
        target: &mut dyn Target,
        progress: &mut dyn FnMut(u64),
    ) -> Result<KvOutcome, WorkloadError> {
        let (count, depth, mut author) =
            (self.clients as usize, self.depth as usize, self.author());
        (0..count).try_for_each(|_| target.connect(depth, &[]).map(drop))?;
        let mut driver =
            Driver::new(target, Ledger::new(false), self.room_for(work), self.batch, progress);
        driver.prepare(count, depth)?;
        driver
            .run(sweep(&mut author, Action::Insert, 0..self.records), Pace::closed(count, depth))?;
        self.measure(work, &mut driver, &mut author)
    }

    /// Inserts records into an empty cache until it evicts one, or refuses one. Then it reads all of
    /// them, and the outcome and the world's figures are those of that.
    pub fn fill(
        &self,
        target: &mut Simulated,
        progress: &mut dyn FnMut(u64),
    ) -> Result<KvOutcome, WorkloadError> {
        let capacity_bytes = read(target.world, CAPACITY)?.bytes();
        let mut author = self.author();
        let mut driver = Driver::new(target, Ledger::new(true), self.longest(), 1, progress);
        let loader = driver.connect_loader()?;
        let mut filling = Filling { capacity_bytes, ..Filling::default() };
        let evictions = loop {
            // A short record takes more room than its bytes, but not more than this.
            let step = (capacity_bytes / FILLING_STEPS).div_ceil(self.mean() + 128);
            let records = filling.records..filling.records + step;
            let inserts = sweep(&mut author, Action::Insert, records);
            let inserted = driver.run(inserts, Pace::closed(1, loader))?;
            let evictions = read(driver.target.world, EVICTIONS)?;
            if evictions + inserted.refused_sets > 0 {
                break evictions;
            }
            filling.records += step;
            filling.bytes += inserted.stored_bytes;
        };
        driver.reconnect(1, loader)?;
        let reads = sweep(&mut author, Action::Read, 0..filling.records);
        let mut outcome = driver.run(reads, Pace::closed(1, loader))?;
        outcome.set_evictions(evictions);
        outcome.filling = Some(filling);
        Ok(outcome)
    }

    fn measure(
        &self,
        work: &KvWork,
        driver: &mut Driver<impl Target + ?Sized>,
        author: &mut Author,
    ) -> Result<KvOutcome, WorkloadError> {
        let pace = match self.rate {
            Some(it) => {
                Pace::poisson(self.clients as usize, it, author.fork(), driver.target.now())
            }
            None => Pace::closed(self.clients as usize, self.depth as usize),
        };
        match *work {
            KvWork::Core(workload, left) => {
                let generator = Generator::new(workload, self.distribution, self.records);
                driver.run(Generated { author, generator, left }, pace)
            }
            KvWork::Trace(ref trace) => driver.run(script::replay(trace), pace),
        }
    }

    fn author(&self) -> Author {
        Author::new(self.seed, self.value_bytes.clone(), self.key_bytes)
    }

    fn longest(&self) -> usize {
        *self.value_bytes.end()
    }

    fn mean(&self) -> u64 {
        self.value_bytes.start().midpoint(self.longest()) as u64
    }

    /// The longest value that a GET may find.
    fn room_for(&self, work: &KvWork) -> usize {
        match work {
            KvWork::Core(..) => self.longest(),
            KvWork::Trace(_) => MAX_VALUE_BYTES,
        }
    }
}

/// Reads a register of a simulated node's cache.
fn read<T: Bundle>(world: &mut World, register: Ro<T>) -> Result<T, WorkloadError> {
    Ok(world.with_agent(|agent| {
        let index = agent.index_of(abi::NAME)?;
        Ok(agent.bus_mut().get(in_window(index, register))?)
    })?)
}
