//! Several flows into one bottleneck of the switch.

use dpu_abi::sizes::Mtu;
use dpu_agent::Region;
use dpu_sim::World;
use dpu_sim::network::QueueCounters;
use dpu_sim::rnic::{MAX_READS, Outcome, RcQueuePair, Remote, Rnic, Work};
use dpu_sim::time::Picos;
use rand::{RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::rdma_clients::{connect, spare_numbers, take_finished};
use super::{Sample, WorkloadError};

/// Short, so that a slow flow's rate can be told from its completions.
const MESSAGE_BYTES: usize = 16 << 10;
/// Eight flows then offer four times what a queue of the switch holds by default.
const DEPTH: u8 = MAX_READS;
const FIRST_QP: u32 = 0x100;
const MEMORY: Remote = Remote { address: 0, rkey: 0xc0de };
/// Longer than a full queue takes to drain at 10 Gb/s.
const TIMEOUT: Picos = Picos::from_nanos(500_000);
const POLL_INTERVAL: Picos = Picos::from_nanos(1000);
const SAMPLES: u64 = 64;

/// Where the flows meet.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bottleneck {
    /// The node's port. Each flow is a client that WRITEs, and the node sends the CNPs.
    NodePort,
    /// The port of one client, which READs on a queue pair for each flow. The node is paced.
    ClientPort,
}

/// Flows that start together at the line rate, and always have more to send.
#[derive(Clone, Copy, Debug)]
pub struct CongestionBench {
    pub bottleneck: Bottleneck,
    pub flows: u32,
    pub mtu: Mtu,
    /// How long they run before the measurement.
    pub settling: Picos,
    /// How long the measurement lasts.
    pub window: Picos,
    /// Decides the data.
    pub seed: u64,
}

/// What a [`CongestionBench`] measured, in its window unless it says otherwise.
#[derive(Clone, Debug)]
pub struct CongestionOutcome {
    /// The bits a nanosecond that left by the bottleneck, with all of Ethernet's overhead.
    pub wire_gbps: f64,
    /// The payload of each flow's completed messages.
    pub flow_gbps: Vec<f64>,
    /// Frames that the switch or the node's port dropped.
    pub drops: u64,
    /// The same, before the window.
    pub drops_while_settling: u64,
    /// Packets that the bottleneck marked.
    pub marks: u64,
    /// READs, at any time, that did not bring back what had been written.
    pub mismatches: u64,
    /// The payload of all flows' completed messages.
    pub bytes: u64,
    /// The same over time, from the start of the flows to the end of the window.
    pub samples: Vec<Sample>,
}

impl CongestionOutcome {
    /// Jain's index: 1 if all flows are equally fast, and 1/n if one of n has everything.
    pub fn fairness(&self) -> f64 {
        dpu_sim::jain_index(&self.flow_gbps)
    }
}

impl CongestionBench {
    /// Sets the node up and runs the flows, in a world that has a switch.
    pub fn run(&self, world: &mut World) -> Result<CongestionOutcome, WorkloadError> {
        let mut traffic = self.connect(world)?;
        let (write, read): (MakeWork, MakeWork) = (Flow::write, Flow::read);
        let load = if self.bottleneck == Bottleneck::NodePort { write } else { read };
        traffic.once_each(world, write)?;

        world.network().schedule_outage();
        for _ in 0..DEPTH {
            (0..traffic.flows.len()).try_for_each(|flow| traffic.post(flow, load))?;
        }
        let mut history = History::new(world.now(), self.settling + self.window);
        traffic.keep_up(world, load, self.settling, &mut history)?;
        let (before, drops_while_settling) = self.read_switch(world);
        traffic.flows.iter_mut().for_each(|flow| flow.completed = 0);
        traffic.keep_up(world, load, self.window, &mut history)?;
        let samples = history.finish(world.now());
        let (after, drops) = self.read_switch(world);
        let gbps = |bytes: u64| 8000.0 * bytes as f64 / self.window.0.max(1) as f64;
        let flow_bytes = traffic.flows.iter().map(|it| it.completed * MESSAGE_BYTES as u64);
        let (bytes, flow_gbps) = (flow_bytes.clone().sum(), flow_bytes.map(gbps).collect());

        traffic.once_each(world, read)?;
        Ok(CongestionOutcome {
            wire_gbps: gbps(after.wire_bytes - before.wire_bytes),
            flow_gbps,
            drops: drops - drops_while_settling,
            drops_while_settling,
            marks: after.marked - before.marked,
            mismatches: traffic.mismatches,
            bytes,
            samples,
        })
    }

    fn connect(&self, world: &mut World) -> Result<Traffic, WorkloadError> {
        let clients = if self.bottleneck == Bottleneck::NodePort { self.flows } else { 1 };
        let rnics: Vec<_> = (0..clients).map(|_| world.add_rnic(world.rnic_config())).collect();
        let length = self.flows.saturating_mul(MESSAGE_BYTES as u32);
        let region = Region::new(MEMORY.rkey, MEMORY.address, length);
        world.with_agent(|agent| agent.add_region(&region))?;

        let (mut flows, mut random) = (Vec::new(), ChaCha8Rng::seed_from_u64(self.seed));
        let numbers = spare_numbers(world, FIRST_QP, self.flows)?;
        for (number, rnic) in numbers.into_iter().zip(rnics.iter().cycle()) {
            let queue_pair = connect(world, rnic, number, 0, self.mtu, TIMEOUT)?;
            let mut data = vec![0; MESSAGE_BYTES];
            random.fill_bytes(&mut data);
            let place = MEMORY.at(flows.len() * MESSAGE_BYTES);
            flows.push(Flow { queue_pair, place, data, completed: 0 });
        }
        Ok(Traffic { rnics, flows, unfinished: 0, mismatches: 0 })
    }

    /// The bottleneck's counters, and all drops anywhere.
    fn read_switch(&self, world: &mut World) -> (QueueCounters, u64) {
        let counters = world.network().counters();
        let (to_node, to_clients) = (counters.switch.to_node, counters.switch.to_clients);
        let queue = if self.bottleneck == Bottleneck::NodePort { to_node } else { to_clients };
        (queue, to_node.dropped + to_clients.dropped + counters.rx_overflows)
    }
}

struct Flow {
    queue_pair: RcQueuePair,
    place: Remote,
    data: Vec<u8>,
    completed: u64,
}

type MakeWork = fn(&Flow) -> Work;

impl Flow {
    fn write(&self) -> Work {
        Work::Write { to: self.place, data: self.data.clone(), immediate: None }
    }

    fn read(&self) -> Work {
        Work::Read { from: self.place, length: MESSAGE_BYTES as u32 }
    }
}

struct Traffic {
    rnics: Vec<Rnic>,
    flows: Vec<Flow>,
    unfinished: usize,
    mismatches: u64,
}

impl Traffic {
    fn post(&mut self, index: usize, work: MakeWork) -> Result<(), WorkloadError> {
        let flow = &self.flows[index];
        self.unfinished += 1;
        Ok(flow.queue_pair.post(index as u64, work(flow))?)
    }

    /// Posts `work` on each flow, and waits until nothing is unfinished.
    fn once_each(&mut self, world: &mut World, work: MakeWork) -> Result<(), WorkloadError> {
        (0..self.flows.len()).try_for_each(|flow| self.post(flow, work))?;
        while self.unfinished > 0 {
            world.run_for(POLL_INTERVAL)?;
            self.completions(world)?;
        }
        Ok(())
    }

    /// For `span`, follows each message that finishes with another.
    fn keep_up(
        &mut self,
        world: &mut World,
        work: MakeWork,
        span: Picos,
        history: &mut History,
    ) -> Result<(), WorkloadError> {
        let end = world.now() + span;
        while world.now() < end {
            world.run_for(POLL_INTERVAL.min(end - world.now()))?;
            for flow in self.completions(world)? {
                self.post(flow, work)?;
                history.bytes += MESSAGE_BYTES as u64;
            }
            history.sample_if_due(world.now());
        }
        Ok(())
    }

    /// Checks the messages that have finished, and names their flows.
    fn completions(&mut self, world: &mut World) -> Result<Vec<usize>, WorkloadError> {
        let mut flows = Vec::new();
        for rnic in &self.rnics {
            for (index, outcome) in take_finished(world, rnic)? {
                let flow = &mut self.flows[index as usize];
                if let Outcome::Data(data) = outcome {
                    self.mismatches += u64::from(data != flow.data);
                }
                flow.completed += 1;
                self.unfinished -= 1;
                flows.push(index as usize);
            }
        }
        Ok(flows)
    }
}

/// The completed bytes, at even intervals.
struct History {
    start: Picos,
    interval: Picos,
    bytes: u64,
    samples: Vec<Sample>,
}

impl History {
    fn new(start: Picos, span: Picos) -> Self {
        Self { start, interval: Picos(span.0 / SAMPLES), bytes: 0, samples: Vec::new() }
    }

    fn sample_if_due(&mut self, now: Picos) {
        let (time, count) = (now - self.start, self.samples.len() as u64 + 1);
        if count < SAMPLES && time >= self.interval * count {
            self.samples.push(Sample { time, bytes: self.bytes });
        }
    }

    fn finish(mut self, now: Picos) -> Vec<Sample> {
        self.samples.push(Sample { time: now - self.start, bytes: self.bytes });
        self.samples
    }
}
