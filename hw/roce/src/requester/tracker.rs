//! The one place where a QP's state changes: a pipeline that applies one event a cycle.

use dpu_abi::counters::Counter;
use dpu_abi::registers::{DeadlineSig, QpAction, QpCommandSig, QpPathSig, QpState, QpStatusSig};
use dpu_abi::sizes::{Mtu, Sizes};
use hdl_gen::prelude::*;

use super::queue_pair::{Entry, EntrySig, PendingRead, QueuePair, Update, precedes};
use super::timers::has_reached;
use super::{DeliveryKind, DeliverySig, Page, PostSig, RetirementSig, RoomSig, SendSig, respond};
use crate::Tally;
use crate::receive::{ResponseKind, ResponseSig};

/// What can happen to a QP, most urgent first.
#[derive(Bundle, Clone, Copy)]
enum Cause {
    Response,
    Command,
    Expiry,
    /// Its turn to send a packet.
    Send,
    Post,
    /// Its turn to retire an entry. Every other event does that too, if it can.
    Retire,
}

#[derive(Clone, Copy, Signal)]
struct Event {
    cause: Enum<Cause>,
    index: UInt,
    response: ResponseSig,
    post: PostSig,
}

#[derive(Interface)]
pub struct Tracked {
    pub sends: Flow<SendSig>,
    pub retirements: Flow<RetirementSig>,
    pub deliveries: Flow<DeliverySig>,
    /// Each QP's timer, whenever it may have changed.
    pub deadlines: Flow<(UInt, DeadlineSig)>,
    pub opened: Flow<QpPathSig>,
    pub qp_status: Flow<QpStatusSig>,
    pub tallies: [Tally; 3],
}

/// Latency 6. One event a cycle, and one every three cycles for the same QP: each step follows
/// links that the step before may have changed. It never stalls, but starts an event only when
/// there is `room` for what may come of it.
#[module]
pub fn tracker(
    sizes: &Sizes,
    posts: Stream<PostSig>,
    responses: Stream<ResponseSig>,
    expiries: Stream<UInt>,
    commands: Stream<QpCommandSig>,
    room: RoomSig,
    now: UInt,
) -> Tracked {
    let (queue_pairs, pages) = (sizes.queue_pairs as usize, sizes.replay_pages as usize);
    let table = Table::new(QueuePair::zeros(), queue_pairs);
    let entries = Ram::<Entry>::new(pages);
    let (links, read_links) = (Ram::<Page>::new(pages), Ram::<PendingRead>::new(pages));

    // A QP is in each of these queues at most once, so QPs take turns and neither overflows.
    let index_of = |number: UInt| number.bits(..index_width(queue_pairs));
    let turns = [(); 2].map(|()| wire_like(Flow::new(bool::zeros(), index_of(u16::zeros()))));
    let [send_turns, retire_turns] = turns.map(|turns| turns.queue(queue_pairs).skid());
    let (responses, expiries, posts) = (responses.skid(), expiries.skid(), posts.skid());
    let (response, post, command) = (responses.payload, posts.payload, commands.payload);
    let sources = [
        responses.map(|response| index_of(response.qp_number)).pass_when(room.deliveries),
        commands.map(|command| index_of(command.path.number)),
        expiries.map(index_of),
        send_turns.pass_when(room.sends),
        posts.map(|post| index_of(post.qp)),
        retire_turns.pass_when(room.retirements & room.deliveries),
    ];
    let events = choose_event(sources, table.ready(), response, post);

    let (mut pipe, event) = Pipeline::from_flow(events);
    let held = pipe.hold(event);
    let qp = table.read(pipe.fire(), event.index);
    pipe.step(());
    pipe.step(());

    // Follow the links, and measure.
    let (event, go) = (pipe.get(held), pipe.fire());
    let is_sending = go & event.cause.eq(Cause::Send);
    let (head, cursor) = (links.wrap(qp.work.head), links.wrap(qp.work.cursor));
    let (head_entry, after_head) = (entries.read(go, head), links.read(go, head));
    let (cursor_entry, after_cursor) =
        (entries.read(is_sending, cursor), links.read(is_sending, cursor));
    let following_read = read_links.read(go, links.wrap(qp.reads.current.entry));
    let distances = respond::measure(qp, event.response);
    let (qp, distances, psns) = pipe.step((qp, distances, psns_of(event.post, qp.policy.mtu)));

    // Retire the head if it is over, and judge.
    let event = pipe.get(held);
    let is = |cause: Cause| event.cause.eq(cause);
    let is_acknowledged = |entry: EntrySig| !precedes(qp.oldest_psn, entry.end_psn);
    let (is_ready, head_is_done) =
        (qp.state.eq(QpState::Ready), qp.work.any & is_acknowledged(head_entry));
    let is_in_passing = room.retirements & !(is(Cause::Send) & qp.work.cursor.eq(qp.work.head));
    let is_flushed = is(Cause::Retire) & qp.work.any & !is_ready;
    let retires = is_flushed | (head_is_done & (is(Cause::Retire) | is_in_passing));
    let retirements = pipe
        .flow(RetirementSig { entry: qp.work.head, failed: !head_is_done })
        .filter(retires)
        .stage();
    let retired = Update::of(qp);
    when(retires, || retired.retire_head(after_head));
    retired
        .new
        .recovery
        .is_repeating
        .set_when(!precedes(qp.oldest_psn, qp.recovery.repeats_until), false);
    let facts = Facts {
        head_is_done,
        fails_read: is_flushed & !head_is_done & head_entry.is_read,
        may_send: is_ready & qp.work.any_to_send & !qp.recovery.is_waiting,
        cursor_is_done: is_acknowledged(cursor_entry),
        is_repeat: cursor_entry.psn.ne(qp.unsent_psn),
        is_expired: qp.timer.armed & has_reached(now, qp.timer.time),
        end_psn: qp.next_psn + psns.widen(24),
        deadline: now + qp.policy.timeout.widen(32),
    };
    let judged = respond::judge(qp, event.response, distances, now);
    let (cursor_entry, after_cursor, following_read) =
        (cursor_entry, after_cursor, following_read).sample(pipe.fire());
    let (old, facts, judged) = pipe.step((retired.new, facts, judged));

    // Apply the event.
    let (Event { cause, index, response, post }, qp) = (pipe.get(held), Update::of(old));
    let happens = |wanted: Cause| pipe.valid() & cause.eq(wanted);
    let sends = facts.may_send & !facts.cursor_is_done;
    let opens = command.action.eq(QpAction::Open) & !old.work.any;
    let mut outcome = None;
    switch(cause, |cause| match cause {
        Cause::Response => {
            outcome = Some(respond::apply(qp, response, judged, following_read, facts.deadline));
        }
        Cause::Command => {
            let closes = command.action.eq(QpAction::Close) & old.state.eq(QpState::Ready);
            when(opens, || {
                qp.open(command);
                qp.new.timer.armed.set(false);
            });
            when(closes, || qp.stop(QpState::Closed));
        }
        Cause::Expiry => drop(when(facts.is_expired, || qp.time_out())),
        Cause::Send => {
            when(facts.may_send, || qp.advance_cursor(after_cursor));
            when(sends & !old.timer.armed, || qp.arm_timer(facts.deadline));
            qp.new.unsent_psn.set_when(sends & !facts.is_repeat, cursor_entry.end_psn);
        }
        Cause::Post => qp.append(post, facts.end_psn),
        Cause::Retire => drop(when(facts.fails_read, || qp.end_read(following_read))),
    });
    let outcome = outcome.expect("`switch` visits every cause");

    when(happens(Cause::Post), || {
        let beats = post.is_read.select(0, post.length.bits(6..13));
        let entry =
            EntrySig { psn: old.next_psn, end_psn: facts.end_psn, is_read: post.is_read, beats };
        entries.write(true.constant(), links.wrap(post.entry), entry);
        links.write(old.work.any, links.wrap(old.work.tail), post.entry);
        read_links.write(
            post.is_read & old.reads.any,
            links.wrap(old.reads.tail),
            qp.pending_read(post),
        );
    });

    // Queue the QP for its next turns. A turn that finds nothing to do is harmless.
    let mut new = qp.new;
    let has_stopped = new.state.ne(QpState::Ready);
    let wants_send = old.state.eq(QpState::Ready) & new.work.any_to_send & !new.recovery.is_waiting;
    let may_retire =
        facts.head_is_done | has_stopped | (cause.eq(Cause::Response) & outcome.completes_work);
    let wishes = [
        (&mut new.awaits_send, Cause::Send, wants_send),
        (&mut new.awaits_retire, Cause::Retire, qp.new.work.any & may_retire),
    ];
    for ((awaits, turn, is_wanted), turns) in wishes.into_iter().zip(turns) {
        let is_queued = *awaits & cause.ne(turn);
        turns.set(pipe.flow(index).filter(is_wanted & !is_queued).stage());
        *awaits = is_queued | is_wanted;
    }
    table.write(pipe.valid(), index, new);

    let resumes_read = old.reads.any & old.reads.current.entry.eq(old.work.cursor);
    let send = SendSig {
        entry: old.work.cursor,
        qp: index.widen(16),
        psn: resumes_read.select(old.reads.current.psn, cursor_entry.psn),
        skip: resumes_read.select(old.reads.received, 0),
        is_repeat: facts.is_repeat,
        beats: cursor_entry.beats,
    };
    let sends = Flow::new(happens(Cause::Send) & sends, send);

    let has_data = happens(Cause::Response) & response.kind.eq(ResponseKind::ReadData);
    let of_data = judged.is_accepted.select(DeliveryKind::Accept, DeliveryKind::Discard);
    let delivery = DeliverySig {
        kind: facts.fails_read.select(DeliveryKind::Fail, of_data),
        entry: old.reads.current.entry,
        position: old.reads.received,
        length: facts.fails_read.select(old.reads.current.bytes, response.length),
        ends_read: facts.fails_read | judged.ends_read,
    };

    let incidents = [
        (sends.valid & facts.is_repeat, Counter::Retransmits),
        (happens(Cause::Expiry) & facts.is_expired & !old.recovery.is_waiting, Counter::Timeouts),
        (happens(Cause::Response) & outcome.obeys_sequence_nak, Counter::SequenceNaks),
        (happens(Cause::Response) & outcome.obeys_rnr_nak, Counter::RnrNaks),
    ];
    let incident =
        one_hot_select(incidents.map(|(happened, counter)| (happened, counter.constant())));
    let has_failed = old.state.eq(QpState::Ready) & has_stopped & cause.ne(Cause::Command);
    let status =
        QpStatusSig { oldest_psn: old.oldest_psn, state: old.state, holds_work: old.work.any };
    Tracked {
        sends: sends.stage(),
        retirements,
        deliveries: pipe.flow(delivery).filter(has_data | facts.fails_read).stage(),
        deadlines: pipe.flow((index, new.timer)).stage(),
        opened: Flow::new((happens(Cause::Command) & opens).delayed(), command.path),
        qp_status: Flow::new(happens(Cause::Command), status),
        tallies: [
            Flow::new(happens(Cause::Response), outcome.fate),
            Flow::new(any(incidents.map(|incident| incident.0)), incident),
            pipe.flow(Counter::QpFailures.constant()).filter(has_failed),
        ],
    }
}

/// What the last stage needs to know, and has no time to work out.
#[derive(Clone, Copy, Signal)]
struct Facts {
    head_is_done: Bool,
    /// The entry that was just retired is a READ that failed.
    fails_read: Bool,
    may_send: Bool,
    cursor_is_done: Bool,
    is_repeat: Bool,
    is_expired: Bool,
    /// The PSN after those of the work being posted.
    end_psn: UInt,
    /// When the timer would run out if it started now.
    deadline: UInt,
}

/// Takes the most urgent event whose QP had none in the last two cycles. `sources` give a QP's
/// index for each [`Cause`].
#[named]
fn choose_event(
    sources: [Stream<UInt>; 6],
    is_open: Bool,
    response: ResponseSig,
    post: PostSig,
) -> Flow<Event> {
    let latest = wire_like(Flow::new(is_open, sources[0].payload));
    let recent = [latest, latest.stage()];
    let candidates = sources.into_iter().zip(Cause::ALL).map(|(source, cause)| {
        let is_recent = any(recent.map(|other| other.valid & other.payload.eq(source.payload)));
        let event = |index: UInt| Event { cause: cause.constant(), index, response, post };
        source.pass_when(is_open & !is_recent).map(event)
    });
    let chosen = priority(candidates).into_flow();
    latest.set(chosen.map(|event| event.index));
    chosen
}

/// The PSNs that work takes: one for each packet of a READ's response, and one for a WRITE.
fn psns_of(post: PostSig, mtu: Enum<Mtu>) -> UInt {
    let packets = |size: &Mtu| (mtu.eq(*size), post.length.div_ceil(size.bytes()).widen(9));
    (post.is_read & post.length.any()).select(one_hot_select(Mtu::ALL.iter().map(packets)), 1)
}
