//! Collectives among workers: on given vectors, as benchmarks, and as a word count.

mod bench;
pub mod layout;
mod offload;
mod team;
mod word_count;

use std::ops::Range;

use dpu_abi::sizes::{Mtu, Sizes};
use dpu_client_core::Request;
use dpu_sim::network::wire_time;
use dpu_sim::time::Picos;
use dpu_workload::{LimitError, limit};

pub use bench::{CollectiveBench, CollectiveOutcome};
pub use offload::{OffloadBench, Overlap};
pub use team::{Round, Team, form_group, run_remotely};
pub use word_count::{WordCount, WordCounts};

use crate::abi::MAX_MEMBERS;
use crate::client;
use crate::client::{Element, Operator};

/// The rank that sends a broadcast, and gets a reduction or a merge.
const ROOT: usize = 0;
/// Ethernet, IPv4, UDP, BTH and ICRC: what every RoCEv2 frame has.
const HEADER_BYTES: usize = 14 + 20 + 8 + 12 + 4;
const MAX_BUFFER_BYTES: u64 = 2 << 30;

/// What workers do with vectors of one size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Collective {
    AllReduce(Operator),
    SparseAllReduce,
    Reduce(Operator),
    ReduceScatter(Operator),
    Broadcast,
    AllGather,
}

impl Collective {
    pub fn name(self) -> &'static str {
        match self {
            Self::AllReduce(_) => "all-reduce",
            Self::SparseAllReduce => "sparse all-reduce",
            Self::Reduce(_) => "reduce",
            Self::ReduceScatter(_) => "reduce-scatter",
            Self::Broadcast => "broadcast",
            Self::AllGather => "all-gather",
        }
    }

    /// Whether a node of these sizes, if they are known, and a bounded amount of memory, can run it.
    pub fn check(
        self,
        element: Element,
        workers: usize,
        size: u64,
        node: Option<&Sizes>,
    ) -> Result<(), LimitError> {
        check_workers(workers, node)?;
        let (length, most) = (size.min(MAX_BUFFER_BYTES) as usize, MAX_BUFFER_BYTES >> 30);
        let scratch =
            self.operator().map_or(0, |it| client::scratch_bytes(it, element, workers, length));
        let bytes =
            (0..workers).map(|rank| length + scratch + self.share(rank, workers, length).len());
        limit!(
            bytes.sum::<usize>() as u64 <= MAX_BUFFER_BYTES,
            "the workers' inputs and results may hold at most {most} GiB together"
        );
        let Some(operator) = self.operator() else { return Ok(()) };
        let unit = element.bytes();
        limit!(
            length.is_multiple_of(unit),
            "a vector of {size} bytes is no whole number of {unit}-byte elements"
        );
        limit!(
            !matches!(self, Self::ReduceScatter(_)) || length.is_multiple_of(workers * unit),
            "a vector of {} elements is no {workers} equal pieces",
            length / unit
        );
        client::check_operator(operator, element).map_err(|it| LimitError(it.0))
    }

    /// The payload that enters the node and that leaves it, if no block is zero and the library
    /// converts nothing.
    pub fn payload(self, workers: usize, size: u64) -> [u64; 2] {
        let vectors = match self {
            Self::AllReduce(_) | Self::SparseAllReduce => [workers, workers],
            Self::Reduce(_) | Self::ReduceScatter(_) => [workers, 1],
            Self::Broadcast => [1, workers - 1],
            Self::AllGather => [workers, workers * (workers - 1)],
        };
        vectors.map(|count| count as u64 * size)
    }

    /// The least time that the port allows: that of the busier direction's payload, in full frames
    /// back to back. It has no round trip, request or ACK.
    pub fn port_time(self, workers: usize, size: u64, mtu: Mtu) -> Picos {
        let ([inward, outward], mtu) = (self.payload(workers, size), mtu.bytes());
        Picos((wire_time(HEADER_BYTES + mtu) * inward.max(outward)).0 / mtu as u64)
    }

    /// The request of the worker of this rank, whose vector is `input`.
    pub fn request(self, element: Element, rank: usize, workers: usize, input: Vec<u8>) -> Request {
        let request = match self {
            Self::AllReduce(operator) => client::all_reduce(operator, element),
            Self::SparseAllReduce => client::sparse_all_reduce(element),
            Self::Reduce(operator) => client::reduce(operator, element, ROOT),
            Self::ReduceScatter(operator) => client::reduce_scatter(operator, element),
            Self::Broadcast => client::broadcast(ROOT),
            Self::AllGather => client::all_gather(),
        };
        let request = request.output(vec![0; self.share(rank, workers, input.len()).len()]);
        if self == Self::Broadcast && rank != ROOT { request } else { request.input(input) }
    }

    fn operator(self) -> Option<Operator> {
        match self {
            Self::AllReduce(operator) | Self::Reduce(operator) | Self::ReduceScatter(operator) => {
                Some(operator)
            }
            Self::SparseAllReduce => Some(Operator::Sum),
            Self::Broadcast | Self::AllGather => None,
        }
    }

    /// Which bytes of the whole result this rank gets, if each vector has `size`.
    fn share(self, rank: usize, workers: usize, size: usize) -> Range<usize> {
        match self {
            Self::Reduce(_) if rank != ROOT => 0..0,
            Self::Broadcast if rank == ROOT => 0..0,
            Self::ReduceScatter(_) => rank * (size / workers)..(rank + 1) * (size / workers),
            Self::AllGather => 0..workers * size,
            _ => 0..size,
        }
    }
}

/// Whether a node of these sizes, or any node, takes a group of so many.
pub fn check_workers(workers: usize, node: Option<&Sizes>) -> Result<(), LimitError> {
    let most =
        node.map_or(MAX_MEMBERS, |it| MAX_MEMBERS.min(it.queue_pairs.min(it.slots) as usize));
    limit!((2..=most).contains(&workers), "a group has 2 to {most} workers, not {workers}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_port_allows_a_frame_of_4178_bytes_for_each_4096() {
        let frames = |it: Collective| it.port_time(8, 4096, Mtu::MAX).0 / (80 * 4178);
        assert_eq!(frames(Collective::AllReduce(Operator::Sum)), 8);
        assert_eq!(frames(Collective::Reduce(Operator::Sum)), 8);
        assert_eq!(frames(Collective::Broadcast), 7);
        assert_eq!(Collective::AllGather.port_time(8, 4096, Mtu::MAX), Picos(56 * 80 * 4178));
    }
}
