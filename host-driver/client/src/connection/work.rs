//! What a connection takes, and two handles to the ack that comes of it.

use std::sync::Arc;
use std::time::Duration;

use super::Queues;
use crate::{Ack, Buffer, CallError, Request, RequestId};

#[expect(
    clippy::large_enum_variant,
    reason = "it is only passed on, and a box would cost each request"
)]
pub enum Work {
    Request(Request),
    /// Starts work on other connections, whose ack is to come from this one.
    Elsewhere(Box<dyn FnOnce(Promise)>),
}

impl From<Request> for Work {
    fn from(request: Request) -> Self {
        Self::Request(request)
    }
}

/// The duty to give a connection the ack of work that is done elsewhere.
#[must_use]
pub struct Promise {
    pub(super) queues: Arc<Queues>,
    pub(super) id: RequestId,
}

impl Promise {
    pub fn keep(
        self,
        result: Result<usize, CallError>,
        [input, output]: [Option<Buffer>; 2],
        latency: Duration,
    ) {
        self.queues.accept(Ack { id: self.id, result, input, output, latency, credit: None });
    }
}

/// A call that has been posted. If this is dropped the request runs on, and keeps its buffers until
/// it ends.
#[must_use]
pub struct PendingCall {
    pub(super) queues: Arc<Queues>,
    pub(super) id: RequestId,
}

impl PendingCall {
    /// Waits for the ack, for at most `patience` by the wall clock.
    pub fn wait(&self, patience: Duration) -> Option<Ack> {
        self.queues.finish_call(self.id, patience)
    }
}

impl Drop for PendingCall {
    fn drop(&mut self) {
        self.queues.abandon_call(self.id);
    }
}
