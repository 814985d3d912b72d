//! The engine's registers and counters.

use dpu_abi::counters::Counter;
use dpu_abi::registers::{
    DATAGRAM_QP, DatagramQpSig, Deadline, DeadlineSig, NETWORK, NEXT_DEADLINE, NetworkSig,
    QUEUE_PAIR, QpCommandSig, QpStatus, QpStatusSig,
};
use hdl_gen::prelude::*;
use hdl_gen::regmap::{CsrBusSig, RegMap};

use crate::Tally;

/// What software has set.
#[derive(Interface)]
pub struct Settings {
    pub network: NetworkSig,
    pub datagram_qp: DatagramQpSig,
    /// Each command's payload stays until its status has been reported.
    pub qp_commands: Stream<QpCommandSig>,
    pub read_data: UInt,
}

/// What software can see.
#[derive(Clone, Copy, Signal)]
pub struct Report {
    pub qp_status: Flow<QpStatusSig>,
    pub next_deadline: DeadlineSig,
    /// No two name the same counter in one cycle.
    pub tallies: [Tally; 8],
}

impl Report {
    pub fn idle() -> Self {
        Self {
            qp_status: Flow::new(bool::zeros(), QpStatus::zeros()),
            next_deadline: Deadline::zeros(),
            tallies: [Flow::new(bool::zeros(), Counter::zeros()); 8],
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

    let tallies = report.tallies.map(Flow::stage);
    for &counter in Counter::ALL.iter().filter(|&&counter| counter < Counter::Requests) {
        let happened = any(tallies.map(|tally| tally.valid & tally.payload.eq(counter)));
        map.count(counter.register(), happened);
    }
    Settings { network, datagram_qp, qp_commands, read_data: map.finish() }
}
