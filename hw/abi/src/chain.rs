//! What passes between a chain and the accelerators that are its steps.

use hdl_gen::packet::Packets;
use hdl_gen::prelude::*;

use crate::raap::{Detail, Status};

/// How a request ended in a plain core, a step or a chain.
#[derive(Bundle, Clone, Copy)]
pub struct Ending {
    pub status: Status,
    /// For a failure: the code of a `CoreError`, or the bytes that a core with a cause took.
    pub number: u32,
    pub detail: Detail,
}

/// Asks a step to serve one request.
#[derive(Clone, Copy, Signal)]
pub struct Order {
    /// The slot of the chain's request.
    pub slot: UInt,
    pub connection: UInt,
    /// The bytes of the input for the first step, and zero for any other.
    pub length: UInt,
    /// The step's part of the request's body.
    pub arguments: UInt,
}

/// What a chain gives a step. The next order comes only after the result of the one before.
#[derive(Interface)]
pub struct StepIn {
    pub orders: Stream<Order>,
    /// A packet for each order, with zeros after its bytes. Its last beat is empty only if it is the
    /// only one, or if its head holds. That tells that the input is cut short by a failure.
    pub input: Packets<Bool>,
    /// More of the result is of no use, and so is no progress.
    pub is_wasted: Bool,
}

/// What a step gives a chain.
#[derive(Interface)]
pub struct StepOut {
    /// Holds for a cycle once the step has begun on an order, and so can finish it.
    pub starts: Bool,
    /// A packet for each order, with zeros after its bytes. Its last beat is not full, has the
    /// ending, and comes only after all the input has been taken.
    pub result: Packets<EndingSig>,
    /// The step has no use for the rest of its input.
    pub is_discarding: Bool,
}

/// An accelerator's ends of the links between chains and steps.
///
/// A step receives a `StepIn` from each of its chains, and gives each a `StepOut`. A chain does the
/// opposite, in the order of its steps.
#[derive(Default, Interface)]
pub struct Links {
    pub to_steps: Vec<StepIn>,
    pub from_steps: Vec<StepOut>,
}
