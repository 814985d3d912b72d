//! Collectives: requests that all members of a group make together.

mod arithmetic;
mod element;
mod group;
mod round;
mod spread;
mod way;

use std::time::Duration;

use dpu_client_core::Request;

pub use arithmetic::combine;
pub use element::{Element, UnknownElement};
pub use group::{Membership, join, leave, resign};

use crate::abi::{self, Operation};
use round::Participation;
use way::Way;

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
    /// Their sum divided by their number. [`Element`] says how that is rounded.
    Average,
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

pub fn reduce_scatter(operator: Operator, element: Element) -> Request {
    collective(Operation::ReduceScatter, operator, element, 0)
}

pub fn barrier() -> Request {
    collective(Operation::Barrier, Operator::Sum, Element::I32, 0)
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
    request.amend(|it: &mut Participation| it.asked.deadline = deadline)
}

/// The bytes that the library allocates for a reduction of an input of `length`, at most.
pub fn scratch_bytes(operator: Operator, element: Element, members: usize, length: usize) -> usize {
    match Way::of(operator, element) {
        Way::AsItIs(_) => 0,
        way @ Way::Widened(_) => way.carried(element, length).saturating_mul(2),
        Way::Gathered => length.saturating_mul(members),
    }
}

/// Why elements of this type cannot be combined so, if they cannot.
pub fn check_operator(operator: Operator, element: Element) -> Result<(), BadCollective> {
    if element != element.real() && matches!(operator, Operator::Min | Operator::Max) {
        return Err(BadCollective(format!("elements of {element} have no minimum or maximum")));
    }
    Ok(())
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
    Request::new(abi::NAME).procedure(Participation::new(asked))
}
