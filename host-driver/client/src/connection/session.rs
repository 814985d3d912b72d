//! The client's side of the control protocol.

use std::io::{self, ErrorKind, Write};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use dpu_protocol::handshake::{Application, Grant};
use dpu_protocol::session::manifest::Attestation;
use dpu_protocol::session::message::{Answer, Call, Lines, Progress, Ticket, VERSION, encode};
use dpu_protocol::session::{Credentials, DEFAULT_PORT, Welcome};
use dpu_protocol::{Control, Refusal};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustls::ClientConnection;
use serde_json::Value;
use zeroize::Zeroizing;

use crate::simulated::{self, messages::Purpose};
use crate::socket::Socket;

type Result<T, E = ControlError> = std::result::Result<T, E>;

/// The pause between two attempts to resume a session.
pub(super) const RESUME_INTERVAL: Duration = Duration::from_millis(100);
/// The longest that a control call waits for an agent to come back, whatever the time-out is.
const MAX_ABSENCE: Duration = Duration::from_secs(30);

/// Why a call to the agent failed. A connection outlasts [`Refused`](Self::Refused), and
/// [`Unreachable`](Self::Unreachable) while its agent is being replaced.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ControlError {
    /// Nothing answers at the address.
    #[error("cannot reach an agent at {address}: {cause}")]
    #[non_exhaustive]
    Unreachable {
        /// The address as it was given.
        address: String,
        /// What the operating system said.
        cause: String,
    },
    /// Whoever answered is not the agent that issued the credentials.
    #[error("the agent is not the one that issued these credentials")]
    WrongAgent,
    /// The library or its manifest could not be read.
    #[error("cannot check the library's integrity: {0}")]
    Manifest(String),
    /// The agent refused one call.
    #[error("the agent refused: {0}")]
    Refused(Refusal),
    /// The agent ended the session, and its connection with it.
    #[error("the agent ended the session: {0}")]
    Ended(Refusal),
    /// The agent was silent for this long.
    #[error("the agent did not answer within {0:?}")]
    TimedOut(Duration),
    /// The TCP connection closed or failed, or the agent broke the protocol.
    #[error("the session with the agent was lost: {0}")]
    Lost(String),
}

pub(super) fn unreachable(address: &str, cause: &io::Error) -> ControlError {
    ControlError::Unreachable { address: address.into(), cause: cause.to_string() }
}

fn lost(cause: impl ToString) -> ControlError {
    ControlError::Lost(cause.to_string())
}

/// Whether the agent has only failed to answer, and has not refused.
fn is_silence(error: &ControlError) -> bool {
    use ControlError::{Lost, TimedOut, Unreachable};
    matches!(error, Lost(_) | TimedOut(_) | Unreachable { .. })
}

/// A session with an agent. Its calls wait for their answers, each for at most the time-out.
///
/// The agent ends it, and frees its connection, when it is dropped or makes no call for a whole
/// lease. So call [`keep_alive`](Self::keep_alive) in a loop, or whenever its file descriptor is
/// readable or [`renewal_due`](Self::renewal_due) has come.
///
/// If it [is cut](Self::is_cut), the node serves its connection on, and it can be resumed with the
/// agent's successor.
pub struct Session {
    line: Line,
    welcome: Welcome,
    route: Route,
    /// How many control calls are done, while it has a connection that it could resume.
    calls: Option<u64>,
}

/// All that it takes to reach the agent.
struct Route {
    address: String,
    credentials: Credentials,
    library: Option<Attestation>,
    timeout: Duration,
}

impl Route {
    fn greet(&self, resume: Option<Ticket>) -> Result<(Line, Welcome)> {
        let Self { address, credentials, library, timeout } = self;
        let socket = dial(address, *timeout).map_err(|cause| unreachable(address, &cause))?.into();
        let (tls, lines, called_at) = (credentials.start_tls(), Lines::default(), Instant::now());
        let mut line = Line { socket, tls, lines, timeout: *timeout, called_at, end: None };
        let hello = Call::Hello { version: VERSION, library: library.clone(), resume };
        match line.call(&encode(&hello))? {
            Answer::Welcome(welcome) => Ok((line, welcome)),
            _ => Err(line.misfit()),
        }
    }
}

impl Session {
    /// Reaches the agent at `HOST`, `HOST:PORT` or `sim:PATH`, and presents the running code's manifest, if it
    /// has one.
    pub fn open(address: &str, credentials: &Credentials, timeout: Duration) -> Result<Self> {
        let library = Attestation::of_running_code();
        let library = library.map_err(|cause| ControlError::Manifest(cause.to_string()))?;
        Self::open_as(address, credentials, library, timeout)
    }

    /// The same, for a library that has been measured.
    pub fn open_as(
        address: &str,
        credentials: &Credentials,
        library: Option<Attestation>,
        timeout: Duration,
    ) -> Result<Self> {
        let timeout = timeout.clamp(Duration::from_millis(1), Duration::from_secs(86_400));
        let (address, credentials) = (address.into(), credentials.clone());
        let route = Route { address, credentials, library, timeout };
        match route.greet(None) {
            Ok((line, welcome)) => Ok(Self { line, welcome, route, calls: None }),
            Err(ControlError::Ended(refusal)) => Err(ControlError::Refused(refusal)),
            // A simulator takes the call for its agent, and hangs up if it has none.
            Err(ControlError::Lost(cause)) if simulated::socket_at(&route.address).is_some() => {
                Err(ControlError::Unreachable { address: route.address, cause })
            }
            Err(error) => Err(error),
        }
    }

    /// What the agent said of the node and the tenant.
    pub fn welcome(&self) -> &Welcome {
        &self.welcome
    }

    /// Asks for the session's connection. It may ask again after a refusal or a release.
    pub fn apply(&mut self, application: &Application) -> Result<Grant> {
        match self.line.call(&encode(&Call::Apply(*application)))? {
            Answer::Grant(grant) => {
                self.calls = self.welcome.ticket.map(|_| 0);
                Ok(grant)
            }
            _ => Err(self.line.misfit()),
        }
    }

    /// Makes a control call, and gives its answer. If the agent is replaced meanwhile, the call waits
    /// for the next one, and takes effect once.
    pub fn control(&mut self, call: &Control) -> Result<Value> {
        // The agent would end the session over a line that is too long.
        let json = call.to_json().map_err(ControlError::Refused)?;
        let line = Zeroizing::new([json, b"\n"].concat());
        let deadline = Instant::now() + self.route.timeout.min(MAX_ABSENCE);
        // A call that is never sent leaves no doubt, and so can fail without ending the connection.
        self.keep_alive(Duration::ZERO).or_else(|_| self.resume_by(deadline).map(drop))?;
        let outcome = self.repeat_until_done(&line, deadline);
        match &outcome {
            Ok(_) => self.calls = self.calls.map(|calls| calls + 1),
            Err(ControlError::Refused(_)) => {}
            Err(error) => self.end(error.clone()),
        }
        outcome
    }

    fn repeat_until_done(&mut self, line: &[u8], deadline: Instant) -> Result<Value> {
        loop {
            match self.order(line) {
                Err(ControlError::Lost(_)) if self.is_cut() && Instant::now() < deadline => {}
                outcome => return outcome,
            }
            let progress = self.resume_by(deadline).map_err(|error| match error {
                ControlError::Unreachable { .. } => lost("its agent went away during a call"),
                other => other,
            })?;
            match (Some(progress.calls) > self.calls, progress.had_value) {
                (false, _) => {}
                (true, false) => return Ok(Value::Null),
                (true, true) => {
                    return Err(lost("its agent did a call, but went before it answered"));
                }
            }
        }
    }

    /// Whether it has broken off without a word from the agent, and can be resumed.
    pub fn is_cut(&self) -> bool {
        self.calls.is_some() && self.line.end.as_ref().is_some_and(is_silence)
    }

    /// Tries once to go on with a session that [is cut](Self::is_cut). If no agent answers, it stays so.
    pub fn resume(&mut self) -> Result<Progress> {
        if !self.is_cut() {
            return Err(self.line.end.clone().unwrap_or_else(|| lost("it was not cut")));
        }
        let resumed = self.route.greet(self.welcome.ticket).and_then(|(line, welcome)| {
            let progress = welcome.resumed.ok_or(lost("the new agent cannot resume it"));
            let progress = progress.inspect_err(|error| self.end(error.clone()))?;
            (self.line, self.welcome) = (line, welcome);
            Ok(progress)
        });
        resumed.inspect_err(|error| {
            if !is_silence(error) {
                self.end(error.clone());
            }
        })
    }

    fn resume_by(&mut self, deadline: Instant) -> Result<Progress> {
        loop {
            match self.resume() {
                Err(_) if self.is_cut() && Instant::now() < deadline => {}
                Err(_) if self.is_cut() => {
                    let cause = io::Error::other("it has gone, and no other has taken over yet");
                    return Err(unreachable(&self.route.address, &cause));
                }
                outcome => return outcome,
            }
            thread::sleep(RESUME_INTERVAL);
        }
    }

    /// Ends it for good. Every later call gives `error`.
    pub(super) fn end(&mut self, error: ControlError) {
        self.calls = None;
        self.line.fail(error);
    }

    /// Its present socket, for a thread that watches it without holding it.
    pub(super) fn socket(&self) -> Arc<Socket> {
        self.line.socket.clone()
    }

    /// Starts the lease afresh, as every call does.
    pub fn renew(&mut self) -> Result<()> {
        self.order(&encode(&Call::Renew)).map(drop)
    }

    /// Gives the connection back. When this returns, the node admits no more of its requests.
    pub fn release(&mut self) -> Result<()> {
        self.calls = None;
        self.order(&encode(&Call::Release)).map(drop)
    }

    /// When a third of the lease will have passed.
    pub fn renewal_due(&self) -> Instant {
        self.line.called_at + Duration::from_millis(self.welcome.lease_ms.min(1 << 32) / 3)
    }

    /// Listens for `span`, which may be zero, and renews the lease when that is due. It fails as
    /// soon as the session ends: a revocation comes as [`ControlError::Ended`].
    pub fn keep_alive(&mut self, span: Duration) -> Result<()> {
        let until = Instant::now().checked_add(span);
        loop {
            let due = self.renewal_due();
            if self.line.listen(until.map_or(due, |until| until.min(due)))?.is_some() {
                return Err(self.line.misfit());
            }
            if Instant::now() >= due {
                self.renew()?;
            }
            if until.is_some_and(|until| Instant::now() >= until) {
                return Ok(());
            }
        }
    }

    fn order(&mut self, call: &[u8]) -> Result<Value> {
        match self.line.call(call)? {
            Answer::Done { value } => Ok(value),
            _ => Err(self.line.misfit()),
        }
    }
}

impl AsFd for Session {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.line.socket.as_fd()
    }
}

/// Messages over TLS over a socket that does not block.
struct Line {
    socket: Arc<Socket>,
    tls: ClientConnection,
    lines: Lines,
    timeout: Duration,
    called_at: Instant,
    /// Why it is over, which every later call is told.
    end: Option<ControlError>,
}

impl Line {
    fn call(&mut self, call: &[u8]) -> Result<Answer> {
        self.end.clone().map_or(Ok(()), Err)?;
        self.called_at = Instant::now();
        self.tls.writer().write_all(call).map_err(|cause| self.fail(lost(cause)))?;
        match self.listen(self.called_at + self.timeout)? {
            Some(Answer::Refused(refusal)) => Err(ControlError::Refused(refusal)),
            Some(answer) => Ok(answer),
            None => Err(self.fail(ControlError::TimedOut(self.timeout))),
        }
    }

    fn listen(&mut self, deadline: Instant) -> Result<Option<Answer>> {
        self.end.clone().map_or(Ok(()), Err)?;
        self.next_answer(deadline).map_err(|error| self.fail(error))
    }

    fn next_answer(&mut self, deadline: Instant) -> Result<Option<Answer>> {
        loop {
            let answer = self.lines.take(|line| serde_json::from_slice(line));
            match answer.map_err(|_| lost("the agent's message is malformed"))? {
                Some(Answer::Ended(refusal)) => return Err(ControlError::Ended(refusal)),
                Some(Answer::Unknown) => continue,
                Some(answer) => return Ok(Some(answer)),
                None => {}
            }
            match self.lines.fill(self.tls.reader()) {
                Ok(1..) => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    if !self.transfer(deadline)? {
                        return Ok(None);
                    }
                }
                _ => return Err(lost("the agent closed it")),
            }
        }
    }

    /// Sends what it can and receives once; `false` if nothing came before the deadline.
    fn transfer(&mut self, deadline: Instant) -> Result<bool> {
        loop {
            // If sending fails, receiving will tell why: the agent's last message may be waiting.
            let mut socket = &*self.socket;
            while self.tls.wants_write() && matches!(self.tls.write_tls(&mut socket), Ok(1..)) {}
            match self.tls.read_tls(&mut socket) {
                Ok(_) => break,
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                Err(error) => return Err(lost(error)),
            }
            let left = deadline.saturating_duration_since(Instant::now());
            if left.is_zero() {
                return Ok(false);
            }
            let mut events = PollFlags::IN;
            events.set(PollFlags::OUT, self.tls.wants_write());
            let left = Timespec::try_from(left).expect("time-outs are bounded");
            match poll(&mut [PollFd::new(&self.socket, events)], Some(&left)) {
                Ok(_) | Err(rustix::io::Errno::INTR) => {}
                Err(error) => return Err(lost(error)),
            }
        }
        match self.tls.process_new_packets() {
            Ok(_) => Ok(true),
            Err(rustls::Error::InvalidCertificate(_)) => Err(ControlError::WrongAgent),
            Err(error) => Err(lost(format!("TLS failed: {error}"))),
        }
    }

    fn misfit(&mut self) -> ControlError {
        self.fail(lost("the agent's answer fits no call"))
    }

    /// Ends the session, so that the agent frees its connection at once.
    fn fail(&mut self, error: ControlError) -> ControlError {
        self.socket.shut_down();
        self.end.insert(error).clone()
    }
}

/// Tries a name's addresses in turn, those of IPv4 first, since the RDMA network is IPv4.
fn dial(address: &str, timeout: Duration) -> io::Result<Socket> {
    if let Some(path) = simulated::socket_at(address) {
        let socket = simulated::dial(path, Purpose::Session)?;
        return socket.set_nonblocking(true).map(|()| Socket::new(socket));
    }
    let has_port = address.contains(':') && address.parse::<std::net::IpAddr>().is_err();
    let found = match has_port {
        true => address.to_socket_addrs()?,
        false => (address, DEFAULT_PORT).to_socket_addrs()?,
    };
    let mut candidates: Vec<_> = found.collect();
    candidates.sort_by_key(SocketAddr::is_ipv6);
    let mut failure = io::Error::other("the name has no address");
    for candidate in candidates {
        match TcpStream::connect_timeout(&candidate, timeout) {
            Ok(socket) => {
                socket.set_nodelay(true)?;
                socket.set_nonblocking(true)?;
                return Ok(Socket::new(socket));
            }
            Err(error) => failure = error,
        }
    }
    Err(failure)
}
