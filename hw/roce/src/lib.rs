//! The RoCEv2 engine, 512 bits wide. This crate is internal.
//!
//! ```text
//!        ┌─► receiver ─┬─ datagrams ──────────────────────────────► gate
//!        │             ├─ responses ─► requester ◄─► work, READ data
//! wire ⇄ edge ⇄ host   ├─ requests ──► responder ◄─► shared SRAM, receives
//!        ▲             ├─ marks, CNPs ► congestion: gives both their turns to send
//!        │             ├─ CM's MADs ─► mailbox ⇄ registers ──────┐
//!        │             └─ ARP, ping ─► answerer ─────────────────┤
//!        └── insert ICRC ◄─ packetizer ◄─ packets of all three   │
//!                    ▲───────────────────────────────────────────┘
//! ```

// A `let` before a return names the value.
#![allow(clippy::let_and_return)]

mod answer;
mod atomics;
mod checksum;
mod commands;
pub mod congestion;
pub mod edge;
pub mod icrc;
mod mailbox;
mod packetize;
mod probes;
mod receive;
mod registers;
mod requester;
mod responder;
mod schedule;

use dpu_abi::counters::Counter;
use dpu_abi::engine::{
    Datagrams, LivenessSig, ReadDataSig, ReceiveSig, ReceivedSig, RetiredSig, WorkSig,
};
use dpu_abi::registers::QpStatus;
use dpu_abi::rmt::{Destination, OriginSig};
use dpu_abi::sizes::Sizes;
use dpu_abi::sram::{SramReplies, SramRequests};
use hdl_gen::packet::{self, Beat, Packets};
use hdl_gen::prelude::*;
use hdl_gen::regmap::CsrBusSig;

use crate::commands::{both_halves, query_before_open};
use crate::packetize::OutgoingSig;
pub use crate::probes::Probes;
use crate::receive::Sorted;
use crate::registers::{Report, Settings, roce_registers};
use crate::requester::{RequesterIn, requester};
use crate::responder::{ResponderIn, responder};

/// Events to count, each naming its counter.
pub type Tally = Flow<Enum<Counter>>;

/// What the engine takes from the rest of the node.
#[derive(Interface)]
pub struct RoceIn {
    pub rx: Packets<Enum<Destination>>,
    /// Whether a frame of `rx` can be for the wire.
    pub turns_back: bool,
    /// A bit for each accelerator whose READs and WRITEs may overtake each other, on stripes.
    pub unordered_ports: u32,
    /// Whether some READs of `work` are atomics.
    pub makes_atomics: bool,
    /// Whether a frame ends at the port in this cycle: one that arrives, and one that leaves.
    pub port_frames: [Bool; 2],
    pub from_host: Packets<()>,
    pub work: Packets<WorkSig>,
    pub receives: Stream<ReceiveSig>,
    /// The silent QPs whose room others need: see [`Liveness`](dpu_abi::engine::Liveness).
    pub urges: Stream<UInt>,
    pub sram: SramReplies,
    /// The time base, in ticks.
    pub now: UInt,
}

/// What it gives.
#[derive(Interface)]
pub struct RoceOut {
    pub tx: Packets<OriginSig>,
    pub to_host: Packets<()>,
    pub datagrams: Datagrams,
    pub read_data: Packets<ReadDataSig>,
    pub retired: Stream<RetiredSig>,
    pub received: Flow<ReceivedSig>,
    /// With its QP's index.
    pub liveness: Flow<(UInt, LivenessSig)>,
    pub sram: SramRequests,
    pub probes: Probes,
    /// Valid three cycles after a read.
    pub csr_data: UInt,
}

/// The engine. It takes a beat from `rx` in every cycle, and drops whole frames if it has no room
/// for them.
#[module]
pub fn roce(sizes: &Sizes, node: RoceIn, csr: CsrBusSig) -> RoceOut {
    let RoceIn { rx, turns_back, port_frames, from_host, work, receives, urges, sram, now, .. } =
        node;
    let queue_pairs = sizes.queue_pairs as usize;
    let report = wire_like(Report::idle());
    let sealed = back_edge::<Stream<Beat<()>>>();
    let status = back_edge::<Flow<QpStatus>>();
    let requester_turns = back_edge::<Stream<u16>>();
    let responder_turns = back_edge::<Stream<u16>>();
    let request_addressed = back_edge::<bool>();
    let reply_addressed = back_edge::<bool>();
    let limits = back_edge::<Flow<congestion::Limit>>();
    let lends_queue_pairs = back_edge::<bool>();
    let refusals = Flow::feedback_like(uint(index_width(queue_pairs), 0));

    let settings = roce_registers(csr, report);
    let Settings { network, class, .. } = settings;
    let edge = edge::edge(rx, from_host, sealed.stream(), network, class, turns_back);
    let Sorted { headers, payloads, datagrams, tallies: [overflowed, classified] } =
        receive::receiver(
            sizes,
            node.makes_atomics,
            edge.to_engine,
            network,
            settings.datagram_qp,
            lends_queue_pairs,
        );
    let mailbox = mailbox::agent_mailbox(payloads.mail, csr);
    lends_queue_pairs.set(mailbox.lends_queue_pairs);
    let (answers, answered) = answer::answerer(payloads.questions, network);

    // The two halves of a QP take the same commands, and each stops when the other fails.
    let (commands, qp_status) = query_before_open(settings.qp_commands, status);
    let (requester_commands, responder_commands) = commands.fork();
    let asked = RequesterIn {
        work,
        responses: headers.responses,
        payloads: payloads.responses,
        commands: requester_commands,
        stops: refusals.queue(queue_pairs),
        turns: requester_turns.stream(),
        urges,
        limits,
        addressed: request_addressed,
        stripes_commands: settings.stripes_commands,
        is_congested: headers.notices.valid,
    };
    let requester = requester(sizes, node.unordered_ports, node.makes_atomics, asked, now);
    let asked = ResponderIn {
        requests: headers.requests,
        payloads: payloads.requests,
        receives,
        commands: responder_commands,
        regions: settings.regions,
        stops: requester.failures.queue(queue_pairs),
        turns: responder_turns.stream(),
        addressed: reply_addressed,
        sram,
    };
    let responder = responder(sizes, asked);
    refusals.set(responder.failures);
    status.set(both_halves(requester.qp_status, responder.holds_work).stage());

    let paces = [requester.paces, responder.paces];
    let congestion =
        congestion::congestion(sizes, requester.opened, headers.notices, paces, now, csr);
    let [for_requester, for_responder] = congestion.turns;
    limits.set(congestion.limits);
    requester_turns.set(for_requester);
    responder_turns.set(for_responder);

    let cnps = congestion.cnps.map(packetize::notification);
    let (packets, [replied, requested, _]) = merge([responder.packets, requester.packets, cnps]);
    (reply_addressed, request_addressed).set((replied, requested));
    let frames =
        packetize::packetizer(sizes, node.makes_atomics, packets, requester.opened, network, class);
    sealed.set(icrc::insert_icrc(packet::merge([frames, answers, mailbox.sent]).skid()));

    let ([forwarded, from_host], [executed, refused]) = (edge.tallies, responder.tallies);
    let [responded, recovered, failed, striped] = requester.tallies;
    let arrived = Flow::new(port_frames[0], Counter::RxFrames.constant());
    let sent = Flow::new(port_frames[1], Counter::TxFrames.constant());
    let mailed = mailbox.tally;
    report.set(Report {
        qp_status,
        are_stripes_in_use: requester.are_stripes_in_use,
        next_deadline: requester.next_deadline,
        tallies: [
            arrived, sent, forwarded, from_host, overflowed, classified, answered, responded,
            recovered, failed, executed, refused, mailed, striped,
        ],
    });
    RoceOut {
        tx: edge.tx,
        to_host: edge.to_host,
        datagrams,
        read_data: requester.read_data,
        retired: requester.retired,
        received: responder.received,
        liveness: requester.liveness,
        sram: responder.sram,
        probes: Probes {
            requester: requester.probes,
            expected_psns: responder.expected_psns,
            errors: probes::errors_among(&report.tallies),
        },
        csr_data: (settings.read_data | congestion.read_data | mailbox.read_data)
            .sample(true.constant()),
    }
}

/// Merges packets for the packetizer, and tells each sender as one of its own has passed. Until then
/// its QP must not be opened again, or the packet would go to the next peer.
#[named]
fn merge(senders: [Packets<OutgoingSig>; 3]) -> (Packets<OutgoingSig>, [Bool; 3]) {
    let signed =
        senders.into_iter().zip(0..).map(|(it, at)| it.map_head(|head| (head, uint(2, at))));
    let merged = packet::merge(signed).skid();
    let (ends, sender) = (merged.ends(), merged.payload.head.1);
    let passed = [0_usize, 1, 2].map(|index| (ends & sender.eq(index)).delayed());
    (merged.map_head(|(head, _)| head), passed)
}
