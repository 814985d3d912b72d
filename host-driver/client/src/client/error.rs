//! How requests and connections fail.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use dpu_abi::raap::{MAX_BODY_BYTES, Status};
use dpu_protocol::handshake::Withheld;

use super::Diagnosis;
use crate::ControlError;
use crate::transport::{QpFault, TransportError};

/// Why a request has no result. The facade's `RequestError` documents each case.
#[derive(Clone, Debug, thiserror::Error)]
pub enum CallError {
    #[error("the connection has no accelerator named `{0}`")]
    UnknownAccelerator(String),
    #[error("the accelerator `{name}` serves only one tenant, and {reason}")]
    NotShared { name: String, reason: Withheld },
    #[error("a request's body has at most {MAX_BODY_BYTES} bytes, not {0}")]
    BodyTooLong(usize),
    #[error("a request's input or output has at most {max} bytes, not {0}", max = u32::MAX)]
    BufferTooLong(usize),
    #[error("cannot register a buffer: {0}")]
    Registration(Arc<TransportError>),
    #[error("{0}, so the request was not sent")]
    NotSent(ConnectionError),
    #[error("{0}, so the request's outcome is unknown")]
    OutcomeUnknown(ConnectionError),
    #[error("lost the node at {address}: {cause}")]
    NodeLost { address: String, cause: ConnectionError },
    #[error("{}", match needed {
        0 => "another member's output is too small".into(),
        _ => format!("the result needs an output of {needed} bytes"),
    })]
    Overflow { needed: usize },
    #[error("the core reports error {code}{}", message.as_ref().map_or(String::new(), |it| format!(": {it}")))]
    Core { code: u32, message: Option<String> },
    /// A plain core stalled, or broke a rule.
    #[error("{0}: {1}")]
    Diagnosed(Status, Diagnosis),
    #[error("step {number} of the chain, `{name}`, failed: {cause}")]
    Step { number: usize, name: String, cause: Box<Self> },
    #[error("the accelerator is no chain that has a step `{0}`")]
    NoSuchStep(String),
    /// Any status that carries no number.
    #[error(transparent)]
    Status(#[from] Status),
    /// What an accelerator's own part of the library has found.
    #[error(transparent)]
    Own(Arc<dyn Error + Send + Sync>),
}

impl CallError {
    pub fn own(error: impl Error + Send + Sync + 'static) -> Self {
        Self::Own(Arc::new(error))
    }
}

/// Why a connection ended.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConnectionError {
    /// A request went unanswered for this long.
    #[error("the node did not answer within {0:.3?}")]
    TimedOut(Duration),
    /// The RC queue pair entered its error state.
    #[error("the connection failed: {0}")]
    Fault(QpFault),
    /// The RC queue pair is in its error state, and the device has not said why.
    #[error("the connection's queue pair failed")]
    Flushed,
    /// The node sent this immediate, which fits no request in flight.
    #[error("the node sent a completion that fits no request ({0:#010x})")]
    BadCompletion(u32),
    /// The transport refused a call.
    #[error("{0}")]
    Transport(Arc<TransportError>),
    /// The session with the agent ended: the tenant was revoked, say, or the agent stopped.
    #[error("{0}")]
    Control(ControlError),
    /// A pool has lost one of its nodes, and tries to reach it again.
    #[error("the node at {address} is down: {cause}")]
    #[non_exhaustive]
    NodeDown {
        /// That node's address, as it was given.
        address: String,
        /// Why its connection has ended, or why no new one can be made.
        cause: String,
    },
    /// `close` was called.
    #[error("the connection was closed")]
    Closed,
}

impl ConnectionError {
    pub(crate) fn node_down(address: &str, cause: &impl ToString) -> Self {
        Self::NodeDown { address: address.into(), cause: cause.to_string() }
    }
}

impl From<TransportError> for ConnectionError {
    fn from(cause: TransportError) -> Self {
        Self::Transport(Arc::new(cause))
    }
}
