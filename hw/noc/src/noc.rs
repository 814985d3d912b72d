//! The NoC's top level.

use dpu_abi::counters::Counter;
use dpu_abi::engine::{ReadDataSig, RetiredSig, Work, WorkSig};
use dpu_abi::hverb::{Claim, HverbOut, SegmentSig, Verdict, Write, Written, WrittenSig};
use dpu_abi::registers::{CONNECTION, FREE_PAGES};
use dpu_abi::sizes::Sizes;
use hdl_gen::packet::{self, Beat, BeatSig, Packets};
use hdl_gen::prelude::*;
use hdl_gen::regmap::{CsrBusSig, RegMap};

use crate::gate_messages::{AdmittedSig, RefusalSig};
use crate::inbox::{address_segments, inbox};
use crate::ledger::{self, LedgerIn, ledger};
use crate::mover::{Order, mover};
use crate::outbox::outbox;
use crate::port::{claim_channel, write_channel};
use crate::refusals::refusals;
use crate::sharing::{Addressed, ForPort, gather};

/// What the NoC gives one accelerator. Its requests come from the gate.
#[derive(Interface)]
pub struct NocPort {
    pub verdicts: Stream<Enum<Verdict>>,
    pub segments: Packets<SegmentSig>,
    pub written: Stream<WrittenSig>,
}

/// What [`noc`] drives.
#[derive(Interface)]
pub struct NocOut {
    pub work: Packets<WorkSig>,
    /// One for each of `posts`.
    pub ports: Vec<NocPort>,
    /// The slots of finished requests, for the gate.
    pub released: Flow<UInt>,
    /// Whether the tables have been cleared since reset.
    pub ready: Bool,
    /// The register bus's read data.
    pub read_data: UInt,
}

/// An accelerator's posts, which [`noc`] can take before the accelerator exists, and the function
/// that connects the real ones.
#[track_caller]
pub fn posts_feedback() -> (HverbOut, impl FnOnce(HverbOut)) {
    let (claims, claims_inlet) = Stream::feedback::<Claim>();
    let (writes, writes_inlet) = Stream::feedback::<Beat<Write>>();
    let connect = |posts: HverbOut| {
        claims_inlet.connect(posts.claims);
        writes_inlet.connect(posts.writes);
    };
    (HverbOut { claims, writes }, connect)
}

/// Turns the accelerators' verbs into the engine's work, and brings back what comes of it.
///
/// Each cycle it takes one claim, packet of a WRITE or retirement, and moves a beat each way. A
/// verdict takes 13 cycles on a node of up to three accelerators. `read_data` is never held up.
#[module]
pub fn noc(
    sizes: &Sizes,
    admitted: Flow<AdmittedSig>,
    refused: Stream<RefusalSig>,
    posts: Vec<HverbOut>,
    read_data: Packets<ReadDataSig>,
    retired: Stream<RetiredSig>,
    csr: CsrBusSig,
) -> NocOut {
    let map = RegMap::new(csr);
    let (commands, answers) = map.command(CONNECTION);
    let all_verdicts = Flow::feedback::<Addressed<Verdict>>();
    let all_written = Flow::feedback::<Addressed<Written>>();
    let all_segments = address_segments(read_data);

    let (mut claims, mut pieces, mut payloads) = (Vec::new(), Vec::new(), Vec::new());
    let (mut ports, mut inbox_freed) = (Vec::new(), Vec::new());
    for (port, posted) in posts.into_iter().enumerate() {
        let (stored, payload) = outbox(posted.writes);
        let (own_claims, verdicts) = claim_channel(posted.claims, all_verdicts.for_port(port));
        let (own_pieces, written) = write_channel(stored, all_written.for_port(port));
        let (segments, freed) = inbox(sizes, all_segments.for_port(port));
        claims.push(own_claims);
        pieces.push(own_pieces);
        payloads.push(payload);
        inbox_freed.push(freed);
        ports.push(NocPort { verdicts, segments, written });
    }
    let (refusal_claims, refusal_pieces) =
        refusals(sizes, refused, all_verdicts.for_port(ports.len()));
    claims.push(refusal_claims);
    pieces.push(refusal_pieces);

    let (reads, orders) = (Flow::feedback::<Work>(), Flow::feedback::<Order>());
    let (queued_reads, may_claim) = reads.queue_with_slack(32, ledger::CLAIMS_IN_FLIGHT);
    let claim = gather(claims).pass_when(may_claim);
    let piece = gather(pieces);
    let (writes, may_write) = mover(piece.tap().map(|piece| piece.item.length), orders, payloads);

    let pieces = piece.pass_when(may_write);
    let asked = LedgerIn { admitted, claims: claim, pieces, retired, commands, inbox_freed };
    let books = ledger(sizes, asked);
    all_verdicts.set(books.results.verdicts);
    all_written.set(books.results.written);
    reads.set(books.results.reads);
    orders.set(books.results.orders);
    answers.set(books.results.answers);
    let read_packets = queued_reads.map(|read| BeatSig::only(read, uint(0, 0)));
    let work = packet::merge([read_packets, writes]);

    let released = books.results.released;
    map.ro(FREE_PAGES, books.free_pages.widen(32));
    map.count(Counter::Completions.register(), released.valid);
    map.count(Counter::VerbViolations.register(), books.results.violation);
    NocOut { work, ports, released, ready: books.ready, read_data: map.finish() }
}
