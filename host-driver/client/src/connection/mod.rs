//! The client library: a [`Client`] that any thread may use, and that looks after itself.

mod connect;
mod error;
mod lease;
mod queues;
mod session;

use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;
use std::{fmt, io};

use dpu_protocol::Control;
use serde_json::Value;

pub use connect::ConnectOptions;
pub use error::ConnectError;
pub use lease::Lease;
pub use queues::{Device, Shared};
pub use session::{ControlError, Session};

use crate::transport::{Access, TransportError};
use crate::{Ack, Buffer, ConnectionError, Request, RequestId, lock};
use queues::Queues;

/// A connection to a node, through this machine's RDMA NIC. The facade documents its methods.
pub struct Connection {
    queues: Arc<Queues>,
    lease: Arc<dyn Lease>,
    accelerators: Vec<String>,
    /// Held through a change of several steps.
    changing: Mutex<()>,
    threads: Vec<JoinHandle<()>>,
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
        let mut connection =
            Self { queues, lease, accelerators, changing: Mutex::default(), threads: Vec::new() };
        connection.spawn("dpu-timers", |queues, lease| {
            queues.serve();
            lease.release();
        })?;
        connection.spawn("dpu-lease", |queues, lease| {
            queues.end(ConnectionError::Control(lease.hold()));
        })?;
        Ok(connection)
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

    /// Runs `change` while no other thread runs one.
    pub fn exclusively<T>(&self, change: impl FnOnce() -> T) -> T {
        let _alone = lock(&self.changing);
        change()
    }

    /// Lets `change` use the client, and hands out the acks that come of it.
    pub fn with_client<T>(&self, change: impl FnOnce(&mut Shared, Duration) -> T) -> T {
        self.queues.with_client(change)
    }

    /// Drives the client until `holds`, which the end of the connection must make true.
    pub fn wait_until(&self, holds: impl Fn(&mut Shared) -> bool) {
        self.queues.wait_until(holds);
    }

    pub fn register_input(&self, buffer: &mut Buffer) -> Result<(), TransportError> {
        self.keep_registered(buffer, Access::RemoteRead)
    }

    pub fn register_output(&self, buffer: &mut Buffer) -> Result<(), TransportError> {
        self.keep_registered(buffer, Access::RemoteWrite)
    }

    /// The library's idle copies of inputs count against the memlock limit too, and give way.
    fn keep_registered(&self, buffer: &mut Buffer, access: Access) -> Result<(), TransportError> {
        loop {
            let outcome = self.queues.device.keep_registered(buffer, access);
            let is_short = matches!(outcome, Err(TransportError::MemoryLock { .. }));
            if !is_short || !self.with_client(|client, _| client.unpin_idle_memory()) {
                return outcome;
            }
        }
    }

    pub fn call(&self, request: Request) -> Ack {
        self.queues.call(request)
    }

    pub fn async_post_req(&self, request: Request) -> RequestId {
        self.queues.post(request)
    }

    pub fn async_ack_req(&self) -> Option<Ack> {
        self.poll_ack_req_timeout(Duration::ZERO)
    }

    pub fn poll_ack_req(&self) -> Option<Ack> {
        self.queues.next_ack()
    }

    pub fn poll_ack_req_timeout(&self, timeout: Duration) -> Option<Ack> {
        self.queues.ack_within(timeout)
    }

    pub fn close(&self) {
        self.queues.end(ConnectionError::Closed);
    }

    pub fn error(&self) -> Option<ConnectionError> {
        self.queues.error()
    }

    fn spawn(&mut self, name: &str, job: fn(&Queues, &dyn Lease)) -> io::Result<()> {
        let (queues, lease) = (self.queues.clone(), self.lease.clone());
        let thread = thread::Builder::new().name(name.into());
        self.threads.push(thread.spawn(move || job(&queues, &*lease))?);
        Ok(())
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
