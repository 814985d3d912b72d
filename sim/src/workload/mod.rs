//! Work for a [`World`]: a stream to encrypt, and a benchmark.

mod aes_bench;
mod aes_stream;
mod congestion;
mod meter;
mod rdma_bench;
mod rdma_clients;

use std::io;

use dpu_host_driver::{Ack, Buffer, RequestError};

pub use aes_bench::{AesBench, BenchOutcome, CtrReference, LimitError};
pub use aes_stream::AesStream;
pub use congestion::{Bottleneck, CongestionBench, CongestionOutcome};
pub use meter::Sample;
pub use rdma_bench::{RdmaBench, RdmaLimitError, RdmaOp, RdmaOutcome};
pub use rdma_clients::RdmaError;

use crate::network::LinkCounters;
use crate::world::{World, WorldError};

/// Why a workload stopped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum WorkloadError {
    /// The simulation failed.
    #[error(transparent)]
    World(#[from] WorldError),
    /// A request failed, after the link had lost or corrupted `damaged` of `sent` frames.
    #[error("{cause}{}", link_damage(*.damaged, *.sent))]
    Request { cause: RequestError, damaged: u64, sent: u64 },
    /// A result is not as long as its input.
    #[error("the node answered a request of {expected} bytes with {actual}")]
    Length { expected: usize, actual: usize },
    /// The input cannot be read.
    #[error(transparent)]
    Read(io::Error),
    /// The output cannot be written.
    #[error(transparent)]
    Write(io::Error),
}

/// How much work was done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// The requests that finished.
    pub requests: u64,
    /// The bytes of their results.
    pub bytes: u64,
}

impl Totals {
    fn add(&mut self, bytes: usize) {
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

/// The length of a request's result, or why it has none.
fn result_length(world: &mut World, ack: &Ack) -> Result<usize, WorkloadError> {
    ack.result.clone().map_err(|cause| {
        let counters = world.network().counters();
        let both_ways =
            |count: fn(LinkCounters) -> u64| count(counters.to_node) + count(counters.from_node);
        let damaged = both_ways(|link| link.lost + link.corrupted);
        WorkloadError::Request { cause, damaged, sent: both_ways(|link| link.sent) }
    })
}

/// Takes back a vector that a successful request borrowed.
fn reclaim(buffer: Option<Buffer>) -> Vec<u8> {
    let vector = buffer.and_then(|buffer| buffer.into_inner().ok());
    vector.expect("a request that succeeds gives back what it was lent")
}
