//! The sessions that programs on this machine have with a simulated node's agent.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind, Read, Write};
use std::time::Duration;

use dpu_agent::AnyAgent;
use dpu_agent::service::{Origin, Service, SessionId};

use super::programs::Outlet;

/// By the numbers of their sockets.
#[derive(Default)]
pub(super) struct LocalSessions {
    all: BTreeMap<u64, Session>,
    /// Whether anything has come since the last exchange.
    pub has_news: bool,
}

struct Session {
    origin: Origin,
    /// Its name, once the service knows it.
    id: Option<SessionId>,
    received: VecDeque<u8>,
    is_closed: bool,
    outlet: Outlet,
}

impl LocalSessions {
    pub fn open(&mut self, number: u64, origin: Origin, outlet: Outlet) {
        let session =
            Session { origin, id: None, received: VecDeque::new(), is_closed: false, outlet };
        self.all.insert(number, session);
    }

    pub fn hear(&mut self, number: u64, bytes: Vec<u8>) {
        self.change(number, |session| session.received.extend(bytes));
    }

    pub fn close(&mut self, number: u64) {
        self.change(number, |session| session.is_closed = true);
    }

    fn change(&mut self, number: u64, change: impl FnOnce(&mut Session)) {
        self.has_news |= self.all.get_mut(&number).map(change).is_some();
    }

    /// Moves bytes between the sockets and the service, and closes those whose sessions are over.
    pub fn exchange(&mut self, service: &mut Service, agent: &mut AnyAgent, now: Duration) {
        self.all.retain(|_, session| {
            let id = *session.id.get_or_insert_with(|| service.accept(session.origin, now));
            let is_due = session.has_news() || service.has_output(id) || service.is_over(id);
            !is_due || service.exchange(id, session, agent, now)
        });
        // An exchange reads only once.
        self.has_news = self.all.values().any(Session::has_news);
    }
}

impl Session {
    fn has_news(&self) -> bool {
        self.is_closed || !self.received.is_empty()
    }
}

impl Read for Session {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        if self.has_news() { self.received.read(bytes) } else { Err(ErrorKind::WouldBlock.into()) }
    }
}

impl Write for Session {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.outlet.send(bytes.to_vec());
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
