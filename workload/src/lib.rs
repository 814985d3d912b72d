//! Work for a node, whether it is simulated or running, and the measurement of that work. This crate
//! is internal.
//!
//! A workload is given a [`Site`]. Most make a [`Caller`] for each client, and let a [`Load`] keep
//! those busy. The workloads here need no particular accelerator.

mod call;
mod congestion;
mod load;
mod meter;
mod rdma_bench;
mod rdma_clients;
mod remote;
mod target;

use std::io;

use dpu_client_core::{
    Buffer, CallError, ConnectError, Control, ControlError, Request, TransportError,
};
use dpu_sim::WorldError;

pub use call::Calls;
pub use congestion::{Bottleneck, CongestionBench, CongestionOutcome};
pub use load::{Caller, LimitError, Load, Tally};
pub use meter::Sample;
pub use rdma_bench::{RdmaBench, RdmaLimitError, RdmaOp, RdmaOutcome};
pub use rdma_clients::RdmaError;
pub use remote::{Measured, RemoteNode};
pub use target::{Simulated, Site, Target};

/// Is told, every so often, how many bytes of results there have been.
pub type Progress<'a> = Box<dyn FnMut(u64) + Send + 'a>;

/// How to keep an accelerator busy while another is measured.
#[derive(Clone, Debug)]
pub struct Neighbour {
    pub accelerator: &'static str,
    /// What its client does first.
    pub control: Control,
    /// A request without buffers, whose result is as long as its input.
    pub request: fn() -> Request,
}

/// Why a workload stopped.
#[derive(Debug, thiserror::Error)]
pub enum WorkloadError {
    /// The simulation failed.
    #[error(transparent)]
    World(#[from] WorldError),
    /// A running node could not be reached.
    #[error(transparent)]
    Connect(#[from] ConnectError),
    /// Its agent refused a control call.
    #[error(transparent)]
    Control(#[from] ControlError),
    /// A buffer could not be registered.
    #[error(transparent)]
    Register(#[from] TransportError),
    /// A request failed, after the link had lost or corrupted `damaged` of `sent` frames.
    #[error("{cause}{}", link_damage(*.damaged, *.sent))]
    Request { cause: CallError, damaged: u64, sent: u64 },
    /// A result is not as long as its input.
    #[error("the node answered a request of {expected} bytes with {actual}")]
    Length { expected: usize, actual: usize },
    /// Requests arrive faster than the node answers them.
    #[error("{0} requests are waiting, so the rate is more than the node can serve")]
    Overload(usize),
    /// What only one workload can meet.
    #[error(transparent)]
    Own(Box<dyn std::error::Error + Send + Sync>),
    /// The input cannot be read.
    #[error(transparent)]
    Read(io::Error),
    /// The output cannot be written.
    #[error(transparent)]
    Write(io::Error),
}

/// How much work was done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    /// The requests that finished.
    pub requests: u64,
    /// The bytes of their results.
    pub bytes: u64,
}

impl Totals {
    pub fn add(&mut self, bytes: usize) {
        self.requests += 1;
        self.bytes += bytes as u64;
    }
}

fn link_damage(damaged: u64, sent: u64) -> String {
    match damaged {
        0 => String::new(),
        _ => format!("; the link lost or corrupted {damaged} of {sent} frames"),
    }
}

/// Takes back a buffer that a successful request borrowed.
pub fn reclaim(buffer: Option<Buffer>) -> Buffer {
    buffer.expect("a request that succeeds gives back what it was lent")
}

pub fn writable(buffer: &mut Buffer) -> &mut [u8] {
    buffer.bytes_mut().expect("the workload made it of a vector")
}
