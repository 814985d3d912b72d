//! What a benchmark of the cache found.

use std::time::Duration;

use dpu_sim::Samples;
use dpu_sim::time::Picos;
use dpu_workload::{Measured, Totals};

use super::Filling;
use super::ledger::Verdict;

/// The figures of the measured operations. Its latencies are those at the clients.
#[derive(Default)]
pub struct KvOutcome {
    /// The requests, and the bytes of the values that were stored or found.
    pub totals: Totals,
    /// A read-modify-write is one operation and two requests. A batch has one for each key.
    pub operations: u64,
    /// The keys that all requests named.
    pub keys: u64,
    /// The keys that were read.
    pub gets: u64,
    pub hits: u64,
    /// The GETs whose value was never written, or had been overwritten or deleted; and those that
    /// missed a key though a simulated node had evicted none.
    pub mismatches: u64,
    /// The SETs for which the cache had no room.
    pub refused_sets: u64,
    /// The bytes of the keys and values of all other SETs.
    pub stored_bytes: u64,
    /// How many keys a simulated node has evicted since its start.
    pub evictions: Option<u64>,
    /// The rate of the AES neighbour, if there was one.
    pub neighbour_gbps: Option<f64>,
    /// What the cache held, if it was filled.
    pub filling: Option<Filling>,
    pub(super) found_bytes: u64,
    pub(super) span: Picos,
    /// The misses that only an eviction explains.
    lost: u64,
    pub latencies: Samples,
    pub get_latencies: Samples,
    pub set_latencies: Samples,
}

impl KvOutcome {
    /// `None` if nothing was read.
    pub fn hit_rate(&self) -> Option<f64> {
        (self.gets > 0).then(|| self.hits as f64 / self.gets as f64)
    }

    /// `others` with this benchmark's own times.
    pub fn measured(&self, others: Measured) -> Measured {
        Measured { span: self.span.into(), latency: self.latencies.latency(), ..others }
    }

    pub(super) fn set_evictions(&mut self, evictions: u64) {
        self.evictions = Some(evictions);
        self.mismatches += if evictions == 0 { self.lost } else { 0 };
    }

    pub(super) fn add_request(&mut self, bytes: usize, latency: Duration) {
        self.totals.add(bytes);
        self.latencies.add(latency.into());
    }

    /// A request for one key or several, whose values have these `bytes` together.
    pub(super) fn add_get(&mut self, bytes: usize, latency: Duration) {
        self.add_request(bytes, latency);
        self.get_latencies.add(latency.into());
        self.found_bytes += bytes as u64;
    }

    pub(super) fn add_read(&mut self, is_hit: bool, verdict: Verdict) {
        self.gets += 1;
        self.hits += u64::from(is_hit);
        self.mismatches += u64::from(verdict == Verdict::Wrong);
        self.lost += u64::from(verdict == Verdict::Evicted);
    }

    /// `stored` has the lengths of the key and the value, unless they were refused.
    pub(super) fn add_set(&mut self, stored: Option<(usize, usize)>, latency: Duration) {
        let (key, value) = stored.unwrap_or_default();
        self.add_request(value, latency);
        self.set_latencies.add(latency.into());
        self.refused_sets += u64::from(stored.is_none());
        self.stored_bytes += (key + value) as u64;
    }
}
