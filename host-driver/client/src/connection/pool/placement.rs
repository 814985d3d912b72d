//! Where a key belongs, by rendezvous hashing: at the node for which it has the highest score.
//!
//! So the order of the list does not matter, and adding or removing a node moves only that node's keys.
//! Every process and every release must agree on this, so none of the arithmetic may change.

use dpu_protocol::session::DEFAULT_PORT;

use super::Members;
use crate::simulated::through_port;

impl Members {
    /// The node of a key, whether that is up or down.
    pub fn home_of(&self, key: &[u8]) -> usize {
        home(key, self.all.iter().map(|it| it.seed))
    }

    /// All other nodes, in an order that is the same in every pool with these nodes.
    pub fn neighbours_of(&self, node: usize) -> Vec<usize> {
        let mut others = Vec::from_iter((0..self.count()).filter(|&it| it != node));
        others.sort_by_key(|&it| self.all[it].seed.wrapping_sub(self.all[node].seed));
        others
    }

    /// Stands for a node in every pool that has it.
    pub fn name_of(&self, node: usize) -> u64 {
        self.all[node].seed
    }
}

fn home(key: &[u8], seeds: impl Iterator<Item = u64>) -> usize {
    let key = hash(key);
    seeds.enumerate().max_by_key(|&(_, seed)| mix(key ^ seed)).map_or(0, |it| it.0)
}

/// Spellings of an address that plainly mean the same have the same.
pub(super) fn seed(address: &str) -> u64 {
    let address = through_port(address, 0).to_ascii_lowercase();
    hash(address.strip_suffix(&format!(":{DEFAULT_PORT}")).unwrap_or(&address).as_bytes())
}

/// FNV-1a, whose high bits alone would be poor.
fn hash(bytes: &[u8]) -> u64 {
    let step = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
    mix(bytes.iter().fold(0xcbf2_9ce4_8422_2325, step))
}

/// The last step of SplitMix64.
fn mix(word: u64) -> u64 {
    let word = (word ^ word >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let word = (word ^ word >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    word ^ word >> 31
}

#[cfg(test)]
mod tests {
    use super::*;

    fn homes(list: &[&'static str]) -> Vec<&'static str> {
        let home = |key: String| list[home(key.as_bytes(), list.iter().map(|it| seed(it)))];
        (0..20_000).map(|number| home(format!("user:{number}"))).collect()
    }

    #[test]
    fn keys_spread_evenly_and_only_a_new_nodes_move() {
        let four = homes(&["192.0.2.1", "192.0.2.2", "192.0.2.3", "192.0.2.4"]);
        let five = homes(&["192.0.2.5", "192.0.2.4", "192.0.2.3", "192.0.2.2", "192.0.2.1"]);
        assert!(four.iter().zip(&five).all(|(old, new)| new == old || *new == "192.0.2.5"));
        for node in 1..=5 {
            let share = five.iter().filter(|it| **it == format!("192.0.2.{node}")).count();
            assert!((3800..4200).contains(&share), "{share}");
        }
        assert_eq!(seed("Node-1:4792"), seed("node-1"));
    }

    #[test]
    fn the_hashes_are_the_published_ones() {
        assert_eq!(mix(0x9e37_79b9_7f4a_7c15), 0xe220_a839_7b1d_cdaf);
        assert_eq!(hash(b"foobar"), mix(0x8594_4171_f739_67e8));
    }
}
