//! What the gateway has counted, under memcached's names.

use std::fmt::{Display, Write};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use super::Gateway;
use super::words::unix_time;
use crate::abi::MAX_VALUE_BYTES;

/// Clients go by the first three numbers for what they may use.
pub const VERSION: &str = concat!("1.6.18-dpu-", env!("CARGO_PKG_VERSION"));

macro_rules! counts {
    ($($count:ident $name:literal,)*) => {
        #[derive(Clone, Copy)]
        pub enum Count { $($count),* }
        const NAMES: &[&str] = &[$($name),*];
    };
}

counts! {
    Clients "curr_connections",
    Accepted "total_connections",
    Rejected "rejected_connections",
    Gets "cmd_get",
    Sets "cmd_set",
    Flushes "cmd_flush",
    Touches "cmd_touch",
    GetHits "get_hits",
    GetMisses "get_misses",
    DeleteHits "delete_hits",
    DeleteMisses "delete_misses",
    IncrementHits "incr_hits",
    IncrementMisses "incr_misses",
    DecrementHits "decr_hits",
    DecrementMisses "decr_misses",
    SwapHits "cas_hits",
    SwapMisses "cas_misses",
    SwapConflicts "cas_badval",
    TouchHits "touch_hits",
    TouchMisses "touch_misses",
    TooLarge "store_too_large",
    Outages "node_outages",
}

pub struct Stats {
    started: Instant,
    counts: [AtomicU64; NAMES.len()],
}

impl Default for Stats {
    fn default() -> Self {
        Self { started: Instant::now(), counts: Default::default() }
    }
}

impl Stats {
    pub fn add(&self, count: Count) {
        self.counts[count as usize].fetch_add(1, Relaxed);
    }

    pub fn subtract(&self, count: Count) {
        self.counts[count as usize].fetch_sub(1, Relaxed);
    }

    pub fn get(&self, count: Count) -> u64 {
        self.counts[count as usize].load(Relaxed)
    }
}

impl Gateway {
    /// The reply to `stats`, with its argument if it has one.
    pub(super) fn report(&self, subject: Option<&[u8]>) -> String {
        let mut text = String::new();
        let mut add = |name: &str, value: &dyn Display| _ = write!(text, "STAT {name} {value}\r\n");
        match subject {
            None => {
                add("pid", &std::process::id());
                add("uptime", &self.stats.started.elapsed().as_secs());
                add("time", &unix_time().as_secs());
                add("version", &VERSION);
                add("pointer_size", &usize::BITS);
                add("max_connections", &self.max_clients);
                for (name, count) in NAMES.iter().zip(&self.stats.counts) {
                    add(name, &count.load(Relaxed));
                }
                let nodes = self.pool.nodes().status();
                add("nodes", &nodes.len());
                add("nodes_down", &nodes.iter().filter(|it| it.outage.is_some()).count());
            }
            Some(b"settings") => {
                add("maxconns", &self.max_clients);
                add("item_size_max", &MAX_VALUE_BYTES);
                add("cas_enabled", &"yes");
            }
            // There are no slabs to tell of.
            Some(b"items" | b"slabs" | b"sizes") => {}
            Some(b"reset") => {
                let totals = &self.stats.counts[Count::Accepted as usize..];
                totals.iter().for_each(|count| count.store(0, Relaxed));
                return "RESET".into();
            }
            Some(_) => return "ERROR".into(),
        }
        text + "END"
    }
}
