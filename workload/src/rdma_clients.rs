//! Clients with plain queue pairs to the node, which keep a number of messages in flight.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use dpu_abi::sizes::Mtu;
use dpu_agent::QueuePair;
use dpu_client_core::transport::{RcPeer, TransportError};
use dpu_sim::rnic::{
    Event, Outcome, RcQueuePair, RequesterConfig, Rnic, RnicConfig, Work, WorkError,
};
use dpu_sim::time::Picos;
use dpu_sim::{Stopwatch, World, WorldError};
use rand::Rng;

use super::link_damage;

/// A multiple of any node's number of queue pairs, so that their indices count from zero.
const FIRST_NODE_QPN: u32 = 0x10_0000;
/// How long one wait lasts. A requester's retries are finite, so the waiting needs no other limit.
const PATIENCE: Picos = Picos::from_nanos(100_000);

/// Why plain RDMA traffic stopped.
#[derive(Debug, thiserror::Error)]
pub enum RdmaError {
    /// The simulation failed.
    #[error(transparent)]
    World(#[from] WorldError),
    /// An RNIC refused a call.
    #[error(transparent)]
    Rnic(#[from] TransportError),
    /// The node has too few queue pairs, beside those of its set-up.
    #[error("{wanted} queue pairs are needed, and the node has {spare} to spare")]
    QueuePairs { wanted: u32, spare: usize },
    /// A message failed, after the link had lost or corrupted `damaged` of `sent` frames.
    #[error("a message failed: {cause}{}", link_damage(*.damaged, *.sent))]
    Message { cause: WorkError, damaged: u64, sent: u64 },
    /// The node made a request, though it was given no work.
    #[error("the node sent a client an unexpected request")]
    UnexpectedRequest,
}

/// Makes up messages, and takes their outcomes. Messages are numbered from zero as they are posted.
pub(super) trait Traffic {
    fn work(&mut self, message: u64) -> Work;
    fn finished(&mut self, message: u64, outcome: Outcome, now: Picos);
}

pub(super) struct Clients {
    rnics: Vec<Rnic>,
    /// For each RNIC, its queue pairs and how many messages it has posted.
    senders: Vec<(Vec<RcQueuePair>, usize)>,
    /// The numbers of their partners in the node, as they were dealt out.
    partners: Vec<u32>,
    depth: u32,
}

impl Clients {
    /// Adds `count` RNICs, without queue pairs.
    pub fn new(world: &mut World, count: u32, depth: u32) -> Self {
        let config = RnicConfig { queue_depth: depth as usize, ..RnicConfig::default() };
        let rnics: Vec<_> = (0..count).map(|_| world.add_rnic(config)).collect();
        let senders = rnics.iter().map(|_| (Vec::new(), 0)).collect();
        Self { rnics, senders, partners: Vec::new(), depth }
    }

    /// Deals out `count` queue pairs, each with a partner in the node and a random first PSN.
    pub fn connect(
        &mut self,
        world: &mut World,
        count: u32,
        mtu: Mtu,
        config: RequesterConfig,
        random: &mut impl Rng,
    ) -> Result<(), RdmaError> {
        self.partners = spare_numbers(world, FIRST_NODE_QPN, count)?;
        for (&partner, client) in self.partners.iter().zip((0..self.rnics.len()).cycle()) {
            let first_psn = random.random_range(0..1 << 24);
            let queue_pair = connect(world, &self.rnics[client], partner, first_psn, mtu, config)?;
            self.senders[client].0.push(queue_pair);
        }
        Ok(world.settle()?)
    }

    /// Runs `messages` of `traffic` to their end, and times them.
    pub fn run_timed(
        &mut self,
        world: &mut World,
        messages: u64,
        traffic: &mut impl Traffic,
    ) -> Result<Stopwatch, RdmaError> {
        let mut stopwatch = Stopwatch::default();
        for (client, (rnic, (queue_pairs, _))) in self.rnics.iter().zip(&self.senders).enumerate() {
            let partners = self.partners[client..].iter().step_by(self.rnics.len());
            for (queue_pair, &partner) in queue_pairs.iter().zip(partners) {
                stopwatch.watch(partner, rnic.host().ip, queue_pair.number());
            }
        }
        let stopwatch = Rc::new(RefCell::new(stopwatch));
        let tapped = Rc::downgrade(&stopwatch);
        world.network().add_tap(move |direction, time, frame| {
            if let Some(stopwatch) = tapped.upgrade() {
                stopwatch.borrow_mut().see(direction, time, frame);
            }
        });
        self.run_with(world, messages, traffic, |latency| {
            stopwatch.borrow_mut().completed(latency)
        })?;
        Ok(stopwatch.take())
    }

    /// Runs `messages` of `traffic` to their end.
    pub fn run(
        &mut self,
        world: &mut World,
        messages: u64,
        traffic: &mut impl Traffic,
    ) -> Result<(), RdmaError> {
        self.run_with(world, messages, traffic, |_| ())
    }

    /// A client posts the next message whenever one of its own ends, on its queue pairs in turn.
    fn run_with(
        &mut self,
        world: &mut World,
        messages: u64,
        traffic: &mut impl Traffic,
        mut completed: impl FnMut(Picos),
    ) -> Result<(), RdmaError> {
        let clients = 0..self.rnics.len();
        let mut with_room: Vec<_> = (0..self.depth).flat_map(|_| clients.clone()).collect();
        let (mut unposted, mut posted_at) = (0..messages, HashMap::new());
        loop {
            for (client, message) in with_room.drain(..).zip(&mut unposted) {
                let (queue_pairs, turn) = &mut self.senders[client];
                queue_pairs[*turn % queue_pairs.len()].post(message, traffic.work(message))?;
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
                    traffic.finished(message, outcome, world.now());
                    let start = posted_at.remove(&message).expect("a message ends once");
                    completed(world.now() - start);
                    with_room.push(client);
                }
            }
        }
    }
}

/// `count` numbers for queue pairs in the node, from `first` up, which leave the set-up's alone.
pub(super) fn spare_numbers(world: &World, first: u32, count: u32) -> Result<Vec<u32>, RdmaError> {
    let spare = world.spare_qp_numbers(first);
    let enough = spare.get(..count as usize).map(<[u32]>::to_vec);
    enough.ok_or(RdmaError::QueuePairs { wanted: count, spare: spare.len() })
}

/// Makes a queue pair on `rnic`, and its partner in the node, which has the number `qpn`.
pub(super) fn connect(
    world: &mut World,
    rnic: &Rnic,
    qpn: u32,
    send_psn: u32,
    mtu: Mtu,
    config: RequesterConfig,
) -> Result<RcQueuePair, RdmaError> {
    let (host, mut queue_pair) = (rnic.host(), rnic.create_rc());
    let mut partner = QueuePair::new(qpn, host.ip, host.mac, queue_pair.number());
    (partner.recv_psn, partner.mtu) = (send_psn, mtu);
    world.with_agent(|agent| agent.open_queue_pair(&partner))?;
    let ip = world.with_agent(|agent| Ok(agent.ip_seen_by(host.ip)))?;
    queue_pair.connect(RcPeer { ip, qpn, receive_psn: 0, send_psn, mtu }, config)?;
    Ok(queue_pair)
}

/// The messages that have ended on `rnic`, unless one has failed.
pub(super) fn take_finished(
    world: &mut World,
    rnic: &Rnic,
) -> Result<Vec<(u64, Outcome)>, RdmaError> {
    let (mut finished, mut failures) = (Vec::new(), Vec::new());
    while let Some((_, event)) = rnic.poll() {
        match event {
            Event::Finished { id, result: Ok(outcome) } => finished.push((id, outcome)),
            Event::Finished { result: Err(cause), .. } => failures.push(cause),
            _ => return Err(RdmaError::UnexpectedRequest),
        }
    }
    // The cause of a failure need not come before the work that it flushed.
    let cause = failures.into_iter().min_by_key(|&cause| cause == WorkError::Flushed);
    let Some(cause) = cause else { return Ok(finished) };
    let counters = world.network().counters();
    let links = [counters.to_node, counters.from_node];
    let damaged = links.iter().map(|link| link.lost + link.corrupted).sum();
    Err(RdmaError::Message { cause, damaged, sent: links.iter().map(|link| link.sent).sum() })
}
