//! Makes a step of a core that switches between requests, behind the stream adapter.
//!
//! ```text
//! the adapter's parts ──────────┬─► the core ─┬─► the adapter's results
//! a chain's input ─► parts ─────┘             └─► queue ─► the chain's result
//! ```
//!
//! Such a core must never wait for one of its callers. So a chain's part enters only once all of it
//! is stored, and there is room for what comes of it.

use dpu_abi::adapter::{Body, Outcome, OutcomeSig, Parsed, PartSig};
use dpu_abi::chain::{Ending, EndingSig, Order, StepIn, StepOut};
use dpu_abi::hverb::{Request, RequestKind};
use dpu_abi::raap::Status;
use hdl_gen::packet::{self, BEAT_BYTES, Beat, BeatSig, Packets};
use hdl_gen::prelude::*;

use crate::plain::packer::plain_packer;

const PART_BEATS: usize = 32;
/// A chain's parts that may be in the core or its queue: enough to cover a latency of 60.
const PARTS: usize = 3;
/// More than the parts of all callers that can be in the core.
const PARTS_IN_FLIGHT: usize = 256;

/// What is remembered of a chain's part while it is in the core.
#[derive(Bundle, Clone, Copy)]
pub struct Note {
    ends_request: bool,
    /// A failure that outranks the core's.
    status: Status,
}

/// Shares `core` between its `own` parts and `chains`, and gives the results of each. A chain's
/// arguments are a byte that counts them, and then a body for `parse`. Only the first step of a chain
/// knows the length of its input, and any other is told zero.
#[named]
pub fn lend<A: Bundle>(
    own: Packets<PartSig<A::Sig>>,
    chains: Vec<StepIn>,
    parse: impl Fn(Stream<Body>) -> Stream<Parsed>,
    core: impl FnOnce(Packets<PartSig<A::Sig>>) -> Packets<OutcomeSig>,
) -> (Packets<OutcomeSig>, Vec<StepOut>) {
    if chains.is_empty() {
        return (core(own), Vec::new());
    }
    let callers = 1 + chains.len();
    let number = |caller: usize| uint(index_width(callers), caller as u128);
    let (mut parts, mut steps) = (vec![own.map_head(|part| (number(0), part))], Vec::new());
    let mut inlets = Vec::new();
    for (caller, chain) in (1..).zip(chains) {
        let starts = chain.orders.fire().delayed();
        let requests = parse(chain.orders.map(body));
        let is_discarding = (requests.valid & !requests.payload.is_well_formed).delayed();
        let answers = back_edge::<Flow<Beat<Outcome>>>();
        let (offered, result) = chain_lender(requests, chain.input, answers);
        parts.push(offered.map_head(
            |PartSig { slot, connection, offset, ends_input, arguments }| {
                let arguments = A::unpack(arguments);
                (number(caller), PartSig { slot, connection, offset, ends_input, arguments })
            },
        ));
        inlets.push(answers);
        steps.push(StepOut { starts, result, is_discarding });
    }
    let parts = packet::merge(parts).skid();
    let owners = parts.tap().filter(parts.is_first()).map(|it| it.head.0).queue(PARTS_IN_FLIGHT);
    let results = core(parts.map_head(|it| it.1));

    let (beat, owner) = (results.payload, owners.payload);
    let owned = Stream::new(results.valid & owners.valid, beat);
    results.ready.set(owned.fire());
    owners.ready.set(owned.fire() & ends_part(beat));
    let mut routes = owned.route(owner, callers);
    let own = routes.remove(0).skid();
    routes.into_iter().zip(inlets).for_each(|(answers, inlet)| inlet.set(answers.into_flow()));
    (own, steps)
}

fn body(order: Order) -> Body {
    let mut request = Request::zeros();
    (request.handle.slot, request.connection) = (order.slot, order.connection);
    (request.input_length, request.kind) = (order.length, RequestKind::Call.constant());
    Body { request, bytes: order.arguments.bytes(1..), length: order.arguments.bytes(..1).widen(9) }
}

fn ends_part(beat: BeatSig<OutcomeSig>) -> Bool {
    beat.last & !beat.head.has_sequel
}

/// Gives one chain's parts, and makes its result of the core's `answers` to them.
#[module]
fn chain_lender(
    requests: Stream<Parsed>,
    input: Packets<Bool>,
    answers: Flow<BeatSig<OutcomeSig>>,
) -> (Packets<PartSig<UInt>>, Packets<EndingSig>) {
    let stored = cut_into_parts(requests, input);
    let (is_first, may_enter) = (stored.is_first(), back_edge::<bool>());
    let parts = stored.pass_when(may_enter | !is_first);
    let entered = parts.tap().filter(is_first).map(|beat| beat.head.1);
    let notes = entered.queue(PARTS.next_power_of_two());
    may_enter.set(credits(PARTS, entered.valid, notes.fire()));
    let answers = answers.queue((PARTS * PART_BEATS + 1).next_power_of_two());
    (parts.map_head(|it| it.0), plain_packer(join_answers(answers, notes)))
}

/// Offers each part once it is whole. A request that is not well formed has one empty part, and one
/// that is cut short has none that ends its input, so the core does not vouch for it.
#[named]
fn cut_into_parts(
    requests: Stream<Parsed>,
    input: Packets<Bool>,
) -> Packets<(PartSig<UInt>, NoteSig)> {
    let (Parsed { request, is_well_formed, arguments, .. }, beat) =
        (requests.payload, input.payload);
    let beats = input.with_heads(requests).filter(is_well_formed | beat.last);
    let index = beats.beat_index(32 - index_width(BEAT_BYTES));
    let (in_part, whole_parts) = (index_width(PART_BEATS), index.bits(index_width(PART_BEATS)..));
    let part = PartSig {
        slot: request.handle.slot,
        connection: request.connection,
        offset: concat([uint(index_width(PART_BEATS * BEAT_BYTES), 0), whole_parts]),
        ends_input: beat.last & !beat.head,
        arguments: is_well_formed.select(arguments, 0),
    };
    let status = wire(beat.head.select(Status::ConnectionFailed, Status::Ok));
    status.set_when(!is_well_formed, Status::BadArguments);
    let note = NoteSig { ends_request: beat.last, status };

    let last = beat.last | index.bits(..in_part).all();
    let bytes = is_well_formed.select(beat.bytes, 0);
    let (to_store, to_tell) = beats.fork();
    let data = to_store.with(BeatSig { head: (), data: beat.data, bytes, last });
    let heads = to_tell.filter(last).with((part, note));
    data.queue(2 * PART_BEATS).with_heads(heads.queue(4))
}

/// The bytes of a request's answers, and then an empty beat that tells of their first failure.
#[named]
fn join_answers(answers: Packets<OutcomeSig>, notes: Stream<NoteSig>) -> Packets<EndingSig> {
    let (beat, note) = (answers.payload, notes.payload);
    let noted = Stream::new(answers.valid & notes.valid, (beat, note));
    answers.ready.set(noted.fire());
    notes.ready.set(noted.fire() & ends_part(beat));

    let noted = noted.cut();
    let (beat, note) = noted.payload;
    let (parts, last, _) = noted.twice_if(ends_part(beat) & note.ends_request);
    let so_far = reg(Status::Ok);
    so_far.set_when(parts.fire() & beat.last & so_far.eq(Status::Ok), beat.head.status);
    so_far.set_when(parts.fire() & last, Status::Ok);
    let status = note.status.eq(Status::Ok).select(so_far, note.status);
    let head = EndingSig { status, ..Ending::zeros() };
    parts.with(BeatSig { head, data: beat.data, bytes: last.select(0, beat.bytes), last }).cut()
}
