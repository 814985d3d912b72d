//! Turns a script's operations into requests, and checks and counts their acks.

use std::collections::HashMap;

use dpu_client_core::transport::Access;
use dpu_client_core::{Ack, Buffer, CallError, Request, RequestId, Status};
use dpu_sim::time::Picos;
use dpu_workload::{Target, WorkloadError, reclaim, writable};

use super::ledger::{Ledger, Ticket};
use super::outcome::KvOutcome;
use super::pace::Pace;
use super::script::{Operation, Script};
use super::ycsb::Action;
use crate::abi::{self, MAX_BATCH_BYTES, MAX_BATCH_KEYS, MAX_INLINE_BYTES};
use crate::client::{self, Item};

/// Arrivals beyond the node's rate pile up in the clients, each with a buffer.
const MAX_WAITING: usize = 1 << 18;
/// Showing progress reads the clock, so it is done only once in so many requests.
const PROGRESS_REQUESTS: u64 = 64;

pub(super) struct Driver<'a, T: ?Sized> {
    pub target: &'a mut T,
    /// A client that keeps another accelerator busy, and its request.
    pub neighbour: Option<(usize, fn() -> Request)>,
    progress: &'a mut dyn FnMut(u64),
    ledger: Ledger,
    longest_value: usize,
    /// The most reads that share a request.
    batch: usize,
    /// The buffers that no request holds, by their client and whether they are inputs.
    spare: HashMap<(usize, bool), Vec<Buffer>>,
    in_flight: HashMap<(usize, RequestId), Vec<(Operation, Ticket)>>,
    moved_bytes: u64,
}

impl<'a, T: Target + ?Sized> Driver<'a, T> {
    pub fn new(
        target: &'a mut T,
        ledger: Ledger,
        longest_value: usize,
        batch: usize,
        progress: &'a mut dyn FnMut(u64),
    ) -> Self {
        let (neighbour, spare, in_flight) = Default::default();
        Self {
            target,
            neighbour,
            progress,
            ledger,
            longest_value,
            // The output must have room for every value.
            batch: batch.min(MAX_BATCH_KEYS).min(MAX_BATCH_BYTES / record_bytes(longest_value)),
            spare,
            in_flight,
            moved_bytes: 0,
        }
    }

    /// Makes the buffers that `depth` requests of each client need, so that this is not timed.
    pub fn prepare(&mut self, clients: usize, depth: usize) -> Result<(), WorkloadError> {
        let has_inputs = self.longest_value > MAX_INLINE_BYTES;
        for (client, is_input) in (0..clients).flat_map(|it| [(it, false), (it, has_inputs)]) {
            let buffers = (0..depth).map(|_| self.buffer(client, is_input));
            let buffers = buffers.collect::<Result<_, _>>()?;
            self.spare.insert((client, is_input), buffers);
        }
        Ok(())
    }

    /// Runs a script to its end.
    pub fn run(
        &mut self,
        mut script: impl Script,
        mut pace: Pace,
    ) -> Result<KvOutcome, WorkloadError> {
        let (mut outcome, mut next, start) = (KvOutcome::default(), None, self.target.now());
        loop {
            next = next.or_else(|| script.next_operation());
            let due = match &next {
                Some(operation) if !self.must_wait(operation) => pace.due(),
                None if self.in_flight.is_empty() => break,
                _ => Picos::NEVER,
            };
            if let Some(operation) = next.take_if(|_| due <= self.target.now()) {
                let mut operations = vec![operation];
                while operations.len() < self.batch {
                    next = script.next_operation();
                    let Some(read) = next.take_if(|it| self.may_join(it, &operations)) else {
                        break;
                    };
                    operations.push(read);
                }
                self.post(pace.start(), operations)?;
            } else if let Some((client, ack)) = self.wait(due)? {
                let mut operations = self.finish(client, ack, &mut outcome)?;
                if let Some(first) = operations.pop_if(|it| it.action == Action::ReadModifyWrite) {
                    self.post(client, vec![Operation { action: Action::Update, ..first }])?;
                } else {
                    outcome.operations += operations.len() as u64;
                    operations.iter().for_each(|operation| script.ended(operation));
                    pace.ended(client);
                }
            }
        }
        outcome.span = self.target.now() - start;
        Ok(outcome)
    }

    /// Waits for an ack of the cache's, and may give up early. The neighbour's are followed up.
    pub fn wait(&mut self, limit: Picos) -> Result<Option<(usize, Ack)>, WorkloadError> {
        match (self.target.wait(limit)?, self.neighbour) {
            (Some((client, ack)), Some((neighbour, request))) if client == neighbour => {
                ack.result.map_err(|cause| self.target.explain(cause))?;
                let (input, output) = (reclaim(ack.input), reclaim(ack.output));
                self.target.post(client, request().input(input).output(output));
                Ok(None)
            }
            (ack, _) => Ok(ack),
        }
    }

    fn must_wait(&self, operation: &Operation) -> bool {
        let will_exist = match operation.action {
            Action::Read | Action::ReadModifyWrite => None,
            Action::Update | Action::Insert => Some(true),
            Action::Delete => Some(false),
        };
        self.ledger.must_wait(&operation.key, will_exist)
    }

    /// Only reads that follow each other share a request.
    fn may_join(&self, next: &Operation, batch: &[Operation]) -> bool {
        let all = batch.iter().chain([next]);
        all.clone().all(|operation| operation.action == Action::Read)
            && abi::batch_length(all.map(|operation| operation.key.len())) > batch.len()
            && !self.must_wait(next)
    }

    /// Makes one request of an operation, or of several reads.
    fn post(&mut self, client: usize, operations: Vec<Operation>) -> Result<(), WorkloadError> {
        if self.in_flight.len() == MAX_WAITING {
            return Err(WorkloadError::Overload(MAX_WAITING));
        }
        let first = &operations[0];
        let request = match first.action {
            Action::Read | Action::ReadModifyWrite if self.batch > 1 => {
                let keys = Vec::from_iter(operations.iter().map(|operation| &operation.key));
                client::get_many(&keys).output(self.buffer(client, false)?)
            }
            Action::Read | Action::ReadModifyWrite => {
                client::get(&first.key).output(self.buffer(client, false)?)
            }
            Action::Update | Action::Insert => self.set(client, first)?,
            Action::Delete => client::delete(&first.key),
        };
        let begun = operations.into_iter().map(|operation| {
            let Operation { key, value, .. } = &operation;
            let ticket = match operation.action {
                Action::Read | Action::ReadModifyWrite => self.ledger.begin_read(key),
                Action::Update | Action::Insert => {
                    self.ledger.begin_write(key, Some(value.clone()))
                }
                Action::Delete => self.ledger.begin_write(key, None),
            };
            (operation, ticket)
        });
        let begun = begun.collect();
        // YCSB's operations are independent, and the ledger allows for any order among them.
        let id = self.target.post(client, client::unordered(request));
        self.in_flight.insert((client, id), begun);
        Ok(())
    }

    fn set(&mut self, client: usize, operation: &Operation) -> Result<Request, WorkloadError> {
        let Operation { key, value, .. } = operation;
        if value.len() <= MAX_INLINE_BYTES {
            return Ok(client::set(key, Buffer::read_only(value.clone())));
        }
        let mut buffer = self.buffer(client, true)?;
        writable(&mut buffer)[..value.len()].copy_from_slice(value);
        Ok(client::store_range(abi::Operation::Set, key, buffer, 0..value.len()))
    }

    fn finish(
        &mut self,
        client: usize,
        ack: Ack,
        outcome: &mut KvOutcome,
    ) -> Result<Vec<Operation>, WorkloadError> {
        let posted = self.in_flight.remove(&(client, ack.id));
        let posted = posted.expect("every ack answers a request that was posted");
        let ((Operation { action, key, value, .. }, ticket), before) =
            (&posted[0], outcome.totals.bytes);
        let length = match ack.result {
            Ok(length) => Some(length),
            Err(CallError::Status(Status::NotFound | Status::NoRoom)) => None,
            Err(cause) => return Err(self.target.explain(cause)),
        };
        match action {
            Action::Read | Action::ReadModifyWrite => {
                let mut output = reclaim(ack.output);
                let mut values = match length.map(|length| &output[..length]) {
                    Some(result) if self.batch > 1 => {
                        Item::decode(result).map(|it| Some(it?.value)).collect()
                    }
                    value => vec![value.map(Vec::from)],
                };
                // A record that is missing counts as a miss.
                values.resize(posted.len(), None);
                for ((Operation { key, .. }, ticket), value) in posted.iter().zip(&values) {
                    outcome.add_read(
                        value.is_some(),
                        self.ledger.end_read(key, *ticket, value.as_deref()),
                    );
                }
                outcome.add_get(values.iter().flatten().map(Vec::len).sum(), ack.latency);
                // The next result must not be able to pass by what this one left.
                writable(&mut output).fill(0);
                self.spare.entry((client, false)).or_default().push(output);
            }
            Action::Update | Action::Insert => {
                self.ledger.end_write(key, *ticket, length.is_none());
                outcome.add_set(length.map(|_| (key.len(), value.len())), ack.latency);
                let input = ack.input.filter(|_| value.len() > MAX_INLINE_BYTES);
                self.spare.entry((client, true)).or_default().extend(input);
            }
            Action::Delete => {
                self.ledger.end_write(key, *ticket, false);
                outcome.add_request(0, ack.latency);
            }
        }
        outcome.keys += posted.len() as u64;
        self.moved_bytes += outcome.totals.bytes - before;
        if outcome.totals.requests.is_multiple_of(PROGRESS_REQUESTS) {
            (self.progress)(self.moved_bytes);
        }
        Ok(posted.into_iter().map(|(operation, _)| operation).collect())
    }

    fn buffer(&mut self, client: usize, is_input: bool) -> Result<Buffer, WorkloadError> {
        if let Some(buffer) = self.spare.get_mut(&(client, is_input)).and_then(Vec::pop) {
            return Ok(buffer);
        }
        let bytes = match self.batch {
            batch if batch > 1 && !is_input => batch * record_bytes(self.longest_value),
            _ => self.longest_value.max(1),
        };
        let mut buffer = Buffer::from(vec![0; bytes]);
        let access = if is_input { Access::RemoteRead } else { Access::RemoteWrite };
        self.target.register(client, &mut buffer, access).map(|()| buffer)
    }
}

/// What a value takes in the result of a batch.
fn record_bytes(length: usize) -> usize {
    Item::RECORD_BYTES + abi::in_lanes(length)
}
