//! What can happen to a QP, and which of it happens next.

use dpu_abi::sizes::PAGE_BYTES;
use hdl_gen::prelude::*;

use super::siding::TicketSig;
use super::{PostSig, RoomSig};
use crate::receive::ResponseSig;
use crate::schedule::most_urgent;

/// How many packets of a page or less may pass the QPs that wait, between two of their turns.
const OVERTAKERS: usize = 4;

/// The kinds of event, most urgent first.
#[derive(Bundle, Clone, Copy)]
pub enum Cause {
    Command,
    /// The responder has put the QP in error.
    Stop,
    Response,
    Expiry,
    /// Its peer is silent, and others need the room that it holds.
    Urge,
    /// The QP's turn to send a packet.
    Send,
    Post,
    /// Its turn to retire an entry. Every other event does that too, if it can.
    Retire,
}

#[derive(Clone, Copy, Signal)]
pub struct Event {
    pub cause: Enum<Cause>,
    /// The QP's index.
    pub index: UInt,
    /// Each of these counts only for its own cause.
    pub response: ResponseSig,
    pub ticket: TicketSig,
    pub post: PostSig,
    /// As far as the port and the other QPs go, a post needs no turn.
    pub has_way: Bool,
}

/// Where events come from. Plain numbers name a QP, by its number or its index.
#[derive(Interface)]
pub struct Sources {
    pub responses: Stream<(ResponseSig, TicketSig)>,
    pub commands: Stream<UInt>,
    pub stops: Stream<UInt>,
    pub send_turns: Stream<UInt>,
    pub expiries: Stream<UInt>,
    pub urges: Stream<UInt>,
    pub posts: Stream<PostSig>,
}

/// Takes the most urgent event for which there is `room`. A QP waits for its turn to retire at most
/// once, so that queue cannot overflow. Latency 1, one event a cycle.
#[module]
pub fn requester_events(
    queue_pairs: usize,
    sources: Sources,
    wants_retire: Flow<UInt>,
    room: RoomSig,
    is_open: Bool,
) -> Flow<Event> {
    let (responses, posts) = (sources.responses, sources.posts.skid());
    let send_turns = sources.send_turns.skid();
    let is_port_free = room.sends & !send_turns.valid;
    let retire_turns = wants_retire.queue(queue_pairs).skid();
    let ((response, ticket), post) = (responses.payload, posts.payload);
    // A flood of responses takes every turn of its QP, and must not keep that from being closed.
    let candidates = [
        (Cause::Command, sources.commands),
        (Cause::Stop, sources.stops.skid()),
        (Cause::Response, responses.with(response.qp_number).pass_when(room.deliveries)),
        (Cause::Expiry, sources.expiries.skid()),
        (Cause::Urge, sources.urges.skid()),
        (Cause::Send, send_turns.pass_when(room.sends)),
        (Cause::Post, posts.with(post.qp)),
        (Cause::Retire, retire_turns.pass_when(room.retirements & room.deliveries)),
    ];
    let details = (response, ticket, post, is_port_free, room.short_sends);
    let (chosen, (response, ticket, post, is_port_free, has_room)) =
        most_urgent(candidates, details, queue_pairs, is_open);

    let (cause, overtakers) = (chosen.payload.0, counter(OVERTAKERS + 1));
    let overtakes = has_room & post.length.le(PAGE_BYTES) & !post.is_read & !overtakers.top_bit();
    when(chosen.valid, || {
        overtakers.set_when(cause.eq(Cause::Post) & overtakes, overtakers + 1);
        overtakers.set_when(cause.eq(Cause::Send) | is_port_free, 0);
    });
    let has_way = is_port_free | overtakes;
    chosen.map(|(cause, index)| Event { cause, index, response, ticket, post, has_way })
}
