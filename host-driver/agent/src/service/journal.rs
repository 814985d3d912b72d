//! What the service has done: counts for the metrics, and lines for the log.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::time::Duration;

use dpu_protocol::{Reason, Refusal};

use super::{Service, SessionId};

/// Clients decide how much happens, but not how fast the log grows.
const MAX_LINES_A_SECOND: u32 = 100;

#[derive(Default)]
pub(super) struct Journal {
    pub grants: u64,
    pub resumptions: u64,
    pub refusals: BTreeMap<Reason, u64>,
    pub failed_handshakes: BTreeMap<&'static str, u64>,
    pub omitted_lines: u64,
    pub lines: Vec<String>,
    /// The second of the latest line, and how many lines it has had.
    budget: (u64, u32),
    /// When a peer's rejection is next worth a line.
    rejections_at: Duration,
}

impl Journal {
    pub fn failed_handshake(&mut self, cause: &'static str) {
        *self.failed_handshakes.entry(cause).or_default() += 1;
    }

    pub fn write(&mut self, line: String, now: Duration) {
        if self.budget.0 != now.as_secs() {
            self.budget = (now.as_secs(), 0);
        }
        if self.budget.1 < MAX_LINES_A_SECOND {
            self.budget.1 += 1;
            self.lines.push(line);
        } else {
            self.omitted_lines += 1;
        }
    }
}

impl Service {
    pub(super) fn log(&mut self, id: SessionId, event: impl Display) {
        let session = &self.sessions[&id];
        let client = session.seat().map(|seat| seat.tenant).or(session.peer.client());
        let tenant = client.and_then(|client| self.tenants.get(&client));
        let (name, ip) = (tenant.map_or("a stranger", |it| &it.name), session.origin.ip);
        self.journal.write(format!("session {} of {name} at {ip}: {event}", id.0), self.now);
    }

    /// Of a peer that is no tenant, but uses plain verbs.
    pub(super) fn note_peer(&mut self, ip: impl Display, port: u16, event: impl Display) {
        self.journal.write(format!("peer {ip} on port {port}: {event}"), self.now);
    }

    /// Anybody can be rejected, so that gets only one line a second and crowds no other out.
    pub(super) fn note_rejection(&mut self, ip: impl Display, port: u16, why: &str) {
        if self.journal.rejections_at <= self.now {
            self.journal.rejections_at = self.now + Duration::from_secs(1);
            self.note_peer(ip, port, format!("rejected: {why}"));
        } else {
            self.journal.omitted_lines += 1;
        }
    }

    pub(super) fn note_refusal(&mut self, id: SessionId, verb: &str, it: &Refusal) {
        *self.journal.refusals.entry(it.reason).or_default() += 1;
        // The parser's words may quote the message, and the message may hold a key.
        let cause =
            if it.reason == Reason::Malformed { "a malformed message" } else { &it.message };
        self.log(id, format!("{verb}: {cause}"));
    }
}
