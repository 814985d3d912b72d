//! The reducer's registers.

use dpu_abi::sizes::Sizes;
use dpu_reduce_host::abi::{
    CAPACITY, COLLECTIVES, Capacity, FAILURES, FREE_SLOTS, GROUP, GroupCommandSig, PASSED_PAIRS,
    SEAT, SeatSig, WAITING,
};
use hdl_gen::prelude::*;
use hdl_gen::regmap::{CsrBusSig, RegMap};

use crate::rtl::desk::Report;

/// What the agent has ordered. Every number is in range.
#[derive(Interface)]
pub struct Orders {
    pub seats: Flow<SeatSig>,
    pub commands: Stream<GroupCommandSig>,
}

/// What the registers show.
#[derive(Clone, Copy, Signal)]
pub struct Events {
    pub report: Report,
    pub free_slots: UInt,
    pub passes: Bool,
}

/// Commands wait until the tables are ready.
#[module]
pub fn reduce_registers(
    sizes: &Sizes,
    capacity: &Capacity,
    csr: CsrBusSig,
    is_ready: Bool,
    events: Events,
) -> (Orders, UInt) {
    let (map, Report { answers, outcomes, waiting }) = (RegMap::new(csr), events.report);
    let is_unknown = |group: UInt| group.ge(capacity.groups);
    map.ro(CAPACITY, *capacity);
    map.ro(FREE_SLOTS, events.free_slots.widen(32));
    map.ro(WAITING, waiting);

    let (commands, answer) = map.command(SEAT);
    let (is_given, seat) = commands.accept_when(is_ready);
    let is_refused = is_unknown(seat.group) | seat.connection.widen(32).ge(sizes.queue_pairs);
    answer.set(Flow::new(is_given, is_refused));
    let seats = Flow::new(is_given & !is_refused, seat).stage();

    let (commands, answer) = map.command(GROUP);
    let is_refused = is_unknown(commands.payload.group);
    let refuses = commands.fire() & is_refused;
    answer.set(Flow::new(refuses | answers.valid, refuses | answers.payload));
    let commands = commands.filter(!is_refused).cut();

    map.count(COLLECTIVES, outcomes.valid & !outcomes.payload);
    map.count(FAILURES, outcomes.valid & outcomes.payload);
    map.count(PASSED_PAIRS, events.passes);
    let (orders, read_data) = (Orders { seats, commands }, map.finish());
    (orders, read_data)
}
