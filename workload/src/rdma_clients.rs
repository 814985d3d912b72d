//! Clients with plain queue pairs to the node, which keep a number of messages in flight.

use std::collections::HashMap;

use dpu_abi::sizes::Mtu;
use dpu_agent::QueuePair;
use dpu_client_core::transport::RcPeer;
use dpu_sim::rnic::{Event, Outcome, RcQueuePair, RequesterConfig, Rnic, RnicConfig, WorkError};
use dpu_sim::time::Picos;
use dpu_sim::{Stopwatch, World};
use rand::Rng;

use super::rdma_bench::{Model, RdmaBench};
use super::{WorkloadError, link_damage};

/// A multiple of any node's number of queue pairs, so that their indices count from zero.
const FIRST_NODE_QPN: u32 = 0x10_0000;
/// How long one wait lasts. A requester's retries are finite, so the waiting needs no other limit.
const PATIENCE: Picos = Picos::from_nanos(100_000);
/// That of perftest, which also allows seven retries.
const TIMEOUT: Picos = Picos::from_nanos(4096 << 14);

pub(super) struct Clients {
    rnics: Vec<Rnic>,
    /// For each RNIC, its queue pairs and how many messages it has posted.
    senders: Vec<(Vec<RcQueuePair>, usize)>,
    depth: u32,
}

impl Clients {
    /// Adds the RNICs, and deals out the queue pairs, each with a partner in the node and a random
    /// first PSN. The stopwatch knows them all.
    pub fn connect(
        world: &mut World,
        bench: &RdmaBench,
        depth: u32,
        random: &mut impl Rng,
    ) -> Result<(Self, Stopwatch), WorkloadError> {
        let config = RnicConfig { queue_depth: depth as usize, ..world.rnic_config() };
        let rnics: Vec<_> = (0..bench.clients).map(|_| world.add_rnic(config)).collect();
        let mut senders: Vec<_> = rnics.iter().map(|_| (Vec::new(), 0)).collect();
        let mut stopwatch = Stopwatch::default();
        let partners = spare_numbers(world, FIRST_NODE_QPN, bench.queue_pairs)?;
        for (partner, (client, rnic)) in partners.into_iter().zip(rnics.iter().enumerate().cycle())
        {
            let first_psn = random.random_range(0..1 << 24);
            let queue_pair = connect(world, rnic, partner, first_psn, bench.mtu, TIMEOUT)?;
            stopwatch.watch(partner, rnic.host().ip, queue_pair.number());
            senders[client].0.push(queue_pair);
        }
        world.settle()?;
        Ok((Self { rnics, senders, depth }, stopwatch))
    }

    /// Runs `messages` of the model's to their end, and tells `ended` the time and the latency of each.
    /// A client posts the next whenever one of its own ends, on its queue pairs in turn.
    pub fn run(
        &mut self,
        world: &mut World,
        messages: u64,
        model: &mut Model,
        mut ended: impl FnMut(Picos, Picos),
    ) -> Result<(), WorkloadError> {
        let clients = 0..self.rnics.len();
        let mut with_room: Vec<_> = (0..self.depth).flat_map(|_| clients.clone()).collect();
        let (mut unposted, mut posted_at) = (0..messages, HashMap::new());
        loop {
            for (client, message) in with_room.drain(..).zip(&mut unposted) {
                let (queue_pairs, turn) = &mut self.senders[client];
                queue_pairs[*turn % queue_pairs.len()].post(message, model.work(message))?;
                *turn += 1;
                posted_at.insert(message, world.now());
            }
            if posted_at.is_empty() {
                return Ok(());
            }
            let limit = world.now() + PATIENCE;
            world.run_until(|it| it.now() >= limit || self.rnics.iter().any(Rnic::has_event))?;
            for (client, rnic) in self.rnics.iter().enumerate() {
                for (message, outcome) in take_finished(world, rnic)? {
                    model.finished(message, outcome);
                    let start = posted_at.remove(&message).expect("a message ends once");
                    ended(world.now(), world.now() - start);
                    with_room.push(client);
                }
            }
        }
    }
}

/// `count` numbers for queue pairs in the node, from `first` up, which leave the set-up's alone.
pub(super) fn spare_numbers(
    world: &World,
    first: u32,
    count: u32,
) -> Result<Vec<u32>, WorkloadError> {
    let spare = world.spare_qp_numbers(first);
    let enough = spare.get(..count as usize).map(<[u32]>::to_vec);
    enough.ok_or(WorkloadError::QueuePairs { wanted: count, spare: spare.len() })
}

/// Makes a queue pair on `rnic`, and its partner in the node, which has the number `qpn`.
pub(super) fn connect(
    world: &mut World,
    rnic: &Rnic,
    qpn: u32,
    send_psn: u32,
    mtu: Mtu,
    timeout: Picos,
) -> Result<RcQueuePair, WorkloadError> {
    let (host, mut queue_pair) = (rnic.host(), rnic.create_rc());
    let mut partner = QueuePair::new(qpn, host.ip, host.mac, queue_pair.number());
    (partner.recv_psn, partner.mtu) = (send_psn, mtu);
    world.with_agent(|agent| agent.open_queue_pair(&partner))?;
    let ip = world.with_agent(|agent| Ok(agent.ip_seen_by(host.ip)))?;
    let config = RequesterConfig { timeout, ..RequesterConfig::default() };
    queue_pair.connect(RcPeer { ip, qpn, receive_psn: 0, send_psn, mtu }, config)?;
    Ok(queue_pair)
}

/// The messages that have ended on `rnic`, unless one has failed.
pub(super) fn take_finished(
    world: &mut World,
    rnic: &Rnic,
) -> Result<Vec<(u64, Outcome)>, WorkloadError> {
    let (mut finished, mut failures) = (Vec::new(), Vec::new());
    while let Some((_, event)) = rnic.poll() {
        match event {
            Event::Finished { id, result: Ok(outcome) } => finished.push((id, outcome)),
            Event::Finished { result: Err(cause), .. } => failures.push(cause),
            _ => return Err(WorkloadError::UnexpectedRequest),
        }
    }
    // The cause of a failure need not come before the work that it flushed.
    let cause = failures.into_iter().min_by_key(|&cause| cause == WorkError::Flushed);
    let Some(cause) = cause else { return Ok(finished) };
    Err(WorkloadError::Message { cause, damage: link_damage(world) })
}
