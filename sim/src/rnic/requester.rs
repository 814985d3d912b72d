//! The requester half of an RC queue pair: go-back-N, and a check of every response.

use std::collections::VecDeque;

use dpu_client_core::transport::RcPeer;

use super::message::{Message, Position};
use super::{Counters, Discard, Event, MAX_READS, Outcome, Violation, Work, WorkError};
use crate::time::Picos;
use crate::wire::{Aeth, Opcode, Packet, Psn};

/// How many packets may be unacknowledged.
const WINDOW: Position = 256;
/// As in Linux, no more packets than this leave without one of them asking for an ACK.
const ACK_INTERVAL: u32 = 66;
/// What each RNR timer code stands for, in tens of microseconds.
const RNR_WAITS: [u64; 32] = [
    65536, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024, 1536,
    2048, 3072, 4096, 6144, 8192, 12288, 16384, 24576, 32768, 49152,
];

/// When a requester resends and gives up. It survives any number of RNR NAKs.
#[derive(Clone, Copy, Debug)]
pub struct RequesterConfig {
    /// How long it waits for progress before it resends; 128 µs by default.
    pub timeout: Picos,
    /// How many time-outs in a row it survives; 7 by default.
    pub retries: u32,
}

impl Default for RequesterConfig {
    fn default() -> Self {
        Self { timeout: Picos::from_nanos(128_000), retries: 7 }
    }
}

pub(super) struct Requester {
    peer: RcPeer,
    config: RequesterConfig,
    /// The unfinished messages, oldest first.
    messages: VecDeque<Message>,
    /// The completions that the device has yet to take.
    pub finished: Vec<Event>,
    posted_messages: u64,
    posted_fetches: u64,
    /// How many messages have left whole, at least once.
    sent_messages: u64,
    /// The first packet that is not complete, the next to send, the first that was never sent, and
    /// the first that is not posted.
    oldest: Position,
    next: Position,
    unsent: Position,
    unposted: Position,
    /// The peer owes an answer for all before this. Only then does the timer run.
    asked: Position,
    packets_unasked: u32,
    times_out_at: Option<Picos>,
    /// The end of the wait that an RNR NAK demanded.
    resumes_at: Option<Picos>,
    /// Whether it has gone back and made no progress since, so that the gap is a known one.
    is_recovering: bool,
    timeouts: u32,
}

/// The message that ends a queue pair, and why.
pub(super) struct Failure {
    at: Position,
    error: WorkError,
}

impl Requester {
    pub fn new(peer: RcPeer, config: RequesterConfig) -> Self {
        Self {
            peer,
            config,
            messages: VecDeque::new(),
            finished: Vec::new(),
            posted_messages: 0,
            posted_fetches: 0,
            sent_messages: 0,
            oldest: 0,
            next: 0,
            unsent: 0,
            unposted: 0,
            asked: 0,
            packets_unasked: 0,
            times_out_at: None,
            resumes_at: None,
            is_recovering: false,
            timeouts: 0,
        }
    }

    pub fn unfinished(&self) -> usize {
        self.messages.len()
    }

    pub fn post(&mut self, id: u64, work: Work, ready_at: Picos) {
        let (start, number, fetches_before) =
            (self.unposted, self.posted_messages, self.posted_fetches);
        self.unposted += work.length().div_ceil(self.mtu()).max(1) as Position;
        self.posted_messages += 1;
        self.posted_fetches += u64::from(work.fetches());
        self.messages.push_back(Message {
            id,
            work,
            ready_at,
            start,
            end: self.unposted,
            number,
            fetches_before,
            outcome: Outcome::Done,
            resumed_at: Vec::new(),
        });
    }

    /// Whether a request may leave at `now`.
    pub fn is_ready(&self, now: Picos) -> bool {
        let Some(message) = self.messages.get(self.index_of(self.next)) else { return false };
        let fetches = message.fetches_before - self.messages[0].fetches_before;
        message.ready_at <= now
            && self.resumes_at.is_none()
            && self.next - self.oldest < WINDOW
            && (!message.work.fetches() || fetches < MAX_READS.into())
    }

    /// Makes the next request, if one may leave at `now`.
    pub fn next_packet(&mut self, now: Picos, counters: &mut Counters) -> Option<Packet<'_>> {
        if !self.is_ready(now) {
            return None;
        }
        let (position, index, mtu) = (self.next, self.index_of(self.next), self.mtu());
        let mut blank = Packet::new(Opcode::ACK, self.peer.qpn, self.psn(position));
        let message = &mut self.messages[index];
        let fetches = message.work.fetches();
        if fetches && position > message.start && message.resumed_at.last() != Some(&position) {
            message.resumed_at.push(position);
        }
        self.next = if fetches { message.end } else { position + 1 };
        counters.retransmits += u64::from(position < self.unsent);
        self.unsent = self.unsent.max(self.next);

        let is_last = self.next == message.end;
        if is_last {
            self.sent_messages = self.sent_messages.max(message.number + 1);
        }
        self.packets_unasked += 1;
        if fetches || is_last || self.packets_unasked == ACK_INTERVAL {
            (blank.bth.ack_req, self.asked, self.packets_unasked) = (true, self.next, 0);
            self.times_out_at.get_or_insert(now + self.config.timeout);
        }
        Some(message.request(position, mtu, blank))
    }

    /// When [`meet_deadline`](Self::meet_deadline) has something to do.
    pub fn deadline(&self) -> Option<Picos> {
        self.resumes_at.or(self.times_out_at)
    }

    pub fn meet_deadline(&mut self, now: Picos, counters: &mut Counters) -> Result<(), Failure> {
        self.resumes_at.take_if(|end| *end <= now);
        if self.times_out_at.is_some_and(|time| time <= now) {
            counters.timeouts += 1;
            self.timeouts += 1;
            if self.timeouts > self.config.retries {
                return Err(self.exhausted());
            }
            self.go_back();
        }
        Ok(())
    }

    /// The failure of a requester that cannot reach its peer.
    pub fn exhausted(&self) -> Failure {
        Failure { at: self.oldest, error: WorkError::RetriesExceeded }
    }

    /// Handles an ACK, a NAK or a READ response.
    pub fn receive(
        &mut self,
        packet: &Packet,
        now: Picos,
        counters: &mut Counters,
    ) -> Result<(), Failure> {
        let (psn, oldest_psn) = (packet.bth.psn, self.psn(self.oldest));
        if psn.is_before(oldest_psn) {
            counters.discard(Discard::StaleResponse);
            return Ok(());
        }
        let at = self.oldest + Position::from(psn.since(oldest_psn));
        if at >= self.unsent {
            counters.violation(Violation::UnsentPsn);
            return Ok(());
        }
        if let Err(violation) = self.check(at, packet) {
            counters.violation(violation);
            return Err(Failure { at, error: WorkError::BadResponse });
        }

        let syndrome = packet.aeth.map_or(Aeth::ACK, |aeth| aeth.syndrome);
        let is_ack = packet.bth.opcode == Opcode::ACK && syndrome <= Aeth::ACK;
        // Every response also acknowledges all that came before its own packet.
        let is_in_order = self.acknowledge(at + Position::from(is_ack), now);
        let error = match syndrome {
            Aeth::NAK_INVALID_REQUEST => WorkError::InvalidRequest,
            Aeth::NAK_ACCESS => WorkError::AccessDenied,
            _ if syndrome > Aeth::NAK_ACCESS => WorkError::PeerError(syndrome),
            _ if !is_in_order || syndrome == Aeth::NAK_SEQUENCE => {
                if !is_in_order {
                    counters.discard(Discard::ResponseBeyondGap);
                }
                if !self.is_recovering {
                    self.go_back();
                }
                return Ok(());
            }
            Aeth::RNR_NAK.. => {
                self.wait_for_receive(syndrome, now, counters);
                return Ok(());
            }
            _ if is_ack => return Ok(()),
            _ => {
                self.messages[0].absorb(packet);
                self.advance(at + 1, now);
                return Ok(());
            }
        };
        Err(Failure { at, error })
    }

    /// Checks a response to a packet that has been sent and is not complete.
    fn check(&self, at: Position, packet: &Packet) -> Result<(), Violation> {
        let (message, opcode) = (&self.messages[self.index_of(at)], packet.bth.opcode);
        if opcode != Opcode::ACK {
            message.check(at, self.mtu(), packet)?;
        } else if !packet.payload.is_empty() {
            return Err(Violation::ResponseLength);
        }
        let Some(Aeth { syndrome, msn }) = packet.aeth else { return Ok(()) };
        let is_allowed = match syndrome {
            ..=Aeth::ACK => true,
            _ if opcode != Opcode::ACK => false,
            Aeth::RNR_NAK..0x40 => message.needs_receive_at(at),
            _ => (Aeth::NAK_SEQUENCE..=Aeth::NAK_OPERATION).contains(&syndrome),
        };
        if !is_allowed {
            return Err(Violation::Syndrome);
        }
        // The answer to a resent packet may count later messages too, but none that is unsent.
        let least = message.number + u64::from(syndrome <= Aeth::ACK && at + 1 == message.end);
        let excess = Psn::new(msn).since(Psn::new(least as u32));
        if least + u64::from(excess) <= self.sent_messages { Ok(()) } else { Err(Violation::Msn) }
    }

    /// Completes the SENDs and WRITEs before `end`. It tells whether it got there: a READ or an
    /// atomic in the way has lost a response.
    fn acknowledge(&mut self, end: Position, now: Picos) -> bool {
        while self.oldest < end && !self.messages[0].work.fetches() {
            self.advance(end.min(self.messages[0].end), now);
        }
        self.oldest == end
    }

    /// Notes progress, which lies within the oldest message.
    fn advance(&mut self, oldest: Position, now: Picos) {
        (self.oldest, self.next) = (oldest, self.next.max(oldest));
        (self.is_recovering, self.timeouts) = (false, 0);
        self.times_out_at = (self.asked > oldest).then(|| now + self.config.timeout);
        if let Some(Message { id, outcome, .. }) = self.messages.pop_front_if(|it| it.end == oldest)
        {
            self.finished.push(Event::Finished { id, result: Ok(outcome) });
        }
    }

    fn go_back(&mut self) {
        (self.next, self.asked, self.packets_unasked) = (self.oldest, self.oldest, 0);
        (self.is_recovering, self.times_out_at) = (true, None);
    }

    fn wait_for_receive(&mut self, syndrome: u8, now: Picos, counters: &mut Counters) {
        if self.resumes_at.is_some() {
            return counters.discard(Discard::StaleResponse);
        }
        self.timeouts = 0;
        self.go_back();
        let wait = Picos::from_nanos(10_000) * RNR_WAITS[usize::from(syndrome - Aeth::RNR_NAK)];
        self.resumes_at = Some(now + wait);
    }

    /// Ends all work: the message to blame with its error, and the rest as flushed.
    pub fn flush(&mut self, failure: Option<Failure>) {
        (self.times_out_at, self.resumes_at) = (None, None);
        self.finished.extend(self.messages.drain(..).map(|Message { id, start, end, .. }| {
            let blame = failure.as_ref().filter(|failure| (start..end).contains(&failure.at));
            Event::Finished { id, result: Err(blame.map_or(WorkError::Flushed, |it| it.error)) }
        }));
    }

    fn index_of(&self, position: Position) -> usize {
        self.messages.partition_point(|message| message.end <= position)
    }

    fn psn(&self, position: Position) -> Psn {
        Psn::new(self.peer.send_psn) + position as u32
    }

    fn mtu(&self) -> usize {
        self.peer.mtu.bytes()
    }
}
