//! The hardware of `programs`.
//!
//! ```text
//!                  ┌──────────── turns ◄───────────┐
//!                  ▼                               │
//! requests ─► launcher ─► core ─► stops ─► desk ───┴─► jobs ─► errands ⇄ regions, HVerb
//!                  │       ⇅                ▲                   │  ⇅
//!                  └───► scratch            └───── done ◄───────┘ scratch
//! ```
//!
//! Each request runs in a *thread*, which has its registers in the core and its memory in the scratch.
//! A thread that calls a helper leaves the core, and the desk sends it back.

mod alu;
mod core;
mod desk;
mod divider;
mod errands;
mod launcher;
mod messages;
mod registers;
mod scratch;

use dpu_abi::hverb::{HverbIn, HverbOut};
use dpu_abi::regions::{RegionReplies, RegionRequests};
use dpu_abi::sizes::Sizes;
use dpu_programs_host::abi::Capacity;
use hdl_gen::prelude::*;
use hdl_gen::regmap::CsrBusSig;

use self::desk::DeskIn;
use self::errands::ErrandsIn;
use self::messages::{Done, Release, Turn};
use self::registers::{Report, ReportSig};

/// Their memories are one row of UltraRAMs.
pub const MAX_THREADS: usize = 256;

/// Runs an instruction in every cycle, and starts a request in 16.
#[module]
pub fn processor(
    sizes: &Sizes,
    capacity: &Capacity,
    hverb: HverbIn,
    csr: CsrBusSig,
) -> (HverbOut, UInt) {
    let HverbIn { requests, verdicts, regions, .. } = hverb.ignorable();
    let threads = capacity.threads as usize;
    let report = back_edge::<Report>();
    let (commands, read_data) = registers::programs_registers(capacity, csr, report);
    let releases = back_edge::<Flow<Release>>();
    let launcher = launcher::launcher(sizes, threads, requests, commands.seats, releases);

    let (turns, loaded) = (back_edge::<Stream<Turn>>(), back_edge::<u64>());
    let is_scratch_wanted = back_edge::<bool>();
    let core =
        core::barrel_core(capacity, commands.code, turns.stream(), loaded, is_scratch_wanted);

    let dones = back_edge::<Stream<Done>>();
    let heard = DeskIn { contexts: launcher.contexts, stops: core.stops, dones: dones.stream() };
    let desk = desk::helper_desk(threads, heard);

    let (rows, connect_rows) = Stream::feedback_like(scratch::row_shape());
    let regions = regions.unwrap_or_else(RegionReplies::idle);
    let heard = ErrandsIn { jobs: desk.jobs, endings: desk.endings, verdicts, regions, rows };
    let errands = errands::errands(threads, heard);
    releases.set(errands.releases);

    let fills = round_robin([launcher.fills, errands.fills]).skid();
    let scratch = scratch::scratch(threads, core.loads, core.stores, fills, errands.fetches);
    loaded.set(scratch.loaded);
    is_scratch_wanted.set(scratch.is_wanted);
    connect_rows.connect(scratch.rows);
    // What has been written there is followed up only now, so that no load or store can overtake it.
    turns.set(round_robin([desk.turns, scratch.starts.queue_through(threads)]).skid());
    let labels = errands::labels(threads);
    dones.set(round_robin([scratch.dones, errands.dones].map(|it| it.queue_through(labels))));

    report.set(ReportSig {
        busy_threads: launcher.busy_threads.widen(16),
        starts: launcher.contexts.valid,
        steps: core.steps,
        fails: desk.fails,
        is_ready: launcher.is_ready & desk.is_ready,
    });
    let regions = RegionRequests {
        verbs: errands.verbs,
        payloads: errands.payloads,
        is_blocked: launcher.is_blocked,
    };
    let verbs = HverbOut::new(errands.claims, errands.writes).with_regions(regions);
    (verbs.with_recalls(launcher.recalls), read_data)
}
