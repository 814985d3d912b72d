//! A connection to several nodes, which share the requests that can be divided.
//!
//! It is a connection to each. That to the first takes all requests, hands the others their shares,
//! and gathers the acks. A thread may take its lock while it holds another's, but never the reverse.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use super::Queues;
use crate::procedure::Unite;
use crate::{Ack, CallError, ConnectionError, RequestId};

/// What the first connection knows of the list of nodes.
pub(super) struct Several {
    /// Of all nodes.
    pub addresses: Vec<String>,
    pub others: Vec<Arc<Queues>>,
    /// Held while a request is posted, so that all nodes get their shares in the same order.
    pub posting: Mutex<()>,
}

/// A divided request, until the last of its shares has ended.
pub(super) struct Gathering {
    posted_at: Duration,
    acks: Vec<Option<Ack>>,
    unite: Unite,
}

impl Gathering {
    pub fn new(shares: usize, unite: Unite, posted_at: Duration) -> Self {
        Self { posted_at, acks: (0..shares).map(|_| None).collect(), unite }
    }

    /// Takes a node's ack, and tells whether that was the last.
    pub fn note(&mut self, node: usize, ack: Ack) -> bool {
        self.acks[node] = Some(ack);
        self.acks.iter().all(Option::is_some)
    }

    /// The ack of the whole request.
    pub fn end(self, id: RequestId, addresses: &[String], now: Duration) -> Ack {
        let named = |(ack, address): (Ack, &String)| Ack {
            result: ack.result.map_err(|error| name_lost_node(error, address)),
            ..ack
        };
        let acks = self.acks.into_iter().flatten().zip(addresses).map(named);
        let (result, [input, output]) = (self.unite)(acks.collect());
        let diagnosis = result.as_ref().err().and_then(CallError::diagnosis);
        let latency = now.saturating_sub(self.posted_at);
        Ack { id, result, diagnosis, input, output, latency, credit: None }
    }
}

fn name_lost_node(error: CallError, address: &str) -> CallError {
    match error {
        CallError::NotSent(cause) | CallError::OutcomeUnknown(cause)
            if !matches!(cause, ConnectionError::Closed) =>
        {
            CallError::NodeLost { address: address.into(), cause }
        }
        other => other,
    }
}
