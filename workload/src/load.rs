//! Keeps clients busy, each with several requests in flight, and has every result checked.

use std::collections::HashMap;
use std::sync::Arc;
use std::thread;

use dpu_abi::raap::MAX_CREDITS;
use dpu_abi::sizes::Sizes;
use dpu_client_core::transport::Access;
use dpu_client_core::{Buffer, Control, Request, RequestId};

use crate::{LimitError, Site, Target, Totals, WorkloadError, limit, reclaim, writable};

pub(crate) const MAX_BYTES_IN_FLIGHT: u64 = 1 << 30;
/// On a running node, each client has three threads and a device context.
const MAX_REMOTE_CLIENTS: u32 = 128;

/// How many requests there are. Each client keeps `depth` in flight until it has made its share.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    /// Those of all clients together.
    pub requests: u32,
    pub clients: u32,
    pub depth: u32,
}

/// Makes up one client's requests, and judges their results.
pub trait Caller: Send {
    /// What it must remember of a request.
    type Ticket: Send;

    /// The control calls that come before its first request.
    fn controls(&self) -> Vec<Control>;

    /// The memory that all its inputs lie in, and the bytes in each output.
    fn buffers(&self) -> (Arc<[u8]>, usize);

    /// The next request, so far without an output.
    fn request(&mut self) -> (Request, Self::Ticket);

    /// Gives the bytes that a result counts for, and whether it is right. It may spoil the result.
    fn judge(&mut self, ticket: Self::Ticket, result: &mut [u8]) -> (usize, bool);
}

/// What came of a [`Load`]. Its site has the times.
#[derive(Clone, Copy, Debug, Default)]
pub struct Tally {
    pub totals: Totals,
    /// How many results were wrong.
    pub mismatches: u64,
}

/// A client, and the requests that it has yet to make or to judge.
struct Client<C: Caller> {
    caller: C,
    unposted: u32,
    /// The outputs that no request holds. Deregistering one before the end would be timed.
    outputs: Vec<Buffer>,
    /// Keeps the inputs registered.
    _inputs: Buffer,
    in_flight: HashMap<RequestId, C::Ticket>,
}

impl Load {
    /// Whether a node of these sizes, and a bounded amount of memory, can run it with requests of
    /// `size` bytes. A running node's sizes are not known: its agent refuses what is too much.
    pub fn check(self, size: u64, node: Option<&Sizes>) -> Result<(), LimitError> {
        let Self { requests, clients, depth } = self;
        let credits = u64::from(clients) * u64::from(depth);
        let (most, slots) =
            node.map_or((MAX_REMOTE_CLIENTS, u32::MAX), |it| (it.queue_pairs, it.slots));
        let subject = match node {
            Some(_) => format!("the node has {most} queue pairs, so it takes"),
            None => "a running node is measured with".into(),
        };
        limit!((1..=most).contains(&clients), "{subject} 1 to {most} clients");
        limit!(
            (1..=MAX_CREDITS as u32).contains(&depth),
            "a client's depth is from 1 to {MAX_CREDITS}"
        );
        limit!(
            credits <= slots.into(),
            "the node has {slots} slots, so clients times depth is at most {slots}"
        );
        check_memory("requests", credits.min(requests.into()) * size)
    }

    /// Runs a load that has passed [`check`](Self::check). On a running node each client has a
    /// thread, since one core cannot check 100 Gb/s.
    pub fn run<C: Caller>(
        self,
        site: Site,
        mut caller: impl FnMut() -> C,
    ) -> Result<Tally, WorkloadError> {
        let mut connect = |index, target: &mut dyn Target| self.connect(index, caller(), target);
        let node = match site {
            Site::Running(node) => node,
            Site::Simulated(target) => {
                let clients = (0..self.clients).map(|index| connect(index, target));
                return drive(clients.collect::<Result<_, _>>()?, target);
            }
        };
        let mut pairs = Vec::new();
        for index in 0..self.clients {
            let mut target = node.clients();
            pairs.push((connect(index, &mut target)?, target));
        }
        thread::scope(|scope| {
            let threads = pairs
                .into_iter()
                .map(|(client, mut target)| scope.spawn(move || drive(vec![client], &mut target)));
            let mut sum = Tally::default();
            for thread in Vec::from_iter(threads) {
                let Tally { totals, mismatches } = thread.join().expect("no client panics")?;
                sum.totals.requests += totals.requests;
                sum.totals.bytes += totals.bytes;
                sum.mismatches += mismatches;
            }
            Ok(sum)
        })
    }

    fn connect<C: Caller>(
        self,
        index: u32,
        caller: C,
        target: &mut dyn Target,
    ) -> Result<Client<C>, WorkloadError> {
        let number = target.connect(self.depth as usize, &caller.controls())?;
        let share = self.requests.saturating_sub(index).div_ceil(self.clients);
        let (inputs, output_bytes) = caller.buffers();
        let mut inputs = Buffer::read_only(inputs);
        target.register(number, &mut inputs, Access::RemoteRead)?;
        let output = |_| {
            let mut output = Buffer::from(vec![0; output_bytes]);
            target.register(number, &mut output, Access::RemoteWrite).map(|()| output)
        };
        let outputs = (0..share.min(self.depth)).map(output).collect::<Result<_, _>>()?;
        Ok(Client { caller, unposted: share, outputs, _inputs: inputs, in_flight: HashMap::new() })
    }
}

/// Whether the requests or the messages in flight may hold so many bytes.
pub(crate) fn check_memory(noun: &str, bytes: u64) -> Result<(), LimitError> {
    let (most, remedy) = (MAX_BYTES_IN_FLIGHT >> 30, "lower the size, the clients or the depth");
    limit!(
        bytes <= MAX_BYTES_IN_FLIGHT,
        "the {noun} in flight may hold at most {most} GiB; {remedy}"
    );
    Ok(())
}

/// Keeps `clients`, who are all of the target's, busy until they are done.
fn drive<C: Caller>(
    mut clients: Vec<Client<C>>,
    target: &mut dyn Target,
) -> Result<Tally, WorkloadError> {
    target.start()?;
    while clients.iter().any(|client| !client.outputs.is_empty()) {
        clients.iter_mut().enumerate().for_each(|(number, client)| client.post(number, target));
    }
    let mut tally = Tally::default();
    while let Some((number, ack)) = target.next_ack()? {
        let length = ack.result.map_err(|cause| target.explain(cause))?;
        let (client, mut output) = (&mut clients[number], reclaim(ack.output));
        let ticket = client.in_flight.remove(&ack.id).expect("every ack answers a request");
        let (bytes, is_right) = client.caller.judge(ticket, &mut writable(&mut output)[..length]);
        tally.totals.add(bytes);
        tally.mismatches += u64::from(!is_right);
        client.outputs.push(output);
        client.post(number, target);
    }
    Ok(tally)
}

impl<C: Caller> Client<C> {
    fn post(&mut self, number: usize, target: &mut dyn Target) {
        if let Some(output) = self.outputs.pop_if(|_| self.unposted > 0) {
            let (request, ticket) = self.caller.request();
            self.in_flight.insert(target.post(number, request.output(output)), ticket);
            self.unposted -= 1;
        }
    }
}
