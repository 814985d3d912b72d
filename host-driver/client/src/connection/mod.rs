//! The client library: a [`Client`] that any thread may use, and that looks after itself.

mod connect;
mod environment;
mod error;
mod lease;
mod pending;
pub mod pool;
mod queues;
mod session;
mod several;

use std::ops::Deref;
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::{fmt, io, iter};

use dpu_protocol::Control;
use serde_json::Value;

pub use connect::ConnectOptions;
pub use environment::{
    CREDENTIALS_VARIABLE, NODE_VARIABLE, addresses, distinct_addresses, variable,
};
pub use error::ConnectError;
pub use lease::Lease;
pub use pending::PendingCall;
pub use queues::{Device, Queues, Shared};
pub use session::{ControlError, Session};

use crate::{ConnectionError, lock};
use several::Several;

/// A connection to a node, through an RDMA NIC or a simulator. It owns its [`Queues`], and the
/// threads that serve them.
pub struct Connection {
    queues: Arc<Queues>,
    lease: Arc<dyn Lease>,
    accelerators: Vec<String>,
    /// Held through a change of several steps.
    changing: Mutex<()>,
    threads: Vec<JoinHandle<()>>,
    /// Those to the further nodes of a list.
    others: Vec<Connection>,
}

impl Connection {
    /// Runs a client that has been connected by other means.
    pub fn over(
        client: Shared,
        device: Arc<dyn Device>,
        lease: Arc<dyn Lease>,
    ) -> io::Result<Self> {
        let accelerators = client.accelerators().map(String::from).collect();
        let queues = Arc::new(Queues::new(client, device));
        let (changing, threads, others) = Default::default();
        let mut connection = Self { queues, lease, accelerators, changing, threads, others };
        connection.spawn("dpu-timers", |queues, lease| {
            queues.serve();
            // Without the first node the others are of no use, and must not wait for this client.
            queues.close();
            lease.release();
        })?;
        connection.spawn("dpu-lease", |queues, lease| {
            let cause = lease.hold();
            // A simulator that has ended tells why, which its agent could not.
            let is_lost = matches!(cause, ControlError::Lost(_));
            let reason = is_lost.then(|| queues.simulated_time().err()).flatten();
            queues.end(reason.unwrap_or(ConnectionError::Control(cause)));
        })?;
        Ok(connection)
    }

    /// Makes it the first of several. The `addresses` are its own, and then those of the `others`.
    fn followed_by(mut self, others: Vec<Self>, addresses: Vec<String>) -> Self {
        let queues = others.iter().map(|other| other.queues.clone()).collect();
        self.several.get_or_init(|| Several {
            addresses,
            others: queues,
            posting: Mutex::default(),
        });
        self.others = others;
        self
    }

    /// Its connection to each node, from itself on.
    pub fn nodes(&self) -> Vec<&Self> {
        iter::once(self).chain(&self.others).collect()
    }

    /// The address of one of [those](Self::nodes), if there are several.
    pub fn address_of(&self, node: usize) -> Option<&str> {
        Some(self.several.get()?.addresses.get(node)?)
    }

    /// The names of the accelerators that it may call.
    pub fn accelerators(&self) -> &[String] {
        &self.accelerators
    }

    /// Has the agent pass a call on to an accelerator's driver, and waits for the answer.
    pub fn control(&self, call: &Control) -> Result<Value, ControlError> {
        match self.error() {
            None => self.lease.control(call),
            Some(ConnectionError::Control(cause)) => Err(cause),
            Some(cause) => Err(ControlError::Lost(cause.to_string())),
        }
    }

    /// Closes it, and waits until the agent has it back, as dropping it would.
    pub fn release(&self) {
        self.close();
        self.nodes().into_iter().for_each(|node| node.lease.release());
    }

    /// Runs `change` while no other thread runs one.
    pub fn exclusively<T>(&self, change: impl FnOnce() -> T) -> T {
        let _alone = lock(&self.changing);
        change()
    }

    fn spawn(&mut self, name: &str, job: fn(&Queues, &dyn Lease)) -> io::Result<()> {
        let (queues, lease) = (self.queues.clone(), self.lease.clone());
        let thread = thread::Builder::new().name(name.into());
        self.threads.push(thread.spawn(move || job(&queues, &*lease))?);
        Ok(())
    }
}

impl Deref for Connection {
    type Target = Arc<Queues>;

    fn deref(&self) -> &Arc<Queues> {
        &self.queues
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.close();
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Connection")
            .field("accelerators", &self.accelerators)
            .field("ended", &self.error())
            .finish_non_exhaustive()
    }
}
