//! A call whose wait can be interrupted, or given up.

use std::sync::Arc;
use std::time::Duration;

use super::Queues;
use crate::{Ack, RequestId};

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

    /// The same by the connection's clock, so that a slow simulator is not taken for a silent node.
    pub fn wait_by_node(&self, patience: Duration) -> Option<Ack> {
        let now = || self.queues.with_client(|_, now| now);
        let (end, mut left) = (now().saturating_add(patience), patience);
        loop {
            match self.wait(left) {
                None if !left.is_zero() => left = end.saturating_sub(now()),
                ack => return ack,
            }
        }
    }
}

impl Drop for PendingCall {
    fn drop(&mut self) {
        self.queues.abandon_call(self.id);
    }
}
