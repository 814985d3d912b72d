//! The one place where a QP's state changes: a pipeline that applies one event a cycle.
//!
//! ```text
//! choose ─ read the QP ─ ─ follow its links ─ retire its head, and assess ─ apply the event
//! ```
//!
//! Work is sent as it is posted if nothing stands before it: no other work of its QP, no QP that
//! waits for the port, and no rate limit. A few short packets may even pass those QPs. Otherwise its
//! QP asks for a turn.

use dpu_abi::counters::Counter;
use dpu_abi::engine::LivenessSig;
use dpu_abi::registers::{DeadlineSig, QpAction, QpCommandSig, QpPathSig, QpState, QpStatusSig};
use dpu_abi::sizes::{Mtu, Sizes};
use hdl_gen::packet::LastBeat;
use hdl_gen::prelude::*;

use super::events::{Cause, Event, Sources, requester_events};
use super::links::{Links, Neighbours};
use super::paths::{ObservationSig, Path, PathSig};
use super::probe::probe;
use super::queue_pair::{EntrySig, QueuePair, QueuePairSig, Update};
use super::respond::{self, Judgement, Outcome};
use super::siding::RulingSig;
use super::timers::has_reached;
use super::{DeliveryKind, DeliverySig, MTU_BEATS, RetirementSig, RoomSig, SendSig};
use crate::Tally;
use crate::congestion::{LimitSig, PaceSig};
use crate::probes::RequesterProbes;
use crate::receive::ResponseKind;
use crate::schedule::precedes;

#[derive(Interface)]
pub struct Tracked {
    pub sends: Flow<SendSig>,
    /// With their QPs' indices.
    pub retirements: Flow<(UInt, RetirementSig)>,
    pub deliveries: Flow<DeliverySig>,
    /// One for each response, in the same cycle as its delivery.
    pub rulings: Flow<RulingSig>,
    pub observations: Flow<(UInt, ObservationSig)>,
    /// Each QP's timer, whenever it may have changed.
    pub deadlines: Flow<(UInt, DeadlineSig)>,
    pub liveness: Flow<(UInt, LivenessSig)>,
    pub paces: Flow<PaceSig>,
    /// The index of each QP that fails here.
    pub failures: Flow<UInt>,
    pub opened: Flow<QpPathSig>,
    pub qp_status: Flow<QpStatusSig>,
    pub tallies: [Tally; 3],
    pub probes: RequesterProbes,
}

/// Latency 5 for a send, and else 6. One event a cycle, and one every three cycles for the same QP: each step follows
/// links that the step before may have changed. It never stalls, but starts an event only when
/// there is `room` for what may come of it.
#[module]
pub fn tracker(
    sizes: &Sizes,
    sources: Sources,
    command: QpCommandSig,
    limits: Flow<LimitSig>,
    paths: Flow<(UInt, PathSig)>,
    room: RoomSig,
    now: UInt,
) -> Tracked {
    let queue_pairs = sizes.queue_pairs as usize;
    let table = Table::new(QueuePair::zeros(), queue_pairs);
    let links = Links::new(sizes.replay_pages as usize);
    let limited = Ram::<bool>::new(queue_pairs);
    limited.write(limits.valid, limited.wrap(limits.payload.qp), limits.payload.is_limited);
    let known = Table::new(Path::zeros(), queue_pairs);
    known.write(paths.valid, paths.payload.0, paths.payload.1);

    let wants_retire = Flow::feedback_like(uint(index_width(queue_pairs), 0));
    let events = requester_events(queue_pairs, sources, wants_retire, room, table.ready());

    let (mut pipe, event) = Pipeline::from_flow(events);
    let (qp, path) = (pipe.read(table, event.index), pipe.read(known, event.index));
    step!(pipe, event);
    let is_limited = pipe.read(limited, event.index);
    meet!(pipe, qp, path, is_limited, event);

    let near = pipe.ask(|| links.follow(pipe.fire(), qp));
    let distances = respond::measure(qp, event.response);
    // A READ takes a PSN for each packet of its response.
    let psns = event.post.is_read.select(Mtu::packets_of(qp.policy.mtu, event.post.length), 1);
    let is_behind = qp.work.any_to_send | qp.recovery.is_probing;
    let needs_turn = is_limited | !event.has_way | qp.is_datagram | is_behind;
    let back_off = event.cause.eq(Cause::Send).select(qp.recovery.back_off(), 0);
    let full_timeout = qp.policy.timeout.widen(25) + back_off.widen(25);
    // A response starts the timer only if it brings progress, which ends any probing.
    let is_first_wait = event.cause.eq(Cause::Response) | !qp.recovery.is_probing;
    let timeout = (path.probes_early & is_first_wait).select(path.patience.widen(25), full_timeout);
    meet!(pipe, near, event, qp, path, distances, plan = Plan { psns, needs_turn, timeout });

    let facts = assess(qp, path, near, event.cause, plan, room.retirements, now);
    let retirement = RetirementSig { entry: qp.work.head, failed: !facts.head_is_done };
    let retirements = pipe.flow((event.index, retirement)).filter(facts.retires).stage();
    let has_berth = event.ticket.has_waited.select(!event.ticket.is_overdue, room.siding);
    let judged = respond::judge(qp, event.response, distances, has_berth, now);
    let send = send(qp, near, event, facts);
    step!(pipe, event, path, near, facts, judged, send, qp = tidied(qp, near, facts));

    let ticket = event.ticket;
    let step = Step { event, qp: Update::of(qp), near, facts, judged, command, now };
    let happens = |cause: Cause| pipe.valid() & step.event.cause.eq(cause);
    let outcome = step.apply();
    links.append(happens(Cause::Post), step.qp, step.event.post, facts.end_psn);
    let (new, asks_to_send, asks_to_retire) = step.queue_for_turns(outcome);
    table.write(pipe.valid(), step.event.index, new);
    let turn = pipe.flow(step.event.index);
    wants_retire.set(turn.filter(asks_to_retire).stage());

    let sends = pipe.flow(send).filter(facts.sends_post | (happens(Cause::Send) & step.sends()));
    let pace = PaceSig::after(step.event.index, sends.valid, send.payload_bytes, asks_to_send);
    let tallies = step.tallies(outcome).map(|tally| tally.filter(pipe.valid()));
    let is_data = happens(Cause::Response) & event.response.kind.eq(ResponseKind::ReadData);
    let moves_data = is_data & !(judged.waits & ticket.has_waited);
    let ruling = RulingSig { response: event.response, ticket, waits: judged.waits };
    let states = pipe.flow((step.event.index, new, path.window)).stage();
    let status =
        QpStatusSig { oldest_psn: qp.oldest_psn, state: qp.state, holds_work: qp.work.any };
    Tracked {
        sends,
        paces: pipe.flow(pace).filter(sends.valid | asks_to_send).stage(),
        failures: turn.filter(step.fails()).stage(),
        retirements,
        deliveries: pipe.flow(step.delivery()).filter(moves_data | facts.fails_read).stage(),
        rulings: Flow::new(happens(Cause::Response), ruling).stage(),
        observations: pipe.flow((event.index, step.observation(outcome, send))).stage(),
        deadlines: states.map(|(index, qp, _)| (index, qp.timer)),
        liveness: states.map(|(index, qp, window)| (index, qp.liveness(window))).stage(),
        opened: Flow::new((happens(Cause::Command) & step.opens()).delayed(), command.path),
        qp_status: Flow::new(happens(Cause::Command), status),
        tallies,
        probes: probe(turn, step.qp, near.head, pipe.valid() & step.times_out(), now),
    }
}

/// What can be worked out from the QP alone, before its links have been followed.
#[derive(Clone, Copy, Signal)]
struct Plan {
    /// The PSNs of the work being posted, and whether that must wait for a turn.
    psns: UInt,
    needs_turn: Bool,
    /// The ticks that the timer would run for.
    timeout: UInt,
}

/// What the last stage needs to know, and has no time to work out.
#[derive(Clone, Copy, Signal)]
struct Facts {
    head_is_done: Bool,
    /// The head entry is retired; and it is a READ that failed.
    retires: Bool,
    fails_read: Bool,
    may_send: Bool,
    /// The event is a post, whose work is sent at once.
    sends_post: Bool,
    /// The entry at the cursor need not be sent.
    skips_cursor: Bool,
    /// It has been sent before; and it is taken to have arrived.
    is_repeat: Bool,
    is_trusted: Bool,
    /// The timer has run out; and it was set for an early probe.
    is_expired: Bool,
    is_early: Bool,
    /// The peer cannot yet have answered what the QP repeated when it last went back.
    is_recent: Bool,
    liveness: LivenessSig,
    /// The PSN after those of the work being posted.
    end_psn: UInt,
    /// When the timer would run out if it started now.
    deadline: UInt,
}

#[named]
fn assess(
    qp: QueuePairSig,
    path: PathSig,
    near: Neighbours,
    cause: Enum<Cause>,
    plan: Plan,
    has_room_to_retire: Bool,
    now: UInt,
) -> Facts {
    let Plan { psns, needs_turn, timeout } = plan;
    let is_done = |entry: EntrySig| !precedes(qp.oldest_psn, entry.end_psn);
    let (is_ready, head_is_done) = (qp.state.eq(QpState::Ready), qp.work.any & is_done(near.head));
    // A send has already read the entry at the cursor, so that one must stay for now.
    let is_in_use = cause.eq(Cause::Send) & qp.work.cursor.eq(qp.work.head);
    let may_retire = cause.eq(Cause::Retire) | (has_room_to_retire & !is_in_use);
    let flushes = cause.eq(Cause::Retire) & qp.work.any & !is_ready;
    let is_trusted = precedes(near.cursor.psn, qp.recovery.trusted_until);
    // A peer may drop its ACKs along with the responses that it abandons, so the tail asks for another.
    let is_spared = is_trusted & !near.cursor.is_read & qp.work.cursor.ne(qp.work.tail);
    let ticks_back = now.resize(8) - qp.recovery.went_back_at;
    Facts {
        head_is_done,
        retires: flushes | (head_is_done & may_retire),
        fails_read: flushes & !head_is_done & near.head.is_read,
        may_send: is_ready & qp.work.any_to_send & !qp.recovery.is_held(),
        sends_post: cause.eq(Cause::Post) & is_ready & !needs_turn & !qp.recovery.is_waiting,
        skips_cursor: is_done(near.cursor) | is_spared,
        is_repeat: near.cursor.psn.ne(qp.unsent_psn),
        is_expired: qp.timer.armed & has_reached(now, qp.timer.time),
        is_trusted,
        is_early: path.probes_early & !qp.recovery.is_probing & !qp.recovery.is_waiting,
        is_recent: qp.recovery.is_recent & ticks_back.lt(path.echo_ticks.widen(8)),
        liveness: qp.liveness(path.window),
        end_psn: qp.next_psn + psns.widen(24),
        deadline: now + timeout.widen(32),
    }
}

/// The packet that the event sends, if it sends one: a post's own, or the one at the cursor.
#[named]
fn send(qp: QueuePairSig, near: Neighbours, event: Event, facts: Facts) -> SendSig {
    let (QueuePairSig { work, reads, .. }, is_post) = (qp, event.cause.eq(Cause::Post));
    let resumes_read = !is_post & reads.any & reads.current.entry.eq(work.cursor);
    let payload_bytes = is_post.select(event.post.payload_bytes(), near.cursor.payload_bytes);
    SendSig {
        entry: is_post.select(event.post.entry, work.cursor),
        qp: event.index.widen(16),
        psn: resumes_read.select(reads.current.psn, is_post.select(qp.next_psn, near.cursor.psn)),
        skip: resumes_read.select(reads.received, 0),
        must_ask: facts.is_repeat & !is_post,
        payload_bytes,
        final_beat: LastBeat::of_length(payload_bytes).index.bits(..index_width(MTU_BEATS)),
    }
}

/// The QP without what is over, whatever the event.
#[named]
fn tidied(old: QueuePairSig, near: Neighbours, facts: Facts) -> QueuePairSig {
    let qp = Update::of(old);
    when(facts.retires, || qp.retire_head(near.after_head));
    let is_past_repeats = !precedes(old.oldest_psn, old.recovery.repeats_until);
    qp.new.recovery.is_repeating.set_when(is_past_repeats, false);
    qp.new.recovery.is_recent.set(facts.is_recent);
    qp.new
}

/// An event in the last stage, with all that is known of its QP.
#[derive(Clone, Copy, Interface)]
struct Step {
    event: Event,
    qp: Update,
    near: Neighbours,
    facts: Facts,
    judged: Judgement,
    command: QpCommandSig,
    now: UInt,
}

impl Step {
    /// Sets the QP's new state. The outcome counts only for a response.
    #[named]
    fn apply(self) -> Outcome {
        let Self { event, qp, near, facts, judged, command, now } = self;
        let outcome = respond::outcome(qp.old, event.response, judged);
        switch(event.cause, |cause| match cause {
            Cause::Response => {
                let (response, next_read) = (event.response, near.following_read);
                respond::apply(qp, response, judged, outcome, next_read, facts.deadline, now);
            }
            Cause::Command => {
                let closes = command.action.eq(QpAction::Close) & qp.old.state.eq(QpState::Ready);
                when(self.opens(), || qp.open(command));
                when(closes, || qp.stop(QpState::Closed));
            }
            Cause::Stop => {
                when(qp.old.state.eq(QpState::Ready), || qp.stop(QpState::RefusedPeer));
            }
            Cause::Expiry => {
                when(facts.is_expired, || qp.time_out(facts.is_early, now));
            }
            Cause::Urge => qp.urge(facts.liveness, facts.deadline),
            Cause::Send => {
                qp.new.recovery.has_probed.set_when(self.sends(), qp.old.recovery.is_probing);
                when(facts.may_send, || qp.advance_cursor(near.after_cursor));
                when(self.sends() & qp.old.is_datagram, || {
                    // Nobody acknowledges a datagram: it is complete once it is sent.
                    qp.new.oldest_psn.set(near.cursor.end_psn);
                })
                .else_when(self.sends() & !qp.old.timer.armed, || qp.arm_timer(facts.deadline));
                qp.new.unsent_psn.set_when(self.sends() & !facts.is_repeat, near.cursor.end_psn);
                let trusted_until = qp.new.recovery.trusted_until;
                trusted_until.set_when(self.sends() & !facts.is_trusted, near.cursor.end_psn);
            }
            Cause::Post => {
                qp.append(event.post, facts.end_psn);
                when(facts.sends_post, || {
                    qp.new.work.any_to_send.set(false);
                    qp.new.unsent_psn.set(facts.end_psn);
                    qp.new.recovery.trusted_until.set(facts.end_psn);
                    when(!qp.old.timer.armed, || qp.arm_timer(facts.deadline));
                });
            }
            Cause::Retire => {
                when(facts.fails_read, || qp.end_read(near.following_read));
            }
        });
        outcome
    }

    fn opens(self) -> Bool {
        self.command.action.eq(QpAction::Open) & !self.qp.old.work.any
    }

    fn sends(self) -> Bool {
        self.facts.may_send & !self.facts.skips_cursor
    }

    /// Whether the peer has let a whole time-out pass.
    fn times_out(self) -> Bool {
        let is_excused = self.facts.is_early | self.qp.old.recovery.is_waiting;
        self.event.cause.eq(Cause::Expiry) & self.facts.is_expired & !is_excused
    }

    fn observation(self, outcome: Outcome, send: SendSig) -> ObservationSig {
        let (Self { event, qp, facts, .. }, is) = (self, |cause: Cause| self.event.cause.eq(cause));
        ObservationSig {
            opens: is(Cause::Command) & self.opens(),
            sends: facts.sends_post | (is(Cause::Send) & self.sends() & !facts.is_repeat),
            sent_psn: send.psn,
            oldest_psn: qp.new.oldest_psn,
            finds_gap: is(Cause::Response) & outcome.goes_back,
            times_out: is(Cause::Expiry) & facts.is_expired & !qp.old.recovery.is_waiting,
            is_marked: is(Cause::Response) & self.judged.is_accepted & event.response.is_marked,
            timeout: qp.old.policy.timeout,
        }
    }

    /// The QP's state to store, and whether it now joins the queue for sending, and for retiring.
    /// A turn that finds nothing to do is harmless.
    #[named]
    fn queue_for_turns(self, outcome: Outcome) -> (QueuePairSig, Bool, Bool) {
        let (Update { old, new }, cause) = (self.qp, self.event.cause);
        let wants_send =
            old.state.eq(QpState::Ready) & new.work.any_to_send & !new.recovery.is_held();
        let completes_work = (cause.eq(Cause::Response) & outcome.completes_work)
            | (cause.eq(Cause::Send) & old.is_datagram);
        let may_retire = self.facts.head_is_done | completes_work | new.state.ne(QpState::Ready);
        let wants_retire = new.work.any & may_retire;
        let awaits_send = old.awaits_send & cause.ne(Cause::Send);
        let awaits_retire = old.awaits_retire & cause.ne(Cause::Retire);
        let stored = QueuePairSig {
            awaits_send: awaits_send | wants_send,
            awaits_retire: awaits_retire | wants_retire,
            ..new
        };
        (stored, wants_send & !awaits_send, wants_retire & !awaits_retire)
    }

    fn delivery(self) -> DeliverySig {
        let (reads, fails) = (self.qp.old.reads, self.facts.fails_read);
        let unused = self.judged.waits.select(DeliveryKind::Keep, DeliveryKind::Discard);
        let of_data = self.judged.is_accepted.select(DeliveryKind::Accept, unused);
        DeliverySig {
            kind: fails.select(DeliveryKind::Fail, of_data),
            entry: reads.current.entry,
            position: reads.received,
            length: fails.select(reads.current.bytes, self.event.response.length),
            ends_read: fails | self.judged.ends_read,
            has_waited: self.event.ticket.has_waited & !fails,
            berth: self.event.ticket.berth,
        }
    }

    /// Whether the QP fails here, as opposed to being told to stop.
    fn fails(self) -> Bool {
        let stops = self.qp.old.state.eq(QpState::Ready) & self.qp.new.state.ne(QpState::Ready);
        stops & self.event.cause.is_any(&[Cause::Response, Cause::Expiry, Cause::Urge])
    }

    /// A response's fate, any step of recovery, and the QP's failure.
    fn tallies(self, outcome: Outcome) -> [Tally; 3] {
        let is = |cause: Cause| self.event.cause.eq(cause);
        let incidents = [
            (is(Cause::Send) & self.sends() & self.facts.is_repeat, Counter::Retransmits),
            (self.times_out(), Counter::Timeouts),
            (is(Cause::Expiry) & self.facts.is_expired & self.facts.is_early, Counter::EarlyProbes),
            (is(Cause::Response) & outcome.obeys_sequence_nak, Counter::SequenceNaks),
            (is(Cause::Response) & outcome.obeys_rnr_nak, Counter::RnrNaks),
        ];
        let incident =
            one_hot_select(incidents.map(|(found, counter)| (found, counter.constant())));
        [
            Flow::new(is(Cause::Response) & !self.judged.waits, outcome.fate),
            Flow::new(any(incidents.map(|(found, _)| found)), incident),
            Flow::new(self.fails(), Counter::QpFailures.constant()),
        ]
    }
}
