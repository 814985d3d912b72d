//! What software gives a plain queue pair, and what it gets back.

use dpu_client_core::transport::QpFault;

/// A place in the peer's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Remote {
    pub address: u64,
    pub rkey: u32,
}

impl Remote {
    /// The place `offset` bytes further on.
    pub fn at(self, offset: usize) -> Self {
        Self { address: self.address.wrapping_add(offset as u64), ..self }
    }
}

/// One message of an RC requester.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Work {
    Send { data: Vec<u8>, immediate: Option<u32> },
    Write { to: Remote, data: Vec<u8>, immediate: Option<u32> },
    Read { from: Remote, length: u32 },
    FetchAdd { at: Remote, add: u64 },
    CompareSwap { at: Remote, compare: u64, swap: u64 },
}

impl Work {
    /// The bytes that it moves.
    pub fn length(&self) -> usize {
        match self {
            Self::Send { data, .. } | Self::Write { data, .. } => data.len(),
            Self::Read { length, .. } => *length as usize,
            Self::FetchAdd { .. } | Self::CompareSwap { .. } => size_of::<u64>(),
        }
    }

    /// Whether it is a READ or an atomic, which no mere ACK completes.
    pub(super) fn fetches(&self) -> bool {
        !matches!(self, Self::Send { .. } | Self::Write { .. })
    }
}

/// What finished [`Work`] brought back.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// A SEND or a WRITE was acknowledged.
    Done,
    /// The bytes of a READ.
    Data(Vec<u8>),
    /// The value that an atomic found.
    Original(u64),
}

/// Why [`Work`] failed. Its queue pair is then in the error state.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WorkError {
    #[error("the peer did not answer, however often it was asked")]
    RetriesExceeded,
    #[error("the peer refused the request as invalid (NAK 0x61)")]
    InvalidRequest,
    #[error("the peer refused the rkey, the bounds or the rights (NAK 0x62)")]
    AccessDenied,
    #[error("the peer failed (NAK {0:#x})")]
    PeerError(u8),
    #[error("the peer's response breaks the protocol")]
    BadResponse,
    #[error("the queue pair is in its error state")]
    Flushed,
}

/// A message that used up a posted receive.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Arrival {
    Send { data: Vec<u8>, immediate: Option<u32> },
    Write { length: u32, immediate: u32 },
}

/// An entry of the completion queue.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// The oldest posted work has ended. `id` is the one that it was posted with.
    Finished { id: u64, result: Result<Outcome, WorkError> },
    /// The oldest posted receive was used.
    Received(Arrival),
    /// The oldest posted receive was given back by a queue pair in its error state.
    ReceiveFlushed,
    /// The responder refused a request of the peer's, which put the queue pair in its error state.
    Refused(QpFault),
}
