//! Sessions that outlast their agent.
//!
//! A session gets a ticket, and the ledger only that ticket's digest. A successor gives each connection
//! that it has adopted a session whose client is *absent*. Quotas, leases and revocations apply to that
//! as to any other, until the client comes with the tenant's credentials and the ticket.

use std::net::IpAddr;
use std::time::Duration;

use dpu_protocol::handshake::Application;
use dpu_protocol::session::message::Ticket;
use dpu_protocol::{Fingerprint, Reason, Refusal, hexadecimal};
use serde::{Deserialize, Serialize};

use super::{Holding, Origin, Peer, Phase, Seat, Service, Session, SessionId, Stage, Tenant};
use crate::{AgentError, AnyAgent};

/// What the ledger has of a session.
#[derive(Serialize, Deserialize)]
struct Note {
    #[serde(with = "hexadecimal")]
    ticket_digest: [u8; 32],
    origin: IpAddr,
    application: Application,
}

impl Service {
    /// Takes up the connections that `agent` has adopted, and then its first `tenants`. Call it before
    /// any session is accepted: all that is a revoked tenant's ends here.
    pub fn adopt(&mut self, tenants: Vec<Tenant>, agent: &mut AnyAgent, now: Duration) {
        self.now = now;
        self.take_news(agent);
        let (mut kept, mut ended) = (self.adopt_peers(agent), 0);
        for (connection, tenant, note) in agent.connections() {
            let is_welcome = tenants.iter().any(|it| it.fingerprint == tenant && !it.revoked);
            match Note::deserialize(note) {
                Ok(note) if is_welcome => {
                    self.await_client(connection, tenant, note);
                    kept += 1;
                }
                _ => {
                    self.orphans.extend(agent.revoke(connection).is_err().then_some(connection));
                    ended += 1;
                }
            }
        }
        self.set_tenants(tenants, agent, now);
        self.tidy_at.get_or_insert(now);
        if agent.is_heir() {
            let line = format!("adopted the node; connections kept: {kept}, ended: {ended}");
            self.journal.write(line, now);
        }
    }

    pub(super) fn take_news(&mut self, agent: &mut AnyAgent) {
        agent.take_news().into_iter().for_each(|line| self.journal.write(line, self.now));
    }

    fn await_client(&mut self, connection: u16, tenant: Fingerprint, note: Note) {
        let Note { ticket_digest, origin, application } = note;
        let holding = Some(Holding { application, stage: Stage::Connected(connection) });
        let session = Session {
            peer: Peer::new(&self.tls),
            origin: Origin { ip: origin, mac: None },
            phase: Phase::Serving(Seat { tenant, ticket_digest: Some(ticket_digest), holding }),
            deadline: self.now + self.options.lease,
            is_absent: true,
        };
        let id = self.new_id();
        self.sessions.insert(id, session);
    }

    /// Enters a session that has just got its connection. It comes before the grant is sent.
    pub(super) fn enter(&self, id: SessionId, agent: &mut AnyAgent) -> Result<(), AgentError> {
        let (seat, origin) = (self.seat(id), self.sessions[&id].origin.ip);
        match (seat.ticket_digest, &seat.holding) {
            (Some(ticket_digest), &Some(Holding { application, stage: Stage::Connected(it) })) => {
                agent.annotate(it, &Note { ticket_digest, origin, application })
            }
            _ => Ok(()),
        }
    }

    /// Takes the seat from the session that was given `ticket`. That one may still be open, if only
    /// its client has noticed a break.
    pub(super) fn take_seat(
        &mut self,
        tenant: Fingerprint,
        ticket: Ticket,
    ) -> Result<Seat, Refusal> {
        let digest = Some(crate::digest(&ticket.0));
        let is_meant = |it: &Seat| {
            it.tenant == tenant && it.ticket_digest == digest && it.connection().is_some()
        };
        let former = self.sessions.values_mut().find(|it| it.seat().is_some_and(is_meant));
        match former.map(|it| std::mem::replace(&mut it.phase, Phase::Over)) {
            Some(Phase::Serving(seat)) => {
                self.journal.resumptions += 1;
                Ok(seat)
            }
            _ => Err(Reason::Expired.because(
                "the connection ended while its session was cut: the node was reset or started \
                 afresh, or the connection failed, or its lease ran out",
            )),
        }
    }
}
