//! As much of the NoC as the adapter for plain cores uses. It grants every claim at once.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use dpu_abi::hverb::{Claim, Handle, Request, RequestKind, Segment, Verdict, Write};
use dpu_abi::raap::{Receipt, Status};
use dpu_abi::sizes::Mtu;
use dpu_client_core::CallError;
use hdl_gen::packet::{BEAT_BYTES, Beat};
use hdl_gen::{Bundle, U};
use hdl_testbench::verilator::Model;
use rand::Rng;
use rand_chacha::ChaCha8Rng;

use super::channels::Channel;
use crate::world::Result;
use crate::world::ports::PortFinder;

/// One request.
#[derive(Clone, Debug)]
pub struct Call {
    pub connection: u16,
    pub arguments: Arc<[u8]>,
    pub input: Arc<[u8]>,
    /// The bytes in its result's buffer.
    pub capacity: u32,
}

/// A packet on its way to the adapter.
struct Outgoing<H> {
    head: H,
    bytes: Arc<[u8]>,
    unsent: Range<usize>,
}

/// A call, whose index is its slot.
struct Open {
    input: Arc<[u8]>,
    output: Vec<u8>,
    outcome: Option<Result<(), CallError>>,
}

pub struct Noc {
    requests: (Channel<Beat<Request>>, VecDeque<Outgoing<Request>>),
    segments: (Channel<Beat<Segment>>, VecDeque<Outgoing<Segment>>),
    /// With the number that are owed.
    verdicts: (Channel<Verdict>, usize),
    claims: Channel<Claim>,
    writes: Channel<Beat<Write>>,
    calls: Vec<Open>,
    /// The first head of the WRITE that is under way, and its bytes so far.
    write: Option<(Write, Vec<u8>)>,
}

impl Noc {
    pub fn find(ports: &PortFinder<'_>) -> Result<Self> {
        Ok(Self {
            requests: (Channel::find(ports, "requests", true)?, VecDeque::new()),
            segments: (Channel::find(ports, "segments", true)?, VecDeque::new()),
            verdicts: (Channel::find(ports, "verdicts", true)?, 0),
            claims: Channel::find(ports, "claims", false)?,
            writes: Channel::find(ports, "writes", false)?,
            calls: Vec::new(),
            write: None,
        })
    }

    pub fn post(&mut self, calls: &[Call]) {
        for Call { connection, arguments, input, capacity } in calls.iter().cloned() {
            let head = Request {
                handle: Handle { slot: self.calls.len() as u16, mtu: Mtu::MAX },
                connection,
                input_length: input.len() as u32,
                output_capacity: capacity,
                kind: RequestKind::Call,
            };
            let unsent = 0..arguments.len();
            self.requests.1.push_back(Outgoing { head, bytes: arguments, unsent });
            self.calls.push(Open { input, output: Vec::new(), outcome: None });
        }
    }

    pub fn is_done(&self) -> bool {
        self.calls.iter().all(|call| call.outcome.is_some())
    }

    /// Those of the calls, which must be done, and are forgotten.
    pub fn results(&mut self) -> Vec<Result<Vec<u8>, CallError>> {
        let result = |Open { output, outcome, .. }| Some(outcome?.map(|()| output));
        self.calls.drain(..).filter_map(result).collect()
    }

    /// Sets the inputs of a cycle.
    pub fn drive(&mut self, model: &mut Model, holds_input: bool, random: &mut ChaCha8Rng) {
        let ((requests, bodies), (segments, data)) = (&mut self.requests, &mut self.segments);
        requests.offer(model, || next_beat(bodies, random));
        segments.offer(model, || if holds_input { None } else { next_beat(data, random) });
        let (verdicts, owed) = &mut self.verdicts;
        verdicts.offer(model, || {
            *owed = owed.checked_sub(1)?;
            Some(Verdict::Granted)
        });
        self.claims.invite(model);
        self.writes.invite(model);
    }

    /// Takes what moves at the coming edge, and tells whether anything does.
    pub fn sample(&mut self, model: &Model) -> bool {
        let is_taken = self.requests.0.is_taken(model)
            | self.segments.0.is_taken(model)
            | self.verdicts.0.is_taken(model);
        let claim = self.claims.arrival(model).map(|claim| self.grant(claim));
        let beat = self.writes.arrival(model).map(|beat| self.store(beat));
        is_taken || claim.is_some() || beat.is_some()
    }

    fn grant(&mut self, Claim { handle, read, read_offset, read_length, label, .. }: Claim) {
        self.verdicts.1 += 1;
        let end = read_offset as usize + usize::from(read_length);
        let starts = (read_offset as usize..end).step_by(handle.mtu.bytes());
        for start in starts.filter(|_| read) {
            let unsent = start..end.min(start + handle.mtu.bytes());
            let (offset, length, ends_read) =
                (start as u32, unsent.len() as u16, unsent.end == end);
            let head = Segment { handle, offset, length, ends_read, failed: false, label };
            let bytes = self.calls[usize::from(handle.slot)].input.clone();
            self.segments.1.push_back(Outgoing { head, bytes, unsent });
        }
    }

    fn store(&mut self, beat: Beat<Write>) {
        let (_, bytes) = self.write.get_or_insert((beat.head, Vec::new()));
        bytes.extend(&beat.data[..beat.bytes.get() as usize]);
        let Some((first, bytes)) = self.write.take_if(|_| beat.last) else { return };
        let (call, last) = (&mut self.calls[usize::from(first.handle.slot)], beat.head);
        if last.status == Status::Ok {
            call.output.resize(first.offset as usize, 0);
            call.output.extend(bytes);
        }
        if last.finish {
            let detail = if last.has_immediate { last.immediate } else { 0 };
            let receipt = Receipt { length: first.offset, detail };
            call.outcome = Some(match last.status {
                Status::Ok => Ok(()),
                status => Err(CallError::of(status, receipt, Some(call.input.len()))),
            });
        }
    }
}

/// The next beat of the first of `packets`, with noise after its bytes.
fn next_beat<H: Bundle>(
    packets: &mut VecDeque<Outgoing<H>>,
    random: &mut ChaCha8Rng,
) -> Option<Beat<H>> {
    let Outgoing { head, bytes, unsent } = packets.front_mut()?;
    let (mut data, count) = ([0; BEAT_BYTES], unsent.len().min(BEAT_BYTES));
    data[..count].copy_from_slice(&bytes[unsent.start..][..count]);
    random.fill(&mut data[count..]);
    unsent.start += count;
    let beat =
        Beat { head: *head, data, bytes: U::new(count as u128), last: unsent.start == unsent.end };
    if beat.last {
        packets.pop_front();
    }
    Some(beat)
}
