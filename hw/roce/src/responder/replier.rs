//! Makes packets of the sequencer's replies, in order.

use dpu_abi::sizes::Sizes;
use dpu_abi::sram::SramReadSig;
use dpu_abi::wire::Opcode;
use hdl_gen::packet::{BeatSig, Packets, whole_beats};
use hdl_gen::prelude::*;

use super::ReplySig;
use super::executor::Progress;
use super::history::{SavedSig, SearchSig, atomic_history};
use crate::packetize::{EXTENSION_BITS, OutgoingSig};
use crate::schedule::IN_FLIGHT;

/// The beats of READ data that may wait for the port before QPs lose their turns: enough to hide
/// the SRAM's latency, and few enough that an ACK does not wait long.
const BACKLOG_BEATS: usize = 96;

#[derive(Interface)]
pub struct Replier {
    pub packets: Packets<OutgoingSig>,
    pub reads: Stream<SramReadSig>,
    pub can_ack: Bool,
    pub can_send_data: Bool,
    /// Replies from before the latest close have yet to leave.
    pub is_draining: Bool,
}

/// An ACK has a latency of 3. READ data and atomic results wait for the actions that were ordered
/// before them, and then move at one beat a cycle.
#[module]
pub fn replier(
    sizes: &Sizes,
    replies: Flow<ReplySig>,
    progress: Progress,
    results: Flow<SavedSig>,
    read_data: Packets<()>,
    closes: Bool,
    addressed: Bool,
) -> Replier {
    let kinds = replies.map(|reply| {
        let [is_ack, is_atomic] =
            [Opcode::Acknowledge, Opcode::AtomicAcknowledge].map(|it| reply.opcode.eq(it));
        (reply, progress.ordered, is_ack, is_atomic, reply.length.any())
    });
    let (waiting, can_ack) = kinds.queue_with_slack(32, IN_FLIGHT);
    let (reply, ordered, is_ack, is_atomic, has_data) = waiting.payload;

    // An old stamp can look like a future one after the counts wrap. That only delays its reply.
    let is_settled = reg(false);
    let has_caught_up = (progress.done - ordered).lt(u16::MAX - 255);
    is_settled.set(waiting.valid & !waiting.ready & (is_settled | has_caught_up));
    let search = SearchSig { latest: reply.latest, saved: reply.saved, psn: reply.psn };
    let search = Flow::new(is_settled & is_atomic, search);
    let (is_over, is_found, old_value) =
        atomic_history(sizes.queue_pairs as usize, results, search, waiting.fire());

    // An atomic too old to be remembered gets no answer.
    let due = waiting.pass_when(is_ack | is_atomic.select(is_over, is_settled));
    let is_forgotten = due.fire() & is_atomic & !is_found;
    let (heads, reads) = due.filter(!is_atomic | is_found).fork();
    let reads = reads
        .filter(has_data)
        .with(SramReadSig { address: reply.address, length: reply.length })
        .cut();
    // Two spare places let the next reads start while a packet leaves.
    let heads = heads.with((outgoing(reply, old_value), has_data)).cut();

    let (head, has_data) = heads.payload;
    let beat = BeatSig {
        head,
        data: has_data.select(read_data.payload.data, 0),
        bytes: has_data.select(read_data.payload.bytes, 0),
        last: !has_data | read_data.payload.last,
    };
    let packets = Stream::new(heads.valid & (read_data.valid | !has_data), beat);
    read_data.ready.set(packets.fire() & has_data);
    heads.ready.set(packets.fire() & beat.last);

    let backlog = reg(uint(12, 0));
    let added = replies.valid.select(whole_beats(replies.payload.length).widen(12), 0);
    backlog.set((backlog + added).decrement_if((packets.fire() & beat.bytes.top_bit()).delayed()));

    let (unsent, before_close) = (reg(0_u8), reg(0_u8));
    let gone = addressed.pack().widen(8) + is_forgotten.delayed().pack().widen(8);
    unsent.set(unsent.increment_if(replies.valid) - gone);
    before_close.set(closes.select(unsent, before_close).max(gone) - gone);

    let can_send_data = (can_ack & backlog.lt(BACKLOG_BEATS)).delayed();
    Replier { packets, reads, can_ack, can_send_data, is_draining: before_close.any().delayed() }
}

fn outgoing(reply: ReplySig, old_value: UInt) -> OutgoingSig {
    OutgoingSig {
        qp: reply.latest.qp,
        opcode: reply.opcode,
        psn: reply.psn,
        wants_ack: false.constant(),
        extension: (reply.aeth, old_value).pack_big_endian().widen(EXTENSION_BITS),
        length: reply.length,
    }
}
