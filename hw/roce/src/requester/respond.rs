//! What an ACK, a NAK or a READ response does to its QP, in three stages of the tracker.

use dpu_abi::counters::Counter;
use dpu_abi::registers::QpState;
use dpu_abi::sizes::{Mtu, TICK_CYCLES};
use dpu_abi::wire::Aeth;
use hdl_gen::prelude::*;

use super::queue_pair::{PendingReadSig, QueuePairSig, Update};
use crate::receive::{ResponseKind, ResponseSig};

/// The RNR retry limit that means "for ever".
const UNLIMITED: u8 = 7;

/// Where a response falls among its QP's PSNs, each counted from the oldest incomplete one.
#[derive(Clone, Copy, Signal)]
pub struct Distances {
    is_for_qp: Bool,
    /// The peer has executed every request before this PSN.
    executed_psn: UInt,
    executed: UInt,
    unsent: UInt,
    read: UInt,
    /// The PSN after the response's own.
    following_psn: UInt,
    rnr_ticks: UInt,
}

#[named]
pub fn measure(qp: QueuePairSig, response: ResponseSig) -> Distances {
    let executed_psn = response.psn.increment_if(response.kind.eq(ResponseKind::Ack));
    let rnr_waits = Rom::new((0..32).map(rnr_wait_ticks));
    Distances {
        is_for_qp: all([
            qp.state.eq(QpState::Ready),
            qp.number.eq(response.qp_number),
            qp.peer_ip.eq(response.source_ip),
        ]),
        executed_psn,
        executed: executed_psn - qp.oldest_psn,
        unsent: qp.unsent_psn - qp.oldest_psn,
        read: qp.reads.current.psn - qp.oldest_psn,
        following_psn: response.psn + 1,
        rnr_ticks: rnr_waits.at(response.code),
    }
}

/// The least wait for an RNR timer code. The codes step by halves of a doubling, and 0 is the top.
fn rnr_wait_ticks(code: u32) -> U<20> {
    let tens_of_microseconds: u128 = match code {
        0 => 1 << 16,
        1 => 1,
        _ if code.is_multiple_of(2) => 1 << (code / 2),
        _ => 3 << (code / 2 - 1),
    };
    // One tick more, as the wait may start at the very end of one.
    U::new((tens_of_microseconds * 2500).div_ceil(TICK_CYCLES as u128) + 1)
}

/// What a response means.
#[derive(Clone, Copy, Signal)]
pub struct Judgement {
    is_for_qp: Bool,
    /// It names a PSN that is on the wire.
    is_timely: Bool,
    /// It is the READ data that comes next, and of the right size.
    pub is_accepted: Bool,
    pub ends_read: Bool,
    /// It lies past a READ whose data has not all arrived.
    passes_read: Bool,
    /// It goes to the siding, in case that data is only late, and does nothing else for now.
    pub waits: Bool,
    /// Whether it completes a PSN before its own, or if it is an ACK its own.
    completes_earlier: Bool,
    oldest_psn: UInt,
    following_psn: UInt,
    /// Nothing was sent after it.
    is_latest: Bool,
    rnr_deadline: UInt,
}

/// `has_berth` is whether the siding would take the response.
#[named]
pub fn judge(
    qp: QueuePairSig,
    response: ResponseSig,
    at: Distances,
    has_berth: Bool,
    now: UInt,
) -> Judgement {
    let (is_ack, recovery) = (response.kind.eq(ResponseKind::Ack), qp.recovery);
    let is_routine = response.kind.is_any(&[
        ResponseKind::ReadData,
        ResponseKind::Ack,
        ResponseKind::SequenceNak,
    ]);
    // Once it has gone back, all that is missing is on its way again.
    let is_expectant = recovery.expects_reordering & !recovery.is_stuck & !recovery.is_waiting;
    let is_timely =
        is_ack.select(at.executed.any() & at.executed.le(at.unsent), at.executed.lt(at.unsent));
    let passes_read = qp.reads.any & at.executed.gt(at.read);
    let (lacking, mtu) = (qp.reads.current.bytes, Mtu::bytes_of(qp.policy.mtu));
    let ends_read = lacking.le(mtu);
    // A resumed READ may or may not start with a First, so only the opcode of its end is checked.
    let fits = ends_read.select(
        response.is_last & response.length.eq(lacking),
        !response.is_last & response.length.eq(mtu),
    );
    let is_next_data =
        response.kind.eq(ResponseKind::ReadData) & qp.reads.any & at.executed.eq(at.read);
    Judgement {
        is_for_qp: at.is_for_qp,
        is_timely,
        is_accepted: at.is_for_qp & is_timely & is_next_data & fits,
        ends_read,
        passes_read,
        waits: at.is_for_qp & is_timely & passes_read & is_routine & is_expectant & has_berth,
        completes_earlier: passes_read.select(at.read.any(), at.executed.any()),
        oldest_psn: passes_read.select(qp.reads.current.psn, at.executed_psn),
        following_psn: at.following_psn,
        is_latest: at.following_psn.eq(qp.unsent_psn),
        rnr_deadline: now + at.rnr_ticks.widen(32),
    }
}

/// What a response does.
#[derive(Clone, Copy, Signal)]
pub struct Outcome {
    pub fate: Enum<Counter>,
    progresses: Bool,
    /// An entry may have become ready to retire.
    pub completes_work: Bool,
    pub goes_back: Bool,
    pub obeys_sequence_nak: Bool,
    pub obeys_rnr_nak: Bool,
    is_fatal: Bool,
}

#[named]
pub fn outcome(qp: QueuePairSig, response: ResponseSig, judged: Judgement) -> Outcome {
    let is = |kind: ResponseKind| response.kind.eq(kind);
    let is_misfit = is(ResponseKind::Meaningless)
        | (is(ResponseKind::ReadData) & !judged.is_accepted & !judged.passes_read);
    let counts = judged.is_for_qp & judged.is_timely & !is_misfit & !judged.waits;
    let progresses = counts & (judged.is_accepted | judged.completes_earlier);

    // A peer acknowledges a repeated WRITE with its latest PSN, which may lie past READs that it
    // is yet to answer again. So among repeats, an ACK is no sign of lost data.
    let is_out_of_order = judged.passes_read & is(ResponseKind::ReadData);
    let acks_past_read = judged.passes_read & is(ResponseKind::Ack) & !qp.recovery.is_repeating;
    // What was sent before the peer could see the repeats is no news: a late request draws a second
    // NAK, and late data shows a second gap.
    let is_news = !qp.recovery.is_recent & (judged.completes_earlier | !qp.recovery.is_stuck);
    let may_react = counts & !qp.recovery.is_waiting;
    let obeys_sequence_nak =
        may_react & is(ResponseKind::SequenceNak) & (is_news | !qp.recovery.repeats_all);
    let goes_back = obeys_sequence_nak | (may_react & (is_out_of_order | acks_past_read) & is_news);

    let fate = wire(Counter::RxResponses);
    fate.set_when(is_out_of_order, Counter::RxOutOfOrder);
    fate.set_when(is_misfit, Counter::RxBadResponses);
    fate.set_when(!judged.is_timely, Counter::RxStale);
    fate.set_when(!judged.is_for_qp, Counter::RxQpErrors);
    Outcome {
        fate,
        progresses,
        completes_work: progresses & (judged.completes_earlier | judged.ends_read),
        goes_back,
        obeys_sequence_nak,
        obeys_rnr_nak: may_react & is(ResponseKind::ReceiverNotReady),
        is_fatal: counts & is(ResponseKind::FatalNak),
    }
}

/// Carries an outcome out. `deadline` is when the timer would run out if it started now.
pub fn apply(
    qp: Update,
    response: ResponseSig,
    judged: Judgement,
    outcome: Outcome,
    following_read: PendingReadSig,
    deadline: UInt,
    now: UInt,
) {
    let Update { old, new } = qp;
    when(outcome.progresses, || {
        new.oldest_psn.set(judged.is_accepted.select(judged.following_psn, judged.oldest_psn));
        new.recovery.is_stuck.set(false);
        new.recovery.is_probing.set(false);
        new.recovery.has_probed.set(false);
        new.recovery.end_silence();
        new.recovery.rnr_retries.set(0);
        when(!old.recovery.is_waiting, || {
            let acks_all = response.kind.eq(ResponseKind::Ack) & !judged.passes_read;
            new.timer.time.set(deadline);
            new.timer.armed.set(!(judged.is_latest & (judged.is_accepted | acks_all)));
        });
    });
    when(judged.is_accepted, || {
        new.reads.current.psn.set(judged.following_psn);
        new.reads.current.bytes.set(old.reads.current.bytes - response.length);
        new.reads.received.set(old.reads.received + response.length);
        when(judged.ends_read, || qp.end_read(following_read));
        let was_late = old.recovery.is_recent & old.recovery.is_stuck & !old.recovery.repeats_all;
        new.recovery.expects_reordering.set(old.recovery.expects_reordering | was_late);
    });
    when(outcome.goes_back, || qp.go_back(now));
    when(outcome.obeys_sequence_nak, || qp.distrust(response.psn));
    when(outcome.obeys_rnr_nak, || wait_for_receiver(qp, judged));
    when(outcome.is_fatal, || {
        qp.stop(QpState::PeerError);
        new.state.set_when(response.code.eq(Aeth::NAK_INVALID_REQUEST), QpState::InvalidRequest);
        new.state.set_when(response.code.eq(Aeth::NAK_ACCESS), QpState::AccessDenied);
    });
}

#[named]
fn wait_for_receiver(qp: Update, judged: Judgement) {
    let (limit, recovery) = (qp.old.policy.rnr_retry_limit, qp.new.recovery);
    let retries = judged.completes_earlier.select(0, qp.old.recovery.rnr_retries);
    recovery.is_waiting.set(true);
    recovery.end_silence();
    recovery.rnr_retries.set(retries + 1);
    qp.arm_timer(judged.rnr_deadline);
    when(retries.eq(limit) & limit.ne(UNLIMITED), || qp.stop(QpState::RnrRetriesExceeded));
}
