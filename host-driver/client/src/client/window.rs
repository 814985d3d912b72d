//! A connection's credits, the requests that hold them, and their timers.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Call, Timing};

/// How many of a request's resends can come early because it was overtaken.
const HASTENED_SENDS: u32 = 2;

/// The requests in flight.
pub(super) struct Window {
    timing: Timing,
    credits: Vec<Credit>,
    free: Vec<u16>,
    /// How many credits are set aside, and whether one more is waited for.
    aside: usize,
    keeps_one: bool,
    resends: BTreeSet<(Duration, u16)>,
    /// When the time-out of each credit's request starts to run.
    starts: BTreeSet<(Duration, u16)>,
    /// The prompt requests, in the order of their latest sends, until one is overtaken.
    in_line: BTreeMap<u64, u16>,
    /// How many datagrams have been due.
    sends: u64,
    bytes: u64,
    /// The most of `bytes` since the window was empty. A small request may have waited behind a
    /// large one, so the time-out must not shrink when that ends.
    peak_bytes: u64,
    /// A moving average of the time from a request's first send to its completion.
    latency: Option<Duration>,
}

#[derive(Default)]
struct Credit {
    /// How many requests it has carried to their end.
    sequence: u32,
    flight: Option<Flight>,
}

struct Flight {
    call: Call,
    /// When it took its credit, and later by its grace.
    start: Duration,
    sends: u32,
    /// The number and the time of its latest send.
    place: u64,
    sent_at: Duration,
    resend_at: Duration,
}

/// A request that must be sent now.
pub(super) struct Due<'a> {
    pub credit: u16,
    pub sequence: u32,
    pub call: &'a Call,
}

impl Window {
    pub fn new(credits: usize, timing: Timing) -> Self {
        Self {
            timing,
            credits: std::iter::repeat_with(Credit::default).take(credits).collect(),
            free: (0..credits as u16).rev().collect(),
            aside: 0,
            keeps_one: false,
            resends: BTreeSet::new(),
            starts: BTreeSet::new(),
            in_line: BTreeMap::new(),
            sends: 0,
            bytes: 0,
            peak_bytes: 0,
            latency: None,
        }
    }

    pub fn in_flight(&self) -> usize {
        self.starts.len()
    }

    /// The credits that are not set aside.
    pub fn usable_credits(&self) -> usize {
        self.credits.len() - self.aside
    }

    pub fn has_free_credit(&self) -> bool {
        !self.free.is_empty()
    }

    /// Takes a free credit out of use. If there is none, no request gets the next.
    pub fn set_aside(&mut self) -> Option<u16> {
        self.keeps_one = self.free.is_empty();
        self.free.pop().inspect(|_| self.aside += 1)
    }

    /// Puts such a credit back in use, behind the others: its slot may be busy for another moment.
    pub fn take_back(&mut self, credit: u16) {
        self.aside -= 1;
        self.free.insert(0, credit);
    }

    /// Gives free credits to the calls that `next` yields, which are then due at once.
    pub fn fill(&mut self, now: Duration, mut next: impl FnMut() -> Option<Call>) {
        while let Some(&credit) = self.free.last()
            && self.free.len() > self.keeps_one.into()
            && let Some(call) = next()
        {
            self.free.pop();
            self.bytes += call.bytes();
            self.peak_bytes = self.peak_bytes.max(self.bytes);
            let start = now.saturating_add(call.grace());
            self.starts.insert((start, credit));
            self.resends.insert((now, credit));
            self.credits[usize::from(credit)].flight =
                Some(Flight { call, start, sends: 0, place: 0, sent_at: now, resend_at: now });
        }
    }

    /// Takes the next request that is due, and sets its timer anew.
    pub fn take_due(&mut self, now: Duration) -> Option<Due<'_>> {
        self.resends.first().filter(|&&(time, _)| time <= now)?;
        let (_, credit) = self.resends.pop_first()?;
        let Credit { sequence, flight } = &mut self.credits[usize::from(credit)];
        let flight = flight.as_mut()?;
        flight.sends = flight.sends.saturating_add(1);
        let wait = self.timing.resend_after(flight.sends, self.latency);
        self.in_line.remove(&flight.place);
        self.sends += 1;
        (flight.place, flight.sent_at) = (self.sends, now);
        if flight.call.is_prompt() {
            self.in_line.insert(flight.place, credit);
        }
        flight.resend_at = now.saturating_add(wait);
        self.resends.insert((flight.resend_at, credit));
        Some(Due { credit, sequence: *sequence, call: &flight.call })
    }

    /// The request that holds `credit`.
    pub fn call(&self, credit: u16) -> Option<&Call> {
        Some(&self.credits.get(usize::from(credit))?.flight.as_ref()?.call)
    }

    /// Frees the `credit` of a request that the node has answered, and notes how long that took.
    pub fn complete(&mut self, credit: u16, now: Duration) -> Option<Call> {
        let &Flight { ref call, start, sends, place, sent_at, .. } =
            self.credits.get(usize::from(credit))?.flight.as_ref()?;
        // Its time is that of the slowest of its company, and says nothing about the path.
        if call.procedure.company().is_some() {
            return self.release(credit);
        }
        // One long pause of the caller's must not slow the resends of many later requests.
        let sample = now.saturating_sub(start).min(self.timing.longest_resend);
        self.latency = Some(self.latency.map_or(sample, |mean| mean - mean / 8 + sample / 8));
        // After a resend, nobody knows which copy was answered.
        if sends == 1 {
            self.hasten_overtaken(place, now.saturating_sub(sent_at));
        }
        self.release(credit)
    }

    /// The send at `place` was answered after `latency`, so prompt requests before it are likely lost.
    fn hasten_overtaken(&mut self, place: u64, latency: Duration) {
        let wait = self.timing.resend_overtaken_after(latency);
        while let Some(first) = self.in_line.first_entry().filter(|it| *it.key() < place) {
            let credit = first.remove();
            // One that stays unanswered is only slow, and backs off like any other.
            if let Some(flight) = &mut self.credits[usize::from(credit)].flight
                && flight.sends <= HASTENED_SENDS
            {
                self.resends.remove(&(flight.resend_at, credit));
                flight.resend_at = flight.resend_at.min(flight.sent_at.saturating_add(wait));
                self.resends.insert((flight.resend_at, credit));
            }
        }
    }

    /// Frees `credit` for its next sequence number.
    fn release(&mut self, credit: u16) -> Option<Call> {
        let Credit { sequence, flight } = self.credits.get_mut(usize::from(credit))?;
        let Flight { call, start, place, resend_at, .. } = flight.take()?;
        self.in_line.remove(&place);
        *sequence = sequence.wrapping_add(1);
        self.free.push(credit);
        self.resends.remove(&(resend_at, credit));
        self.starts.remove(&(start, credit));
        self.bytes -= call.bytes();
        if self.starts.is_empty() {
            self.peak_bytes = 0;
        }
        Some(call)
    }

    /// Frees every credit, and gives the requests in the order of their posting.
    pub fn release_all(&mut self) -> Vec<(u16, Call)> {
        let credits = 0..self.credits.len() as u16;
        let mut calls: Vec<_> =
            credits.filter_map(|credit| Some((credit, self.release(credit)?))).collect();
        calls.sort_by_key(|(_, call)| call.id);
        calls
    }

    /// How long a request was allowed, if one has timed out.
    pub fn overdue(&self, now: Duration) -> Option<Duration> {
        self.expiry().filter(|&expiry| expiry <= now)?;
        Some(self.timeout().saturating_add(self.call(self.starts.first()?.1)?.grace()))
    }

    /// How long a request may be in flight, beyond its grace.
    fn timeout(&self) -> Duration {
        self.timing.timeout_for(self.peak_bytes)
    }

    /// When the first request times out.
    fn expiry(&self) -> Option<Duration> {
        self.starts.first().map(|(start, _)| start.saturating_add(self.timeout()))
    }

    pub fn next_deadline(&self) -> Option<Duration> {
        Some(self.resends.first()?.0.min(self.expiry()?))
    }
}
