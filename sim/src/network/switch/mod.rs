//! A store-and-forward switch, with a port for each client and one for the node's link.
//!
//! Each port has an output queue of its own. The clients' cables add no delay.

pub(super) mod ecn;
mod queue;

use std::collections::BTreeMap;

use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

pub use queue::QueueCounters;

use super::clients::Clients;
use super::{LinkError, wire_bytes};
use crate::time::Picos;
use queue::Queue;

/// Keeps the marks apart from the link's faults, which have the same seed.
const RANDOM_STREAM: u64 = 2;

/// The switch's ports and queues.
///
/// An ECN-capable packet may be marked as it leaves a queue. The chance grows with the bytes that
/// wait behind it, from 0 at `mark_from` to `mark_chance` at `mark_all_from`, and beyond that is 1.
#[derive(Clone, Copy, Debug)]
pub struct SwitchConfig {
    /// The speed of every client's port, from 1 to 100 Gb/s; 100 by default, like the node's.
    pub client_gbps: u32,
    /// The bytes that each output queue holds; 512 KiB by default. What does not fit is dropped.
    pub queue_bytes: usize,
    /// DCQCN's Kmin; 40 KiB by default.
    pub mark_from: usize,
    /// DCQCN's Kmax; 400 KiB by default.
    pub mark_all_from: usize,
    /// DCQCN's Pmax; 0.2 by default.
    pub mark_chance: f64,
}

impl Default for SwitchConfig {
    fn default() -> Self {
        Self {
            client_gbps: 100,
            queue_bytes: 512 << 10,
            mark_from: 40 << 10,
            mark_all_from: 400 << 10,
            mark_chance: 0.2,
        }
    }
}

impl SwitchConfig {
    pub(super) fn check(&self) -> Result<(), LinkError> {
        let rules = [
            ((1..=100).contains(&self.client_gbps), "client ports must run at 1 to 100 Gb/s"),
            (self.queue_bytes >= 8192, "queues must hold at least 8,192 bytes"),
            (self.mark_from <= self.mark_all_from, "`mark_from` must be at most `mark_all_from`"),
            ((0.0..=1.0).contains(&self.mark_chance), "marking chance must be from 0 to 1"),
        ];
        let broken = rules.into_iter().find(|&(holds, _)| !holds);
        broken.map_or(Ok(()), |(_, rule)| Err(LinkError::Switch(rule)))
    }
}

/// What happened in the switch's output queues.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SwitchCounters {
    /// The queue of the node's port.
    pub to_node: QueueCounters,
    /// The queues of all the clients' ports.
    pub to_clients: QueueCounters,
}

pub(super) struct Switch {
    config: SwitchConfig,
    rng: ChaCha8Rng,
    pub counters: SwitchCounters,
    to_node: Queue,
    /// By client, as far as any has been used.
    ports: Vec<Port>,
    /// The frames on the clients' cables, by when they have crossed and then by when they set out.
    crossing: BTreeMap<(Picos, u64), Crossing>,
    launched: u64,
}

#[derive(Default)]
struct Port {
    queue: Queue,
    is_sending: bool,
    is_receiving: bool,
}

struct Crossing {
    client: usize,
    is_from_client: bool,
    frame: Vec<u8>,
}

impl Switch {
    pub fn new(config: SwitchConfig, seed: u64) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        rng.set_stream(RANDOM_STREAM);
        Self {
            config,
            rng,
            counters: SwitchCounters::default(),
            to_node: Queue::default(),
            ports: Vec::new(),
            crossing: BTreeMap::new(),
            launched: 0,
        }
    }

    /// When it must next [`act`](Self::act). A time in the past means at once.
    pub fn next_event(&self, clients: &Clients) -> Picos {
        if clients.want_wire() {
            return Picos::ZERO;
        }
        self.crossing.first_key_value().map_or(Picos::NEVER, |(&(end, _), _)| end)
    }

    /// Lets one client start a frame, or else one frame finish crossing.
    pub fn act(&mut self, now: Picos, clients: &mut Clients) {
        if let Some(client) = clients.next_in_line() {
            // A client whose cable is busy gets back in line when its frame has crossed.
            if !self.port(client).is_receiving
                && let Some(frame) = clients.transmit(client)
            {
                self.port(client).is_receiving = true;
                self.launch(now, Crossing { client, is_from_client: true, frame });
            }
        } else if let Some((_, Crossing { client, is_from_client, frame })) =
            self.crossing.pop_first()
        {
            if is_from_client {
                self.port(client).is_receiving = false;
                self.to_node.push(frame, &self.config, &mut self.counters.to_node);
                clients.visit(client);
            } else {
                self.send_next(client, now);
                clients.deliver(client, &frame);
            }
        }
    }

    pub fn has_frame_for_node(&self) -> bool {
        !self.to_node.is_empty()
    }

    pub fn take_frame_for_node(&mut self) -> Option<Vec<u8>> {
        self.to_node.pop(&self.config, &mut self.rng, &mut self.counters.to_node)
    }

    /// Queues a frame that has arrived from the node.
    pub fn forward_to(&mut self, client: usize, now: Picos, frame: Vec<u8>) {
        let was_idle = !self.port(client).is_sending;
        self.ports[client].queue.push(frame, &self.config, &mut self.counters.to_clients);
        if was_idle {
            self.send_next(client, now);
        }
    }

    fn send_next(&mut self, client: usize, now: Picos) {
        let port = &mut self.ports[client];
        let frame = port.queue.pop(&self.config, &mut self.rng, &mut self.counters.to_clients);
        port.is_sending = frame.is_some();
        if let Some(frame) = frame {
            self.launch(now, Crossing { client, is_from_client: false, frame });
        }
    }

    fn launch(&mut self, now: Picos, crossing: Crossing) {
        let bits = 8 * wire_bytes(crossing.frame.len());
        let duration = Picos((1000 * bits).div_ceil(self.config.client_gbps.into()));
        self.crossing.insert((now + duration, self.launched), crossing);
        self.launched += 1;
    }

    fn port(&mut self, client: usize) -> &mut Port {
        if self.ports.len() <= client {
            self.ports.resize_with(client + 1, Port::default);
        }
        &mut self.ports[client]
    }
}
