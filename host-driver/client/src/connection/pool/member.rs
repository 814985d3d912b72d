//! One node of a pool, and the thread that keeps it connected.

use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use super::{Link, Members, placement};
use crate::{ConnectError, Connection, ConnectionError, ControlError, lock};

/// How often a connection is looked at, and the first pause between attempts to make one.
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);
/// How long a new pool waits for an agent that may only be in the middle of being replaced.
const GRACE: Duration = Duration::from_secs(2);

/// How a node of a pool is doing.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NodeStatus {
    /// As it was given.
    pub address: String,
    /// Why the pool has no connection to it; `None` while it is up.
    pub outage: Option<String>,
    /// How many connections the pool has made to it.
    pub connections: u64,
}

pub(super) struct Member {
    pub address: String,
    /// Stands for it in the choice of a key's home.
    pub seed: u64,
    state: Mutex<State>,
    closed: Condvar,
}

struct State {
    /// Or why there is none.
    link: Result<Arc<Link>, String>,
    connections: u64,
    is_closed: bool,
}

impl Member {
    pub fn new(address: &str) -> Self {
        let link = Err("it has not been reached yet".into());
        let state = State { link, connections: 0, is_closed: false }.into();
        Self {
            address: address.into(),
            seed: placement::seed(address),
            state,
            closed: Condvar::new(),
        }
    }

    pub fn link(&self) -> Result<Arc<Link>, ConnectionError> {
        let state = lock(&self.state);
        let down = |cause: &String| ConnectionError::node_down(&self.address, cause);
        match &state.link {
            _ if state.is_closed => Err(ConnectionError::Closed),
            link => link.as_ref().cloned().map_err(down),
        }
    }

    pub fn status(&self) -> NodeStatus {
        let state = lock(&self.state);
        let (link, connections) = (state.link.clone(), state.connections);
        drop(state);
        let outage = link.map_or_else(Some, |it| it.connection.error().map(|it| it.to_string()));
        NodeStatus { address: self.address.clone(), outage, connections }
    }

    /// Gives its connection, for the caller to end.
    pub fn close(&self) -> Option<Arc<Link>> {
        let mut state = lock(&self.state);
        state.is_closed = true;
        self.closed.notify_all();
        std::mem::replace(&mut state.link, Err("the pool was closed".into())).ok()
    }

    fn set(&self, link: Result<Arc<Link>, String>) {
        let mut state = lock(&self.state);
        if !state.is_closed {
            state.connections += u64::from(link.is_ok());
            state.link = link;
        }
    }

    /// Sleeps, and tells whether the pool is still open.
    fn pause(&self, span: Duration) -> bool {
        let slept = self.closed.wait_timeout_while(lock(&self.state), span, |it| !it.is_closed);
        !slept.unwrap_or_else(PoisonError::into_inner).0.is_closed
    }
}

impl Members {
    /// Keeps a node connected until the pool is closed. `report` is told how the first attempt went.
    pub(super) fn keep(&self, node: usize, report: impl FnOnce(Result<(), ConnectError>)) {
        let (member, mut report, mut pause) = (&self.all[node], Some(report), SHORTEST_PAUSE);
        let grace_ends = Instant::now() + GRACE.min(self.options.connect.timeout);
        for attempt in 0.. {
            let mut outcome = self.make_link(member, attempt);
            while attempt == 0
                && outcome.as_ref().is_err_and(lacks_agent)
                && Instant::now() < grace_ends
                && member.pause(SHORTEST_PAUSE)
            {
                outcome = self.make_link(member, attempt);
            }
            member.set(outcome.as_ref().cloned().map_err(ToString::to_string));
            let link = outcome.as_ref().ok().cloned();
            match report.take() {
                Some(report) => report(outcome.map(drop)),
                None if link.is_some() => (self.on_return)(self, node),
                None => {}
            }
            if let Some(link) = link {
                pause = SHORTEST_PAUSE;
                self.watch(member, &link);
            }
            if !member.pause(pause) {
                return;
            }
            pause = (2 * pause).min(LONGEST_PAUSE);
        }
    }

    fn make_link(&self, member: &Member, attempt: u64) -> Result<Arc<Link>, ConnectError> {
        let (address, options) = (&member.address, &self.options);
        let connection = Connection::to_node(address, &self.credentials, &options.connect)?;
        if options.keeps_wall_time {
            connection.keep_wall_time();
        }
        let link = Link::new(connection, address, attempt);
        match self.catch_up(&link) {
            Ok(()) | Err(ControlError::Refused(_)) => Ok(link.into()),
            Err(error) => Err(error.into()),
        }
    }

    /// Returns when the connection has ended, and its agent has it back.
    fn watch(&self, member: &Member, link: &Link) {
        let mut pause = SHORTEST_PAUSE;
        while member.pause(pause) && link.connection.error().is_none() {
            pause = self.catch_up(link).map_or(LONGEST_PAUSE, |()| SHORTEST_PAUSE);
        }
        member.set(Err(link.connection.error().unwrap_or(ConnectionError::Closed).to_string()));
        link.connection.release();
    }

    /// Makes the pool's control calls on a connection that lacks any.
    fn catch_up(&self, link: &Link) -> Result<(), ControlError> {
        if !self.is_current(link) {
            let loads = lock(&self.loads);
            loads.iter().try_for_each(|call| link.connection.control(call).map(drop))?;
            link.edition.store(self.edition.load(SeqCst), SeqCst);
        }
        Ok(())
    }

    pub(super) fn is_current(&self, link: &Link) -> bool {
        link.edition.load(SeqCst) >= self.edition.load(SeqCst)
    }
}

fn lacks_agent(error: &ConnectError) -> bool {
    use ControlError::{Lost, Unreachable};
    matches!(error, ConnectError::Control(Unreachable { .. } | Lost(_)))
}
