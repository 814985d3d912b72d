//! The registers of `programs`.

use dpu_programs_host::abi::{self, Capacity, InstructionSig, SeatSig, StoreSig, TagSig};
use hdl_gen::prelude::*;
use hdl_gen::regmap::{CsrBusSig, RegMap};

/// What the blocks tell the agent.
#[derive(Bundle, Clone, Copy)]
pub struct Report {
    pub busy_threads: u16,
    pub starts: bool,
    pub steps: bool,
    pub fails: bool,
    /// Whether the tables have been cleared since reset.
    pub is_ready: bool,
}

/// What the agent has ordered.
#[derive(Interface)]
pub struct Commands {
    pub seats: Flow<SeatSig>,
    /// Words of the program store, after their addresses.
    pub code: Flow<(UInt, TagSig, InstructionSig)>,
}

#[module]
pub fn programs_registers(
    capacity: &Capacity,
    csr: CsrBusSig,
    report: ReportSig,
) -> (Commands, UInt) {
    let map = RegMap::new(csr);
    map.ro(abi::CAPACITY, *capacity);
    map.ro(abi::BUSY_THREADS, report.busy_threads.widen(32));
    map.count(abi::RUNS, report.starts);
    map.count(abi::STEPS, report.steps);
    map.count(abi::FAULTS, report.fails);

    let (seats, answer) = map.command(abi::SEAT);
    let seats = seats.pass_when(report.is_ready.delayed()).into_flow();
    answer.set(seats.map(|_| ()));

    let (stores, answer) = map.command(abi::STORE);
    let StoreSig { first, last, tag, instruction } = stores.payload;
    let (words, done, is_last) = stores.repeat(1 << 16, |done| (first + done).eq(last));
    let words = words.into_flow();
    answer.set(words.filter(is_last).map(|_| ()));
    let code = words.map(|_| (first + done, tag, instruction)).stage();
    (Commands { seats, code }, map.finish())
}
