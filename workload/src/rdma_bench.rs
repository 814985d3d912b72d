//! Clients that WRITE or READ the node's shared SRAM with plain verbs, and a check of the data.
//!
//! The SRAM is cut into places of one message each, which the messages take in turn. Every READ is
//! compared with what was written there beforehand; after WRITEs, every place is read back.

use std::cell::RefCell;
use std::rc::Rc;

use dpu_abi::sizes::{Mtu, Sizes};
use dpu_agent::{AgentError, Region};
use dpu_sim::network::{BEAT_BYTES, wire_time};
use dpu_sim::rnic::{Outcome, Remote, RnicConfig, Work};
use dpu_sim::time::Picos;
use dpu_sim::{Latency, Samples, World};
use rand::RngCore;

use super::load::{MAX_BYTES_IN_FLIGHT, check_memory};
use super::rdma_clients::Clients;
use super::{LimitError, Sample, Totals, WorkloadError, limit, random};

const REGION: Remote = Remote { address: 0x7f00_0000_0000, rkey: 0xbe7c };
const MIN_DEFAULT_DEPTH: u64 = 8;
const MAX_IN_FLIGHT: u64 = 1 << 20;
/// Messages are windows on one text. A prime, so that a place gets other bytes each time round.
const TEXT_STARTS: u64 = 65_521;
/// The headers and ICRC of a lone READ response.
const OVERHEAD: usize = 62;
/// A generous allowance for the node's part of a round trip.
const NODE_TIME: Picos = Picos::from_nanos(1000);
const SAMPLES: u64 = 64;

/// What the clients of an [`RdmaBench`] do.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RdmaOp {
    Write,
    Read,
}

/// A benchmark. Each client keeps `depth` messages in flight, on its queue pairs in turn.
#[derive(Clone, Copy, Debug)]
pub struct RdmaBench {
    pub op: RdmaOp,
    /// The bytes in each message.
    pub size: u64,
    /// The messages of all clients together.
    pub messages: u64,
    /// The queue pairs of all clients together.
    pub queue_pairs: u32,
    pub clients: u32,
    /// By default enough to cover the round trip, and at least 8.
    pub depth: Option<u32>,
    pub mtu: Mtu,
    /// Decides the data and the first PSNs.
    pub seed: u64,
}

/// What an [`RdmaBench`] found. Filling and reading back are not in its times.
#[derive(Clone, Debug)]
pub struct RdmaOutcome {
    pub totals: Totals,
    /// The messages that each client kept in flight.
    pub depth: u32,
    /// From the first posting to the last completion.
    pub span: Picos,
    /// How many READs, or places that were written, hold wrong data.
    pub mismatches: u64,
    /// From the first bit of a request's last packet into the node, to its answer's first bit out.
    pub node_latency: Option<Latency>,
    /// From a message's posting to its completion.
    pub client_latency: Option<Latency>,
    /// The completed bytes over time.
    pub samples: Vec<Sample>,
}

impl RdmaBench {
    /// Whether a node of these sizes, and a bounded amount of memory, can run it.
    pub fn check(&self, node: &Sizes) -> Result<(), LimitError> {
        let in_flight = u64::from(self.clients) * self.depth.map_or(MIN_DEFAULT_DEPTH, u64::from);
        let (sram, most, asked) = (node.sram_bytes, node.queue_pairs, self.queue_pairs);
        limit!(
            self.size <= sram.into(),
            "a message must fit the node's shared SRAM of {sram} bytes"
        );
        limit!(
            (1..=most).contains(&asked),
            "the node has {most} queue pairs, so a benchmark takes 1 to {most}"
        );
        limit!(
            (1..=asked).contains(&self.clients),
            "each client needs a queue pair of its own, so there are 1 to {asked} clients"
        );
        limit!(
            (1..=MAX_IN_FLIGHT).contains(&in_flight),
            "clients times depth is from 1 to {MAX_IN_FLIGHT}"
        );
        check_memory("messages", in_flight.min(self.messages) * self.size)
    }

    fn depth(&self, round_trip: Picos) -> u32 {
        self.depth.unwrap_or_else(|| {
            let shortest = wire_time(self.size as usize + OVERHEAD);
            let most = MAX_IN_FLIGHT.min(MAX_BYTES_IN_FLIGHT / self.size.max(1));
            let in_flight = (round_trip.0.div_ceil(shortest.0) + 1).min(most);
            (in_flight / u64::from(self.clients)).max(MIN_DEFAULT_DEPTH) as u32
        })
    }

    /// The bytes from one place to the next.
    fn stride(&self) -> u64 {
        self.size.max(1).next_multiple_of(BEAT_BYTES as u64)
    }

    /// Makes a region of as many places as a set-up leaves room for, and gives its length.
    fn add_region(&self, world: &mut World) -> Result<u32, WorkloadError> {
        let stride = self.stride() as u32;
        let region =
            |room: u32| Region::new(REGION.rkey, REGION.address, (room / stride).max(1) * stride);
        Ok(world.with_agent(|agent| {
            let all = region(agent.sizes().sram_bytes);
            match agent.add_region(&all) {
                Err(AgentError::OutOfSram { longest, .. }) => {
                    let rest = region(longest);
                    agent.add_region(&rest).map(|_| rest.length)
                }
                outcome => outcome.map(|_| all.length),
            }
        })?)
    }

    /// Runs a benchmark that has passed [`check`](Self::check). `progress` is told how many bytes
    /// are complete.
    pub fn run(
        &self,
        world: &mut World,
        progress: &mut dyn FnMut(u64),
    ) -> Result<RdmaOutcome, WorkloadError> {
        let mut random = random(self.seed);
        let room = self.add_region(world)?;
        let mut model = Model::new(self, room, &mut random);
        let places = model.writers.len() as u64;
        let round_trip =
            (world.link_delay() + RnicConfig::default().memory_latency) * 2 + NODE_TIME;
        let depth = self.depth(round_trip);
        let in_flight = u64::from(self.clients) * u64::from(depth);
        let (mut clients, stopwatch) = Clients::connect(world, self, depth, &mut random)?;

        if self.op == RdmaOp::Read {
            clients.run(world, places, &mut model, |_, _| ())?;
            world.settle()?;
        }
        model.op = self.op;
        world.network().schedule_outage();
        // Messages in flight together may end together, so a sample takes in whole rounds of them.
        let period = self.messages.div_ceil(SAMPLES).next_multiple_of(in_flight);
        let stopwatch = Rc::new(RefCell::new(stopwatch));
        let tapped = Rc::clone(&stopwatch);
        world.network().add_tap(move |way, time, frame| tapped.borrow_mut().see(way, time, frame));
        let (mut totals, mut samples, mut latencies) =
            (Totals::default(), Vec::new(), Samples::default());
        let start = world.now();
        clients.run(world, self.messages, &mut model, |now, latency| {
            latencies.add(latency);
            totals.add(self.size as usize);
            progress(totals.bytes);
            if totals.requests.is_multiple_of(period) {
                samples.push(Sample { time: now - start, bytes: totals.bytes });
            }
        })?;
        let (span, node_latency) = (world.now() - start, stopwatch.borrow().latency());
        samples.pop_if(|last| last.time == span);
        samples.push(Sample { time: span, bytes: totals.bytes });
        if self.op == RdmaOp::Write {
            model.op = RdmaOp::Read;
            clients.run(world, places, &mut model, |_, _| ())?;
        }
        let (client_latency, mismatches) = (latencies.latency(), model.mismatches);
        Ok(RdmaOutcome { totals, depth, span, mismatches, node_latency, client_latency, samples })
    }
}

/// What the SRAM must hold.
pub(super) struct Model {
    op: RdmaOp,
    size: usize,
    mtu: usize,
    stride: u64,
    text: Vec<u8>,
    /// For each place, the WRITEs that may have been the last there, and whether each has ended.
    /// Those of different queue pairs race, packet by packet.
    writers: Vec<Vec<(u64, bool)>>,
    mismatches: u64,
}

impl Model {
    fn new(bench: &RdmaBench, room: u32, random: &mut impl RngCore) -> Self {
        let (size, mtu) = (bench.size as usize, bench.mtu.bytes());
        let stride = bench.stride();
        let places = (u64::from(room) / stride).min(bench.messages).max(1);
        let mut text = vec![0; size + TEXT_STARTS as usize];
        random.fill_bytes(&mut text);
        let writers = vec![Vec::new(); places as usize];
        Self { op: RdmaOp::Write, size, mtu, stride, text, writers, mismatches: 0 }
    }

    fn place(&self, message: u64) -> usize {
        (message % self.writers.len() as u64) as usize
    }

    fn data(&self, message: u64) -> &[u8] {
        &self.text[(message % TEXT_STARTS) as usize..][..self.size]
    }

    fn may_hold(&self, place: usize, data: &[u8]) -> bool {
        let was_written = |(index, packet): (usize, &[u8])| {
            let mut writers = self.writers[place].iter();
            writers.any(|&(writer, _)| self.data(writer)[index * self.mtu..].starts_with(packet))
        };
        data.len() == self.size && data.chunks(self.mtu).enumerate().all(was_written)
    }

    /// Messages are numbered from zero as they are posted.
    pub fn work(&mut self, message: u64) -> Work {
        let place = self.place(message);
        let remote = REGION.at(place * self.stride as usize);
        if self.op == RdmaOp::Read {
            return Work::Read { from: remote, length: self.size as u32 };
        }
        self.writers[place].retain(|&(_, has_ended)| !has_ended);
        self.writers[place].push((message, false));
        Work::Write { to: remote, data: self.data(message).to_vec(), immediate: None }
    }

    pub fn finished(&mut self, message: u64, outcome: Outcome) {
        let place = self.place(message);
        if let Outcome::Data(data) = outcome {
            self.mismatches += u64::from(!self.may_hold(place, &data));
        } else if let Some(writer) = self.writers[place].iter_mut().find(|it| it.0 == message) {
            writer.1 = true;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_place_may_hold_racing_writes_but_none_that_was_overwritten() {
        let bench = RdmaBench {
            op: RdmaOp::Write,
            size: 512,
            messages: 3,
            queue_pairs: 2,
            clients: 1,
            depth: None,
            mtu: Mtu::from_size(256).unwrap(),
            seed: 0,
        };
        let mut model = Model::new(&bench, 512, &mut random(0));
        model.work(0);
        model.finished(0, Outcome::Done);
        model.work(1);
        model.work(2);
        let mixed = |cut| [&model.data(2)[..cut], &model.data(1)[cut..]].concat();
        assert!([0, 256, 512].into_iter().all(|cut| model.may_hold(0, &mixed(cut))));
        for wrong in [&mixed(100), model.data(0), &model.data(2)[..256]] {
            assert!(!model.may_hold(0, wrong));
        }
    }
}
