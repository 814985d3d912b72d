//! The service with the operating system's sockets, clock and files, in the caller's thread.

use std::collections::VecDeque;
use std::io;
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::time::{Duration, Instant};

use dpu_protocol::session::FileError;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::sockopt;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use super::holders::Holders;
use super::scrape::Scrape;
use super::watch::{News, Watch};
use super::{Doorbell, Host, Options, Origin, Service, SessionId, Store};
use crate::AnyAgent;

/// The longest wait of a turn, and so how late a revocation or a deadline can be noticed.
const TICK: Duration = Duration::from_millis(100);
/// The same for [`MAIL_SPAN`] after mail has come, since a peer's next message follows at once.
const MAIL_TICK: Duration = Duration::from_millis(1);
const MAIL_SPAN: Duration = Duration::from_millis(200);
/// How often TCP asks after a silent client of perftest, and when it gives up.
pub const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(5);
pub const KEEP_ALIVE_PATIENCE: Duration = Duration::from_secs(30);
/// The file descriptors that sessions leave to the rest of the program.
const SPARE_DESCRIPTORS: u64 = 64;
const MAX_SCRAPES: usize = 8;
const MAX_ACCEPTS_A_TURN: usize = 64;
/// The standard library's 128 would make some of many simultaneous clients wait a second.
const BACKLOG: i32 = 4096;

/// A [`Service`] that listens, and follows its [`Store`]. It acts only in [`turn`](Self::turn).
///
/// ```no_run
/// # use dpu_agent::service::{Linux, Options, Server, Store};
/// # use {dpu_agent::Agent, dpu_driver::RegisterBus};
/// # fn serve(agent: &mut Agent<impl RegisterBus>) -> Result<(), Box<dyn std::error::Error>> {
/// let store = Store::open("state".as_ref(), Vec::new())?;
/// let mut server = Server::new(store, Options::default(), Linux::default())?;
/// server.listen("127.0.0.1:4792".parse()?)?;
/// loop {
///     server.turn_and_read_mail(agent);
///     server.service().take_log().iter().for_each(|line| eprintln!("{line}"));
/// }
/// # }
/// ```
pub struct Server {
    service: Service,
    started: Instant,
    watch: Watch,
    listener: Option<TcpListener>,
    /// After `accept` has failed for lack of resources, when to try again.
    accept_at: Duration,
    sockets: Vec<(SessionId, TcpStream)>,
    max_sockets: usize,
    perftest_listener: Option<TcpListener>,
    /// Until when more mail is likely.
    mail_until: Duration,
    metrics_listener: Option<TcpListener>,
    scrapes: VecDeque<Scrape>,
}

impl Server {
    /// Checks the store, and raises the process's limit of open files as far as it may.
    pub fn new(
        store: Store,
        mut options: Options,
        host: impl Host + Send + 'static,
    ) -> Result<Self, FileError> {
        let identity = store.identity()?;
        let max_sockets = raise_file_limit().saturating_sub(SPARE_DESCRIPTORS).max(2);
        let max_sockets = usize::try_from(max_sockets).unwrap_or(usize::MAX);
        options.max_strangers = options.max_strangers.min(max_sockets / 2);
        let mut service = Service::new(&identity, options, host);
        service.holders = Holders::open(store.clone())?;
        Ok(Self {
            service,
            started: Instant::now(),
            watch: Watch::new(store, identity.fingerprint())?,
            listener: None,
            accept_at: Duration::ZERO,
            sockets: Vec::new(),
            max_sockets,
            perftest_listener: None,
            mail_until: Duration::ZERO,
            metrics_listener: None,
            scrapes: VecDeque::new(),
        })
    }

    /// Listens for clients, and tells where: port 0 means any that is free.
    pub fn listen(&mut self, address: SocketAddr) -> io::Result<SocketAddr> {
        self.listener.insert(bind(address)?).local_addr()
    }

    /// Listens for the clients of perftest, and tells where.
    pub fn listen_for_perftest(&mut self, address: SocketAddr) -> io::Result<SocketAddr> {
        let listener = bind(address)?;
        // The sockets that it accepts inherit these.
        sockopt::set_socket_keepalive(&listener, true)?;
        sockopt::set_tcp_keepidle(&listener, KEEP_ALIVE_INTERVAL)?;
        sockopt::set_tcp_keepintvl(&listener, KEEP_ALIVE_INTERVAL)?;
        sockopt::set_tcp_user_timeout(&listener, KEEP_ALIVE_PATIENCE.as_millis() as u32)?;
        self.perftest_listener.insert(listener).local_addr()
    }

    /// Serves `/metrics` over plain HTTP, and tells where.
    pub fn serve_metrics(&mut self, address: SocketAddr) -> io::Result<SocketAddr> {
        self.metrics_listener.insert(bind(address)?).local_addr()
    }

    /// Whether it needs no turn until a client arrives.
    pub fn is_idle(&self) -> bool {
        let Service { sessions, streams, cm, tidy_at, .. } = &self.service;
        sessions.is_empty()
            && streams.is_empty()
            && cm.is_idle()
            && tidy_at.is_none()
            && self.scrapes.is_empty()
    }

    /// For a caller that does its waiting elsewhere: tells it when a client arrives.
    pub fn doorbell(&self, ring: impl Fn() + Send + 'static) -> io::Result<Doorbell> {
        Doorbell::new(self.listeners().map(TcpListener::try_clone).collect::<Result<_, _>>()?, ring)
    }

    /// The service, for its log, or to give it sessions that come another way.
    pub fn service(&mut self) -> &mut Service {
        &mut self.service
    }

    /// The time, as the service is told it.
    pub fn now(&self) -> Duration {
        self.started.elapsed()
    }

    /// Waits for something to do, for at most `patience` or a tenth of a second, and does it.
    /// Tells whether any socket was ready.
    pub fn turn(&mut self, agent: &mut AnyAgent, patience: Duration) -> bool {
        let readiness = self.wait(patience.min(TICK));
        let (mut is_ready, now) = (readiness.iter().copied(), self.now());
        self.follow_store(agent);
        // Calls come before deadlines, so that a long pause of the agent costs no client its lease.
        let service = &mut self.service;
        self.sockets.retain_mut(|(id, socket)| {
            is_ready.next() != Some(true) || service.exchange(*id, socket, agent, now)
        });
        self.accept_sessions(now);
        self.accept_perftest(agent, now);
        self.service.poll(agent, now);
        self.flush(agent, now);
        self.serve_scrapes(agent, now);
        readiness.contains(&true)
    }

    /// A [`turn`](Self::turn) for a node that cannot tell when it has mail, and so is asked.
    pub fn turn_and_read_mail(&mut self, agent: &mut AnyAgent) {
        // Mail comes before deadlines too.
        if self.service.read_mail(agent, self.now()) {
            self.mail_until = self.now() + MAIL_SPAN;
        }
        self.turn(agent, if self.now() < self.mail_until { MAIL_TICK } else { TICK });
    }

    /// Takes up what `agent` has adopted. Call it before the first turn.
    pub fn adopt(&mut self, agent: &mut AnyAgent) {
        let (News { tenants, complaints }, now) = (self.watch.news(), self.now());
        complaints.into_iter().for_each(|line| self.service.journal.write(line, now));
        self.service.adopt(tenants.unwrap_or_default(), agent, now);
    }

    /// Ends every session without touching the node. Call it when the node has been reset, before
    /// the next turn with an agent that has started again.
    pub fn node_was_reset(&mut self) {
        self.service.node_was_reset(self.now());
    }

    /// Takes every connection out of the node, and tells its client.
    pub fn stop(&mut self, agent: &mut AnyAgent) {
        let now = self.now();
        (self.listener, self.perftest_listener) = (None, None);
        self.service.stop(agent, now);
        self.flush(agent, now);
    }

    fn listeners(&self) -> impl Iterator<Item = &TcpListener> {
        [&self.listener, &self.perftest_listener, &self.metrics_listener].into_iter().flatten()
    }

    /// Tells which sockets are ready, those of the sessions first.
    fn wait(&self, patience: Duration) -> Vec<bool> {
        let sessions = self.sockets.iter().map(|(id, socket)| {
            let output = self.service.has_output(*id).then_some(PollFlags::OUT);
            PollFd::new(socket, PollFlags::IN | output.unwrap_or(PollFlags::empty()))
        });
        let scrapes = self.scrapes.iter().map(|scrape| match scrape.response {
            Some(_) => PollFd::new(&scrape.socket, PollFlags::OUT),
            None => PollFd::new(&scrape.socket, PollFlags::IN),
        });
        let may_accept = self.now() >= self.accept_at;
        let listeners = self.listeners().filter(|_| may_accept);
        let listeners = listeners.map(|listener| PollFd::new(listener, PollFlags::IN));
        let mut watched: Vec<_> = sessions.chain(scrapes).chain(listeners).collect();
        // A signal ends the wait with nothing ready, which is what the caller wants.
        let _ = poll(&mut watched, Some(&Timespec::try_from(patience).expect("it is short")));
        watched.iter().map(|it| !it.revents().is_empty()).collect()
    }

    /// Gives the service the tenants, if they have changed. Every turn does this first.
    pub fn follow_store(&mut self, agent: &mut AnyAgent) {
        let (News { tenants, complaints }, now) = (self.watch.news(), self.now());
        complaints.into_iter().for_each(|line| self.service.journal.write(line, now));
        if let Some(tenants) = tenants {
            self.service.set_tenants(tenants, agent, now);
        }
    }

    fn accept_sessions(&mut self, now: Duration) {
        for _ in 0..MAX_ACCEPTS_A_TURN {
            let Some((socket, from)) = accept(&self.listener, &mut self.accept_at, now) else {
                return;
            };
            if self.sockets.len() < self.max_sockets {
                let id = self.service.accept(Origin { ip: from.ip(), mac: None }, now);
                self.sockets.push((id, socket));
            } else {
                self.service.journal.failed_handshake("no_descriptor");
            }
        }
    }

    fn accept_perftest(&mut self, agent: &mut AnyAgent, now: Duration) {
        if let Some((socket, from)) = accept(&self.perftest_listener, &mut self.accept_at, now) {
            let id = self.service.accept_perftest(Origin { ip: from.ip(), mac: None }, agent, now);
            self.sockets.push((id, socket));
        }
    }

    /// Sends what deadlines and other sessions have caused, and closes the sessions that are over.
    fn flush(&mut self, agent: &mut AnyAgent, now: Duration) {
        let service = &mut self.service;
        self.sockets.retain_mut(|(id, socket)| {
            let has_news = service.has_output(*id) || service.is_over(*id);
            !has_news || service.exchange(*id, socket, agent, now)
        });
    }

    fn serve_scrapes(&mut self, agent: &mut AnyAgent, now: Duration) {
        if let Some((socket, _)) = accept(&self.metrics_listener, &mut self.accept_at, now) {
            if self.scrapes.len() == MAX_SCRAPES {
                self.scrapes.pop_front();
            }
            self.scrapes.push_back(Scrape::new(socket, now));
        }
        self.scrapes.retain_mut(|scrape| scrape.advance(now, || self.service.metrics(agent)));
    }
}

fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let listener = TcpListener::bind(address)?;
    rustix::net::listen(&listener, BACKLOG)?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

fn accept(
    listener: &Option<TcpListener>,
    accept_at: &mut Duration,
    now: Duration,
) -> Option<(TcpStream, SocketAddr)> {
    let accepted = listener.as_ref().filter(|_| now >= *accept_at)?.accept();
    let (socket, from) = accepted
        .inspect_err(|error| match error.kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::ConnectionAborted => {}
            _ => *accept_at = now + TICK,
        })
        .ok()?;
    socket.set_nonblocking(true).and_then(|()| socket.set_nodelay(true)).ok()?;
    Some((socket, from))
}

/// The usual soft limit of 1,024 is less than a node has connections.
fn raise_file_limit() -> u64 {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}
