//! What can happen to a QP, and which of it happens next.

use hdl_gen::prelude::*;

use super::{PostSig, RoomSig};
use crate::receive::ResponseSig;

/// The kinds of event, most urgent first.
#[derive(Bundle, Clone, Copy)]
pub enum Cause {
    Response,
    Command,
    Expiry,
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
    pub post: PostSig,
}

/// Where events come from. Plain numbers name a QP, by its number or its index.
#[derive(Interface)]
pub struct Sources {
    pub responses: Stream<ResponseSig>,
    pub commands: Stream<UInt>,
    pub expiries: Stream<UInt>,
    pub posts: Stream<PostSig>,
}

/// QPs that ask for a turn. Each waits in a queue at most once, so neither overflows.
#[derive(Clone, Copy, Signal)]
pub struct Turns {
    pub send: Flow<UInt>,
    pub retire: Flow<UInt>,
}

/// Takes the most urgent event for which there is `room`, and whose QP had none in the last two
/// cycles. Latency 1, one event a cycle.
#[module]
pub fn scheduler(
    queue_pairs: usize,
    sources: Sources,
    turns: Turns,
    room: RoomSig,
    is_open: Bool,
) -> Flow<Event> {
    let index_of = |number: UInt| number.bits(..index_width(queue_pairs));
    let (responses, posts) = (sources.responses.skid(), sources.posts.skid());
    let send_turns = turns.send.queue(queue_pairs).skid();
    let retire_turns = turns.retire.queue(queue_pairs).skid();
    let (response, post) = (responses.payload, posts.payload);
    let candidates = [
        (Cause::Response, responses.with(response.qp_number).pass_when(room.deliveries)),
        (Cause::Command, sources.commands),
        (Cause::Expiry, sources.expiries.skid()),
        (Cause::Send, send_turns.pass_when(room.sends)),
        (Cause::Post, posts.with(post.qp)),
        (Cause::Retire, retire_turns.pass_when(room.retirements & room.deliveries)),
    ];

    let latest = wire_like(turns.send);
    let recent = [latest, latest.stage()];
    let events = priority(candidates.map(|(cause, candidate)| {
        let index = index_of(candidate.payload);
        let is_recent = any(recent.map(|other| other.valid & other.payload.eq(index)));
        let event = Event { cause: cause.constant(), index, response, post };
        candidate.pass_when(is_open & !is_recent).with(event)
    }));
    let events = events.into_flow();
    latest.set(events.map(|event| event.index));
    events
}
