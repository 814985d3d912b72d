//! Remembers what was written, and so judges what is read while other requests are in flight.

use std::collections::HashMap;
use std::sync::Arc;

/// What a key holds: a value, or nothing.
pub(super) type Content = Option<Arc<[u8]>>;

/// Counts postings and acks, which orders them.
type Moment = u64;

/// The recent writes of every key.
pub(super) struct Ledger {
    /// Whether the cache was empty at the start. If not, a key may hold anything until it is written.
    began_empty: bool,
    now: Moment,
    keys: HashMap<Vec<u8>, Record>,
}

#[derive(Default)]
struct Record {
    /// The writes that a read may yet see.
    writes: Vec<Write>,
    /// The latest posting of a write that has ended. Whatever had ended before it is overwritten.
    floor: Moment,
    /// The floor as each read in flight found it.
    readers: Vec<Moment>,
    /// Whether the write that was posted last was a SET.
    exists: bool,
    /// Whether a write that makes or removes the key is in flight.
    is_changing: bool,
}

struct Write {
    content: Content,
    posted: Moment,
    ended: Option<Moment>,
}

/// What a read's result says of the cache.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Right,
    /// A miss that only an eviction explains.
    Evicted,
    Wrong,
}

/// Stands for a request in flight.
#[derive(Clone, Copy)]
pub(super) struct Ticket(Moment);

impl Ledger {
    pub fn new(began_empty: bool) -> Self {
        Self { began_empty, now: 0, keys: HashMap::new() }
    }

    /// Whether a request must wait, so that the key exists for the same requests as it would if they
    /// ran one by one. A write tells whether the key `will_exist`.
    pub fn must_wait(&self, key: &[u8], will_exist: Option<bool>) -> bool {
        self.keys.get(key).is_some_and(|record| {
            let is_busy = !record.readers.is_empty()
                || record.writes.iter().any(|write| write.ended.is_none());
            record.is_changing || is_busy && will_exist == Some(!record.exists)
        })
    }

    pub fn begin_write(&mut self, key: &[u8], content: Content) -> Ticket {
        let (record, posted) = self.visit(key);
        record.is_changing |= record.exists != content.is_some();
        record.exists = content.is_some();
        record.writes.push(Write { content, posted, ended: None });
        Ticket(posted)
    }

    /// A write that was refused has changed nothing.
    pub fn end_write(&mut self, key: &[u8], Ticket(posted): Ticket, was_refused: bool) {
        let (record, now) = self.visit(key);
        record.is_changing = false;
        if was_refused {
            return record.writes.retain(|write| write.posted != posted);
        }
        record.floor = record.floor.max(posted);
        let oldest = record.readers.iter().copied().fold(record.floor, Moment::min);
        record.writes.retain_mut(|write| {
            write.ended = write.ended.or((write.posted == posted).then_some(now));
            write.outlasts(oldest)
        });
    }

    pub fn begin_read(&mut self, key: &[u8]) -> Ticket {
        let (record, _) = self.visit(key);
        record.readers.push(record.floor);
        Ticket(record.floor)
    }

    pub fn end_read(&mut self, key: &[u8], Ticket(floor): Ticket, found: Option<&[u8]>) -> Verdict {
        let is_as_it_began = floor == 0 && (found.is_none() || !self.began_empty);
        let (record, _) = self.visit(key);
        let place = record.readers.iter().position(|&other| other == floor);
        record.readers.swap_remove(place.expect("a ticket is used once"));
        let wrote_it = |write: &Write| write.outlasts(floor) && write.content.as_deref() == found;
        match found {
            _ if is_as_it_began || record.writes.iter().any(wrote_it) => Verdict::Right,
            None => Verdict::Evicted,
            Some(_) => Verdict::Wrong,
        }
    }

    fn visit(&mut self, key: &[u8]) -> (&mut Record, Moment) {
        self.now += 1;
        (self.keys.entry(key.into()).or_default(), self.now)
    }
}

impl Write {
    fn outlasts(&self, moment: Moment) -> bool {
        self.ended.is_none_or(|ended| ended > moment)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn write(ledger: &mut Ledger, value: &[u8]) {
        let ticket = ledger.begin_write(b"k", Some(value.into()));
        ledger.end_write(b"k", ticket, false);
    }

    #[test]
    fn a_read_sees_the_latest_write_or_one_that_it_overlaps() {
        let mut ledger = Ledger::new(true);
        write(&mut ledger, b"stale");
        write(&mut ledger, b"latest");
        let cases =
            [("stale", false), ("latest", true), ("during", true), ("open", true), ("torn", false)];
        let tickets = cases.map(|_| ledger.begin_read(b"k"));
        write(&mut ledger, b"during");
        write(&mut ledger, b"later");
        ledger.begin_write(b"k", Some(b"open"[..].into()));
        for (ticket, (found, is_right)) in tickets.into_iter().zip(cases) {
            let verdict = ledger.end_read(b"k", ticket, Some(found.as_bytes()));
            assert_eq!(verdict == Verdict::Right, is_right, "{found}");
        }
        for (found, verdict) in [(Some(&b"during"[..]), Verdict::Wrong), (None, Verdict::Evicted)] {
            let ticket = ledger.begin_read(b"k");
            assert_eq!(ledger.end_read(b"k", ticket, found), verdict);
        }
    }

    #[test]
    fn only_making_and_removing_a_key_keep_their_order() {
        let mut ledger = Ledger::new(true);
        let insert = ledger.begin_write(b"k", Some(b"v"[..].into()));
        assert!(ledger.must_wait(b"k", None) && !ledger.must_wait(b"other", None));
        ledger.end_write(b"k", insert, false);
        ledger.begin_read(b"k");
        let waits = [None, Some(true), Some(false)].map(|it| ledger.must_wait(b"k", it));
        assert_eq!(waits, [false, false, true]);
    }
}
