//! How equally clients are served.

use std::collections::BTreeMap;

/// Jain's index: 1 if all shares are equal, and 1/n if one of n has everything. 0 if nobody has any.
pub fn jain_index(shares: &[f64]) -> f64 {
    let squares = shares.iter().map(|share| share * share).sum();
    index_of(shares.len(), shares.iter().sum(), squares)
}

fn index_of(count: usize, total: f64, squares: f64) -> f64 {
    if total > 0.0 { total * total / (count as f64 * squares) } else { 0.0 }
}

/// The bytes that clients got while all of them competed: until the first had its last ack. Later
/// the others catch up, however unfair the node is.
#[derive(Default)]
pub(super) struct Contest {
    clients: BTreeMap<usize, Contestant>,
    sums: Sums,
    acks: u64,
}

#[derive(Default)]
struct Contestant {
    bytes: u128,
    /// The number of its latest ack among all, and the sums at that time.
    latest_ack: Option<(u64, Sums)>,
}

/// Of all clients' bytes.
#[derive(Clone, Copy, Default)]
struct Sums {
    total: u128,
    squares: u128,
}

impl Contest {
    pub fn posted(&mut self, client: usize) {
        self.clients.entry(client).or_default();
    }

    pub fn written(&mut self, client: usize, bytes: usize) {
        let Some(contestant) = self.clients.get_mut(&client) else { return };
        self.sums.squares -= contestant.bytes.pow(2);
        contestant.bytes += bytes as u128;
        self.sums.squares += contestant.bytes.pow(2);
        self.sums.total += bytes as u128;
    }

    pub fn acked(&mut self, client: usize) {
        self.acks += 1;
        self.clients.entry(client).or_default().latest_ack = Some((self.acks, self.sums));
    }

    /// `None` if no byte was written in that time.
    pub fn fairness(&self) -> Option<f64> {
        let ends = self.clients.values().filter_map(|it| it.latest_ack);
        let (_, Sums { total, squares }) = ends.min_by_key(|&(number, _)| number)?;
        (total > 0).then(|| index_of(self.clients.len(), total as f64, squares as f64))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn catching_up_after_the_first_has_finished_does_not_count() {
        let mut contest = Contest::default();
        (0..2).for_each(|client| contest.posted(client));
        assert_eq!(contest.fairness(), None);
        for client in [0, 1, 0, 0, 1, 1] {
            contest.written(client, 1000);
            contest.acked(client);
        }
        assert_eq!(contest.fairness(), Some(0.8));
        assert_eq!(jain_index(&[3.0, 1.0]), 0.8);
    }
}
