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
use dpu_sim::rnic::WorkError;
use dpu_sim::{World, WorldError};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

pub use call::Calls;
pub use congestion::{Bottleneck, CongestionBench, CongestionOutcome};
pub use load::{Caller, Load, Tally};
pub use meter::Sample;
pub use rdma_bench::{RdmaBench, RdmaOp, RdmaOutcome};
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
    /// An RNIC refused a buffer, or another call.
    #[error(transparent)]
    Transport(#[from] TransportError),
    /// A request failed. `damage` ends the message with what a simulated link has done, if anything.
    #[error("{cause}{damage}")]
    Request { cause: CallError, damage: String },
    /// Plain RDMA work failed, likewise.
    #[error("a message failed: {cause}{damage}")]
    Message { cause: WorkError, damage: String },
    /// The node made a request, though it was given no work.
    #[error("the node sent a client an unexpected request")]
    UnexpectedRequest,
    /// The node has too few queue pairs, beside those of its set-up.
    #[error("{wanted} queue pairs are needed, and the node has {spare} to spare")]
    QueuePairs { wanted: u32, spare: usize },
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

/// A limit that a benchmark is beyond.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct LimitError(pub String);

/// Returns a [`LimitError`] with this message, unless the condition holds.
#[macro_export]
macro_rules! limit {
    ($holds:expr, $($message:tt)+) => {
        if !$holds {
            return Err($crate::LimitError(format!($($message)+)));
        }
    };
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

fn link_damage(world: &mut World) -> String {
    let counters = world.network().counters();
    let links = [counters.to_node, counters.from_node];
    let sent: u64 = links.iter().map(|link| link.sent).sum();
    match links.iter().map(|link| link.lost + link.corrupted).sum() {
        0_u64 => String::new(),
        damaged => format!("; the link lost or corrupted {damaged} of {sent} frames"),
    }
}

/// A workload's random numbers. The link's faults come from the same seed, and must not follow them.
pub fn random(seed: u64) -> ChaCha8Rng {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    random.set_stream(u64::MAX);
    random
}

/// Takes back a buffer that a successful request borrowed.
pub fn reclaim(buffer: Option<Buffer>) -> Buffer {
    buffer.expect("a request that succeeds gives back what it was lent")
}

pub fn writable(buffer: &mut Buffer) -> &mut [u8] {
    buffer.bytes_mut().expect("the workload made it of a vector")
}
