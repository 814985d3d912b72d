//! One connection of a pool, and the requests that are in flight on it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::time::Duration;

use crate::{Ack, CallError, Connection, ConnectionError, PendingCall, Request};

/// A request without buffers counts as this many bytes of work.
const REQUEST_BYTES: usize = 256;

/// A connection to one node. After it has ended the pool makes another, so a request that was meant for
/// this one cannot reach the node behind its sender's back.
pub struct Link {
    pub(super) connection: Connection,
    address: String,
    /// How many attempts to reach the node came before the one that made it.
    pub attempt: u64,
    /// Which edition of the pool's control calls it has had.
    pub(super) edition: AtomicU64,
    /// The bytes of its unfinished requests.
    pub(super) load: AtomicUsize,
}

/// A request that a [`Link`] has taken.
#[must_use]
pub struct Posted {
    call: PendingCall,
    link: Arc<Link>,
    bytes: usize,
}

impl Link {
    pub(super) fn new(connection: Connection, address: &str, attempt: u64) -> Self {
        let (edition, load) = Default::default();
        Self { connection, address: address.into(), attempt, edition, load }
    }

    pub fn post(self: &Arc<Self>, request: Request) -> Posted {
        let bytes = REQUEST_BYTES + request.lent_bytes();
        self.load.fetch_add(bytes, Relaxed);
        Posted { call: self.connection.begin_call(request), link: self.clone(), bytes }
    }
}

impl Posted {
    pub fn finish(self) -> Ack {
        self.named(self.call.wait(Duration::MAX).expect("a wait without a limit ends with its ack"))
    }

    /// Waits for at most `patience`, which at a simulated node is in its time.
    pub fn wait(&self, patience: Duration) -> Option<Ack> {
        Some(self.named(self.call.wait_by_node(patience)?))
    }

    fn named(&self, ack: Ack) -> Ack {
        let name = |cause| match cause {
            ConnectionError::Closed => cause,
            _ => ConnectionError::node_down(&self.link.address, &cause),
        };
        let result = ack.result.map_err(|error| match error {
            CallError::NotSent(cause) => CallError::NotSent(name(cause)),
            CallError::OutcomeUnknown(cause) => CallError::OutcomeUnknown(name(cause)),
            other => other,
        });
        Ack { result, ..ack }
    }
}

impl Drop for Posted {
    fn drop(&mut self) {
        self.link.load.fetch_sub(self.bytes, Relaxed);
    }
}
