//! What goes into a client, and what comes out.

use std::any::Any;
use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::time::Duration;

use dpu_abi::arguments::ArgumentValue;

use super::procedure::{Division, Loan, Procedure, States};
use super::{CallError, Diagnosis};
use crate::Buffer;

/// A call of an accelerator. It owns its buffers, and its [`Ack`] gives them back.
#[must_use]
pub struct Request {
    pub(super) accelerator: Cow<'static, str>,
    pub(super) body: Vec<u8>,
    /// They go into the body once the connection is known, whose grant has their places.
    pub(super) arguments: Vec<(String, ArgumentValue)>,
    pub(super) input: Option<Part>,
    pub(super) output: Option<Part>,
    /// Why it must not be sent, if that was found when it was made.
    pub(super) flaw: Option<CallError>,
    pub(super) procedure: Box<dyn Procedure>,
}

/// A buffer, and the bytes of it that the node may reach.
#[derive(Debug)]
pub struct Part {
    pub buffer: Buffer,
    pub range: Range<usize>,
}

impl Part {
    pub fn whole(buffer: Buffer) -> Self {
        Self { range: 0..buffer.len(), buffer }
    }
}

impl Request {
    /// A call of the accelerator of this name, so far with no body and no buffers.
    pub fn new(accelerator: impl Into<Cow<'static, str>>) -> Self {
        Self {
            accelerator: accelerator.into(),
            body: Vec::new(),
            arguments: Vec::new(),
            input: None,
            output: None,
            flaw: None,
            procedure: Box::new(()),
        }
    }

    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    pub fn argument(mut self, name: impl Into<String>, value: impl Into<ArgumentValue>) -> Self {
        self.arguments.push((name.into(), value.into()));
        self
    }

    pub fn input(self, buffer: impl Into<Buffer>) -> Self {
        Self { input: Some(Part::whole(buffer.into())), ..self }
    }

    pub fn input_range(self, buffer: impl Into<Buffer>, range: Range<usize>) -> Self {
        Self { input: Some(Part { buffer: buffer.into(), range }), ..self }
    }

    pub fn output(self, buffer: impl Into<Buffer>) -> Self {
        Self { output: Some(Part::whole(buffer.into())), ..self }
    }

    pub fn output_range(self, buffer: impl Into<Buffer>, range: Range<usize>) -> Self {
        Self { output: Some(Part { buffer: buffer.into(), range }), ..self }
    }

    /// Has `procedure` take it to its end.
    pub fn procedure(self, procedure: impl Procedure) -> Self {
        Self { procedure: Box::new(procedure), ..self }
    }

    /// Lets `change` amend its procedure, if that is a `P`.
    pub fn amend<P: Procedure>(mut self, change: impl FnOnce(&mut P)) -> Self {
        (&mut *self.procedure as &mut dyn Any).downcast_mut().map(change);
        self
    }

    /// Makes it end with `flaw` when it is posted, without being sent.
    pub fn flawed(self, flaw: CallError) -> Self {
        Self { flaw: Some(flaw), ..self }
    }

    /// Has its procedure [divide](Procedure::divide) it. If that does not, it stays as it is.
    pub(crate) fn divide(&mut self, nodes: usize, states: &mut States) -> Option<Division> {
        let mut lent = [self.input.take(), self.output.take()].map(Loan::new);
        let division = self.procedure.divide(nodes, &mut lent, states);
        [self.input, self.output] = lent.map(Loan::unlent);
        division
    }
}

// The body may be secret.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("accelerator", &self.accelerator)
            .field("input", &self.input)
            .field("output", &self.output)
            .finish_non_exhaustive()
    }
}

/// Names a request among those of its client.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct RequestId(pub(super) u64);

impl RequestId {
    /// How many requests the client took before this one.
    pub fn index(self) -> u64 {
        self.0
    }
}

/// The end of a request. The node can no longer reach its buffers.
#[derive(Debug)]
#[non_exhaustive]
pub struct Ack<E = CallError> {
    /// Which request it ends.
    pub id: RequestId,
    /// The length of the result, which lies at the start of the output.
    pub result: Result<usize, E>,
    /// If a plain core stalled or broke a rule: how far it had come, and what was waited for.
    pub diagnosis: Option<Diagnosis>,
    /// The input, if one was lent. Only a device that refuses to release it withholds it.
    pub input: Option<Buffer>,
    /// The output, likewise. After an error it may be partly written.
    pub output: Option<Buffer>,
    /// The time since it was posted.
    pub latency: Duration,
    /// The credit that carried it, if it was sent.
    #[doc(hidden)]
    pub credit: Option<u16>,
}

impl Ack {
    /// The same with another type of error.
    #[doc(hidden)]
    pub fn convert<E: From<CallError>>(self) -> Ack<E> {
        let Self { id, result, diagnosis, input, output, latency, credit } = self;
        Ack { id, result: result.map_err(E::from), diagnosis, input, output, latency, credit }
    }
}
