//! The engine's registers and counters.

use dpu_abi::counters::Counter;
use dpu_abi::registers::{
    DATAGRAM_QP, DatagramQpSig, Deadline, DeadlineSig, NETWORK, NEXT_DEADLINE, NetworkSig,
    QUEUE_PAIR, QpCommandSig, QpStatus, QpStatusSig, REGION, RegionCommandSig, SET_STRIPES,
    StripesCommandSig, TRAFFIC_CLASS, TrafficClassSig,
};
use hdl_gen::prelude::*;
use hdl_gen::regmap::{CsrBusSig, RegMap};

use crate::Tally;

/// The sources of events to count.
const TALLIES: usize = 14;
/// More would put too many loads on the decoding of their addresses.
const BANK_COUNTERS: usize = 24;
/// The counters that two of them can raise in one cycle.
const SHARED: [Counter; 5] = [
    Counter::RxOverflows,
    Counter::RxChecksumErrors,
    Counter::RxQpErrors,
    Counter::RxQkeyErrors,
    Counter::QpFailures,
];
/// The counters that congestion control and the match-action pipeline keep for themselves.
const NOT_HERE: [Counter; 10] = [
    Counter::EcnMarks,
    Counter::TxCnps,
    Counter::RateCuts,
    Counter::RxProgramDrops,
    Counter::RxPipelineDrops,
    Counter::TxProgramDrops,
    Counter::TxPipelineDrops,
    Counter::PipelineOverflows,
    Counter::RxHeldDrops,
    Counter::TxHeldDrops,
];

/// What software has set.
#[derive(Interface)]
pub struct Settings {
    pub network: NetworkSig,
    pub class: TrafficClassSig,
    pub regions: Flow<RegionCommandSig>,
    pub datagram_qp: DatagramQpSig,
    /// Each command's payload stays until its status has been reported.
    pub qp_commands: Stream<QpCommandSig>,
    pub stripes_commands: Flow<StripesCommandSig>,
    pub read_data: UInt,
}

/// What software can see.
#[derive(Clone, Copy, Signal)]
pub struct Report {
    pub qp_status: Flow<QpStatusSig>,
    pub are_stripes_in_use: Flow<Bool>,
    pub next_deadline: DeadlineSig,
    pub tallies: [Tally; TALLIES],
}

impl Report {
    pub fn idle() -> Self {
        Self {
            qp_status: Flow::new(bool::zeros(), QpStatus::zeros()),
            are_stripes_in_use: Flow::new(bool::zeros(), bool::zeros()),
            next_deadline: Deadline::zeros(),
            tallies: [Flow::new(bool::zeros(), Counter::zeros()); TALLIES],
        }
    }
}

/// A write takes effect, and read data appears, after two cycles.
#[module]
pub fn roce_registers(csr: CsrBusSig, report: Report) -> Settings {
    let map = RegMap::new(csr);
    let (network, datagram_qp) = (map.rw(NETWORK), map.rw(DATAGRAM_QP));
    let (qp_commands, qp_status) = map.command(QUEUE_PAIR);
    qp_status.set(report.qp_status.stage());
    map.ro(NEXT_DEADLINE, report.next_deadline);

    let (stripes_commands, are_stripes_in_use) = map.command(SET_STRIPES);
    let stripes_commands = stripes_commands.into_flow();
    are_stripes_in_use.set(report.are_stripes_in_use);

    let (regions, region_is_set) = map.command(REGION);
    let (class, regions) = (map.rw(TRAFFIC_CLASS), regions.into_flow());
    region_is_set.set(regions.map(|_| ()));

    // A bit for each counter. Whole words simulate far faster than a comparison for each.
    let (mut once, mut twice) = (u64::zeros(), u64::zeros());
    for tally in report.tallies.map(Flow::stage) {
        let raised = tally.valid.pack().widen(64) << tally.payload.pack();
        (once, twice) = (once | raised, twice | (once & raised));
    }
    let is_here = |counter: &Counter| *counter < Counter::Requests && !NOT_HERE.contains(counter);
    let counters = Vec::from_iter(Counter::ALL.iter().copied().filter(is_here));
    let banks = counters.chunks(BANK_COUNTERS).map(|bank| counter_bank(bank, csr, once, twice));
    let read_data = banks.fold(map.finish(), |data, bank| data | bank);
    Settings { network, class, regions, datagram_qp, qp_commands, stripes_commands, read_data }
}

/// Some of the counters. `once` and `twice` have a bit for each of all. Gives their read data.
#[module]
fn counter_bank(counters: &[Counter], csr: CsrBusSig, once: UInt, twice: UInt) -> UInt {
    let map = RegMap::new(csr);
    for &counter in counters {
        let (once, twice) = (once.bit(counter as usize), twice.bit(counter as usize));
        if SHARED.contains(&counter) {
            map.count_by(counter.register(), twice.select(2, once.pack().widen(2)));
        } else {
            map.count(counter.register(), once);
        }
    }
    map.finish()
}
