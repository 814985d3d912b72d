//! Whether a request is executed, and if not why, in two stages of the sequencer.

use dpu_abi::sizes::Mtu;
use hdl_gen::prelude::*;

use super::queue_pair::{MessageSig, QueuePairSig};
use super::regions::Reach;
use super::ring::WAITING;
use super::{Length, Psn};
use crate::receive::{Operation, RequestSig};
use crate::schedule::precedes;

#[derive(Bundle, Clone, Copy)]
pub enum Ruling {
    Execute,
    Duplicate,
    /// An earlier packet is missing, or there is no room to remember this one.
    OutOfSequence,
    NotReady,
    Invalid,
    Denied,
    /// Its QP is not ready, or is another's.
    Stranger,
    WrongQkey,
}

/// How a request compares with its QP.
#[derive(Clone, Copy, Signal)]
pub struct Comparison {
    is_for_qp: Bool,
    has_credential: Bool,
    is_expected: Bool,
    is_old: Bool,
    /// It is the next packet of the open message, or starts one when none is open.
    follows: Bool,
    fits_mtu: Bool,
    /// The WRITE's or the buffer's bytes, before this packet.
    remaining: UInt,
    is_too_long: Bool,
    /// The PSNs that it takes.
    psns: UInt,
}

#[named]
pub fn compare(qp: QueuePairSig, request: RequestSig) -> Comparison {
    let is = |operation: Operation| request.operation.eq(operation);
    let (length, mtu) = (request.payload_length, Mtu::bytes_of(qp.mtu));
    let carries_data =
        request.operation.is_any(&[Operation::Send, Operation::Write, Operation::Datagram]);
    let fits_mtu = request.ends_message.select(length.le(mtu), length.eq(mtu));
    let continues = qp.message.is_open & qp.message.is_write.eq(is(Operation::Write));
    let extent = request.extent.resize(Length::WIDTH);
    let at_start = is(Operation::Write).select(extent, qp.receives.front.capacity);
    Comparison {
        is_for_qp: qp.is_ready
            & qp.number.eq(request.qp_number)
            & qp.is_datagram.eq(is(Operation::Datagram)),
        has_credential: qp
            .credential
            .eq(is(Operation::Datagram).select(request.key, request.source_ip)),
        is_expected: request.psn.eq(qp.expected_psn),
        is_old: precedes(request.psn, qp.expected_psn),
        follows: request.starts_message.select(!qp.message.is_open, continues),
        fits_mtu: carries_data.select(fits_mtu, length.eq(0)),
        remaining: request.starts_message.select(at_start, qp.message.remaining),
        is_too_long: request.starts_message & request.extent.bits(Length::WIDTH..).any(),
        psns: is(Operation::Read).select(Mtu::packets_of(qp.mtu, extent).resize(Psn::WIDTH), 1),
    }
}

/// What becomes of a request.
#[derive(Clone, Copy, Signal)]
pub struct Admission {
    pub ruling: Enum<Ruling>,
    /// Where its payload goes or its READ starts; and its message, once it is executed.
    pub address: UInt,
    pub message: MessageSig,
    /// The PSN after its last.
    pub end_psn: UInt,
    /// It is a READ or an atomic.
    pub wants_answer: Bool,
    /// If it is a duplicate of one: it takes the place of all waiting answers, or follows them.
    pub restarts_answers: Bool,
    pub follows_answers: Bool,
}

#[named]
pub fn admit(
    qp: QueuePairSig,
    request: RequestSig,
    compared: Comparison,
    reach: Reach,
) -> Admission {
    let is = |operation: Operation| request.operation.eq(operation);
    let is_atomic = request.operation.is_any(&[Operation::CompareSwap, Operation::FetchAdd]);
    let (is_send, wants_answer) =
        (is(Operation::Send) | is(Operation::Datagram), is_atomic | is(Operation::Read));
    let (length, remaining) = (request.payload_length.widen(Length::WIDTH), compared.remaining);

    let agrees_with_reth = request.ends_message.select(
        length.eq(remaining) & !compared.is_too_long,
        length.lt(remaining) | compared.is_too_long,
    );
    let is_well_formed = all([
        compared.follows & compared.fits_mtu & !is(Operation::Unknown),
        !is(Operation::Write) | agrees_with_reth,
        !is_atomic | request.address.bits(..3).eq(0),
    ]);
    // A message of no bytes needs no valid rkey.
    let needs_region = request.starts_message & !is_send & request.extent.any();
    let is_denied = needs_region & !(reach.is_allowed & reach.domain.eq(qp.policy.domain));
    let needs_receive = qp.policy.has_receives & (is_send | request.has_immediate);
    let overflows_receive = qp.policy.has_receives & is_send & length.gt(remaining);
    let can_answer = qp.answers.count.le(WAITING);

    // The last ruling that applies is the one that counts.
    let ruling = wire(Ruling::Execute);
    ruling.set_when(overflows_receive, Ruling::Invalid);
    ruling.set_when(needs_receive & !qp.receives.any, Ruling::NotReady);
    ruling.set_when(wants_answer & !can_answer, Ruling::OutOfSequence);
    ruling.set_when(is_denied, Ruling::Denied);
    ruling.set_when(!is_well_formed, Ruling::Invalid);
    let untimely = compared.is_old.select(Ruling::Duplicate, Ruling::OutOfSequence);
    ruling.set_when(!compared.is_expected & !qp.is_datagram, untimely);
    ruling.set_when(
        !compared.has_credential,
        qp.is_datagram.select(Ruling::WrongQkey, Ruling::Stranger),
    );
    ruling.set_when(!compared.is_for_qp, Ruling::Stranger);

    let at_start = is_send.select(qp.receives.front.address, reach.address);
    let address = request.starts_message.select(at_start, qp.message.address);
    let may_repeat = wants_answer & !is_denied;
    let goes_back = !qp.answers.any | !precedes(qp.answers.front.psn, request.psn);
    Admission {
        ruling,
        address,
        message: MessageSig {
            is_open: !request.ends_message,
            is_write: is(Operation::Write),
            address: address + length.resize(address.width()),
            remaining: remaining - length,
            received: request.starts_message.select(0, qp.message.received) + length.widen(32),
        },
        end_psn: request.psn + compared.psns,
        wants_answer,
        restarts_answers: may_repeat & goes_back,
        follows_answers: may_repeat
            & !goes_back
            & can_answer
            & !precedes(request.psn, qp.answers_until),
    }
}
