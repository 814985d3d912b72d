//! The check at the end of a run.

use dpu_abi::counters::Counter;
use dpu_abi::registers::{BUSY_SLOTS, FREE_PAGES, NEXT_DEADLINE, free_inbox_pages, inbox_pages};
use dpu_driver::Registers;
use hdl_gen::Variants;
use hdl_gen::regmap::Ro;

use super::{Report, Result, World, WorldError};

impl World {
    /// Lets the drivers give back what had to wait until the last requests had ended.
    pub(super) fn tidy(&mut self) -> Result<()> {
        self.with_agent(|agent| agent.each_driver(|it, window| it.tidy(window)))?;
        self.settle()
    }

    /// Closes the clients of a world that has settled, and lists all that is amiss.
    pub(super) fn audit(&mut self) -> Result<Report> {
        let report = self.report()?;
        let (busy_slots, free_pages, deadline) = self.with_agent(|agent| {
            let bus = agent.bus_mut();
            Ok((bus.get(BUSY_SLOTS)?, bus.get(FREE_PAGES)?, bus.get(NEXT_DEADLINE)?))
        })?;
        let standing_handles = self.with_agent(|agent| {
            let bound: Vec<_> = agent.bound_queue_pairs().collect();
            bound.into_iter().map(|it| agent.has_standing_handle(it).map(u64::from)).sum()
        })?;
        let inboxes = self.agent.accelerators().len() as u32;
        let mut of_all_inboxes = |register: fn(u32) -> Ro<u32>| {
            self.with_agent(|agent| {
                (0..inboxes).map(|it| Ok(u64::from(agent.bus_mut().get(register(it))?))).sum()
            })
        };
        let (free_in_inboxes, in_inboxes) =
            (of_all_inboxes(free_inbox_pages)?, of_all_inboxes(inbox_pages)?);
        let leaks = self.with_agent(|agent| agent.each_driver(|it, window| it.leak(window)))?;
        let pages = self.agent.sizes().replay_pages;
        let bench = self.bench();
        bench.clients.close_all();

        let count = |counter: Counter| report.counters[&counter.snake_name()];
        let fates: u64 = Counter::frame_fates().map(count).sum();
        let (frames_in, frames_out) = (count(Counter::RxFrames), count(Counter::TxFrames));
        let expectations = [
            ("busy slots", busy_slots.into(), standing_handles),
            ("free pages", free_pages.into(), pages.into()),
            ("free inbox pages", free_in_inboxes, in_inboxes),
            ("running timers", deadline.armed.into(), 0),
            ("frames counted in", frames_in, bench.node.wire.frames_in),
            ("frames counted out", frames_out, bench.node.wire.frames_out),
            ("frames counted as used or dropped", fates, frames_in),
            ("malformed frames sent", report.network.tx_malformed, 0),
            ("RNICs that hold buffers", bench.clients.holding_buffers() as u64, 0),
        ];
        let unmet = expectations.into_iter().filter(|(_, found, wanted)| found != wanted);
        let unmet = unmet.map(|(what, found, wanted)| format!("{what}: {found}, not {wanted}"));
        let violations = report.network.rnics.violations.iter();
        let violations = violations.map(|(kind, count)| format!("RNICs saw {count} × {kind:?}"));
        let breach = bench.node.shell().and_then(|shell| shell.breach().or(bench.node.host.breach));
        let faults: Vec<_> = unmet
            .chain(leaks.into_iter().flatten())
            .chain(violations)
            .chain(breach.map(str::to_owned))
            .collect();
        if faults.is_empty() { Ok(report) } else { Err(WorldError::Unclean(faults)) }
    }
}
