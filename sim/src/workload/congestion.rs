//! Several flows into one bottleneck of the switch.

use dpu_host_driver::agent::{QueuePair, Region};
use dpu_host_driver::transport::{Mtu, RcPeer};
use rand::{RngCore, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::RdmaError;
use crate::network::QueueCounters;
use crate::rnic::{
    Event, MAX_READS, Outcome, RcQueuePair, Remote, RequesterConfig, Rnic, RnicConfig, Work,
};
use crate::time::Picos;
use crate::world::World;

/// Short, so that a slow flow's rate can be told from its completions.
const MESSAGE_BYTES: usize = 16 << 10;
/// Eight flows then offer four times what a queue of the switch holds by default.
const DEPTH: u8 = MAX_READS;
const FIRST_QP: u32 = 0x100;
const MEMORY: Remote = Remote { address: 0, rkey: 0xc0de };
/// Longer than a full queue takes to drain at 10 Gb/s.
const TIMEOUT: Picos = Picos::from_nanos(500_000);
const POLL_INTERVAL: Picos = Picos::from_nanos(1000);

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
#[non_exhaustive]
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
}

impl CongestionOutcome {
    /// Jain's index: 1 if all flows are equally fast, and 1/n if one of n has everything.
    pub fn fairness(&self) -> f64 {
        crate::jain_index(&self.flow_gbps)
    }
}

impl CongestionBench {
    /// Sets the node up and runs the flows, in a world that has a switch.
    pub fn run(&self, world: &mut World) -> Result<CongestionOutcome, RdmaError> {
        let mut traffic = self.connect(world)?;
        let (write, read): (MakeWork, MakeWork) = (Flow::write, Flow::read);
        let load = if self.bottleneck == Bottleneck::NodePort { write } else { read };
        traffic.once_each(world, write)?;

        for _ in 0..DEPTH {
            (0..traffic.flows.len()).try_for_each(|flow| traffic.post(flow, load))?;
        }
        traffic.keep_up(world, load, self.settling)?;
        let (before, drops_while_settling) = self.read_switch(world);
        traffic.flows.iter_mut().for_each(|flow| flow.completed = 0);
        traffic.keep_up(world, load, self.window)?;
        let (after, drops) = self.read_switch(world);
        let gbps = |bytes: u64| 8000.0 * bytes as f64 / self.window.0.max(1) as f64;
        let flow_gbps = traffic.flows.iter().map(|it| gbps(it.completed * MESSAGE_BYTES as u64));
        let flow_gbps = flow_gbps.collect();

        traffic.once_each(world, read)?;
        Ok(CongestionOutcome {
            wire_gbps: gbps(after.wire_bytes - before.wire_bytes),
            flow_gbps,
            drops: drops - drops_while_settling,
            drops_while_settling,
            marks: after.marked - before.marked,
            mismatches: traffic.mismatches,
        })
    }

    fn connect(&self, world: &mut World) -> Result<Traffic, RdmaError> {
        let clients = if self.bottleneck == Bottleneck::NodePort { self.flows } else { 1 };
        let rnics: Vec<_> = (0..clients).map(|_| world.add_rnic(RnicConfig::default())).collect();
        let length = self.flows.saturating_mul(MESSAGE_BYTES as u32);
        let region = Region::new(MEMORY.rkey, MEMORY.address, length);
        world.with_agent(|agent| agent.add_region(&region))?;

        let (mut flows, mut random) = (Vec::new(), ChaCha8Rng::seed_from_u64(self.seed));
        for (number, rnic) in (FIRST_QP..FIRST_QP + self.flows).zip(rnics.iter().cycle()) {
            let (mut queue_pair, host) = (rnic.create_rc(), rnic.host());
            let mut on_node = QueuePair::new(number, host.ip, host.mac, queue_pair.number());
            on_node.mtu = self.mtu;
            world.with_agent(|agent| agent.open_queue_pair(&on_node))?;
            let config = RequesterConfig { timeout: TIMEOUT, ..RequesterConfig::default() };
            let ip = world.address().ip;
            let node = RcPeer { ip, qpn: number, receive_psn: 0, send_psn: 0, mtu: self.mtu };
            queue_pair.connect(node, config)?;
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
    fn post(&mut self, index: usize, work: MakeWork) -> Result<(), RdmaError> {
        let flow = &self.flows[index];
        self.unfinished += 1;
        Ok(flow.queue_pair.post(index as u64, work(flow))?)
    }

    /// Posts `work` on each flow, and waits until nothing is unfinished.
    fn once_each(&mut self, world: &mut World, work: MakeWork) -> Result<(), RdmaError> {
        (0..self.flows.len()).try_for_each(|flow| self.post(flow, work))?;
        while self.unfinished > 0 {
            world.run_for(POLL_INTERVAL)?;
            while self.next_completion()?.is_some() {}
        }
        Ok(())
    }

    /// For `span`, follows each message that finishes with another.
    fn keep_up(&mut self, world: &mut World, work: MakeWork, span: Picos) -> Result<(), RdmaError> {
        let end = world.now() + span;
        while world.now() < end {
            world.run_for(POLL_INTERVAL.min(end - world.now()))?;
            while let Some(flow) = self.next_completion()? {
                self.post(flow, work)?;
            }
        }
        Ok(())
    }

    /// Checks a finished message, and names its flow.
    fn next_completion(&mut self) -> Result<Option<usize>, RdmaError> {
        let Some((_, event)) = self.rnics.iter().find_map(Rnic::poll) else { return Ok(None) };
        let Event::Finished { id, result } = event else {
            return Err(RdmaError::UnexpectedRequest);
        };
        let flow = &mut self.flows[id as usize];
        if let Outcome::Data(data) = result.map_err(RdmaError::Message)? {
            self.mismatches += u64::from(data != flow.data);
        }
        flow.completed += 1;
        self.unfinished -= 1;
        Ok(Some(id as usize))
    }
}
