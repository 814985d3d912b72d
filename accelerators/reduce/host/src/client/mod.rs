//! Collectives: requests that all members of a group make together.

mod float;
mod group;
mod rounds;

use std::time::Duration;

use dpu_client_core::Request;

pub use group::{Membership, join, leave, resign};

use crate::abi::{self, Operation};
use rounds::Rounds;

/// How a reduction combines the members' elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Operator {
    /// Their sum.
    Sum,
    /// The least.
    Min,
    /// The greatest.
    Max,
}

/// What a reduction's buffers hold, in little-endian order.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Element {
    /// Results are exact, and sums wrap around.
    I32,
    /// The library converts these to integers and back, which takes the CPU after the post too.
    ///
    /// A sum of `n` members is off by at most `n² × m / 2³⁰` before it is rounded once to `f32`,
    /// where `m` is the largest finite magnitude that any member has in the same block of 256
    /// elements. Beyond the range of `f32` it is an infinity, and a zero is positive. Minima and
    /// maxima are exact, with -0 below +0.
    ///
    /// A NaN gives NaN, as does a sum of both infinities; one infinity gives itself. Neither
    /// affects another element. All members get the same bits.
    F32,
}

/// A fault that the library has found in a collective's arguments.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct BadCollective(pub String);

/// A collective's deadline, unless one is set.
pub const DEFAULT_DEADLINE: Duration = Duration::from_secs(30);
pub const MAX_DEADLINE: Duration = Duration::from_secs(1000);

pub fn all_reduce(operator: Operator, element: Element) -> Request {
    collective(Operation::AllReduce, operator, element, 0)
}

pub fn sparse_all_reduce(element: Element) -> Request {
    collective(Operation::SparseAllReduce, Operator::Sum, element, 0)
}

pub fn reduce(operator: Operator, element: Element, root: usize) -> Request {
    collective(Operation::Reduce, operator, element, root)
}

pub fn broadcast(root: usize) -> Request {
    collective(Operation::Broadcast, Operator::Sum, Element::I32, root)
}

pub fn all_gather() -> Request {
    collective(Operation::AllGather, Operator::Sum, Element::I32, 0)
}

pub fn merge(root: usize) -> Request {
    collective(Operation::Merge, Operator::Sum, Element::I32, root)
}

/// Sets how long the other members have to post a collective too.
pub fn with_deadline(request: Request, deadline: Duration) -> Request {
    request.amend(|rounds: &mut Rounds| rounds.asked.deadline = deadline)
}

/// What the caller asked for.
#[derive(Clone, Copy)]
struct Collective {
    operation: Operation,
    operator: Operator,
    element: Element,
    root: usize,
    deadline: Duration,
}

fn collective(operation: Operation, operator: Operator, element: Element, root: usize) -> Request {
    let asked = Collective { operation, operator, element, root, deadline: DEFAULT_DEADLINE };
    Request::new(abi::NAME).procedure(Rounds::new(asked))
}
