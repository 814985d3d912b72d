//! The key-value cache.
//!
//! ```text
//! requests ─► intake ─► admission ─► index ─► heads ─► judge ─► replies ─► writes
//!               │         ▲     ▲                        │ │      ▲   │
//!               ▼         │     └─ evictor ◄─ accounts ◄─┘ ▼      │   │
//! segments ─► filler ─► commit                           walker ──┘   │
//!               ▲                                                     │
//!               └────────────────────── pool ◄────────────────────────┘
//! ```
//!
//! Orders keep their sequence from admission on, and each takes effect in the one cycle in which it
//! passes the judge, so histories are linearizable. A long value gets there only once it is in fresh
//! pages. Pages that it displaces return to the pool in line behind every earlier GET, so none is
//! reused while it is being read. Nothing waits for a client: the NoC takes back what has no room,
//! and delivers it again.

mod accounts;
mod admission;
mod commit;
mod counting;
mod eviction;
mod filler;
mod guard;
mod hash;
mod heads;
mod index;
mod intake;
mod item;
mod judge;
mod memory;
mod messages;
mod pool;
mod registers;
mod replies;
mod sequence;
mod storage;
mod store;
mod turns;
mod walker;

use dpu_abi::hverb::{HverbIn, HverbOut};
use dpu_abi::memory::{MemoryRead, MemoryRequests};
use dpu_abi::sizes::{PAGE_BYTES as INBOX_PAGE_BYTES, Sizes};
use dpu_kv_host::abi::Capacity;
use hdl_gen::prelude::*;
use hdl_gen::regmap::CsrBusSig;

pub use memory::Layout;

use messages::{Chore, Effect, Namespace, Page, Probe};
use registers::{Events, Settings};
use storage::{Accesses, HeadAccesses};

/// 4 MiB on chip.
pub const DEFAULT: Capacity =
    Capacity { pages: 32_768, key_places: 65_536, namespaces: 64, is_in_memory: false };
pub const MOST_NAMESPACES: u32 = 1 << Namespace::WIDTH;

/// The inbox that the cache wants.
///
/// A value that is half fetched cannot be evicted, and holds a page of the inbox at least. With no
/// more than this, such values can never take all of the cache.
pub fn inbox_bytes(capacity: &Capacity) -> u32 {
    let pages = capacity.pages - eviction::spare_pages(capacity);
    let half_fetched = pages / item::most_value_pages(capacity) as u32;
    (1 << half_fetched.min(1024).ilog2()) * INBOX_PAGE_BYTES as u32
}

/// The cache, and its registers' read data. Its pages and its index lie behind `hverb.memory` if
/// there is one.
///
/// On chip it looks a key up in every cycle, and moves a beat of values each way. A GET of a short
/// value then takes 18 cycles from its request's last beat to its reply's first.
#[named]
pub fn cache(
    sizes: &Sizes,
    capacity: &Capacity,
    hverb: HverbIn,
    csr: CsrBusSig,
) -> (HverbOut, UInt) {
    let HverbIn { requests, verdicts, segments, memory, now, .. } = hverb.ignorable();
    let settings = wire_like(Settings::shape());
    let (openings, evictions) = (back_edge::<Stream<Chore>>(), back_edge::<Stream<Chore>>());
    let (probes, effects) = (back_edge::<Flow<Probe>>(), back_edge::<Flow<Effect>>());
    let (value_reads, freed) = (back_edge::<Stream<MemoryRead>>(), back_edge::<Stream<Page>>());
    let (value_writes, filling) = Stream::feedback_like(filler::word_shape());
    let head_accesses = wire_like(HeadAccesses::shape(capacity));
    let search = back_edge::<eviction::Search>();
    let (is_ready, is_judged) = (back_edge::<bool>(), back_edge::<bool>());
    let is_broken = back_edge::<bool>();

    let values = MemoryRequests { reads: value_reads.stream(), writes: value_writes };
    let freed_pages = freed.stream();
    let accesses = Accesses { probes, heads: head_accesses, values, freed_pages, effects, search };
    let (storage, external) = match memory {
        Some(port) => {
            let (storage, accesses) = memory::storage(capacity, accesses, port);
            (storage, Some(accesses))
        }
        None => (storage::on_chip(capacity, accesses), None),
    };
    let pool = pool::kv_pool(storage.free_pages, is_broken);

    let intake = intake::intake(capacity, requests, verdicts);
    let filler = filler::kv_filler(sizes, capacity, intake.pieces, segments, pool.for_values);
    filling.connect(filler.writes);
    let (commits, write_failed) =
        commit::kv_commit(sizes, capacity, intake.waiting, filler.filled, storage.values.written);

    let chores = priority([openings.stream(), evictions.stream()]);
    let orders =
        sequence::Orders { chores, commits, singles: intake.singles, batches: intake.batches };
    let admitted = admission::kv_admission(
        sizes,
        capacity,
        settings,
        orders,
        pool.for_heads,
        is_ready,
        is_judged,
    );
    probes.set(admitted.probes);

    let retired = back_edge::<Flow<bool>>();
    let heads = heads::kv_heads(capacity, storage.findings, storage.heads, retired);
    let cases =
        judge::Cases { orders: admitted.orders, rulings: admitted.rulings, heads: heads.found };
    let judged = judge::kv_judge(capacity, cases, now, storage.takes_effects, is_broken);
    is_judged.set(judged.has_taken);
    retired.set(judged.retired);
    effects.set(judged.effects);
    head_accesses.set(HeadAccesses { reads: heads.reads, writes: judged.heads });

    let walked = walker::kv_walker(capacity, filler.links, judged.walks);
    value_reads.set(walked.reads);
    let replies = replies::kv_replies(judged.outcomes, storage.values.data, walked.doomed);
    freed.set(round_robin([judged.freed, replies.freed]));

    let (balances, has_accounts) = accounts::kv_accounts(capacity, settings.quotas, effects);
    let evictor = eviction::kv_evictor(capacity, balances, pool.is_taken, effects, storage.victims);
    evictions.set(evictor.evictions);
    search.set(evictor.search);

    is_ready.set(storage.is_ready & admitted.is_ready & has_accounts);
    let loses_books = storage.loses_books | heads.loses_books | judged.loses_books;
    let failures = [write_failed, judged.failed, replies.failed];
    let events = Events { effects, balances, failures, loses_books };
    let registers = registers::kv_registers(sizes, capacity, csr, is_ready, events);
    settings.set(registers.settings);
    openings.set(registers.openings);
    is_broken.set(registers.is_broken);

    let verbs = HverbOut::new(intake.claims, replies.writes);
    match external {
        Some(accesses) => (verbs.with_memory(accesses), registers.read_data),
        None => (verbs, registers.read_data),
    }
}
