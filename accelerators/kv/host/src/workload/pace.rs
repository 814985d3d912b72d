//! When each operation starts, and on which client.

use std::collections::VecDeque;

use dpu_sim::time::Picos;
use rand::Rng;
use rand_chacha::ChaCha8Rng;

pub(super) enum Pace {
    /// A client starts an operation whenever one of its own ends. These are their free places.
    Closed(VecDeque<usize>),
    /// Operations arrive at random, however many are still in flight.
    Poisson { random: Box<ChaCha8Rng>, mean_gap_picos: f64, clients: usize, next: Picos },
}

impl Pace {
    pub fn closed(clients: usize, depth: usize) -> Self {
        Self::Closed((0..clients).cycle().take(clients * depth).collect())
    }

    pub fn poisson(clients: usize, millions_a_second: f64, random: ChaCha8Rng, now: Picos) -> Self {
        let (random, mean_gap_picos) = (Box::new(random), 1e6 / millions_a_second);
        Self::Poisson { random, mean_gap_picos, clients, next: now }
    }

    /// When the next operation may start, unless another must end first.
    pub fn due(&self) -> Picos {
        match self {
            Self::Closed(free) if free.is_empty() => Picos::NEVER,
            Self::Closed(_) => Picos::ZERO,
            Self::Poisson { next, .. } => *next,
        }
    }

    /// Starts the operation that is due, and gives its client.
    pub fn start(&mut self) -> usize {
        match self {
            Self::Closed(free) => free.pop_front().expect("one is due"),
            Self::Poisson { random, mean_gap_picos, clients, next } => {
                let gap = -(1.0 - random.random::<f64>()).ln() * *mean_gap_picos;
                *next = *next + Picos(gap.round() as u64);
                random.random_range(0..*clients)
            }
        }
    }

    pub fn ended(&mut self, client: usize) {
        if let Self::Closed(free) = self {
            free.push_back(client);
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::SeedableRng;

    use super::*;

    #[test]
    fn poisson_gaps_are_exponential() {
        let mut pace = Pace::poisson(2, 10.0, ChaCha8Rng::seed_from_u64(0), Picos::ZERO);
        let gap = |_| {
            let before = pace.due();
            pace.start();
            pace.due() - before
        };
        let long = (0..10_000).map(gap).filter(|&gap| gap > Picos::from_nanos(100)).count();
        assert!(long.abs_diff(3679) < 150, "{long} gaps are above the mean, and 1/e should be");
        assert!(pace.due().as_nanos().abs_diff(1_000_000) < 30_000);
    }
}
