//! The reducer: collectives among groups of connections.
//!
//! ```text
//! requests ─► intake ─► desk ─────────────── endings ──────────────────────────────┐
//!                       │  ▲                                                       │
//!                  jobs ▼  └──────── ended ────────┐                               ▼
//!        READs ◄── fetcher ─────── parts ──────► sender ─► reader ─┬───────────► writes
//!                   ▲   ▲                          ▲       ▲   │   └─► merger ─────┘
//!                   │   └─ maps ─┐        progress │       │   │
//! segments ─► combiner ◄─────► slots ──────────────┼───────┘   │
//!               │ │ ▲                              │           │
//!               │ └─┼──────────────────────────────┘           │
//!               └► pool ◄──────────────── freed ───────────────┘
//! ```
//!
//! The desk gathers a group's requests into a *job*. The fetcher cuts the job into *parts*, gives
//! each a slot, and READs the members' bytes for it; the combiner adds those up as they arrive; and
//! the sender returns each part, in order, once its READs are complete. The engine delivers every
//! byte of a READ once, so a resend never counts twice. Sums of floats take a detour between the
//! combiner and their slots, through [`floats`].
//!
//! Fetcher and sender are loops, round which a *task* for each job travels, making a step each
//! time. A task that must wait goes round again, so no group holds up another. A READ is made only
//! with its slot, and room for a WRITE is claimed only with its data, so nothing is held in wait.

mod asking;
mod combiner;
mod desk;
mod fetcher;
mod floats;
mod health;
mod intake;
mod merger;
mod messages;
mod operators;
mod pool;
mod reader;
mod registers;
mod runs;
mod sender;
mod slots;

use dpu_abi::hverb::{HverbIn, HverbOut, Verdict};
use dpu_abi::sizes::Sizes;
use dpu_reduce_host::abi::{Capacity, GroupCommand, Seat};
use hdl_gen::packet;
use hdl_gen::prelude::*;
use hdl_gen::regmap::CsrBusSig;

use desk::DeskIn;
use fetcher::FetcherIn;
use health::{Doings, Standing};
use messages::{Ended, Group, Opening, Pairs, Slot};
use registers::Events;
use sender::SenderIn;
use slots::SlotsIn;

/// 512 KiB of slots, the least that fills its UltraRAMs.
pub const DEFAULT: Capacity = Capacity { groups: 16, slots: 64, pairs: 4096 };
/// The smallest reducer.
pub const LEAST: Capacity = Capacity { groups: 2, slots: 16, pairs: 256 };
/// The largest reducer.
pub const MOST: Capacity =
    Capacity { groups: 1 << Group::WIDTH, slots: 1 << Slot::WIDTH, pairs: 1 << 16 };

/// The slots that there must be for each group: one for its maps, and one to make progress with.
pub const SLOTS_PER_GROUP: u32 = 2;

/// The reducer, and its registers' read data.
///
/// It combines a beat in every cycle while it returns another, and merges a pair a cycle.
/// It takes segments at once, but for up to three cycles after one that ends within a page.
#[named]
pub fn reducer(
    sizes: &Sizes,
    capacity: &Capacity,
    hverb: HverbIn,
    csr: CsrBusSig,
) -> (HverbOut, UInt) {
    let HverbIn { requests, verdicts, segments, written, now, .. } = hverb.ignorable();
    let groups = capacity.groups as usize;
    let [for_intake, for_fetcher, for_sender] = [(); 3].map(|()| back_edge::<Stream<Verdict>>());
    let standings: Vec<_> = (0..groups).map(|_| back_edge::<Standing>()).collect();
    let seats = back_edge::<Flow<Seat>>();
    let commands = back_edge::<Stream<GroupCommand>>();
    let is_ready = back_edge::<bool>();
    let ended = back_edge::<Flow<Ended>>();
    let freed = back_edge::<Flow<Slot>>();
    let wipes = back_edge::<Stream<Slot>>();
    let openings = back_edge::<Flow<Opening>>();
    let passed = back_edge::<Flow<Pairs>>();
    let words = back_edge::<slots::Words>();

    let (finish_claims, arrivals) = intake::reduce_intake(requests, for_intake.stream());
    let heard = DeskIn { arrivals, ended, commands: commands.stream(), seats, now, is_ready };
    let desk = desk::reduce_desk(sizes, capacity, heard, standings.clone());
    let desk::Desk { jobs, members, .. } = desk;

    let combiner =
        combiner::reduce_combiner(capacity, segments, openings, wipes.stream(), words.combiner);
    let (unwiped, pool, free_slots) = pool::reduce_pool(capacity, freed);
    wipes.set(unwiped);

    let heard = FetcherIn { jobs, members, pool, free_slots, word: words.others };
    let fetcher = fetcher::reduce_fetcher(capacity, heard, standings.clone(), for_fetcher.stream());
    openings.set(fetcher.openings);
    let floats =
        floats::reduce_floats(capacity, combiner.addends, fetcher.unrounded, combiner.progress);
    let progress = combiner.progress.filter(!combiner.awaits_rounding);
    floats.finished.ready.set(!progress.valid);
    let progress = progress.or(floats.finished.tap());
    let heard = SenderIn { jobs, members, parts: fetcher.parts, progress, passed };
    let sender = sender::reduce_sender(capacity, heard, standings.clone(), for_sender.stream());
    ended.set(sender.ended);

    let reader = reader::reduce_reader(sender.deliveries, words.others);
    freed.set(reader.freed);
    let merger = merger::reduce_merger(capacity, reader.to_merge);
    passed.set(merger.passed);
    let accesses = SlotsIn {
        writes: combiner.writes,
        rounded: floats.writes,
        combiner: combiner.reads,
        maps: fetcher.map_reads,
        reader: reader.reads,
    };
    words.set(slots::reduce_slots(capacity, accesses));

    let doings = Doings {
        changes: desk.changes,
        members,
        reads_made: fetcher.reads,
        reads_ended: combiner.reads_ended,
        parts_made: fetcher.parts.map(|it| it.group),
        parts_sent: sender.parts_sent,
        writes_made: sender.writes,
        written: written.into_flow(),
    };
    let health = health::reduce_health(sizes, capacity, doings);
    standings.iter().zip(health).for_each(|(standing, it)| standing.set(it));

    is_ready.set(desk.is_swept & combiner.is_swept & merger.is_swept);
    let events = Events { report: desk.report, free_slots, passes: merger.passes };
    let (orders, read_data) = registers::reduce_registers(sizes, capacity, csr, is_ready, events);
    seats.set(orders.seats);
    commands.set(orders.commands);

    let claims = vec![finish_claims, fetcher.claims, sender.claims];
    let (claims, answers) = asking::reduce_claims(groups, claims, verdicts);
    let askers = [for_intake, for_fetcher, for_sender];
    askers.into_iter().zip(answers).for_each(|(asker, answers)| asker.set(answers));
    let writes = packet::merge([reader.writes, merger.writes, desk.endings]);
    // With so few slots, and none coming back, the stuck groups leave the others next to nothing.
    let is_blocked = (free_slots.lt(capacity.slots / 8) & !freed.valid).delayed();
    (HverbOut::new(claims, writes).blocked_when(is_blocked), read_data)
}
