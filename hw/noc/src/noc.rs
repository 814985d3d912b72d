//! The NoC's top level.

use dpu_abi::counters::Counter;
use dpu_abi::engine::{
    LivenessSig, ReadDataSig, Receive, ReceiveSig, ReceivedSig, RetiredSig, Work, WorkSig,
};
use dpu_abi::hverb::{
    Buffer, Claim, Handle, HandleSig, HverbIn, HverbOut, RequestSig, Verdict, Write, Written,
};
use dpu_abi::registers::{
    CONNECTION, FREE_PAGES, free_inbox_pages, inbox_pages, sram_wanted, sram_window,
};
use dpu_abi::sizes::Sizes;
use dpu_abi::sram::{SramReplies, SramRequests};
use hdl_gen::packet::{self, Beat, BeatSig, Packets};
use hdl_gen::prelude::*;
use hdl_gen::regmap::{CsrBusSig, RegMap};

use crate::gate_messages::{AdmittedSig, RefusalSig};
use crate::inbox::{Inbox, address_segments};
use crate::ledger::{self, LedgerIn, ledger};
use crate::lobby::{Guest, lobby};
use crate::mover::{Order, mover};
use crate::outbox::outbox;
use crate::port::{claim_channel, write_channel};
use crate::receives::{Permit, receive_channel};
use crate::sharing::{Addressed, AddressedSig, ForPort, gather, merge, tally};
use crate::sram::sram_feedback;
use crate::window::{guard, usable};

/// What [`noc`] listens to.
#[derive(Interface)]
pub struct NocIn {
    pub admitted: Flow<AdmittedSig>,
    pub refused: Stream<RefusalSig>,
    /// For each accelerator, its requests. They pass straight to its port.
    pub requests: Vec<Packets<RequestSig>>,
    pub posts: Vec<HverbOut>,
    pub read_data: Packets<ReadDataSig>,
    pub retired: Stream<RetiredSig>,
    pub received: Flow<ReceivedSig>,
    pub liveness: Flow<(UInt, LivenessSig)>,
    /// One for each accelerator that wants a window, in their order.
    pub sram: Vec<SramReplies>,
}

/// What [`noc`] drives.
#[derive(Interface)]
pub struct NocOut {
    pub work: Packets<WorkSig>,
    pub receives: Stream<ReceiveSig>,
    /// The silent connections whose room others need.
    pub urges: Stream<UInt>,
    /// One for each of `posts`.
    pub ports: Vec<HverbIn>,
    /// One for each accelerator that wants a window, in their order.
    pub sram: Vec<SramRequests>,
    /// The slots of finished requests, for the gate.
    pub released: Flow<UInt>,
    /// The requests that the gate is to deliver again.
    pub repeats: Stream<AddressedSig<HandleSig>>,
    /// Whether the tables have been cleared since reset.
    pub ready: Bool,
    /// The register bus's read data.
    pub read_data: UInt,
}

/// An accelerator's posts, which [`noc`] can take before the accelerator exists, and the function
/// that connects the real ones.
#[track_caller]
pub fn posts_feedback() -> (HverbOut, impl FnOnce(HverbOut)) {
    let claims = back_edge::<Stream<Claim>>();
    let writes = back_edge::<Stream<Beat<Write>>>();
    let buffers = back_edge::<Stream<Buffer>>();
    let is_blocked = back_edge::<bool>();
    let (sram, connect_sram) = sram_feedback();
    let early = HverbOut::new(claims.stream(), writes.stream()).with_buffers(buffers.stream());
    let early = early.with_sram_reads(sram.reads).with_sram_writes(sram.writes);
    (early.blocked_when(is_blocked), move |posts: HverbOut| {
        claims.set(posts.claims);
        writes.set(posts.writes);
        buffers.set(posts.buffers);
        is_blocked.set(posts.is_blocked);
        connect_sram(posts.sram);
    })
}

/// Turns the accelerators' verbs into the engine's work, and brings back what comes of it.
/// `wanted` is the bytes of SRAM window that each accelerator asks for. Each of `kin` has a bit for
/// each of some accelerators that may keep one another's clients waiting.
///
/// Each cycle it takes one claim, buffer, packet of a WRITE or retirement, and moves a beat each
/// way. On a node of up to three accelerators a verdict takes 12 cycles, and work leaves 12 after
/// its packet's last beat. Only a port without a stored inbox can hold `read_data` up.
#[module]
pub fn noc(
    sizes: &Sizes,
    wanted: &[u32],
    inboxes: &[Inbox],
    kin: &[u32],
    heard: NocIn,
    csr: CsrBusSig,
) -> NocOut {
    let NocIn { admitted, refused, requests, posts, read_data, retired, received, liveness, sram } =
        heard;
    let blocked = posts.iter().map(|it| it.is_blocked).collect();
    let map = RegMap::new(csr);
    let (commands, answers) = map.command(CONNECTION);
    let all_verdicts = back_edge::<Flow<Addressed<Verdict>>>();
    let all_written = back_edge::<Flow<Addressed<Written>>>();
    let all_permits = back_edge::<Flow<Addressed<Permit>>>();
    let taken_back = back_edge::<Flow<Guest>>();
    let reads = back_edge::<Flow<Work>>();
    let orders = back_edge::<Flow<Order>>();
    let has_room_for_data = wire(true);
    let all_segments = address_segments(read_data.pass_when(has_room_for_data));

    let (mut claims, mut pieces, mut payloads) = (Vec::new(), Vec::new(), Vec::new());
    let (mut ports, mut inbox_freed) = (Vec::new(), Vec::new());
    let (mut queries, mut receives, mut trespasses) = (Vec::new(), Vec::new(), Vec::new());
    let (mut sram_replies, mut sram_requests) = (sram.into_iter(), Vec::new());
    for (port, (posted, requests)) in posts.into_iter().zip(requests).enumerate() {
        let (stored, payload) = outbox(posted.writes);
        let (own_claims, verdicts) = claim_channel(posted.claims, all_verdicts.for_port(port));
        let (own_pieces, written) = write_channel(stored, all_written.for_port(port));
        let (segments, freed, has_room) = inboxes[port].hold(all_segments.for_port(port));
        has_room_for_data.set_when(!has_room, false);
        claims.push(own_claims);
        pieces.push(own_pieces);
        payloads.push(payload);
        inbox_freed.push(freed);
        let hverb = HverbIn::new(requests, verdicts, segments, written);

        map.ro(inbox_pages(port as u32), inboxes[port].pages);
        map.ro(sram_wanted(port as u32), wanted[port]);
        if wanted[port] == 0 {
            trespasses.push(posted.buffers.into_flow().valid);
            trespasses.push(posted.sram.reads.into_flow().valid);
            let beats = posted.sram.writes.into_flow();
            trespasses.push(beats.valid & beats.payload.last);
            ports.push(hverb);
            continue;
        }
        let window = usable(sizes, map.rw(sram_window(port as u32)));
        let replies = sram_replies.next().expect("each window has a port of the SRAM");
        let guarded = guard(window, posted.sram, replies);
        let permits = all_permits.for_port(port);
        let channel = receive_channel(port, window, posted.buffers, permits, received);
        sram_requests.push(guarded.requests);
        queries.push(channel.queries);
        receives.push(channel.receives);
        trespasses.extend([guarded.bad_read, guarded.bad_write, channel.bad_buffer]);
        ports.push(hverb.with_window(channel.messages, guarded.replies));
    }
    let lobby = lobby(sizes, refused, taken_back, all_verdicts.for_port(ports.len()));
    claims.push(lobby.claims);
    pieces.push(lobby.pieces);

    let (queued_reads, has_room_for_reads) = reads.queue_with_slack(32, ledger::CLAIMS_IN_FLIGHT);
    let piece = gather(pieces);
    let entered = piece.tap().filter(!piece.payload.item.is_claim);
    let moved = mover(entered.map(|piece| piece.item.length), orders, payloads);

    let claims = gather(claims).pass_when(has_room_for_reads & moved.has_room_for_reads);
    let pieces = piece.pass_when(moved.has_room_for_pieces);
    let queries = merge::<Addressed<Handle>>(queries);
    let asked = LedgerIn {
        admitted,
        claims,
        pieces,
        queries,
        retired,
        commands,
        inbox_freed,
        may_remind: has_room_for_reads,
        liveness,
        blocked,
    };
    let books = ledger(sizes, &Vec::from_iter(inboxes.iter().map(|it| it.pages)), kin, asked);
    all_verdicts.set(books.results.verdicts);
    all_written.set(books.results.written);
    all_permits.set(books.results.permits);
    reads.set(books.results.reads);
    orders.set(books.results.orders);
    taken_back.set(books.results.taken_back);
    answers.set(books.results.answers);
    let read_packets = queued_reads.skid().map(|read| BeatSig::only(read, uint(0, 0)));
    let work = packet::merge([read_packets, moved.work]);
    let receives = merge::<Receive>(receives);

    let (trespassers, window_violations) = (tally(&trespasses), reg(0_u64));
    window_violations.set_when(trespassers.any(), window_violations + trespassers.widen(64));
    map.ro(FREE_PAGES, books.free.replay_store.widen(32));
    for (index, free) in (0..).zip(&books.free.inboxes) {
        map.ro(free_inbox_pages(index), free.widen(32));
    }
    map.ro(Counter::WindowViolations.register(), window_violations);
    map.count(Counter::Completions.register(), books.results.completion);
    map.count(Counter::VerbViolations.register(), books.results.violation);
    let (released, ready) = (books.results.released, books.ready);
    NocOut {
        work,
        receives,
        urges: books.urges,
        ports,
        sram: sram_requests,
        released,
        repeats: lobby.repeats,
        ready,
        read_data: map.finish(),
    }
}
