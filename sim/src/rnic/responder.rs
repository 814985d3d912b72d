//! The responder half of an RC queue pair.

use std::cmp::Ordering;
use std::collections::VecDeque;

use dpu_client_core::transport::{QpFault, RcPeer};

use super::memory::Memory;
use super::responses::{ReadCursor, Response, rewind, skip};
use super::{
    Arrival, Counters, Discard, Event, LaterResponses, MAX_MESSAGE, MAX_READS, ReadResume,
    RnicConfig, Violation,
};
use crate::time::Picos;
use crate::wire::{Aeth, AtomicEth, Opcode, Packet, Psn, Reth};

/// What a responder borrows from its connection and its RNIC while it handles a request.
pub(super) struct Context<'a> {
    pub config: &'a RnicConfig,
    pub counters: &'a mut Counters,
    pub memory: &'a mut Memory,
    /// The capacity of each posted receive, oldest first.
    pub receives: &'a mut VecDeque<usize>,
    pub accepts_sends: bool,
    /// When host memory will have answered, and a response may leave.
    pub ready_at: Picos,
}

pub(super) struct Responder {
    pub peer: RcPeer,
    expected: Psn,
    msn: u32,
    gap_reported: bool,
    write: Option<OpenWrite>,
    /// What has come of a SEND whose last packet has not.
    send: Option<Vec<u8>>,
    /// The last [`MAX_READS`] READs and atomics, oldest first.
    reads: VecDeque<ReadRecord>,
    responses: VecDeque<Response>,
}

/// A WRITE whose last packet is still to come.
#[derive(Clone, Copy)]
struct OpenWrite {
    unwritten: Reth,
    length: u32,
}

struct ReadRecord {
    psn: Psn,
    packets: u32,
    msn: u32,
    request: Reth,
    /// The bytes of `request` that a retry may still ask for. Each retry narrows them.
    retryable: std::ops::Range<u64>,
    /// Whether its last packet has ever left. Until then it is certainly outstanding.
    answered: bool,
    /// An atomic's header, and what it found.
    atomic: Option<(AtomicEth, u64)>,
}

impl ReadRecord {
    /// All of its answer.
    fn response(&self, ready_at: Picos) -> Response {
        let original = self.atomic.map(|(_, original)| original);
        let cursor = ReadCursor { origin: self.psn, unsent: self.request, opens: true };
        let (aeth, read) = (Aeth { syndrome: Aeth::ACK, msn: self.msn }, original.is_none());
        Response { ready_at, psn: self.psn, aeth, read: read.then_some(cursor), original }
    }
}

impl Responder {
    pub fn new(peer: RcPeer) -> Self {
        Self {
            peer,
            expected: Psn::new(peer.receive_psn),
            msn: 0,
            gap_reported: false,
            write: None,
            send: None,
            reads: VecDeque::new(),
            responses: VecDeque::new(),
        }
    }

    /// Handles one request packet. After [`Event::Refused`] it must be given no more.
    pub fn receive(&mut self, packet: &Packet, cx: &mut Context) -> Option<Event> {
        let psn = packet.bth.psn;
        let order = if psn.is_before(self.expected) {
            Ordering::Less
        } else {
            psn.since(self.expected).cmp(&0)
        };
        let outcome = match order {
            Ordering::Less => self.repeat(packet, cx).map(|()| None),
            Ordering::Equal => self.execute(packet, cx),
            Ordering::Greater => {
                cx.counters.discard(Discard::OutOfSequence);
                if !std::mem::replace(&mut self.gap_reported, true) {
                    self.acknowledge(self.expected, Aeth::NAK_SEQUENCE, cx.ready_at);
                }
                Ok(None)
            }
        };
        match outcome {
            Ok(arrival) => arrival.map(Event::Received),
            Err(why) => Some(Event::Refused(self.refuse(psn, why, cx.ready_at, cx.counters))),
        }
    }

    fn execute(&mut self, packet: &Packet, cx: &mut Context) -> Result<Option<Arrival>, Violation> {
        self.gap_reported = false;
        if packet.reth.is_some_and(|reth| reth.length > MAX_MESSAGE) {
            return Err(Violation::Length);
        }
        match (packet.bth.opcode, packet.reth, self.write) {
            (opcode, _, None) if opcode.is_send() && cx.accepts_sends => self.send(packet, cx),
            _ if self.send.is_some() => Err(Violation::OpcodeSequence),
            (Opcode::READ_REQUEST, Some(reth), None) => self.read(packet, reth, cx).map(|()| None),
            (opcode, None, None) if opcode.is_atomic() => self.atomic(packet, cx).map(|()| None),
            (_, Some(reth), None) => {
                self.write(packet, OpenWrite { unwritten: reth, length: reth.length }, cx)
            }
            (opcode, None, Some(write)) if opcode.is_write() => self.write(packet, write, cx),
            (opcode, None, _) if !opcode.is_write() => Err(Violation::Opcode),
            _ => Err(Violation::OpcodeSequence),
        }
    }

    fn write(
        &mut self,
        packet: &Packet,
        write: OpenWrite,
        cx: &mut Context,
    ) -> Result<Option<Arrival>, Violation> {
        let (mtu, left) = (self.peer.mtu.bytes() as u32, write.unwritten.length);
        let is_last = !matches!(packet.bth.opcode, Opcode::WRITE_FIRST | Opcode::WRITE_MIDDLE);
        let carried = left.min(mtu);
        if is_last != (left <= mtu) || packet.payload.len() != carried as usize {
            return Err(Violation::Length);
        }
        // All that is left is checked, so a WRITE that would leave its region changes nothing.
        let target = cx.memory.writable(write.unwritten)?;
        if packet.immediate.is_some() && cx.receives.pop_front().is_none() {
            self.not_ready(cx);
            return Ok(None);
        }
        target[..packet.payload.len()].copy_from_slice(packet.payload);
        cx.memory.note_write(write.unwritten, packet.payload.len());

        let unwritten = skip(write.unwritten, carried);
        self.write = (!is_last).then_some(OpenWrite { unwritten, ..write });
        self.accept(packet, is_last, cx.ready_at);
        Ok(packet.immediate.map(|immediate| Arrival::Write { immediate, length: write.length }))
    }

    fn send(&mut self, packet: &Packet, cx: &mut Context) -> Result<Option<Arrival>, Violation> {
        let (opcode, mtu) = (packet.bth.opcode, self.peer.mtu.bytes());
        let is_first =
            matches!(opcode, Opcode::SEND_FIRST | Opcode::SEND_ONLY | Opcode::SEND_ONLY_IMM);
        let is_last = !matches!(opcode, Opcode::SEND_FIRST | Opcode::SEND_MIDDLE);
        if is_first != self.send.is_none() {
            return Err(Violation::OpcodeSequence);
        }
        let least = if is_last { usize::from(!is_first) } else { mtu };
        if !(least..=mtu).contains(&packet.payload.len()) {
            return Err(Violation::Length);
        }
        let Some(&capacity) = cx.receives.front() else {
            self.not_ready(cx);
            return Ok(None);
        };
        let data = self.send.get_or_insert_default();
        data.extend_from_slice(packet.payload);
        if data.len() > capacity {
            return Err(Violation::Length);
        }
        self.accept(packet, is_last, cx.ready_at);
        let Some(data) = self.send.take_if(|_| is_last) else { return Ok(None) };
        cx.receives.pop_front();
        Ok(Some(Arrival::Send { data, immediate: packet.immediate }))
    }

    /// Moves past a packet of a SEND or a WRITE.
    fn accept(&mut self, packet: &Packet, is_last: bool, ready_at: Picos) {
        self.msn = self.msn.wrapping_add(is_last.into());
        if packet.bth.ack_req {
            self.acknowledge(self.expected, Aeth::ACK, ready_at);
        }
        self.expected = self.expected + 1;
    }

    fn not_ready(&mut self, cx: &mut Context) {
        cx.counters.discard(Discard::ReceiverNotReady);
        self.acknowledge(self.expected, Aeth::RNR_NAK | (cx.config.rnr_timer & 0x1f), cx.ready_at);
    }

    fn read(&mut self, packet: &Packet, request: Reth, cx: &mut Context) -> Result<(), Violation> {
        if !packet.payload.is_empty() {
            return Err(Violation::Length);
        }
        cx.memory.readable(request)?;
        self.make_room()?;
        self.record(request, None, cx.ready_at);
        Ok(())
    }

    /// Reads the word and then writes it, so the host's CPU can come between, as on most NICs.
    fn atomic(&mut self, packet: &Packet, cx: &mut Context) -> Result<(), Violation> {
        let header = packet.atomic.ok_or(Violation::Opcode)?;
        let AtomicEth { address, rkey, operand, compare } = header;
        if !packet.payload.is_empty() || !address.is_multiple_of(8) {
            return Err(Violation::Length);
        }
        let word = cx.memory.word(address, rkey)?;
        self.make_room()?;
        let original = u64::from_le_bytes(*word);
        if packet.bth.opcode == Opcode::FETCH_ADD {
            *word = original.wrapping_add(operand).to_le_bytes();
        } else if original == compare {
            *word = operand.to_le_bytes();
        }
        self.record(Reth { address, rkey, length: 8 }, Some((header, original)), cx.ready_at);
        Ok(())
    }

    /// Forgets the oldest READ or atomic, if there is no room for another.
    fn make_room(&mut self) -> Result<(), Violation> {
        if self.reads.len() == usize::from(MAX_READS) {
            self.reads.pop_front_if(|oldest| oldest.answered).ok_or(Violation::TooManyReads)?;
        }
        Ok(())
    }

    /// Moves past a READ or an atomic, and queues its answer.
    fn record(&mut self, request: Reth, atomic: Option<(AtomicEth, u64)>, ready_at: Picos) {
        let psn = self.expected;
        let packets = request.length.div_ceil(self.peer.mtu.bytes() as u32).max(1);
        let retryable = 0..request.length.into();
        self.expected = psn + packets;
        self.msn = self.msn.wrapping_add(1);
        let msn = self.msn;
        let record = ReadRecord { psn, packets, msn, request, retryable, answered: false, atomic };
        self.responses.push_back(record.response(ready_at));
        self.reads.push_back(record);
    }

    /// Handles a packet whose PSN has been executed already.
    fn repeat(&mut self, packet: &Packet, cx: &mut Context) -> Result<(), Violation> {
        match (packet.bth.opcode, packet.reth) {
            (Opcode::READ_REQUEST, Some(reth)) => return self.retry_read(packet.bth.psn, reth, cx),
            (opcode, _) if opcode.is_atomic() => {
                self.retry_atomic(packet, cx);
                return Ok(());
            }
            (opcode, _) if opcode.is_write() || (opcode.is_send() && cx.accepts_sends) => {
                cx.counters.discard(Discard::DuplicateWrite)
            }
            _ => return Err(Violation::Opcode),
        }
        if packet.bth.ack_req {
            self.acknowledge(self.expected.previous(), Aeth::ACK, cx.ready_at);
        }
        Ok(())
    }

    fn retry_read(&mut self, psn: Psn, retry: Reth, cx: &mut Context) -> Result<(), Violation> {
        let Some(read) = self.reads.iter_mut().find(|read| psn.since(read.psn) < read.packets)
        else {
            cx.counters.discard(Discard::ForgottenRead);
            return Ok(());
        };
        let start = u64::from(psn.since(read.psn) * self.peer.mtu.bytes() as u32);
        let end = start + u64::from(retry.length);
        if read.atomic.is_some()
            || retry.rkey != read.request.rkey
            || retry.address != read.request.address.wrapping_add(start)
            || end > read.request.length.into()
        {
            cx.counters.violation(Violation::AlteredRetry);
            return Ok(());
        }
        if start < read.retryable.start || end > read.retryable.end {
            cx.counters.discard(Discard::BackwardRetry);
            return Ok(());
        }
        let later_responses = cx.config.later_responses;
        if later_responses == LaterResponses::SentAgain && end < read.request.length.into() {
            cx.counters.discard(Discard::PartialRetry);
            return Ok(());
        }
        if !cx.memory.knows(retry.rkey) {
            return Err(Violation::Rkey);
        }
        read.retryable = start..end;
        cx.counters.read_retries += 1;

        let opens = start == 0 || cx.config.read_resume == ReadResume::Restart;
        let cursor = ReadCursor { origin: read.psn, unsent: retry, opens };
        let aeth = Aeth { syndrome: Aeth::ACK, msn: self.msn };
        let response =
            Response { ready_at: cx.ready_at, psn, aeth, read: Some(cursor), original: None };
        self.answer_again(cursor.origin, response, later_responses);
        Ok(())
    }

    /// Gives what the atomic found the first time.
    fn retry_atomic(&mut self, packet: &Packet, cx: &mut Context) {
        match self.reads.iter().find(|record| record.psn == packet.bth.psn) {
            None => cx.counters.discard(Discard::ForgottenRead),
            Some(record) if record.atomic.map(|it| it.0) != packet.atomic => {
                cx.counters.violation(Violation::AlteredRetry);
            }
            Some(record) => {
                let (origin, response) = (record.psn, record.response(cx.ready_at));
                self.answer_again(origin, response, cx.config.later_responses);
            }
        }
    }

    /// Queues the `response` to a repeat of the request that began at `origin`.
    fn answer_again(&mut self, origin: Psn, response: Response, later_responses: LaterResponses) {
        if later_responses != LaterResponses::Untouched && rewind(&mut self.responses, origin) {
            self.gap_reported = false;
        }
        self.responses.push_back(response);
        if later_responses == LaterResponses::SentAgain {
            let later = self.reads.iter().filter(|read| response.psn.is_before(read.psn));
            self.responses.extend(later.map(|read| read.response(response.ready_at)));
        }
    }

    /// Counts a violation that is fatal to the queue pair, and queues its NAK.
    fn refuse(
        &mut self,
        psn: Psn,
        violation: Violation,
        ready_at: Picos,
        counters: &mut Counters,
    ) -> QpFault {
        counters.violation(violation);
        let (syndrome, fault) = match violation {
            Violation::Rkey | Violation::Bounds | Violation::Rights => {
                (Aeth::NAK_ACCESS, QpFault::AccessViolation)
            }
            _ => (Aeth::NAK_INVALID_REQUEST, QpFault::InvalidRequest),
        };
        self.acknowledge(psn, syndrome, ready_at);
        fault
    }

    fn acknowledge(&mut self, psn: Psn, syndrome: u8, ready_at: Picos) {
        let aeth = Aeth { syndrome, msn: self.msn };
        self.responses.push_back(Response { ready_at, psn, aeth, read: None, original: None });
    }

    fn note_answered(&mut self, origin: Psn) {
        if let Some(record) = self.reads.iter_mut().find(|record| record.psn == origin) {
            record.answered = true;
        }
    }

    /// Whether a response may leave at `now`.
    pub fn is_ready(&self, now: Picos) -> bool {
        self.responses.front().is_some_and(|response| response.ready_at <= now)
    }

    /// Whether the newest response is one that becomes ready at `time`.
    pub fn responds_at(&self, time: Picos) -> bool {
        self.responses.back().is_some_and(|response| response.ready_at == time)
    }

    /// Forgets every unsent response, and returns how many there were.
    pub fn abandon(&mut self) -> usize {
        self.responses.drain(..).count()
    }

    /// Makes the next packet that may leave at `now`. Memory is read only now, so a region that
    /// was deregistered under a READ is a fault, whose NAK is the next packet.
    pub fn next_packet<'m>(
        &mut self,
        now: Picos,
        memory: &'m Memory,
        counters: &mut Counters,
    ) -> Result<Option<Packet<'m>>, QpFault> {
        let Some(response) = self.responses.pop_front_if(|next| next.ready_at <= now) else {
            return Ok(None);
        };
        let Response { psn, aeth, read, original, .. } = response;
        if original.is_some() {
            self.note_answered(psn);
            let ack = Packet::new(Opcode::ATOMIC_ACK, self.peer.qpn, psn);
            return Ok(Some(Packet { aeth: Some(aeth), original, ..ack }));
        }
        let Some(mut cursor) = read else {
            counters.sequence_naks += u64::from(aeth.syndrome == Aeth::NAK_SEQUENCE);
            let ack = Packet::new(Opcode::ACK, self.peer.qpn, psn);
            return Ok(Some(Packet { aeth: Some(aeth), ..ack }));
        };
        let (opcode, carried) = cursor.step(self.peer.mtu.bytes() as u32);
        let payload = match memory.readable(carried) {
            Ok(payload) => payload,
            Err(violation) => {
                self.abandon();
                return Err(self.refuse(psn, violation, now, counters));
            }
        };
        if cursor.unsent.length > 0 {
            let rest = Response { psn: psn + 1, read: Some(cursor), ..response };
            self.responses.push_front(rest);
        } else {
            self.note_answered(cursor.origin);
        }
        let aeth = opcode.has_aeth().then_some(aeth);
        Ok(Some(Packet { aeth, payload, ..Packet::new(opcode, self.peer.qpn, psn) }))
    }
}
