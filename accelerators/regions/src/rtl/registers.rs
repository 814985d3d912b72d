//! The registers of `regions`.

use dpu_abi::time::{Waiting, WaitingSig};
use dpu_regions_host::abi::{
    self, BindingSig, Capacity, ClearingSig, EntrySig, PathCommandSig, SeatSig,
};
use hdl_gen::prelude::*;
use hdl_gen::regmap::{CsrBusSig, RegMap};

/// The answer to a command, in the cycle in which it `is_given`.
#[derive(Bundle, Clone, Copy)]
pub struct Answer {
    pub is_given: bool,
    pub value: bool,
}

/// What is counted.
#[derive(Bundle, Clone, Copy)]
pub struct Events {
    pub verb: bool,
    pub refusal: bool,
    pub notification: bool,
}

/// What the blocks tell the agent.
#[derive(Bundle, Clone, Copy)]
pub struct Report {
    pub retired: Answer,
    pub path: Answer,
    pub is_expecting: bool,
    pub has_cleared: bool,
    pub waiting: u16,
    pub events: Events,
    /// Whether the tables have been cleared since reset.
    pub is_ready: bool,
}

/// What the agent has ordered.
#[derive(Interface)]
pub struct Commands {
    pub seats: Flow<SeatSig>,
    pub entries: Flow<EntrySig>,
    pub expected: Flow<BindingSig>,
    pub retirements: Stream<UInt>,
    pub paths: Stream<PathCommandSig>,
    pub clearings: Stream<ClearingSig>,
}

#[module]
pub fn regions_registers(
    capacity: &Capacity,
    csr: CsrBusSig,
    report: ReportSig,
    now: UInt,
) -> (Commands, UInt) {
    let map = RegMap::new(csr);
    map.ro(abi::CAPACITY, *capacity);
    let waiting = WaitingSig { deadline: Waiting::no_deadline(now), requests: report.waiting };
    map.ro(abi::WAITING, waiting.sample(true.constant()));
    map.ro(abi::IS_EXPECTING, report.is_expecting);
    map.count(abi::VERBS, report.events.verb);
    map.count(abi::REFUSALS, report.events.refusal);
    map.count(abi::NOTIFICATIONS, report.events.notification);

    let (retirements, answer) = map.command(abi::RETIRE);
    answer.set(Flow::new(report.retired.is_given, report.retired.value));
    let (paths, answer) = map.command(abi::PATH);
    answer.set(Flow::new(report.path.is_given, report.path.value));
    let (clearings, answer) = map.command(abi::CLEAR);
    answer.set(Flow::new(report.has_cleared, ()));

    let is_ready = report.is_ready.delayed();
    let seats = setting(map.command(abi::SEAT), is_ready);
    let expected = setting(map.command(abi::EXPECT), is_ready);
    let entries = setting(map.command(abi::REGION), is_ready);
    let commands = Commands { seats, entries, expected, retirements, paths, clearings };
    (commands, map.finish())
}

/// A command that is done as soon as it is taken. Its arguments stay for as long as it is pending.
#[named]
fn setting<T: Signal>((commands, answer): (Stream<T>, Flow<()>), is_ready: Bool) -> Flow<T> {
    let (is_given, arguments) = commands.accept_when(is_ready);
    let settings = Flow::new(is_given.delayed(), arguments);
    answer.set(settings.map(|_| ()));
    settings
}
