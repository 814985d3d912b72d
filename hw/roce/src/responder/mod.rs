//! The responder: SEND, WRITE, READ and atomics on the shared SRAM, and datagrams for bound QPs.
//!
//! ```text
//! requests ─ ┌───────────┐ ─ actions ─ executor ─ SRAM writes, atomics, received
//! receives ─ │ sequencer │                 ┆ waits for
//!  regions ─ └───────────┘ ─ replies ── replier ─ SRAM reads, packets
//! ```
//!
//! The sequencer decides from headers alone, so an ACK does not wait for its payload to be stored.
//! READs and atomics do wait for every payload before them.

mod admission;
mod executor;
mod history;
mod queue_pair;
mod regions;
mod replier;
mod ring;
mod sequencer;
mod step;

use dpu_abi::engine::{ReceiveSig, Received, ReceivedSig};
use dpu_abi::registers::{QpCommandSig, RegionCommandSig};
use dpu_abi::sizes::Sizes;
use dpu_abi::sram::{SramReplies, SramRequests};
use dpu_abi::wire::{Aeth, Opcode};
use hdl_gen::packet::{Beat, Packets};
use hdl_gen::prelude::*;

use crate::Tally;
use crate::commands::is_closing;
use crate::congestion::PaceSig;
use crate::packetize::OutgoingSig;
use crate::receive::RequestSig;

type Psn = U<24>;
/// An address in the shared SRAM, and a length that can span all of it.
type Address = U<24>;
type Length = U<25>;

#[derive(Bundle, Clone, Copy)]
enum ActionKind {
    /// Drops the next payload.
    Discard,
    Store,
    CompareSwap,
    FetchAdd,
    /// Only reports a receive.
    Report,
}

/// What the executor does, in order.
#[derive(Bundle, Clone, Copy)]
struct Action {
    kind: ActionKind,
    address: Address,
    operand: u64,
    compare: u64,
    /// Where an atomic's result is saved, and under which PSN.
    saved_at: history::Place,
    psn: Psn,
    /// Whether it ends a receive.
    reports: bool,
    received: Received,
}

/// A packet for the replier to send.
#[derive(Bundle, Clone, Copy)]
struct Reply {
    opcode: Opcode,
    psn: Psn,
    aeth: Aeth,
    address: Address,
    length: u16,
    /// The QP, its latest saved atomic result, and how many it has.
    latest: history::Place,
    saved: U<5>,
}

/// Whether the queues behind the sequencer can take all that its pipeline may still produce.
#[derive(Bundle, Clone, Copy)]
struct Room {
    actions: bool,
    acks: bool,
    data: bool,
}

#[derive(Interface)]
pub struct ResponderIn {
    pub requests: Stream<RequestSig>,
    /// One packet for each SEND and WRITE among them.
    pub payloads: Packets<()>,
    pub receives: Stream<ReceiveSig>,
    pub commands: Stream<QpCommandSig>,
    pub regions: Flow<RegionCommandSig>,
    /// The QPs that the requester has put in error, and those whose turn it is to send.
    pub stops: Stream<UInt>,
    pub turns: Stream<UInt>,
    /// One of its packets has been given its peer's address.
    pub addressed: Bool,
    pub sram: SramReplies,
}

#[derive(Interface)]
pub struct Responder {
    pub packets: Packets<OutgoingSig>,
    pub received: Flow<ReceivedSig>,
    pub sram: SramRequests,
    pub paces: Flow<PaceSig>,
    /// The index of each QP that fails here.
    pub failures: Flow<UInt>,
    /// Answers each command with whether the QP still held work.
    pub holds_work: Flow<Bool>,
    pub tallies: [Tally; 2],
    /// A QP's index and the PSN that it expects, whenever that may have changed.
    pub expected_psns: Flow<(UInt, UInt)>,
}

/// An ACK leaves 9 cycles after its request's headers. It takes a request every three cycles on one
/// QP, and moves one beat a cycle in each direction.
#[module]
pub fn responder(sizes: &Sizes, asked: ResponderIn) -> Responder {
    let ResponderIn { requests, payloads, receives, commands, stops, turns, sram, .. } = asked;
    let room = back_edge::<Room>();
    let is_draining = back_edge::<bool>();
    let old_values = back_edge::<Stream<Beat<()>>>();
    let read_data = back_edge::<Stream<Beat<()>>>();

    let command = commands.payload;
    let sources = sequencer::Sources { requests, commands, stops, turns, receives };
    let decided = sequencer::sequencer(sizes, sources, asked.regions, room, is_draining);

    let executor = executor::executor(decided.actions, payloads, old_values.stream(), sram.written);
    let replier = replier::replier(
        sizes,
        decided.replies,
        executor.progress,
        executor.results,
        read_data.stream(),
        decided.closes,
        asked.addressed,
    );
    room.set(RoomSig {
        actions: executor.has_room,
        acks: replier.can_ack,
        data: replier.can_send_data,
    });
    let is_closing = is_closing(sizes.queue_pairs as usize, command, decided.holds_work);
    is_draining.set(replier.is_draining & is_closing);

    // The two share the SRAM's read port, which answers in order.
    let asks = [(executor.reads, true), (replier.reads, false)];
    let (reads, askers) =
        priority(asks.map(|(reads, is_atomic)| reads.map(|read| (read, is_atomic.constant()))))
            .skid()
            .fork();
    let answers = sram.data.skid().with_heads(askers.map(|(_, is_atomic)| is_atomic).queue(8));
    let is_atomic = answers.payload.head;
    let (for_executor, for_replier) = answers.map_head(|_| ()).split(is_atomic);
    old_values.set(for_executor);
    read_data.set(for_replier.cut());

    Responder {
        packets: replier.packets,
        received: executor.received,
        sram: SramRequests { reads: reads.map(|(read, _)| read), writes: executor.writes },
        paces: decided.paces,
        failures: decided.failures,
        holds_work: decided.holds_work,
        tallies: decided.tallies,
        expected_psns: decided.expected_psns,
    }
}
