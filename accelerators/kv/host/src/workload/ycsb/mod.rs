//! The core workloads of the Yahoo! Cloud Serving Benchmark, generated or read from its output.

mod trace;
mod zipfian;

use std::collections::BTreeSet;
use std::str::FromStr;

use rand::Rng;

pub use trace::{Ignored, Trace, TraceError};
use zipfian::Zipfian;

/// A core workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Workload {
    /// Half reads, half updates.
    A,
    /// 95% reads, 5% updates.
    B,
    /// Only reads.
    C,
    /// 95% reads, mostly of the latest records, and 5% inserts.
    D,
    /// Half reads, half read-modify-writes.
    F,
}

impl FromStr for Workload {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name.trim().to_ascii_lowercase().trim_start_matches("workload") {
            "a" => Ok(Self::A),
            "b" => Ok(Self::B),
            "c" => Ok(Self::C),
            "d" => Ok(Self::D),
            "e" => Err("workload E needs scans, and the cache keeps its keys in no order"),
            "f" => Ok(Self::F),
            _ => Err("expected a, b, c, d or f"),
        }
    }
}

/// Which records a workload asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Distribution {
    /// A few are popular, as in the core workloads.
    Zipfian,
    Uniform,
}

impl FromStr for Distribution {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        match name.trim().to_ascii_lowercase().as_str() {
            "zipfian" => Ok(Self::Zipfian),
            "uniform" => Ok(Self::Uniform),
            _ => Err("expected zipfian or uniform"),
        }
    }
}

/// What an operation does to its record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Read,
    Update,
    Insert,
    /// A read and, once that is answered, an update.
    ReadModifyWrite,
    Delete,
}

/// The key of a record.
pub fn key(record: u64) -> String {
    format!("user{}", scramble(record))
}

/// FNV-1a over the number's bytes, lowest first. YCSB takes the result as signed, and drops the sign.
fn scramble(number: u64) -> u64 {
    let mix = |hash: u64, byte: u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    number.to_le_bytes().into_iter().fold(0xcbf2_9ce4_8422_2325, mix).cast_signed().unsigned_abs()
}

/// Chooses the operations of a workload whose records have been loaded.
pub struct Generator {
    workload: Workload,
    distribution: Distribution,
    ranks: Zipfian,
    /// All records below this one exist.
    records: u64,
    next_insert: u64,
    /// Inserts that ended before an earlier one did.
    early: BTreeSet<u64>,
}

impl Generator {
    /// There must be at least one record.
    pub fn new(workload: Workload, distribution: Distribution, records: u64) -> Self {
        assert!(records > 0, "a workload needs a record");
        let ranks = if workload == Workload::D { Zipfian::new(records - 1) } else { Zipfian::VAST };
        Self {
            workload,
            distribution,
            ranks,
            records,
            next_insert: records,
            early: BTreeSet::new(),
        }
    }

    /// The next operation, and its record.
    pub fn choose(&mut self, random: &mut impl Rng) -> (Action, u64) {
        let (reads, other) = match self.workload {
            Workload::A => (0.5, Action::Update),
            Workload::B => (0.95, Action::Update),
            Workload::C => (1.0, Action::Read),
            Workload::D => (0.95, Action::Insert),
            Workload::F => (0.5, Action::ReadModifyWrite),
        };
        match if random.random_bool(reads) { Action::Read } else { other } {
            Action::Insert => {
                self.next_insert += 1;
                (Action::Insert, self.next_insert - 1)
            }
            action => loop {
                if let Some(record) = self.record(random.random()) {
                    break (action, record);
                }
            },
        }
    }

    /// Notes that an insert has ended. Its record is read once all before it can be, too.
    pub fn acknowledge(&mut self, record: u64) {
        self.early.insert(record);
        while self.early.remove(&self.records) {
            self.records += 1;
        }
        self.ranks.grow_to(self.records - 1);
    }

    /// The record for a number from 0 up to 1, unless that must be drawn again.
    fn record(&self, uniform: f64) -> Option<u64> {
        if self.distribution == Distribution::Uniform {
            return Some((uniform * self.records as f64) as u64);
        }
        let rank = self.ranks.rank(uniform);
        match self.workload {
            Workload::D => (self.records - 1).checked_sub(rank),
            // YCSB's range has one record more than exist, which decides who is popular.
            _ => Some(scramble(rank) % (self.records + 1)).filter(|&it| it < self.records),
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;
    use rand_chacha::ChaCha8Rng;

    use super::*;

    const DRAWS: usize = 50_000;

    /// The share of reads, and the three most popular records with their shares.
    fn profile(workload: Workload) -> (f64, Vec<(usize, f64)>) {
        let (mut generator, mut reads) =
            (Generator::new(workload, Distribution::Zipfian, 10_000), 0);
        let (mut random, mut counts) = (ChaCha8Rng::seed_from_u64(1), vec![0; 20_000]);
        for _ in 0..DRAWS {
            let (action, record) = generator.choose(&mut random);
            reads += usize::from(action == Action::Read);
            counts[record as usize] += 1;
        }
        let share = |count: usize| count as f64 / DRAWS as f64;
        let mut ranked: Vec<_> = counts.into_iter().map(share).enumerate().collect();
        ranked.sort_by(|a, b| b.1.total_cmp(&a.1));
        (share(reads), ranked[..3].to_vec())
    }

    #[test]
    fn keys_are_those_of_ycsb() {
        let keys =
            ["user6284781860667377211", "user8517097267634966620", "user1820151046732198393"];
        assert_eq!([0, 1, 2].map(key), keys);
    }

    /// The records and their shares are those of a million operations of YCSB itself.
    #[test]
    fn the_same_records_are_as_popular_as_in_ycsb() {
        let scrambled = [(4927, 0.038), (9555, 0.019), (5672, 0.016)];
        let latest = [(9999, 0.098), (9998, 0.049), (9997, 0.039)];
        for (workload, reads, popular) in [
            (Workload::A, 0.5, scrambled),
            (Workload::B, 0.95, scrambled),
            (Workload::C, 1.0, scrambled),
            (Workload::D, 0.95, latest),
            (Workload::F, 0.5, scrambled),
        ] {
            let (our_reads, ours) = profile(workload);
            assert!((our_reads - reads).abs() < 0.01, "{workload:?}: {our_reads}");
            for (ours, theirs) in ours.into_iter().zip(popular) {
                let is_close = (ours.1 / our_share(workload) - theirs.1).abs() < 0.004;
                assert!(ours.0 == theirs.0 && is_close, "{workload:?}: {ours:?}, not {theirs:?}");
            }
        }
    }

    /// The share of the operations that choose a record by its popularity.
    fn our_share(workload: Workload) -> f64 {
        if workload == Workload::D { 0.95 } else { 1.0 }
    }

    #[test]
    fn a_record_is_read_only_after_all_inserts_up_to_it() {
        let mut generator = Generator::new(Workload::D, Distribution::Zipfian, 1);
        for (inserted, latest) in [(2, 0), (1, 2), (3, 3)] {
            generator.acknowledge(inserted);
            assert_eq!(generator.record(0.0), Some(latest));
        }
    }

    #[test]
    fn workload_e_is_refused_by_name() {
        assert!("E".parse::<Workload>().unwrap_err().starts_with("workload E needs scans"));
        assert_eq!("workloadB".parse(), Ok(Workload::B));
    }
}
