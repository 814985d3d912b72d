//! What each event does to a QP: the sequencer's last stage.

use dpu_abi::counters::Counter;
use dpu_abi::engine::{ReceiveSig, ReceivedSig};
use dpu_abi::registers::QpCommandSig;
use dpu_abi::sizes::{Mtu, RECEIVES_PER_QP, RESPONDER_RESOURCES};
use dpu_abi::wire::{AckKind, Aeth, AethSig, Opcode};
use hdl_gen::prelude::*;

use super::admission::{Admission, Ruling};
use super::history::PlaceSig;
use super::queue_pair::{AcknowledgementSig, AnswerSig, BufferSig, QueuePairSig};
use super::{ActionKind, ActionSig, Length, ReplySig};
use crate::receive::{Operation, RequestSig};

#[derive(Bundle, Clone, Copy)]
pub enum Cause {
    Request,
    Command,
    /// The requester has put the QP in error.
    Stop,
    /// The QP's turn to send a packet.
    Turn,
    Receive,
    /// Its turn to fail a posted receive.
    Flush,
}

#[derive(Clone, Copy, Signal)]
pub struct Event {
    pub cause: Enum<Cause>,
    /// The QP's index.
    pub index: UInt,
    /// Each of these counts only for its own cause.
    pub request: RequestSig,
    pub receive: ReceiveSig,
}

/// The next packet of a QP's oldest answer.
#[derive(Clone, Copy, Signal)]
pub struct NextPacket {
    opcode: Enum<Opcode>,
    length: UInt,
    is_last: Bool,
    /// The answer after it.
    rest: AnswerSig,
}

impl NextPacket {
    #[named]
    pub fn of(qp: QueuePairSig) -> Self {
        let (answer, mtu) = (qp.answers.front, Mtu::bytes_of(qp.mtu).widen(Length::WIDTH));
        let is_last = answer.remaining.le(mtu);
        let of_read = is_last.select(
            answer.has_begun.select(Opcode::ReadResponseLast, Opcode::ReadResponseOnly),
            answer.has_begun.select(Opcode::ReadResponseMiddle, Opcode::ReadResponseFirst),
        );
        let rest = AnswerSig {
            has_begun: true.constant(),
            psn: answer.psn + 1,
            address: answer.address + mtu.resize(answer.address.width()),
            remaining: answer.remaining - mtu,
            ..answer
        };
        let opcode = answer.is_atomic.select(Opcode::AtomicAcknowledge, of_read);
        Self { opcode, length: is_last.select(answer.remaining, mtu).bits(..16), is_last, rest }
    }
}

/// An event, with all that is known of its QP.
#[derive(Clone, Copy, Signal)]
pub struct Step {
    pub event: Event,
    pub old: QueuePairSig,
    pub admission: Admission,
    pub packet: NextPacket,
    pub following_answer: AnswerSig,
    pub following_buffer: BufferSig,
    pub command: QpCommandSig,
    /// What that command does, decoded ahead.
    pub asks_to_open: Bool,
    pub asks_to_close: Bool,
    pub holds_work: Bool,
    pub can_ack: Bool,
}

#[derive(Clone, Copy, Signal)]
pub struct Effects {
    pub new: QueuePairSig,
    pub action: Flow<ActionSig>,
    pub reply: Flow<ReplySig>,
    pub appends_answer: Bool,
    pub appends_buffer: Bool,
    pub asks_for_turn: Bool,
    pub asks_to_flush: Bool,
    pub fails: Bool,
}

impl Step {
    #[named]
    pub fn apply(self) -> Effects {
        let Self { event, old, .. } = self;
        let no = false.constant();
        let effects = wire(Effects {
            new: old,
            action: Flow::new(no, self.action()),
            reply: Flow::new(no, self.acknowledgement()),
            appends_answer: no,
            appends_buffer: no,
            asks_for_turn: no,
            asks_to_flush: no,
            fails: no,
        });
        switch(event.cause, |cause| match cause {
            Cause::Request => self.take_request(effects),
            Cause::Command => {
                let opens = self.asks_to_open & !self.holds_work;
                effects.new.set_when(opens, old.opened(self.command));
                when(self.closes(), || self.stop(effects));
            }
            Cause::Stop => self.stop(effects),
            Cause::Turn => self.take_turn(effects),
            Cause::Receive => {
                when(old.is_ready & old.receives.count.lt(RECEIVES_PER_QP), || {
                    effects.new.receives.set(old.receives.pushed(self.buffer()));
                    effects.appends_buffer.set(true);
                })
                .otherwise(|| fail_receive(effects, self.buffer()));
            }
            Cause::Flush => {
                when(!old.is_ready & old.receives.any, || {
                    effects.new.receives.set(old.receives.popped(self.following_buffer));
                    fail_receive(effects, old.receives.front);
                });
            }
        });
        self.queue_for_turns(self.acknowledge_at_once(effects))
    }

    pub fn closes(self) -> Bool {
        self.event.cause.eq(Cause::Command) & self.asks_to_close
    }

    fn stop(self, effects: Effects) {
        effects.new.is_ready.set(false);
        effects.new.answers.set(self.old.answers.emptied());
        effects.new.owed.is_due.set(false);
    }

    fn take_request(self, effects: Effects) {
        let (Self { old, admission, .. }, new) = (self, effects.new);
        let owe = |kind: AckKind, code: UInt| {
            let is_due = !old.is_datagram;
            new.owed.set(AcknowledgementSig { is_due, kind: kind.constant(), code });
        };
        let refuse = |code: u8| {
            when(!old.is_datagram, || {
                owe(AckKind::Nak, uint(5, code.into()));
                new.is_ready.set(false);
                effects.fails.set(true);
            });
        };
        effects.action.valid.set(!admission.wants_answer);
        switch(admission.ruling, |ruling| match ruling {
            Ruling::Execute => self.execute(effects),
            Ruling::Duplicate => {
                when(!admission.wants_answer & !old.owed.is_due, || {
                    owe(AckKind::Ack, uint(5, Aeth::NO_CREDITS.into()));
                });
                // The peer has gone back, and will ask again for all that follows.
                when(admission.restarts_answers, || {
                    new.answers.set(old.answers.emptied().pushed(self.answer()));
                    new.answers_until.set(admission.end_psn);
                });
                when(admission.follows_answers, || self.append_answer(effects));
            }
            Ruling::OutOfSequence => {
                when(!old.has_asked, || owe(AckKind::Nak, uint(5, Aeth::NAK_SEQUENCE.into())));
                new.has_asked.set(true);
            }
            Ruling::NotReady => {
                owe(AckKind::ReceiverNotReady, old.policy.rnr_timer);
                new.has_asked.set(true);
            }
            Ruling::Invalid => refuse(Aeth::NAK_INVALID_REQUEST),
            Ruling::Denied => refuse(Aeth::NAK_ACCESS),
            Ruling::Stranger | Ruling::WrongQkey => {}
        });
    }

    fn execute(self, effects: Effects) {
        let Self { old, admission, event: Event { request, .. }, .. } = self;
        let (new, action) = (effects.new, effects.action);
        new.expected_psn.set(admission.end_psn);
        new.message_number.set(self.message_number());
        new.message.set(admission.message);
        new.has_asked.set(false);
        // A NAK that is still owed is out of date, but may have taken the place of an ACK.
        let wants_ack = request.wants_ack & !admission.wants_answer & !old.is_datagram;
        new.owed.is_due.set(old.owed.is_due | wants_ack);
        new.owed.kind.set(AckKind::Ack);
        new.owed.code.set(Aeth::NO_CREDITS);

        let is_write = request.operation.eq(Operation::Write);
        action.payload.kind.set_when(is_write | old.policy.has_receives, ActionKind::Store);
        when(admission.wants_answer, || self.append_answer(effects)).else_when(
            old.policy.has_receives & request.ends_message & (request.has_immediate | !is_write),
            || {
                new.receives.set(old.receives.popped(self.following_buffer));
                action.payload.reports.set(true);
            },
        );
        when(self.is_atomic(), || {
            let adds = request.operation.eq(Operation::FetchAdd);
            action.valid.set(true);
            action.payload.kind.set(adds.select(ActionKind::FetchAdd, ActionKind::CompareSwap));
            new.latest_atomic.set(old.latest_atomic + 1);
            new.saved_atomics
                .set(old.saved_atomics.increment_if(old.saved_atomics.lt(RESPONDER_RESOURCES)));
        });
    }

    fn append_answer(self, effects: Effects) {
        effects.new.answers.set(self.old.answers.pushed(self.answer()));
        effects.new.answers_until.set(self.admission.end_psn);
        effects.appends_answer.set(true);
    }

    /// Answers go first, so that no ACK overtakes one.
    fn take_turn(self, effects: Effects) {
        let (answers, packet, reply) = (self.old.answers, self.packet, effects.reply.payload);
        effects.reply.valid.set(self.old.has_replies());
        when(answers.any, || {
            reply.opcode.set(packet.opcode);
            reply.psn.set(answers.front.psn);
            reply.aeth.kind.set(AckKind::Ack);
            reply.aeth.code.set(Aeth::NO_CREDITS);
            reply.aeth.message_number.set(answers.front.message_number);
            reply.length.set(packet.length);
            effects.new.answers.front.set(packet.rest);
            effects.new.answers.set_when(packet.is_last, answers.popped(self.following_answer));
        })
        .otherwise(|| effects.new.owed.is_due.set(false));
    }

    /// A request's ACK or NAK needs no turn if nothing is to be sent before it.
    #[named]
    fn acknowledge_at_once(self, effects: Effects) -> Effects {
        let (mut effects, owed) = (effects, effects.new.owed);
        let is_unhindered = !self.old.answers.any & !self.admission.wants_answer & self.can_ack;
        let is_request = self.event.cause.eq(Cause::Request);
        let goes_now = is_request & owed.is_due & is_unhindered;
        let executes = self.admission.ruling.eq(Ruling::Execute);

        let mut reply = self.acknowledgement();
        reply.aeth = AethSig {
            kind: owed.kind,
            code: owed.code,
            message_number: effects.new.message_number,
            ..reply.aeth
        };
        let if_refused =
            owed.kind.eq(AckKind::Ack).select(self.old.expected_psn - 1, self.old.expected_psn);
        reply.psn = executes.select(self.event.request.psn, if_refused);
        effects.reply = is_request.select(Flow::new(goes_now, reply), effects.reply);
        effects.new.owed.is_due = owed.is_due & !goes_now;
        effects
    }

    /// A QP waits for each kind of turn at most once. A turn that finds nothing to do is harmless.
    #[named]
    fn queue_for_turns(self, effects: Effects) -> Effects {
        let (mut effects, new) = (effects, effects.new);
        let (wants_turn, wants_flush) = (new.has_replies(), !new.is_ready & new.receives.any);
        let awaits_turn = self.old.awaits_turn & self.event.cause.ne(Cause::Turn);
        let awaits_flush = self.old.awaits_flush & self.event.cause.ne(Cause::Flush);
        effects.asks_for_turn = wants_turn & !awaits_turn;
        effects.asks_to_flush = wants_flush & !awaits_flush;
        effects.new.awaits_turn = wants_turn | awaits_turn;
        effects.new.awaits_flush = wants_flush | awaits_flush;
        effects
    }

    fn is_atomic(self) -> Bool {
        self.event.request.operation.is_any(&[Operation::CompareSwap, Operation::FetchAdd])
    }

    fn message_number(self) -> UInt {
        let completes = self.admission.ruling.eq(Ruling::Execute) & self.event.request.ends_message;
        completes.select(self.old.message_number + 1, self.old.message_number)
    }

    /// The answer that the request asks for.
    pub fn answer(self) -> AnswerSig {
        let request = self.event.request;
        AnswerSig {
            is_atomic: self.is_atomic(),
            has_begun: false.constant(),
            psn: request.psn,
            address: self.admission.address,
            remaining: self.is_atomic().select(0, request.extent.resize(Length::WIDTH)),
            message_number: self.message_number(),
        }
    }

    /// The buffer that is being posted.
    pub fn buffer(self) -> BufferSig {
        let ReceiveSig { address, capacity, tag, .. } = self.event.receive;
        BufferSig { address, capacity, tag }
    }

    /// The request's action, if it is not executed.
    fn action(self) -> ActionSig {
        let (request, no) = (self.event.request, false.constant());
        let received = ReceivedSig {
            tag: self.old.receives.front.tag,
            length: self.admission.message.received,
            immediate: request.immediate,
            has_immediate: request.has_immediate,
            is_write: self.admission.message.is_write,
            failed: no,
        };
        ActionSig {
            kind: ActionKind::Discard.constant(),
            address: self.admission.address,
            operand: request.operand,
            compare: request.compare,
            saved_at: PlaceSig { qp: self.event.index.widen(16), slot: self.old.latest_atomic + 1 },
            psn: request.psn,
            reports: no,
            received,
        }
    }

    /// The ACK or NAK that the QP owed before this event.
    fn acknowledgement(self) -> ReplySig {
        let QueuePairSig { owed, expected_psn, message_number, .. } = self.old;
        ReplySig {
            opcode: Opcode::Acknowledge.constant(),
            psn: owed.kind.eq(AckKind::Ack).select(expected_psn - 1, expected_psn),
            aeth: AethSig { kind: owed.kind, code: owed.code, message_number, ..Aeth::zeros() },
            address: self.old.answers.front.address,
            length: u16::zeros(),
            latest: PlaceSig { qp: self.event.index.widen(16), slot: self.old.latest_atomic },
            saved: self.old.saved_atomics,
        }
    }

    /// The counter of the request's frame.
    #[named]
    pub fn fate(self) -> Enum<Counter> {
        let (fate, is_datagram) =
            (wire_of::<Counter>(), self.event.request.operation.eq(Operation::Datagram));
        let by_service =
            |of_datagram: Counter, other: Counter| fate.set(is_datagram.select(of_datagram, other));
        switch(self.admission.ruling, |ruling| match ruling {
            Ruling::Execute => fate.set(Counter::RxRequests),
            Ruling::Duplicate => fate.set(Counter::RxDuplicates),
            Ruling::OutOfSequence => fate.set(Counter::RxSequenceErrors),
            Ruling::NotReady => by_service(Counter::RxDatagramNoRoom, Counter::RxNotReady),
            Ruling::Invalid => by_service(Counter::RxDatagramTooLong, Counter::RxInvalidRequests),
            Ruling::Denied => fate.set(Counter::RxAccessErrors),
            Ruling::Stranger => by_service(Counter::RxDatagramQpErrors, Counter::RxQpErrors),
            Ruling::WrongQkey => fate.set(Counter::RxQkeyErrors),
        });
        fate
    }
}

fn fail_receive(effects: Effects, buffer: BufferSig) {
    let action = effects.action;
    action.valid.set(true);
    action.payload.kind.set(ActionKind::Report);
    action.payload.reports.set(true);
    let failed = ReceivedSig {
        tag: buffer.tag,
        failed: true.constant(),
        ..action.payload.received.zeroed()
    };
    action.payload.received.set(failed);
}
