//! A running node as a workload's [`Target`], timed by the wall clock, or if it is simulated
//! by its own.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard};
use std::thread;
use std::time::{Duration, Instant};

use dpu_client_core::connection::addresses;
use dpu_client_core::simulated::{socket_at, through_port};
use dpu_client_core::transport::Access;
use dpu_client_core::{
    Ack, Buffer, CallError, ConnectOptions, Connection, Control, Request, RequestId,
};
use dpu_sim::time::Picos;
use dpu_sim::{Latency, Samples};

use super::{Progress, Target, WorkloadError};

/// How long a client keeps its figures to itself, so that threads seldom meet.
const REPORT_INTERVAL: Duration = Duration::from_millis(20);

/// A running node, and the figures of all its clients.
pub struct RemoteNode {
    /// Its address, and those of any further nodes of its list.
    addresses: Vec<String>,
    credentials: PathBuf,
    options: ConnectOptions,
    start: Instant,
    figures: Mutex<Figures>,
}

struct Figures {
    progress: Progress<'static>,
    bytes: u64,
    latencies: Samples,
    first_post: Option<Duration>,
    last_ack: Option<Duration>,
}

/// What the clients of a [`RemoteNode`] measured.
#[derive(Clone, Copy, Debug)]
pub struct Measured {
    /// From the first request's posting to the last ack.
    pub span: Duration,
    /// From a request's posting to its ack.
    pub latency: Option<Latency>,
    pub is_simulated: bool,
}

impl Measured {
    /// What its figures are to be called.
    pub fn clock(&self) -> &'static str {
        if self.is_simulated { "simulated" } else { "measured" }
    }
}

/// The clients of a [`RemoteNode`] that one thread has.
pub(crate) struct RemoteClients<'a> {
    node: &'a RemoteNode,
    connections: Vec<Connection>,
    /// Whose ack was looked for last.
    turn: usize,
    /// The length and the latency of the results that have not been reported.
    results: Vec<(usize, Duration)>,
    reported_at: Instant,
    first_post: Option<Duration>,
    last_ack: Option<Duration>,
}

impl RemoteNode {
    /// Of a list of nodes, all but a [worker](Self::connect_worker) use the first.
    pub fn new(
        list: &str,
        credentials: PathBuf,
        options: ConnectOptions,
        progress: Progress<'static>,
    ) -> Self {
        let addresses = addresses(list).map(String::from).collect();
        let latencies = Samples::default();
        let figures = Figures { progress, bytes: 0, latencies, first_post: None, last_ack: None };
        Self { addresses, credentials, options, start: Instant::now(), figures: figures.into() }
    }

    /// A connection whose requests the caller measures itself.
    pub fn connect(&self, credits: usize) -> Result<Connection, WorkloadError> {
        self.connect_to(&self.addresses[0], credits)
    }

    /// The same to all nodes of the list, for one request at a time. If they are simulated, each
    /// `worker` has a port of its own, as if it were a host.
    pub fn connect_worker(&self, worker: u8) -> Result<Connection, WorkloadError> {
        let list = Vec::from_iter(self.addresses.iter().map(|it| through_port(it, worker)));
        self.connect_to(&list.join(","), 1)
    }

    /// How many nodes the list has.
    pub fn count(&self) -> usize {
        self.addresses.len()
    }

    fn connect_to(&self, list: &str, credits: usize) -> Result<Connection, WorkloadError> {
        let mut options = self.options.clone();
        options.credits = Some(credits);
        Ok(Connection::connect(list, &self.credentials, &options)?)
    }

    pub(crate) fn clients(&self) -> RemoteClients<'_> {
        RemoteClients {
            node: self,
            connections: Vec::new(),
            turn: 0,
            results: Vec::new(),
            reported_at: Instant::now(),
            first_post: None,
            last_ack: None,
        }
    }

    pub fn finish(self) -> Measured {
        let Figures { latencies, first_post, last_ack, .. } = &*self.figures();
        let span = first_post
            .zip(*last_ack)
            .map(|(start, end)| end.saturating_sub(start))
            .unwrap_or_default();
        let is_simulated = socket_at(&self.addresses[0]).is_some();
        Measured { span, latency: latencies.latency(), is_simulated }
    }

    fn figures(&self) -> MutexGuard<'_, Figures> {
        self.figures.lock().expect("no client panics")
    }
}

impl RemoteClients<'_> {
    fn time(&self) -> Duration {
        match self.connections.first().map(|it| it.simulated_time()) {
            Some(Ok(Some(time))) => time,
            // The next request says that the simulator has ended.
            Some(Err(_)) => self.last_ack.unwrap_or_default(),
            _ => self.node.start.elapsed(),
        }
    }

    fn report(&mut self) {
        let figures = &mut *self.node.figures();
        figures.first_post = figures.first_post.into_iter().chain(self.first_post).min();
        figures.last_ack = figures.last_ack.max(self.last_ack);
        if !self.results.is_empty() {
            for (length, latency) in self.results.drain(..) {
                figures.bytes += length as u64;
                figures.latencies.add(latency.into());
            }
            (figures.progress)(figures.bytes);
        }
        self.reported_at = Instant::now();
    }
}

impl Target for RemoteClients<'_> {
    /// Inputs and outputs together pin half of the usual memlock limit.
    fn stream_shape(&self) -> (usize, usize) {
        (512 << 10, 4)
    }

    fn connect(&mut self, credits: usize, calls: &[Control]) -> Result<usize, WorkloadError> {
        let connection = self.connections.push_mut(self.node.connect(credits)?);
        calls.iter().try_for_each(|call| connection.control(call).map(drop))?;
        Ok(self.connections.len() - 1)
    }

    fn register(
        &mut self,
        client: usize,
        buffer: &mut Buffer,
        access: Access,
    ) -> Result<(), WorkloadError> {
        Ok(self.connections[client].keep_registered(buffer, access)?)
    }

    fn start(&mut self) -> Result<(), WorkloadError> {
        Ok(())
    }

    fn post(&mut self, client: usize, request: Request) -> RequestId {
        self.first_post = self.first_post.or_else(|| Some(self.time()));
        self.connections[client].async_post_req(request)
    }

    fn next_ack(&mut self) -> Result<Option<(usize, Ack)>, WorkloadError> {
        assert_eq!(self.connections.len(), 1, "a thread can block on one connection only");
        let ack = self.connections[0].poll_ack_req();
        if let Some(Ack { result: Ok(length), latency, .. }) = &ack {
            self.results.push((*length, *latency));
            self.last_ack = Some(self.time());
        }
        if ack.is_none() || self.reported_at.elapsed() >= REPORT_INTERVAL {
            self.report();
        }
        Ok(ack.map(|ack| (0, ack)))
    }

    fn now(&self) -> Picos {
        self.time().into()
    }

    /// Looks once at each connection.
    fn wait(&mut self, _: Picos) -> Result<Option<(usize, Ack)>, WorkloadError> {
        for _ in 0..self.connections.len() {
            self.turn = (self.turn + 1) % self.connections.len();
            if let Some(ack) = self.connections[self.turn].poll_ack_req_timeout(Duration::ZERO) {
                return Ok(Some((self.turn, ack)));
            }
        }
        thread::yield_now();
        Ok(None)
    }

    fn explain(&mut self, cause: CallError) -> WorkloadError {
        WorkloadError::Request { cause, damage: String::new() }
    }
}
