//! The key-value cache.
//!
//! ```text
//!                          GET, DELETE
//! requests ─► intake ────────────────────────► lookup ─► walker ─► replies ─► writes
//!               │ SET                          ▲ ▲   │      │       ▲   │
//!               ▼                              │ │   ▼      │       │   │
//! segments ─► filler ─► commit ────────────────┘ │ accounts │       │   │
//!              ▲ │        ▲                      │   │      │       │   │
//!              │ │        │                     evictor     │       │   │
//!              │ ▼        │                                 ▼       │   │
//!              │ the pages, on chip or behind the memory port ──────┘   │
//!              └─────────────────────── pool ◄──────────────────────────┘
//! ```
//!
//! Every request takes effect in the one cycle in which it passes the index, so histories are
//! linearizable. A SET gets there only once its value is in fresh pages. Pages that it displaces
//! return to the pool in line behind every earlier GET, so none is reused while it is being read.
//! Nothing waits for a client: the NoC takes back what has no room, and delivers it again.

mod accounts;
mod commit;
mod evictor;
mod filler;
mod hash;
mod index;
mod intake;
mod lookup;
mod messages;
mod registers;
mod replies;
mod store;
mod walker;

use dpu_abi::hverb::{HverbIn, HverbOut};
use dpu_abi::memory::{MemoryRead, MemoryRequests};
use dpu_abi::sizes::Sizes;
use dpu_kv_host::abi::{Capacity, MAX_VALUE_BYTES, PAGE_BYTES, pages_for};
use hdl_gen::prelude::*;
use hdl_gen::regmap::CsrBusSig;

use messages::{Order, Page};
use registers::{Events, Settings};

/// 4 MiB on chip: three quarters for values, and one for keys.
pub const DEFAULT: Capacity =
    Capacity { pages: 12_288, key_places: 16_384, namespaces: 64, is_in_memory: false };
/// The smallest cache, whose [`inbox_bytes`] is the least that there is.
pub const LEAST: Capacity = Capacity { pages: 2048, key_places: 256, namespaces: 2, ..DEFAULT };
/// The largest cache.
pub const MOST: Capacity = Capacity {
    pages: 1 << Page::WIDTH,
    key_places: 1 << messages::Place::WIDTH,
    namespaces: 1 << messages::Namespace::WIDTH,
    ..DEFAULT
};

/// The inbox that the cache wants.
///
/// A value that is half fetched cannot be evicted, and holds a page of the inbox at least. With no
/// more than this, such values can never take all of the cache.
pub fn inbox_bytes(capacity: &Capacity) -> u32 {
    let half_fetched = (capacity.pages - evictor::SPARE_PAGES) / pages_for(MAX_VALUE_BYTES) as u32;
    (1 << half_fetched.min(1024).ilog2()) * PAGE_BYTES as u32
}

/// The cache, and its registers' read data. Its pages lie behind `hverb.memory` if there is one.
///
/// It starts a request every second cycle and moves a beat of values each way in every cycle. On
/// chip, a GET takes 18 cycles from its request's last beat to its reply's first.
#[named]
pub fn cache(
    sizes: &Sizes,
    capacity: &Capacity,
    hverb: HverbIn,
    csr: CsrBusSig,
) -> (HverbOut, UInt) {
    let HverbIn { requests, segments, memory, .. } = hverb.ignorable();
    let settings = wire_like(Settings::shape());
    let freed = back_edge::<Flow<Page>>();
    let evictions = back_edge::<Stream<Order>>();
    let reads = back_edge::<Stream<MemoryRead>>();
    let is_overfull = back_edge::<bool>();

    let intake = intake::kv_intake(requests);
    let pool = free_list(capacity.pages as usize, freed, Prefer::Unused).skid();
    let pool = pool.map(|page| page.widen(Page::WIDTH)).pass_when(!is_overfull);
    let page_taken = pool.fire();
    let filler = filler::kv_filler(sizes, capacity, intake.pieces, segments, pool);
    let accesses = MemoryRequests { reads: reads.stream(), writes: filler.writes };
    let (pages, external) = match memory {
        Some(replies) => (replies, Some(accesses)),
        None => (store::kv_store(capacity, accesses), None),
    };
    let (commits, write_failed) =
        commit::kv_commit(sizes, intake.waiting, filler.filled, pages.written);

    // Two choices of two, so that a register selects each key.
    let orders = priority([priority([evictions.stream(), commits]), intake.orders]);
    let lookup = lookup::kv_lookup(sizes, capacity, settings, orders);
    let (balances, has_accounts) = accounts::kv_accounts(capacity, settings.quotas, lookup.moves);
    let (victims, overfull) = evictor::kv_evictor(capacity, balances, page_taken, lookup.effects);
    evictions.set(victims);
    is_overfull.set(overfull);

    let (page_reads, visits) = walker::kv_walker(capacity, filler.links, lookup.outcomes);
    reads.set(page_reads);
    let replies = replies::kv_replies(visits, pages.data);
    freed.set(replies.freed);

    let events =
        Events { effects: lookup.effects, balances, write_failed, read_failed: replies.failed };
    let (chosen, read_data) =
        registers::kv_registers(sizes, capacity, csr, lookup.is_ready & has_accounts, events);
    settings.set(chosen);

    let verbs = HverbOut::new(intake.claims, replies.writes);
    match external {
        Some(accesses) => (verbs.with_memory(accesses), read_data),
        None => (verbs, read_data),
    }
}
