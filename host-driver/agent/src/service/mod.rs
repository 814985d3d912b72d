//! The agent as a service that tenants share.
//!
//! ```text
//! TCP sockets ⇄ Server ⇄ Service ⇄ Agent ⇄ register bus
//!                  ↑         ↑
//!                Store     Host (routes and neighbours)
//! ```
//!
//! It also answers peers that are no tenants: those of the RDMA connection manager, whose messages
//! come through the node's mailbox, and perftest's.
//!
//! [`Service`] is a state machine that never blocks or reads the time. It does not own the
//! [`Agent`](crate::Agent), so a simulated world or a card's driver can keep that, and lends it to each call.
//! [`Server`] wraps it with the operating system's sockets and clock.

mod admission;
mod calls;
mod cm;
mod doorbell;
mod holders;
mod host;
mod issue;
mod journal;
mod metrics;
mod peer;
mod perftest;
mod prefix;
mod resumption;
mod roster;
mod routes;
mod scrape;
mod server;
mod store;
mod tenant;
mod watch;

use std::collections::BTreeMap;
use std::io::{Read, Write};
use std::net::{IpAddr, Ipv4Addr};
use std::sync::Arc;
use std::time::Duration;

use dpu_abi::sizes::Mtu;
use dpu_protocol::handshake::Application;
use dpu_protocol::session::manifest::Signer;
use dpu_protocol::session::{Identity, tls};
use dpu_protocol::{Fingerprint, Reason, Refusal};
use rustls::ServerConfig;

pub use doorbell::Doorbell;
pub use host::{Hop, Host, Linux};
pub use issue::{Issued, SigningKey};
pub use peer::MAX_HANDSHAKE_BYTES;
pub use prefix::Prefix;
pub use server::{KEEP_ALIVE_INTERVAL, KEEP_ALIVE_PATIENCE, Server};
pub use store::{Store, StoreError};
pub use tenant::Tenant;

use crate::{AgentError, AnyAgent, FAILURE_INTERVAL, Policy};
use holders::Holders;
use journal::Journal;
use peer::{Cut, Peer};

/// How long an ended session stays open, so that its client can read why.
const LINGER: Duration = Duration::from_secs(1);
/// How often the node is asked whether revoked connections have drained.
const TIDY_INTERVAL: Duration = Duration::from_millis(100);

/// How a [`Service`] treats its clients.
#[derive(Clone, Debug)]
pub struct Options {
    /// A session that makes no call for this long ends, and so does a connection whose peer's
    /// connection manager does not answer.
    pub lease: Duration,
    /// The time from a TCP connection to its `hello`.
    pub handshake_timeout: Duration,
    /// How many sessions without a tenant there may be. Beyond that, the address that has the most
    /// loses its oldest.
    pub max_strangers: usize,
    /// The largest MTU that the node can send.
    pub max_mtu: Mtu,
    /// If there are any, every client must present a manifest that one of them signed.
    pub signers: Vec<Signer>,
    /// Next hops that are not looked up. The longest prefix wins.
    pub next_hops: Vec<(Prefix, [u8; 6])>,
    /// How patient the node is with clients. Its accelerators are replaced by each tenant's.
    pub policy: Policy,
    /// Whom it serves as perftest's server; by default nobody.
    pub perftest: Vec<Prefix>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            lease: Duration::from_secs(30),
            handshake_timeout: Duration::from_secs(5),
            max_strangers: 1024,
            max_mtu: Mtu::MAX,
            signers: Vec::new(),
            next_hops: Vec::new(),
            policy: Policy::default(),
            perftest: Vec::new(),
        }
    }
}

/// Where a session comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    pub ip: IpAddr,
    /// The source of its frames, if they arrive on the node's own port.
    pub mac: Option<[u8; 6]>,
}

/// Names a session. Later sessions have greater names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SessionId(u64);

/// The sessions of all tenants. Each `now` must come from the same clock.
pub struct Service {
    tls: Arc<ServerConfig>,
    options: Options,
    host: Box<dyn Host + Send>,
    tenants: BTreeMap<Fingerprint, Tenant>,
    sessions: BTreeMap<SessionId, Session>,
    /// The TCP connections of perftest, which are named like sessions.
    streams: BTreeMap<SessionId, perftest::Stream>,
    cm: cm::Manager,
    next_id: u64,
    /// The time that came with the present call.
    now: Duration,
    /// Connections without a session that the node has yet to revoke, because it failed to.
    orphans: Vec<u16>,
    /// When the node is next asked about orphans and revoked connections, if there are any.
    tidy_at: Option<Duration>,
    /// When it is next asked about failed queue pairs.
    failures_at: Duration,
    holders: Holders,
    journal: Journal,
}

struct Session {
    peer: Peer,
    origin: Origin,
    phase: Phase,
    /// When the handshake, the lease or the lingering runs out.
    deadline: Duration,
    /// Whether it was an earlier agent's, and so has no stream.
    is_absent: bool,
}

enum Phase {
    Greeting,
    Serving(Seat),
    /// It has been told why, and waits for its client to close.
    Ended,
    Over,
}

/// What a tenant's session holds.
struct Seat {
    tenant: Fingerprint,
    /// If it can be resumed.
    ticket_digest: Option<[u8; 32]>,
    holding: Option<Holding>,
}

/// An admitted application. It counts against the quota even before it is granted.
struct Holding {
    application: Application,
    stage: Stage,
}

enum Stage {
    /// It waits for its turn, or until this time for its next hop.
    Routing(Duration),
    Connected(u16),
}

impl Session {
    fn seat(&self) -> Option<&Seat> {
        if let Phase::Serving(seat) = &self.phase { Some(seat) } else { None }
    }

    fn is_routing(&self) -> bool {
        let holding = self.seat().and_then(|seat| seat.holding.as_ref());
        holding.is_some_and(|it| matches!(it.stage, Stage::Routing(_)))
    }
}

impl Seat {
    fn connection(&self) -> Option<u16> {
        match self.holding.as_ref()?.stage {
            Stage::Connected(connection) => Some(connection),
            Stage::Routing(_) => None,
        }
    }

    fn credits(&self) -> usize {
        self.holding.as_ref().map_or(0, |it| it.application.credits)
    }

    /// Whether the node may send to this queue pair for it.
    fn has_target(&self, ip: Ipv4Addr, qpn: u32) -> bool {
        let application = self.holding.as_ref().map(|it| &it.application);
        application.is_some_and(|it| it.endpoint.ip == ip && it.rc_qpns().any(|own| own == qpn))
    }
}

impl Service {
    /// A service with no tenants yet.
    pub fn new(identity: &Identity, options: Options, host: impl Host + Send + 'static) -> Self {
        Self {
            tls: tls::server_config(identity),
            options,
            host: Box::new(host),
            tenants: BTreeMap::new(),
            sessions: BTreeMap::new(),
            streams: BTreeMap::new(),
            cm: cm::Manager::default(),
            next_id: 0,
            now: Duration::ZERO,
            orphans: Vec::new(),
            tidy_at: None,
            failures_at: Duration::ZERO,
            holders: Holders::default(),
            journal: Journal::default(),
        }
    }

    /// Adds or replaces these tenants, and ends the sessions and erases the state of those that are
    /// revoked. One that is not among them stays as it was.
    pub fn set_tenants(&mut self, tenants: Vec<Tenant>, agent: &mut AnyAgent, now: Duration) {
        self.now = now;
        for tenant in tenants.iter().filter(|it| !it.revoked) {
            let former = self.tenants.get(&tenant.fingerprint);
            if former.is_none_or(|it| it.accelerators != tenant.accelerators)
                && let Some(line) = tenant.absent_accelerators("the node", agent.accelerators())
            {
                self.journal.write(line, now);
            }
        }
        self.tenants.extend(tenants.into_iter().map(|it| (it.fingerprint, it)));
        let is_ousted = |seat: &Seat| self.tenants[&seat.tenant].revoked;
        for id in self.select(|session| session.seat().is_some_and(is_ousted)) {
            self.end(id, admission::revoked(), agent);
        }
        if let Err(error) = self.erase_revoked(agent) {
            self.journal.write(format!("cannot erase a former tenant's data yet: {error}"), now);
        }
        if self.tenants.values().any(|it| it.revoked) {
            self.tidy_at.get_or_insert(now);
        }
    }

    fn erase_revoked(&self, agent: &mut AnyAgent) -> Result<(), AgentError> {
        let revoked = self.tenants.values().filter(|it| it.revoked).map(|it| it.fingerprint);
        agent.revoke_tenants(&Vec::from_iter(revoked))
    }

    /// Begins the session of a TCP connection.
    pub fn accept(&mut self, origin: Origin, now: Duration) -> SessionId {
        if self.sessions.len() >= self.options.max_strangers
            && self.strangers().count() >= self.options.max_strangers
        {
            self.evict_a_stranger();
        }
        let id = self.new_id();
        let (peer, deadline) = (Peer::new(&self.tls), now + self.options.handshake_timeout);
        let origin = Origin { ip: origin.ip.to_canonical(), ..origin };
        let session = Session { peer, origin, phase: Phase::Greeting, deadline, is_absent: false };
        self.sessions.insert(id, session);
        id
    }

    /// Reads once from a session's stream, which must not block, answers its calls and writes what
    /// it can. `false` means that the session is over and forgotten: close the stream.
    #[must_use]
    pub fn exchange(
        &mut self,
        id: SessionId,
        stream: &mut (impl Read + Write),
        agent: &mut AnyAgent,
        now: Duration,
    ) -> bool {
        self.now = now;
        let Some(session) = self.sessions.get_mut(&id) else {
            return self.exchange_perftest(id, stream, agent);
        };
        let received = match session.phase {
            Phase::Greeting | Phase::Serving(_) => session.peer.receive(stream),
            Phase::Ended => Peer::discard(stream),
            Phase::Over => Err(Cut::Closed),
        };
        if received.is_ok() {
            self.answer_calls(id, agent);
        }
        // A failure of TLS has its alert to send.
        let sent = self.session(id).peer.send(stream);
        let Err(cut) = received.and(sent) else { return true };
        match self.session(id).phase {
            Phase::Greeting => self.journal.failed_handshake(cut.name()),
            Phase::Serving(_) => {
                self.log(id, cut);
                self.release(id, agent);
            }
            Phase::Ended | Phase::Over => {}
        }
        self.sessions.remove(&id);
        false
    }

    /// Whether a session has something to write.
    pub fn has_output(&self, id: SessionId) -> bool {
        self.sessions.get(&id).is_some_and(|session| session.peer.has_output())
            || self.streams.get(&id).is_some_and(perftest::Stream::has_output)
    }

    /// Whether a session needs a last [`exchange`](Self::exchange), though its stream is not ready.
    pub fn is_over(&self, id: SessionId) -> bool {
        self.sessions.get(&id).is_none_or(|session| matches!(session.phase, Phase::Over))
            && !self.streams.get(&id).is_some_and(perftest::Stream::is_running)
    }

    /// Does all that time has made due. Call it some ten times a second.
    pub fn poll(&mut self, agent: &mut AnyAgent, now: Duration) {
        self.now = now;
        for id in self.select(|session| session.deadline <= now) {
            self.expire(id, agent);
        }
        for id in self.select(Session::is_routing) {
            self.route(id, agent);
            self.answer_calls(id, agent);
        }
        self.watch_connections(agent);
        self.watch_streams(None, agent);
        if self.failures_at <= now {
            self.failures_at = now + FAILURE_INTERVAL;
            self.report_failures(agent);
        }
        if self.tidy_at.is_some_and(|due| due <= now) {
            self.orphans.retain(|&connection| agent.revoke(connection).is_err());
            let is_erased = self.erase_revoked(agent).is_ok();
            let is_tidy = agent.reclaim() == Ok(0) && is_erased && self.orphans.is_empty();
            self.tidy_at = (!is_tidy).then_some(now + TIDY_INTERVAL);
        }
        self.sessions.retain(|_, session| !session.is_absent || session.seat().is_some());
        self.take_news(agent);
    }

    /// Ends every session without touching the node, which has lost their connections. Call it
    /// before the service is lent an agent that has started again.
    pub fn node_was_reset(&mut self, now: Duration) {
        self.now = now;
        for id in self.select(|session| session.seat().is_some()) {
            self.dismiss(id, Reason::NodeFailed.because("the node was reset"));
        }
        self.orphans.clear();
        self.lose_connections();
        self.lose_streams();
    }

    /// Ends every session, and takes its connection out of the node.
    pub fn stop(&mut self, agent: &mut AnyAgent, now: Duration) {
        self.now = now;
        for id in self.select(|session| session.seat().is_some()) {
            self.end(id, Reason::Stopping.because("the agent is stopping"), agent);
        }
        self.end_connections(agent);
        self.watch_streams(Some("the agent is stopping"), agent);
    }

    /// How many connections it has granted.
    pub fn grants(&self) -> u64 {
        self.journal.grants
    }

    /// Takes the lines for the log. They hold no secret, and nothing that a client wrote.
    pub fn take_log(&mut self) -> Vec<String> {
        std::mem::take(&mut self.journal.lines)
    }

    /// Ends each session whose queue pair has failed. A node that cannot be read is asked again.
    fn report_failures(&mut self, agent: &mut AnyAgent) {
        for (connection, refusal) in agent.failures().unwrap_or_default() {
            let has_it = |it: &Session| it.seat().and_then(Seat::connection) == Some(connection);
            for id in self.select(has_it) {
                self.end(id, refusal.clone(), agent);
            }
        }
    }

    fn expire(&mut self, id: SessionId, agent: &mut AnyAgent) {
        let Options { lease, handshake_timeout, .. } = self.options;
        let session = self.session(id);
        match session.phase {
            Phase::Serving(_) => {
                let refusal = Reason::Expired.because(format!("no call came for {lease:?}"));
                self.end(id, refusal, agent);
            }
            Phase::Greeting if session.peer.client().is_some() => {
                let late = format!("no `hello` came within {handshake_timeout:?}");
                self.dismiss(id, Reason::Expired.because(late));
            }
            Phase::Greeting => {
                session.phase = Phase::Over;
                self.journal.failed_handshake("slow");
            }
            Phase::Ended | Phase::Over => session.phase = Phase::Over,
        }
    }

    /// Frees what a session holds, and then tells its client why it is over.
    fn end(&mut self, id: SessionId, refusal: Refusal, agent: &mut AnyAgent) {
        self.release(id, agent);
        self.dismiss(id, refusal);
    }

    fn dismiss(&mut self, id: SessionId, refusal: Refusal) {
        self.note_refusal(id, "ended", &refusal);
        let (deadline, session) = (self.now + LINGER, self.session(id));
        session.peer.say_last(refusal);
        (session.phase, session.deadline) = (Phase::Ended, deadline);
    }

    /// Gives a session's connection back, if it has one; `false` if the node failed to take it.
    fn release(&mut self, id: SessionId, agent: &mut AnyAgent) -> bool {
        let Phase::Serving(seat) = &mut self.session(id).phase else { return true };
        let Some(Holding { stage: Stage::Connected(connection), .. }) = seat.holding.take() else {
            return true;
        };
        self.tidy_at.get_or_insert(self.now);
        let Err(error) = agent.revoke(connection) else { return true };
        self.log(id, format!("cannot revoke connection {connection} yet: {error}"));
        self.orphans.push(connection);
        false
    }

    fn strangers(&self) -> impl Iterator<Item = (SessionId, IpAddr)> {
        let is_stranger = |it: &Session| matches!(it.phase, Phase::Greeting | Phase::Ended);
        let strangers = self.sessions.iter().filter(move |(_, session)| is_stranger(session));
        strangers.map(|(&id, session)| (id, session.origin.ip))
    }

    /// Makes room at the cost of the address that takes the most, so that a flood from one
    /// machine keeps no other out.
    fn evict_a_stranger(&mut self) {
        let mut crowds = BTreeMap::new();
        for (id, ip) in self.strangers() {
            crowds.entry(ip).or_insert((0, std::cmp::Reverse(id))).0 += 1;
        }
        if let Some((_, oldest)) = crowds.into_values().max() {
            self.session(oldest.0).phase = Phase::Over;
            self.journal.failed_handshake("crowded_out");
        }
    }

    fn new_id(&mut self) -> SessionId {
        self.next_id += 1;
        SessionId(self.next_id - 1)
    }

    fn select(&self, wanted: impl Fn(&Session) -> bool) -> Vec<SessionId> {
        self.sessions.iter().filter(|(_, session)| wanted(session)).map(|(&id, _)| id).collect()
    }

    fn seats_of(&self, tenant: Fingerprint) -> impl Iterator<Item = &Seat> {
        self.sessions.values().filter_map(Session::seat).filter(move |it| it.tenant == tenant)
    }

    fn session(&mut self, id: SessionId) -> &mut Session {
        self.sessions.get_mut(&id).expect("a session is forgotten only as a call's last step")
    }
}
