//! The RoCEv2 engine: 512 bits wide, with a UD receiver and an RC requester. This crate is internal.
//!
//! ```text
//! rx ─ admit ─ check ICRC ─ classify ─ buffer ─ unpack ─┬─ datagrams
//!                                                       ├─ responses ─ requester ─ READ data
//!                                                       └─ ARP, ping       │  └─── work
//!                                                             │            │
//! tx ─────────────────── insert ICRC ─────── merge ─────── answer ─────────┘
//! ```

// A `let` before a return names the value.
#![allow(clippy::let_and_return)]

mod answer;
mod checksum;
pub mod icrc;
mod receive;
mod registers;
mod requester;

use dpu_abi::counters::Counter;
use dpu_abi::engine::{DatagramSig, ReadDataSig, RetiredSig, WorkSig};
use dpu_abi::sizes::Sizes;
use hdl_gen::packet::{self, Packets};
use hdl_gen::prelude::*;
use hdl_gen::regmap::CsrBusSig;

use crate::registers::{Report, roce_registers};

/// Events to count, each naming its counter.
type Tally = Flow<Enum<Counter>>;

/// What the engine gives the rest of the node.
#[derive(Interface)]
pub struct RoceOut {
    pub tx: Packets<()>,
    pub datagrams: Packets<DatagramSig>,
    pub read_data: Packets<ReadDataSig>,
    pub retired: Stream<RetiredSig>,
    /// Valid two cycles after a read.
    pub csr_data: UInt,
}

/// The engine. `now` is the time base, in ticks.
///
/// It takes a beat from `rx` in every cycle, and drops whole frames if it has no room for them.
#[module]
pub fn roce(
    sizes: &Sizes,
    rx: Packets<()>,
    work: Packets<WorkSig>,
    now: UInt,
    csr: CsrBusSig,
) -> RoceOut {
    let report = wire_like(Report::idle());
    let settings = roce_registers(csr, report);
    let network = settings.network;

    let arrived = frames_of(&rx, Counter::RxFrames);
    let received = receive::receiver(sizes, rx, network, settings.datagram_qp);
    let (answers, answered) = answer::answerer(received.questions, network);
    let requester = requester::requester(
        sizes,
        work,
        received.responses,
        received.response_payloads,
        settings.qp_commands,
        network,
        now,
    );
    let frames = packet::merge([requester.frames, answers]).cut();
    let tx = icrc::insert_icrc(frames).cut();

    let [overflowed, classified] = received.tallies;
    let [responded, recovered, failed] = requester.tallies;
    let sent = frames_of(&tx, Counter::TxFrames);
    report.set(Report {
        qp_status: requester.qp_status,
        next_deadline: requester.next_deadline,
        tallies: [arrived, sent, overflowed, classified, answered, responded, recovered, failed],
    });
    RoceOut {
        tx,
        datagrams: received.datagrams,
        read_data: requester.read_data,
        retired: requester.retired,
        csr_data: settings.read_data,
    }
}

fn frames_of(frames: &Packets<()>, counter: Counter) -> Tally {
    Flow::new(frames.fire() & frames.payload.last, counter.constant())
}
