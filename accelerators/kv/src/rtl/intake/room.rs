//! Claims the room for a result before its request runs, unless a reply can carry that result.

use dpu_abi::hverb::{Claim, ClaimSig, RequestKind, RequestSig, Verdict};
use dpu_abi::sizes::PAGE_BYTES;
use dpu_kv_host::abi::{MAX_BATCH_BYTES, Operation};
use hdl_gen::packet::Packets;
use hdl_gen::prelude::*;

use super::{header_in, may_reply};
use crate::rtl::turns::in_turns;

/// The beats that may await a verdict, and so the most claims that may.
const WAITING: usize = 32;

#[derive(Interface)]
pub struct Sorted {
    pub singles: Packets<RequestSig>,
    pub batches: Packets<RequestSig>,
    pub claims: Stream<ClaimSig>,
}

/// A request that is answered Busy is dropped, and comes again. A store whose value must be fetched
/// passes at once, as its claim among the `fetches` has the room too. Latency 1 for what passes.
#[module]
pub fn kv_room(
    requests: Packets<RequestSig>,
    fetches: Stream<ClaimSig>,
    verdicts: Stream<Enum<Verdict>>,
) -> Sorted {
    let (request, header) = (requests.payload.head, header_in(requests.payload));
    let is_fetched = header.operation.is_any(Operation::STORING) & request.input_length.any();
    let must_claim = request.kind.eq(RequestKind::Call) & !may_reply(header) & !is_fetched;
    let must_claim = requests.at_first_beat(must_claim);
    let requests = requests.map(|beat| (beat, must_claim)).stage();
    let (beat, must_claim) = requests.payload;
    let (claiming, passing) = requests.with(beat).split(must_claim);

    let is_first = claiming.is_first();
    let (asking, waiting) = claiming.fork();
    let asking = asking.filter(is_first).with((beat.head, header_in(beat).operation)).cut();
    let asking = asking.map(|(request, operation)| (claim(request, operation), true.constant()));
    let fetches = fetches.map(|claim| (claim, false.constant()));
    let (claims, awaited) = round_robin([asking, fetches]).fork();
    let awaited = awaited.map(|(_, is_own)| is_own).queue(WAITING);

    let answered = verdicts.join(awaited).into_flow();
    let (verdict, is_own) = answered.payload;
    let has_room = verdict.is_any(&[Verdict::Granted, Verdict::Doomed]);
    let has_room = answered.filter(is_own).map(|_| has_room).queue(2 * WAITING);
    let is_batch = waiting.at_first_beat(header_in(beat).operation.eq(Operation::GetMany));
    let waiting = waiting.map_head(|request| (request, is_batch)).queue(WAITING);
    let (head, has_room) = (waiting.payload.head, waiting.with_heads(has_room));
    let is_granted = has_room.payload.head;
    let granted = has_room.filter(is_granted).map_head(|_| head).stage();
    let is_batch = granted.payload.head.1;
    let (batches, granted) = granted.map_head(|(request, _)| request).split(is_batch);
    let claims = claims.map(|(claim, _)| claim);
    let is_open = back_edge::<bool>();
    let singles = in_turns(vec![passing, granted], |beat| beat.last, is_open);
    let singles = Stream::new(singles.valid, singles.payload);
    is_open.set(singles.ready);
    Sorted { singles: singles.skid(), batches, claims }
}

/// Any result but a GET's fits the page with which a request finishes.
fn claim(request: RequestSig, operation: Enum<Operation>) -> ClaimSig {
    let is_long = request.output_capacity.bits(index_width(MAX_BATCH_BYTES)..).any();
    let pages = request.output_capacity.bits(index_width(PAGE_BYTES)..index_width(MAX_BATCH_BYTES));
    let pages = is_long.select(MAX_BATCH_BYTES / PAGE_BYTES, pages.widen(16));
    ClaimSig {
        handle: request.handle,
        write_pages: operation.is_any(&[Operation::Get, Operation::GetMany]).select(pages, 0),
        finish: true.constant(),
        hands_back: true.constant(),
        ..Claim::zeros()
    }
}
