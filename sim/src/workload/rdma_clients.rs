//! Clients with plain queue pairs to the node, which keep a number of messages in flight.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use dpu_host_driver::agent::QueuePair;
use dpu_host_driver::transport::{Mtu, RcPeer, TransportError};
use rand::Rng;

use crate::rnic::{
    Event, Outcome, RcQueuePair, RequesterConfig, Rnic, RnicConfig, Work, WorkError,
};
use crate::time::Picos;
use crate::world::{Stopwatch, World, WorldError};

/// A multiple of any node's number of queue pairs, so that their indices count from zero.
const FIRST_NODE_QPN: u32 = 0x10_0000;
/// How long one wait lasts. A requester's retries are finite, so the waiting needs no other limit.
const PATIENCE: Picos = Picos::from_nanos(100_000);

/// Why plain RDMA traffic stopped.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum RdmaError {
    /// The simulation failed.
    #[error(transparent)]
    World(#[from] WorldError),
    /// An RNIC refused a call.
    #[error(transparent)]
    Rnic(#[from] TransportError),
    /// A message failed.
    #[error("a message failed: {0}")]
    Message(WorkError),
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
    depth: u32,
}

impl Clients {
    /// Adds `count` RNICs, without queue pairs.
    pub fn new(world: &mut World, count: u32, depth: u32) -> Self {
        let config = RnicConfig { queue_depth: depth as usize, ..RnicConfig::default() };
        let rnics: Vec<_> = (0..count).map(|_| world.add_rnic(config)).collect();
        let senders = rnics.iter().map(|_| (Vec::new(), 0)).collect();
        Self { rnics, senders, depth }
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
        for (qpn, client) in
            (FIRST_NODE_QPN..FIRST_NODE_QPN + count).zip((0..self.rnics.len()).cycle())
        {
            let (host, mut queue_pair) =
                (self.rnics[client].host(), self.rnics[client].create_rc());
            let send_psn = random.random_range(0..1 << 24);
            let mut partner = QueuePair::new(qpn, host.ip, host.mac, queue_pair.number());
            (partner.recv_psn, partner.mtu) = (send_psn, mtu);
            world.with_agent(|agent| agent.open_queue_pair(&partner))?;
            queue_pair.connect(
                RcPeer { ip: world.address().ip, qpn, receive_psn: 0, send_psn, mtu },
                config,
            )?;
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
        for (client, (rnic, (queue_pairs, _))) in (0..).zip(self.rnics.iter().zip(&self.senders)) {
            let partners = (FIRST_NODE_QPN + client..).step_by(self.rnics.len());
            for (queue_pair, partner) in queue_pairs.iter().zip(partners) {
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
                let events: Vec<_> = std::iter::from_fn(|| rnic.poll()).map(|(_, it)| it).collect();
                events.iter().try_for_each(check)?;
                for event in events {
                    if let Event::Finished { id, result } = event {
                        traffic.finished(id, result.map_err(RdmaError::Message)?, world.now());
                        let start = posted_at.remove(&id).expect("a message ends once");
                        completed(world.now() - start);
                        with_room.push(client);
                    }
                }
            }
        }
    }
}

/// Finds the cause of a failure, which need not come before the work that it flushed.
fn check(event: &Event) -> Result<(), RdmaError> {
    match *event {
        Event::Finished { result: Ok(_) | Err(WorkError::Flushed), .. } => Ok(()),
        Event::Finished { result: Err(cause), .. } => Err(RdmaError::Message(cause)),
        _ => Err(RdmaError::UnexpectedRequest),
    }
}
