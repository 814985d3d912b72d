//! The one place where the responder's state changes: a pipeline that applies one event a cycle.
//!
//! ```text
//! choose ─ read the QP ─ ─ compare ─ admit ─ apply the event
//!        └ check the region ───────┘
//! ```

use dpu_abi::counters::Counter;
use dpu_abi::engine::ReceiveSig;
use dpu_abi::registers::{QpAction, QpCommandSig, RegionCommandSig};
use dpu_abi::sizes::Sizes;
use hdl_gen::prelude::*;

use super::admission::{admit, compare};
use super::queue_pair::{Answer, Buffer, QueuePair};
use super::regions::region_check;
use super::ring::Rings;
use super::step::{Cause, Event, NextPacket, Step};
use super::{ActionSig, ReplySig, RoomSig};
use crate::Tally;
use crate::congestion::PaceSig;
use crate::receive::RequestSig;
use crate::schedule::most_urgent;

/// Where events come from. Plain numbers are a QP's index.
#[derive(Interface)]
pub struct Sources {
    pub requests: Stream<RequestSig>,
    pub commands: Stream<QpCommandSig>,
    pub stops: Stream<UInt>,
    pub turns: Stream<UInt>,
    pub receives: Stream<ReceiveSig>,
}

#[derive(Interface)]
pub struct Decided {
    pub actions: Flow<ActionSig>,
    pub replies: Flow<ReplySig>,
    pub paces: Flow<PaceSig>,
    pub failures: Flow<UInt>,
    /// Holds for a cycle when a QP is closed.
    pub closes: Bool,
    pub holds_work: Flow<Bool>,
    pub tallies: [Tally; 2],
    pub expected_psns: Flow<(UInt, UInt)>,
}

/// Latency 6. One event a cycle, and one every three cycles for the same QP. It never stalls, but
/// starts an event only when there is `room` for what may come of it. No QP is opened while
/// replies of a closed one are `draining`, as they would go to its new peer.
#[module]
pub fn sequencer(
    sizes: &Sizes,
    sources: Sources,
    regions: Flow<RegionCommandSig>,
    room: RoomSig,
    is_draining: Bool,
) -> Decided {
    let queue_pairs = sizes.queue_pairs as usize;
    let table = Table::new(QueuePair::zeros(), queue_pairs);
    let (answers, buffers) =
        (Rings::new(Answer::zeros(), queue_pairs), Rings::new(Buffer::zeros(), queue_pairs));

    let command = sources.commands.payload;
    let wants_flush = Flow::feedback_like(uint(index_width(queue_pairs), 0));
    let events = responder_events(queue_pairs, sources, wants_flush, room, table.ready());

    let (mut pipe, event) = Pipeline::from_flow(events);
    let qp = pipe.read(table, event.index);
    let requests = pipe.flow(event.request).filter(event.cause.eq(Cause::Request));
    let reach = pipe.ask(|| region_check(sizes.regions as usize, regions, requests));
    meet!(pipe, qp, event);

    let following_answer = pipe.ask(|| answers.following(pipe.fire(), event.index, qp.answers));
    let following_buffer = pipe.ask(|| buffers.following(pipe.fire(), event.index, qp.receives));
    meet!(pipe, reach, event, qp, compared = compare(qp, event.request));

    let (admission, packet) = (admit(qp, event.request, compared, reach), NextPacket::of(qp));
    let [asks_to_open, asks_to_close] =
        [QpAction::Open, QpAction::Close].map(|it| command.action.eq(it).delayed());
    step!(pipe, event, old = qp, admission, packet, following_answer, following_buffer);

    let holds_work = old.has_replies() | old.receives.any | is_draining;
    let step = Step {
        event,
        old,
        admission,
        packet,
        following_answer,
        following_buffer,
        command,
        asks_to_open,
        asks_to_close,
        holds_work,
        can_ack: room.acks,
    };
    let effects = step.apply();
    answers.push(pipe.valid() & effects.appends_answer, event.index, old.answers, step.answer());
    buffers.push(pipe.valid() & effects.appends_buffer, event.index, old.receives, step.buffer());
    table.write(pipe.valid(), event.index, effects.new);
    wants_flush.set(pipe.flow(event.index).filter(effects.asks_to_flush).stage());

    let is_paced = effects.reply.valid & event.cause.eq(Cause::Turn);
    let length = effects.reply.payload.length;
    let paced = pipe.flow((event.index, is_paced, length, effects.asks_for_turn)).stage();
    let (index, is_paced, length, asks_for_turn) = paced.payload;
    let pace = PaceSig::after(index, is_paced, length, asks_for_turn);
    let failures = pipe.flow(event.index).filter(effects.fails).stage();
    Decided {
        actions: effects.action.filter(pipe.valid()).stage(),
        replies: effects.reply.filter(pipe.valid()).stage(),
        paces: Flow::new(paced.valid & (is_paced | asks_for_turn), pace),
        failures,
        closes: (pipe.valid() & step.closes()).delayed(),
        holds_work: pipe.flow(holds_work).filter(event.cause.eq(Cause::Command)),
        tallies: [
            pipe.flow(step.fate()).filter(event.cause.eq(Cause::Request)),
            failures.map(|_| Counter::QpFailures.constant()),
        ],
        expected_psns: pipe.flow((event.index, effects.new.expected_psn)).stage(),
    }
}

/// Takes the most urgent event for which there is `room`. Latency 1, one event a cycle.
#[module]
fn responder_events(
    queue_pairs: usize,
    sources: Sources,
    wants_flush: Flow<UInt>,
    room: RoomSig,
    is_open: Bool,
) -> Flow<Event> {
    let (requests, receives) = (sources.requests.skid(), sources.receives.skid());
    let (request, receive) = (requests.payload, receives.payload);
    // Requests come last: a flood of them on one QP must not keep it from answering.
    let candidates = [
        (Cause::Command, sources.commands.map(|command| command.path.number)),
        (Cause::Stop, sources.stops.skid()),
        (Cause::Turn, sources.turns.skid().pass_when(room.data)),
        (Cause::Receive, receives.with(receive.qp).pass_when(room.actions)),
        (Cause::Flush, wants_flush.queue(queue_pairs).skid().pass_when(room.actions)),
        (Cause::Request, requests.with(request.qp_number).pass_when(room.actions)),
    ];
    let (chosen, (request, receive)) =
        most_urgent(candidates, (request, receive), queue_pairs, is_open);
    chosen.map(|(cause, index)| Event { cause, index, request, receive })
}
