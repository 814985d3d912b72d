//! What an accelerator adds to the client's handling of its requests.

use std::any::Any;
use std::time::Duration;

use dpu_protocol::handshake::Grant;

pub use super::loan::Loan;
pub use super::order::{Subject, Use};
pub use super::request::Part;
pub use super::slices::Sliced;
use crate::{Ack, Buffer, CallError, Request};

/// Takes one request from its posting to its ack, through one round at the node. Without any method
/// of its own, it sends the request as it is.
#[allow(unused_variables)]
pub trait Procedure: Any + Send {
    /// What the request must take its turn for. It is sent once it has all those turns.
    fn claims(&self, body: &[u8]) -> Vec<(Subject, Use)> {
        Vec::new()
    }

    /// Shares the request out among a connection's several `nodes`, and takes its input and output
    /// for that. Otherwise the first node gets all of it. The `states` are that node's.
    fn divide(&self, nodes: usize, lent: &mut [Loan; 2], states: &mut States) -> Option<Division> {
        None
    }

    /// One like it, if it has yet to begin. Without that, a pool cannot give the request to a second node.
    fn copy(&self) -> Option<Box<dyn Procedure>> {
        None
    }

    /// Comes before [`begin`](Self::begin) if the request is the step of a chain with this index. The
    /// body is then the step's, and the input and the output are the chain's.
    fn become_step(&mut self, index: usize) {}

    /// Checks the request when it is posted, and lays its round out.
    fn begin(&mut self, round: &mut Round) -> Result<(), CallError> {
        Ok(())
    }

    /// Decides about a round that could not be laid out or registered. `Ok` sends it all the same,
    /// without the buffers that are not registered.
    fn recover(&mut self, fault: CallError) -> Result<(), CallError> {
        Err(fault)
    }

    /// Completes the body of a round that has got its credit.
    fn depart(&mut self, body: &mut Vec<u8>, states: &mut States) {}

    /// Whom the node waits for before it starts on a round, if anybody.
    fn company(&self) -> Option<Company> {
        None
    }

    /// Has the last word on the result, and swaps the caller's input and output back for any that
    /// it has lent in their place.
    fn end(self: Box<Self>, result: &mut Result<usize, CallError>, lent: &mut [Option<Buffer>; 2]) {
    }
}

impl Procedure for () {
    fn copy(&self) -> Option<Box<dyn Procedure>> {
        Some(Box::new(()))
    }
}

/// What the node will be given. Its buffers are not yet registered.
pub struct Round<'a> {
    pub body: &'a mut Vec<u8>,
    pub input: &'a mut Loan,
    pub output: &'a mut Loan,
    pub states: &'a mut States,
    pub(super) grant: &'a Grant,
    /// The index of the accelerator that it calls.
    pub(super) accelerator: u8,
}

/// A request that several nodes serve together.
pub struct Division {
    /// One for each node, in their order.
    pub shares: Vec<Request>,
    pub unite: Unite,
}

/// Makes a request's result of its shares' acks, and gives its input and output back.
pub type Unite =
    Box<dyn FnOnce(Vec<Ack>) -> (Result<usize, CallError>, [Option<Buffer>; 2]) + Send>;

/// The requests of other connections that the node runs together with this one.
#[derive(Clone, Copy, Debug)]
pub struct Company {
    /// How many share the node's port, this one included.
    pub members: usize,
    /// How long the node may rightly wait for them.
    pub grace: Duration,
}

/// What accelerators keep for one connection, each in a type of its own. It ends with the connection.
#[derive(Default)]
pub struct States(Vec<Box<dyn Any + Send>>);

impl States {
    pub fn get<S: Any + Default + Send>(&mut self) -> &mut S {
        if !self.0.iter().any(|state| state.is::<S>()) {
            self.0.push(Box::<S>::default());
        }
        self.0.iter_mut().find_map(|state| state.downcast_mut()).expect("it has just been added")
    }
}
