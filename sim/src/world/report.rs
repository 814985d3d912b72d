//! What a simulation measured. All times are simulated.

use std::collections::BTreeMap;
use std::fmt;

use hdrhistogram::Histogram;
use serde_json::{Value, json};

use super::Split;
use crate::network::NetworkCounters;
use crate::time::Picos;

/// The figures of a run.
#[derive(Clone, Debug)]
pub struct Report {
    /// From the first request's posting to the last ack.
    pub span: Picos,
    /// How many cycles the RTL ran in all, set-up included and skipped time not.
    pub evaluated_cycles: u64,
    /// From a request's posting to its ack, over the requests that succeeded.
    pub client_latency: Option<Latency>,
    /// From a request's first bit into the node to its final WRITE's first bit out, likewise.
    pub node_latency: Option<Latency>,
    /// The parts of those latencies. The plugin does not show what happens inside its node.
    pub latency_split: Option<Split>,
    /// Jain's index of the bytes that the clients had got when the first had its last ack.
    pub fairness: Option<f64>,
    /// The node's counters, by their names in `snake_case`.
    pub counters: BTreeMap<String, u64>,
    /// What the link and the RNICs saw.
    pub network: NetworkCounters,
}

impl Report {
    /// The cycles of the node's clock in [`span`](Self::span).
    pub fn cycles(&self) -> u64 {
        self.span.cycles()
    }
}

/// A distribution of times, in nanoseconds. The percentiles are right to four digits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Latency {
    pub p50: u64,
    pub p99: u64,
    pub max: u64,
}

impl fmt::Display for Latency {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "p50 {} ns, p99 {} ns, max {} ns", self.p50, self.p99, self.max)
    }
}

impl From<Latency> for Value {
    fn from(Latency { p50, p99, max }: Latency) -> Self {
        json!({ "p50": p50, "p99": p99, "max": max })
    }
}

/// Gathers a [`Latency`], in memory that does not grow with the number of samples.
pub struct Samples {
    histogram: Histogram<u64>,
    max: u64,
}

impl Default for Samples {
    fn default() -> Self {
        Self { histogram: Histogram::new(4).expect("up to five digits are allowed"), max: 0 }
    }
}

impl Samples {
    pub fn add(&mut self, time: Picos) {
        self.max = self.max.max(time.as_nanos());
        self.histogram.record(time.as_nanos()).expect("the histogram grows to hold any time");
    }

    pub fn latency(&self) -> Option<Latency> {
        let at = |quantile| self.histogram.value_at_quantile(quantile).min(self.max);
        (!self.histogram.is_empty()).then(|| Latency { p50: at(0.5), p99: at(0.99), max: self.max })
    }

    /// Times in nanoseconds, each with the share of the samples that took no longer: at every
    /// percent, and more closely in the tail.
    pub fn distribution(&self) -> Vec<(u64, f64)> {
        let percents = (0..=99).map(|percent| f64::from(percent) / 100.0);
        let shares = percents.chain([0.995, 0.998, 0.999, 0.9999, 1.0]);
        let at = |share| (self.histogram.value_at_quantile(share).min(self.max), share);
        shares.filter(|_| !self.histogram.is_empty()).map(at).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_of_the_samples() {
        let mut samples = Samples::default();
        assert_eq!(samples.latency(), None);
        (1..1000).for_each(|nanos| samples.add(Picos::from_nanos(nanos)));
        samples.add(Picos::from_nanos(123_456_789));
        assert_eq!(samples.latency(), Some(Latency { p50: 500, p99: 990, max: 123_456_789 }));
    }
}
