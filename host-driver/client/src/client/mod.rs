//! The RAAP client.

mod arguments;
mod chain;
mod error;
mod failure;
mod loan;
mod order;
pub mod procedure;
mod recipe;
mod request;
mod slices;
mod staging;
mod timing;
mod window;

use std::collections::VecDeque;
use std::fmt;
use std::time::Duration;

use dpu_abi::raap::{self, MAX_BODY_BYTES, Receipt, RequestHeader, Status};
use dpu_protocol::Refusal;
use dpu_protocol::handshake::Grant;
use hdl_gen::Bundle;

use arguments::place;
pub use error::{CallError, ConnectionError};
pub use failure::Diagnosis;
pub(crate) use recipe::Recipe;
pub use request::{Ack, Request, RequestId};
pub use timing::Timing;

use crate::transport::{Access, Completion, Region, TransportError};
use crate::{ControlError, Transport};
use loan::Loan;
use order::{Order, Subject};
use procedure::{Company, Procedure, Round, States};
use staging::Staging;
use window::{Due, Window};

/// One connection to a node.
///
/// Every [`Request`] that is posted ends in exactly one [`Ack`], whatever goes wrong, and acks may
/// come in any order. The node runs a request once, however often the network loses or repeats it.
///
/// A client is a state machine: it never spawns or reads the time, and acts only when it is called.
/// Each `now` must come from the same monotonic clock, real or simulated.
pub struct Client<T: ?Sized> {
    grant: Grant,
    /// The array of receipts, until the connection ends; from then on, why it did.
    receipts: Result<Region, ConnectionError>,
    next_id: u64,
    taken_acks: u64,
    /// The pending queue: requests that wait for a credit.
    backlog: VecDeque<Call>,
    /// Requests wait here for earlier ones, before they wait for a credit.
    order: Order,
    states: States,
    window: Window,
    staging: Staging<T>,
    /// The completion queue.
    acks: VecDeque<Ack>,
}

/// A request that has been posted.
struct Call {
    id: RequestId,
    posted_at: Duration,
    accelerator: u8,
    body: Vec<u8>,
    input: Loan,
    output: Loan,
    procedure: Box<dyn Procedure>,
    /// The subjects whose turn it has. It keeps them until it ends.
    turns: Vec<Subject>,
}

impl Call {
    /// What may have to cross the node's port before it ends. Its company shares that.
    fn bytes(&self) -> u64 {
        let own = u64::from(self.input.remote().length) + u64::from(self.output.remote().length);
        own * self.procedure.company().map_or(1, |it| it.members as u64)
    }

    /// Whether the node answers it as it arrives, with no input to fetch and nobody to wait for.
    fn is_prompt(&self) -> bool {
        self.input.remote().length == 0 && self.procedure.company().is_none()
    }

    /// How long the node may rightly wait before it starts on it.
    fn grace(&self) -> Duration {
        self.procedure.company().map_or(Duration::ZERO, |Company { grace, .. }| grace)
    }
}

impl<T: Transport + ?Sized> Client<T> {
    pub(crate) fn new(
        transport: Box<T>,
        grant: Grant,
        receipts: Region,
        credits: usize,
        timing: Timing,
    ) -> Self {
        Self {
            grant,
            receipts: Ok(receipts),
            next_id: 0,
            taken_acks: 0,
            backlog: VecDeque::new(),
            order: Order::default(),
            states: States::default(),
            window: Window::new(credits, timing),
            staging: Staging::new(transport),
            acks: VecDeque::new(),
        }
    }

    /// Posts a request, which is sent as soon as its turn has come and a credit is free. It does
    /// not wait.
    ///
    /// A request that fails its checks is never sent, and its [`Ack`] is ready at once, unless its
    /// procedure [recovers](Procedure::recover).
    pub fn async_post_req(&mut self, request: impl Into<Request>, now: Duration) -> RequestId {
        let id = RequestId(self.next_id);
        self.next_id += 1;
        let Request { accelerator, mut body, arguments, input, output, flaw, procedure } =
            request.into();
        let flaw = flaw.or_else(|| place(&self.grant, &accelerator, &arguments, &mut body).err());
        let (input, output, claims) =
            (Loan::new(input), Loan::new(output), procedure.claims(&body));
        let mut call = Call {
            id,
            posted_at: now,
            accelerator: 0,
            body,
            input,
            output,
            procedure,
            turns: Vec::new(),
        };
        let outcome = match flaw.map_or_else(|| self.prepare(&mut call, &accelerator), Err) {
            Ok(()) => {
                self.order.enter(call, claims, &mut self.backlog);
                Ok(())
            }
            Err(error) => self.finish(call, None, Err(error), now),
        };
        match outcome {
            Ok(()) => self.poll(now),
            Err(error) => self.end(error, now),
        }
        id
    }

    /// Takes the oldest ack, if there is one. It does not wait.
    pub fn async_ack_req(&mut self, now: Duration) -> Option<Ack> {
        if self.acks.is_empty() {
            self.poll(now);
        }
        self.acks.pop_front().inspect(|_| self.taken_acks += 1)
    }

    /// Does all that is due: takes completions, times out, sends and resends.
    pub fn poll(&mut self, now: Duration) {
        if self.receipts.is_ok()
            && let Err(error) = self.advance(now)
        {
            self.end(error, now);
        }
    }

    /// When [`poll`](Self::poll) is next due, unless the transport has a completion before that.
    pub fn next_deadline(&self) -> Option<Duration> {
        self.window.next_deadline()
    }

    /// When a [`poll`](Self::poll) would next give idle memory back. Nothing else depends on that.
    pub(crate) fn tidy_at(&self) -> Option<Duration> {
        self.staging.tidy_at()
    }

    /// Unpins some idle memory for the sake of another registration. `false` if there is none.
    pub(crate) fn unpin_idle_memory(&mut self) -> bool {
        self.staging.give_way()
    }

    /// How many requests have been posted whose acks have not been taken.
    pub fn outstanding(&self) -> usize {
        (self.next_id - self.taken_acks) as usize
    }

    /// Ends the node's access to all memory. Every unfinished request gets an ack with an error.
    pub fn close(&mut self, now: Duration) {
        self.end(ConnectionError::Closed, now);
    }

    /// The same, because the agent has ended the session.
    pub fn dismiss(&mut self, refusal: Refusal, now: Duration) {
        self.end(ConnectionError::Control(ControlError::Ended(refusal)), now);
    }

    /// What accelerators keep for this connection.
    pub fn states(&mut self) -> &mut States {
        &mut self.states
    }

    /// Whether any request that takes its turn for `subject` has not ended.
    pub fn is_busy(&self, subject: &Subject) -> bool {
        self.order.is_busy(subject)
    }

    /// Ends with `error` the requests that still wait for their turn for `subject`.
    pub fn withdraw(&mut self, subject: &Subject, error: &CallError, now: Duration) {
        while let Some(call) = self.order.withdraw(subject) {
            if let Err(failure) = self.finish(call, None, Err(error.clone()), now) {
                self.end(failure, now);
            }
        }
    }

    /// Why the connection has ended, if it has.
    pub fn error(&self) -> Option<&ConnectionError> {
        self.receipts.as_ref().err()
    }

    /// The accelerators that it may call.
    pub(crate) fn accelerators(&self) -> impl Iterator<Item = &str> {
        self.grant.accelerators.iter().map(|(name, _)| name.as_str())
    }

    /// Checks a request, and registers its buffers.
    fn prepare(&mut self, call: &mut Call, accelerator: &str) -> Result<(), CallError> {
        if let Err(error) = &self.receipts {
            return Err(CallError::NotSent(error.clone()));
        }
        if let Some((name, reason)) = self.grant.withheld.iter().find(|it| it.0 == accelerator) {
            return Err(CallError::NotShared { name: name.clone(), reason: *reason });
        }
        let known = self.grant.accelerators.iter().find(|(name, _)| name == accelerator);
        call.accelerator =
            known.ok_or_else(|| CallError::UnknownAccelerator(accelerator.into()))?.1;
        let Call { body, input, output, procedure, .. } = call;
        let (states, grant, accelerator) = (&mut self.states, &self.grant, call.accelerator);
        let begun = procedure.begin(&mut Round { body, input, output, states, grant, accelerator });
        let registered = begun.and_then(|()| {
            if call.body.len() > MAX_BODY_BYTES {
                return Err(CallError::BodyTooLong(call.body.len()));
            }
            call.input.register(&mut self.staging, Access::RemoteRead)?;
            call.output.register(&mut self.staging, Access::RemoteWrite)
        });
        registered.or_else(|fault| call.procedure.recover(fault))
    }

    fn advance(&mut self, now: Duration) -> Result<(), ConnectionError> {
        // Completions come first, so that a caller who was slow to poll does not time out.
        while let Some(completion) = self.staging.transport.poll()? {
            match completion {
                Completion::Received { immediate, .. } => self.complete(immediate, now)?,
                Completion::Failed(fault) => return Err(ConnectionError::Fault(fault)),
                Completion::Flushed => return Err(ConnectionError::Flushed),
            }
        }
        if let Some(allowed) = self.window.overdue(now) {
            return Err(ConnectionError::TimedOut(allowed));
        }
        self.staging.tidy(now);
        self.window.fill(now, || {
            let mut call = self.backlog.pop_front()?;
            call.procedure.depart(&mut call.body, &mut self.states);
            Some(call)
        });
        while let Some(due) = self.window.take_due(now) {
            match self.staging.transport.post_send(self.grant.gate, &datagram(&self.grant, &due)) {
                // A datagram that found no room is as good as lost, and is resent like one.
                Ok(()) | Err(TransportError::QueueFull) => {}
                Err(cause) => return Err(cause.into()),
            }
        }
        Ok(())
    }

    /// Ends the request that a final WRITE names.
    fn complete(&mut self, immediate: u32, now: Duration) -> Result<(), ConnectionError> {
        let bad = || ConnectionError::BadCompletion(immediate);
        let completion = raap::Completion::from_bytes(&immediate.to_le_bytes()).ok_or_else(bad)?;
        let credit = completion.credit.get() as u16;
        let call = self.window.call(credit).ok_or_else(bad)?;
        let capacity = call.output.remote().length;
        let receipt = match completion.length.get() as u32 {
            raap::Completion::SEE_RECEIPT => self.receipt(credit)?.ok_or_else(bad)?,
            length => Receipt { length, detail: 0 },
        };
        let result = match completion.status {
            Status::Ok if receipt.length <= capacity => Ok(receipt.length as usize),
            // No node sends `ConnectionFailed`, or a result that is longer than its room.
            Status::Ok | Status::ConnectionFailed => return Err(bad()),
            status => {
                let (callee, length) =
                    ((&self.grant, call.accelerator), call.input.remote().length);
                Err(CallError::of_call(callee, status, receipt, length as usize))
            }
        };
        let call = self.window.complete(credit, now).ok_or_else(bad)?;
        self.finish(call, Some(credit), result, now)?;
        Ok(self.staging.transport.post_receive()?)
    }

    fn receipt(&self, credit: u16) -> Result<Option<Receipt>, ConnectionError> {
        let receipts = self.receipts.as_ref().map_err(Clone::clone)?;
        let mut bytes = [0; Receipt::BYTES];
        self.staging.transport.peek(receipts, usize::from(credit) * Receipt::BYTES, &mut bytes)?;
        Ok(Receipt::from_bytes(&bytes))
    }

    /// Takes a request's buffers back and queues its ack, even if the device withholds one.
    fn finish(
        &mut self,
        call: Call,
        credit: Option<u16>,
        mut result: Result<usize, CallError>,
        now: Duration,
    ) -> Result<(), ConnectionError> {
        for subject in &call.turns {
            self.order.leave(subject, &mut self.backlog);
        }
        let mut failure = None;
        let mut lent = [call.input, call.output].map(|loan| {
            loan.end(&mut self.staging, now).unwrap_or_else(|cause| {
                failure = Some(ConnectionError::from(cause));
                None
            })
        });
        if let Some(failure) = &failure {
            result = result.and(Err(CallError::OutcomeUnknown(failure.clone())));
        }
        call.procedure.end(&mut result, &mut lent);
        let [input, output] = lent;
        let latency = now.saturating_sub(call.posted_at);
        let diagnosis = result.as_ref().err().and_then(CallError::diagnosis);
        self.acks.push_back(Ack { id: call.id, result, diagnosis, input, output, latency, credit });
        failure.map_or(Ok(()), Err)
    }

    /// Ends the connection, and with it every request. Later errors add nothing to the first.
    pub(crate) fn end(&mut self, error: ConnectionError, now: Duration) {
        if self.receipts.is_err() {
            return;
        }
        // The node may be in the middle of a READ or a WRITE, so the queue pair goes first. Should
        // that fail, a buffer is still safe: it comes back only once it is deregistered.
        let _ = self.staging.transport.abort();
        if let Ok(receipts) = std::mem::replace(&mut self.receipts, Err(error.clone())) {
            let _ = self.staging.transport.deregister(receipts);
        }
        for (credit, call) in self.window.release_all() {
            let unknown = CallError::OutcomeUnknown(error.clone());
            let _ = self.finish(call, Some(credit), Err(unknown), now);
        }
        self.states = States::default();
        // Each that ends brings those that waited for it into the backlog.
        while let Some(call) = self.backlog.pop_front() {
            let _ = self.finish(call, None, Err(CallError::NotSent(error.clone())), now);
        }
        self.staging.release(Duration::MAX);
    }
}

fn datagram(grant: &Grant, &Due { credit, sequence, call }: &Due<'_>) -> Vec<u8> {
    let header = RequestHeader {
        version: raap::VERSION,
        accelerator: call.accelerator,
        connection: grant.connection,
        credit,
        sequence,
        token: grant.token.0,
        input: call.input.remote(),
        output: call.output.remote(),
        ..RequestHeader::default()
    };
    let mut bytes = header.to_bytes();
    bytes.extend_from_slice(&call.body);
    bytes
}

impl<T: ?Sized> fmt::Debug for Client<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("connection", &self.grant.connection)
            .field("in_flight", &self.window.in_flight())
            .field("ended", &self.receipts.as_ref().err())
            .finish_non_exhaustive()
    }
}
