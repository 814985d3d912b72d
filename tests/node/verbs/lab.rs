//! An RNIC with queue pairs to the node, and a model that predicts every outcome.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;

use dpu_abi::counters::Counter;
use dpu_abi::raap::RemoteBuffer;
use dpu_abi::registers::QpState;
use dpu_abi::sizes::Mtu;
use dpu_agent::{Agent, AgentError, Binding, QueuePair, Region};
use dpu_client_core::transport::RcPeer;
use dpu_sim::network::NODE;
use dpu_sim::rnic::{
    Arrival, Event, Outcome, RcQueuePair, Remote, RequesterConfig, Rnic, RnicConfig, Work,
};
use dpu_sim::time::Picos;
use dpu_sim::{Bench, Report, WorldError, WorldOptions};
use rand::{Rng, RngCore};

use crate::scene::{KIB, Scene};

/// The start of the lab's region, which is the lowest in the SRAM and of domain 0.
pub const REGION: Remote = Remote { address: 0x7f12_ffff_0000, rkey: 0x5eed };
pub const REGION_BYTES: usize = 256 * KIB;
/// The longest message that the echo accelerator takes, and how many queue pairs it serves.
pub const ECHO_BYTES: usize = 8 * KIB;
pub const ECHO_LANES: usize = 8;
/// The part of a peer's memory that the echo accelerator copies within.
pub const PEER_BYTES: usize = 32 * KIB;
/// Clients' connections take the indices from zero on, and fixed queue pairs those from this one's.
const FIRST_NUMBER: u32 = 0x200;
pub const PSNS: u32 = 1 << 24;

/// The number of a queue pair in the node.
pub type Qp = u32;

struct Peer {
    queue_pair: RcQueuePair,
    settings: QueuePair,
    buffer: Remote,
    /// What its buffer will hold, and the completions that it is yet to get.
    contents: Vec<u8>,
    outcomes: VecDeque<Outcome>,
    arrivals: VecDeque<Arrival>,
}

pub struct Lab {
    pub scene: Scene,
    pub rnic: Rnic,
    /// A plain queue pair, which no test harms.
    pub neighbour: Qp,
    /// What the region will hold once all work is done.
    pub memory: Vec<u8>,
    /// While this is set, the echoes of new messages find no receive.
    pub withholds_receives: bool,
    peers: BTreeMap<Qp, Peer>,
    next_number: Qp,
}

impl Lab {
    /// A lab on a short link, since its tests mostly wait for round trips.
    pub fn new() -> Self {
        Self::with(|options| options.link.delay = Picos::from_nanos(100))
    }

    /// A lab whose region is full of random bytes.
    pub fn with(change: impl FnOnce(&mut WorldOptions)) -> Self {
        let mut scene = Scene::with(change);
        let rnic = scene.world.network().add_client(RnicConfig::default());
        let mut lab = Self {
            scene,
            rnic,
            neighbour: 0,
            memory: vec![0; REGION_BYTES],
            withholds_receives: false,
            peers: BTreeMap::new(),
            next_number: FIRST_NUMBER,
        };
        lab.agent(|it| it.add_region(&Region::new(REGION.rkey, REGION.address, REGION_BYTES as _)));
        lab.neighbour = lab.open(4096);
        lab.write(lab.neighbour, 0..REGION_BYTES, None);
        lab.complete();
        lab
    }

    pub fn agent<R>(&mut self, act: impl FnOnce(&mut Agent<Bench>) -> Result<R, AgentError>) -> R {
        self.scene.world.with_agent(act).unwrap()
    }

    pub fn count(&mut self, counter: Counter) -> u64 {
        self.agent(|agent| agent.counter(counter))
    }

    pub fn state(&mut self, qp: Qp) -> QpState {
        self.agent(|agent| agent.queue_pair_status(qp)).state
    }

    pub fn wait(&mut self, nanos: u64) {
        self.scene.world.run_for(Picos::from_nanos(nanos)).unwrap();
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.scene.random.random_range(0..limit)
    }

    pub fn bytes(&mut self, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        self.scene.random.fill_bytes(&mut bytes);
        bytes
    }

    pub fn new_number(&mut self) -> Qp {
        self.next_number += 1;
        self.next_number - 1
    }

    /// Opens a queue pair that is bound to no accelerator.
    pub fn open(&mut self, mtu: usize) -> Qp {
        let qp = self.new_number();
        self.open_as(qp, mtu, |settings| settings.binding = None)
    }

    pub fn open_echo(&mut self, mtu: usize) -> Qp {
        let qp = self.new_number();
        self.open_as(qp, mtu, |_| ())
    }

    /// Opens a queue pair that is bound to the echo accelerator, unless `change` says otherwise.
    /// Both its PSNs start shortly before the wrap.
    pub fn open_as(&mut self, qp: Qp, mtu: usize, change: impl FnOnce(&mut QueuePair)) -> Qp {
        let (host, mut queue_pair) = (self.rnic.host(), self.rnic.create_rc());
        let contents = self.bytes(PEER_BYTES);
        let buffer = queue_pair.share(contents.clone());
        let mut settings = QueuePair::new(qp, host.ip, host.mac, queue_pair.number());
        [settings.recv_psn, settings.send_psn] = [(); 2].map(|()| PSNS - 1 - self.below(12) as u32);
        (settings.mtu, settings.binding) = (Mtu::from_size(mtu).unwrap(), Some(echo(buffer)));
        change(&mut settings);
        self.agent(|agent| agent.open_queue_pair(&settings));

        let QueuePair { recv_psn: send_psn, send_psn: receive_psn, mtu, .. } = settings;
        let config = RequesterConfig { retries: 31, ..Default::default() };
        let node = RcPeer { ip: NODE.ip, qpn: qp, receive_psn, send_psn, mtu };
        queue_pair.connect(node, config).unwrap();
        let (outcomes, arrivals) = Default::default();
        self.peers.insert(qp, Peer { queue_pair, settings, buffer, contents, outcomes, arrivals });
        qp
    }

    /// Destroys both ends, whatever they are doing.
    pub fn close(&mut self, qp: Qp) {
        self.agent(|agent| agent.close_queue_pair(qp));
        self.peers.remove(&qp);
    }

    /// Posts work that the model does not see.
    pub fn expect(&mut self, qp: Qp, work: Work, outcome: Outcome) {
        let peer = self.peers.get_mut(&qp).unwrap();
        peer.queue_pair.post(0, work).unwrap();
        peer.outcomes.push_back(outcome);
    }

    /// Writes random bytes.
    pub fn write(&mut self, qp: Qp, range: Range<usize>, immediate: Option<u32>) {
        let (to, data) = (REGION.at(range.start), self.bytes(range.len()));
        self.memory[range].copy_from_slice(&data);
        self.expect(qp, Work::Write { to, data, immediate }, Outcome::Done);
    }

    /// A READ may see later WRITEs, so its bytes must be left alone until it is complete.
    pub fn read(&mut self, qp: Qp, range: Range<usize>) {
        let work = Work::Read { from: REGION.at(range.start), length: range.len() as u32 };
        self.expect(qp, work, Outcome::Data(self.memory[range].to_vec()));
    }

    /// A fetch-and-add, a swap that succeeds or one that fails.
    pub fn atomic(&mut self, qp: Qp, offset: usize) {
        let (at, operand) = (REGION.at(offset), self.scene.random.random());
        let old = u64::from_le_bytes(*self.memory[offset..].first_chunk().unwrap());
        let (work, new) = match self.below(4) {
            0 => (Work::CompareSwap { at, compare: old, swap: operand }, operand),
            1 => (Work::CompareSwap { at, compare: old ^ 1 << self.below(64), swap: operand }, old),
            _ => (Work::FetchAdd { at, add: operand }, old.wrapping_add(operand)),
        };
        self.memory[offset..offset + 8].copy_from_slice(&new.to_le_bytes());
        self.expect(qp, work, Outcome::Original(old));
    }

    /// Sends random bytes, which a bound queue pair must send back.
    pub fn send(&mut self, qp: Qp, length: usize, immediate: Option<u32>) {
        let data = self.bytes(length);
        self.expect(qp, Work::Send { data: data.clone(), immediate }, Outcome::Done);
        if self.is_bound(qp) {
            self.await_arrival(qp, Arrival::Send { data, immediate });
        }
    }

    /// Makes the echo accelerator READ the start of the peer's buffer, and WRITE it just behind.
    pub fn copy(&mut self, qp: Qp, length: usize) {
        let immediate = length as u32;
        self.write(qp, 0..0, Some(immediate));
        let peer = self.peers.get_mut(&qp).unwrap();
        peer.contents.copy_within(..length, length);
        // The node's WRITEs are of one packet each, and only the last has the immediate.
        let length =
            immediate.checked_sub(1).map_or(0, |it| it % peer.settings.mtu.bytes() as u32 + 1);
        self.await_arrival(qp, Arrival::Write { length, immediate });
    }

    fn await_arrival(&mut self, qp: Qp, arrival: Arrival) {
        self.peers.get_mut(&qp).unwrap().arrivals.push_back(arrival);
        if !self.withholds_receives {
            self.post_receive(qp);
        }
    }

    pub fn post_receive(&mut self, qp: Qp) {
        self.peers[&qp].queue_pair.post_receive(ECHO_BYTES).unwrap();
    }

    fn is_bound(&self, qp: Qp) -> bool {
        self.peers[&qp].settings.binding.is_some()
    }

    /// Posts any operation. It reads only the first half of `area`, and changes only the second.
    pub fn post_any(&mut self, qp: Qp, area: Range<usize>) {
        let (half, is_bound) = (area.len() / 2, self.is_bound(qp));
        let longest = half.min(ECHO_BYTES) >> self.below(6);
        let length = self.below(longest);
        let constant = area.start + self.below(half - length);
        let changing = constant + half;
        let immediate = self.scene.random.random_bool(0.5).then(|| self.scene.random.random());
        match self.below(5) {
            0 => self.read(qp, constant..constant + length),
            1 => self.atomic(qp, changing / 8 * 8),
            2 => self.send(qp, length, immediate),
            3 if is_bound => self.copy(qp, length),
            _ => self.write(qp, changing..changing + length, immediate.filter(|_| !is_bound)),
        }
    }

    /// Posts one operation of each kind, within 1 KiB from `start`. At an MTU of 256, all but the
    /// atomic take two packets.
    pub fn post_each(&mut self, qp: Qp, start: usize) {
        self.write(qp, start + 3..start + 303, None);
        self.read(qp, start..start + 310);
        self.atomic(qp, start + 512);
        self.send(qp, 270, Some(7));
        if self.is_bound(qp) {
            self.copy(qp, 290);
        }
    }

    /// Runs until all work has had its right outcome, in order.
    pub fn complete(&mut self) {
        while self.peers.values().any(|it| it.outcomes.len() + it.arrivals.len() > 0) {
            self.scene.world.run_until(|_| self.rnic.has_event()).unwrap();
            self.check_events();
        }
        for (qp, peer) in &self.peers {
            let is_right = peer.queue_pair.shared(peer.buffer).unwrap() == peer.contents;
            assert!(is_right, "the buffer of {qp:#x}'s peer is wrong");
        }
    }

    fn check_events(&mut self) {
        while let Some((number, event)) = self.rnic.poll() {
            let owner = self.peers.iter_mut().find(|(_, it)| it.settings.peer_qp == number);
            let Some((qp, peer)) = owner else { continue };
            let is_right = match &event {
                Event::Finished { result: Ok(it), .. } => {
                    peer.outcomes.pop_front().as_ref() == Some(it)
                }
                Event::Received(it) => peer.arrivals.pop_front().as_ref() == Some(it),
                _ => false,
            };
            assert!(is_right, "{qp:#x} did not expect {:.200}", format!("{event:?}"));
        }
    }

    /// Completes everything, compares all of the region with the model, and audits the world.
    pub fn finish(self) -> Report {
        self.audit().unwrap()
    }

    pub fn audit(mut self) -> Result<Report, WorldError> {
        self.check_region();
        self.scene.complete_all();
        self.scene.world.settle().unwrap();
        self.check_events();
        self.scene.world.finish()
    }

    fn check_region(&mut self) {
        self.complete();
        self.read(self.neighbour, 0..REGION_BYTES);
        self.complete();
    }
}

/// A binding to the echo accelerator, for a peer with this buffer.
pub fn echo(Remote { address, rkey }: Remote) -> Binding {
    let peer_buffer = RemoteBuffer { address, rkey, length: PEER_BYTES as u32 };
    Binding { accelerator: "echo".into(), peer_buffer }
}
