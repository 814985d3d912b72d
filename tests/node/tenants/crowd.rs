//! Clients that keep the node busy, and a meter on the link.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::time::Duration;

use aes::cipher::{KeyIvInit, StreamCipher};
use dpu_aes_host::abi::Mode;
use dpu_aes_host::client::load_key;
use dpu_client_core::Ack;
use dpu_sim::network::{Direction, Fate, client_host};
use dpu_sim::time::Picos;
use dpu_sim::wire::Mac;
use dpu_sim::{ClientId, ConnectOptions, Report, World};

use super::{disconnect, packet_of, reclaim_all, uniform};
use crate::scene::{Scene, gigabits};

/// Each of its clients keeps requests of one size in flight. All results are checked.
pub struct Crowd {
    pub world: World,
    loads: BTreeMap<ClientId, Load>,
    /// What every request of a client comes to, once one has.
    results: BTreeMap<ClientId, Vec<u8>>,
    dead: Rc<RefCell<BTreeSet<Mac>>>,
    traffic: Rc<RefCell<BTreeMap<Mac, Traffic>>>,
    /// The latency of each request that has finished since the latest [`Crowd::measure`] began.
    latencies: BTreeMap<ClientId, Vec<Picos>>,
}

#[derive(Clone, Copy, Debug)]
pub struct Load {
    pub size: usize,
    pub depth: usize,
}

/// What one client's frames have amounted to.
#[derive(Clone, Copy, Default)]
struct Traffic {
    result_bytes: usize,
    inbound_frames: usize,
}

/// What happened in a stretch of time.
pub struct Measurement {
    span: Picos,
    traffic: BTreeMap<Mac, Traffic>,
    pub latencies: BTreeMap<ClientId, Vec<Picos>>,
}

/// Makes a client send each request once, which is enough on a link that loses nothing.
pub fn without_resends(options: &mut ConnectOptions) {
    options.timing.first_resend = Duration::from_millis(50);
}

fn mac_of(client: ClientId) -> Mac {
    client_host(client.index()).mac
}

/// What a client's key and inputs are made of.
fn byte_of(client: ClientId) -> u8 {
    client.index() as u8
}

fn result_of(client: ClientId, size: usize) -> Vec<u8> {
    let (key, mut bytes) = ([byte_of(client); 16], vec![byte_of(client); size]);
    ctr::Ctr128BE::<aes::Aes128>::new(&key.into(), &[0; 16].into()).apply_keystream(&mut bytes);
    bytes
}

impl Crowd {
    pub fn new() -> Self {
        let (loads, results, latencies) = Default::default();
        let (dead, traffic) = (Rc::default(), Rc::default());
        let mut crowd =
            Self { world: Scene::new().world, loads, results, dead, traffic, latencies };
        let (dead, traffic) = (Rc::clone(&crowd.dead), Rc::clone(&crowd.traffic));
        crowd.world.network().set_hook(move |direction, _, frame| {
            let is_outbound = direction == Direction::FromNode;
            let mac: Mac = frame[if is_outbound { 0..6 } else { 6..12 }].try_into().unwrap();
            let mut traffic = traffic.borrow_mut();
            let Traffic { result_bytes, inbound_frames } = traffic.entry(mac).or_default();
            *inbound_frames += usize::from(!is_outbound);
            if is_outbound {
                *result_bytes += packet_of(frame).map_or(0, |packet| packet.payload.len());
            }
            if dead.borrow().contains(&mac) { Fate::Drop } else { Fate::Pass }
        });
        crowd
    }

    /// Connects a client, which waits for [`Crowd::start`].
    pub fn join(&mut self, load: Load) -> ClientId {
        self.join_with(load, |_| ())
    }

    pub fn join_with(&mut self, load: Load, change: impl FnOnce(&mut ConnectOptions)) -> ClientId {
        let mut options = ConnectOptions { credits: load.depth, ..Default::default() };
        change(&mut options);
        let client = self.world.connect(&options).unwrap();
        self.world.control(client, &load_key(Mode::Ctr, &[byte_of(client); 16])).unwrap();
        self.loads.insert(client, load);
        client
    }

    pub fn start(&mut self, clients: &[ClientId]) {
        for &client in clients {
            (0..self.loads[&client].depth).for_each(|_| self.post(client));
        }
    }

    fn post(&mut self, client: ClientId) {
        self.world.async_post_req(client, uniform(byte_of(client), self.loads[&client].size));
    }

    /// From now on, the client's software does not run, and no frame reaches it or comes from it.
    pub fn kill(&mut self, client: ClientId) {
        self.pause(client);
        self.world.occupy(client, Duration::from_secs(3600).into());
    }

    /// Loses the client's frames, both ways, until [`Crowd::resume`].
    pub fn pause(&mut self, client: ClientId) {
        self.dead.borrow_mut().insert(mac_of(client));
    }

    pub fn resume(&mut self, client: ClientId) {
        self.dead.borrow_mut().remove(&mac_of(client));
    }

    /// Lets the requests of these clients end, and posts no new ones meanwhile.
    pub fn drain(&mut self, clients: &[ClientId]) {
        for &client in clients {
            while let Some(ack) = self.world.poll_ack_req(client).unwrap() {
                self.check(client, ack);
            }
        }
    }

    fn check(&mut self, client: ClientId, ack: Ack) {
        let size = self.loads[&client].size;
        let expected = self.results.entry(client).or_insert_with(|| result_of(client, size));
        assert_eq!(ack.result.unwrap(), size);
        assert!(ack.output.unwrap()[..] == expected[..], "a wrong result");
    }

    /// Lets `span` pass, in which a new request follows each that finishes.
    pub fn run_for(&mut self, span: Picos) {
        let end = self.world.now() + span;
        while self.world.now() < end {
            let patience = end - self.world.now();
            let Some((client, ack)) = self.world.next_ack(patience).unwrap() else { break };
            self.latencies.entry(client).or_default().push(ack.latency.into());
            self.check(client, ack);
            self.post(client);
        }
    }

    /// Measures the time that `act` lets pass.
    pub fn measure(&mut self, act: impl FnOnce(&mut Self)) -> Measurement {
        let start = self.world.now();
        self.traffic.borrow_mut().clear();
        self.latencies.clear();
        act(self);
        let (traffic, latencies) = (self.traffic.take(), std::mem::take(&mut self.latencies));
        Measurement { span: self.world.now() - start, traffic, latencies }
    }

    pub fn measure_for(&mut self, span: Picos) -> Measurement {
        self.measure(|crowd| crowd.run_for(span))
    }

    /// Whether a request of `client` has finished since the measurement began.
    pub fn has_finished_one(&self, client: ClientId) -> bool {
        self.latencies.contains_key(&client)
    }

    /// Cuts every client off where it stands, and checks that the node comes to rest.
    pub fn finish(mut self) -> Report {
        self.dead.borrow_mut().extend(self.loads.keys().copied().map(mac_of));
        for &client in self.loads.keys() {
            disconnect(&mut self.world, client);
        }
        reclaim_all(&mut self.world);
        self.world.finish().unwrap()
    }
}

impl Measurement {
    /// The results that the node sent to `client`, in Gb/s.
    pub fn goodput(&self, client: ClientId) -> f64 {
        gigabits(self.traffic.get(&mac_of(client)).map_or(0, |it| it.result_bytes), self.span)
    }

    /// How many turns `client` had on the link towards the node.
    pub fn turns(&self, client: ClientId) -> f64 {
        self.traffic[&mac_of(client)].inbound_frames as f64
    }
}
