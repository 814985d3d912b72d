//! Clients that race for a few keys, on a link with every fault.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;

use dpu_abi::sizes::Mtu;
use dpu_client_core::{CallError, Status};
use dpu_sim::WorldOptions;
use dpu_sim::network::{Direction, Fate, client_host};
use dpu_sim::wire::{Body, Frame, Opcode};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::checker::{Event, Eviction, Operation, violation};
use super::*;
use crate::scene::MTUS;

const DEPTH: usize = 4;

#[derive(Clone, Copy)]
pub struct Race {
    pub seed: u64,
    pub keys: usize,
    pub requests: usize,
    pub quota_bytes: Option<u64>,
}

/// What the clients of a [`Race`] saw.
#[derive(Default)]
pub struct History {
    pub operations: Vec<Operation>,
    /// The requests that the node failed. A SET among them must never be seen.
    pub faults: usize,
}

impl Race {
    pub fn with_faults(&self, chance: f64) -> impl FnOnce(&mut WorldOptions) {
        move |WorldOptions { link, .. }| {
            (link.seed, link.loss, link.reorder, link.duplicate, link.corrupt) =
                (self.seed, chance, chance, chance, chance);
        }
    }

    /// One client of each MTU keeps requests in flight. The clock ticks at each posting and ack.
    pub fn run(&self, world: &mut World) -> History {
        let clients = MTUS.map(|mtu| {
            let mut options =
                ConnectOptions { mtu: Mtu::from_size(mtu).unwrap(), ..Default::default() };
            options.policy.limits = limits(self.quota_bytes);
            world.connect(&options).unwrap()
        });
        let (mut random, mut free) = (ChaCha8Rng::seed_from_u64(self.seed), clients.repeat(DEPTH));
        let (mut history, mut lengths) = (History::default(), Vec::new());
        let (mut in_flight, mut unposted) = (BTreeMap::new(), 0..self.requests);
        for now in 0.. {
            if let Some(client) = free.pop_if(|_| unposted.next().is_some()) {
                let key = random.random_range(0..self.keys);
                let (event, request) = choose(&format!("key {key}"), &mut random, &mut lengths);
                let operation = Operation { key, event, called: now, returned: now };
                let id = world.async_post_req(client, request.unordered());
                in_flight.insert((client, id), operation);
                continue;
            }
            let Some((client, ack)) = world.next_ack(Picos::NEVER).unwrap() else { break };
            let asked = in_flight.remove(&(client, ack.id)).unwrap();
            free.push(client);
            let event = match (asked.event, ack.result) {
                (Event::Get(_), Ok(length)) => {
                    Event::Get(Some(identify(&ack.output.unwrap()[..length], &lengths)))
                }
                (Event::Delete { .. }, Ok(_)) => Event::Delete { was_there: true },
                (Event::Set(_), Ok(_)) => asked.event,
                (
                    Event::Get(_) | Event::Delete { .. },
                    Err(CallError::Status(Status::NotFound)),
                ) => asked.event,
                (Event::Set(_), Err(CallError::Status(Status::NoRoom))) => continue,
                (_, Err(CallError::Status(Status::AcceleratorFault))) => {
                    history.faults += 1;
                    continue;
                }
                (_, other) => panic!("{asked:?}: {other:?}"),
            };
            history.operations.push(Operation { event, returned: now, ..asked });
        }
        history
    }
}

/// A request, and its event if it finds nothing. `lengths` has that of each value so far.
pub fn choose(key: &str, random: &mut impl Rng, lengths: &mut Vec<usize>) -> (Event, Request) {
    let longest = match random.random_range(0..10) {
        0..5 => return (Event::Get(None), lookup(key)),
        5 => return (Event::Delete { was_there: false }, Request::kv_delete(key)),
        6 | 7 => 104,
        8 => 600,
        _ => 4096,
    };
    let (id, length) = (lengths.len(), random.random_range(4..=longest));
    lengths.push(length);
    (Event::Set(id), Request::kv_set(key, value(id, length)))
}

pub fn identify(found: &[u8], lengths: &[usize]) -> usize {
    let id = u32::from_le_bytes(found[..4].try_into().unwrap()) as usize;
    assert!(lengths.get(id).is_some_and(|&it| found == value(id, it)), "torn: {found:02x?}");
    id
}

impl History {
    /// A cache that forgot everything would pass too, so a good part of the GETs must be hits.
    #[track_caller]
    pub fn check(&self, eviction: Eviction) {
        if let Some(operations) = violation(&self.operations, eviction) {
            let lines = operations.iter().map(|it| format!("{it:?}\n"));
            panic!("no order explains these:\n{}", lines.collect::<String>());
        }
        let hits = self.operations.iter().filter(|it| matches!(it.event, Event::Get(Some(_))));
        assert!(hits.count() > self.operations.len() / 10);
    }
}

fn race(race: Race, chance: f64) {
    let mut world = Scene::with(race.with_faults(chance)).world;
    let history = race.run(&mut world);
    let evictions = world.counters().unwrap()["kv_evictions"];
    assert_eq!((evictions > 0, history.faults), (race.quota_bytes.is_some(), 0));
    history.check(if evictions > 0 { Eviction::Allowed } else { Eviction::Forbidden });
    let report = world.finish().unwrap();
    assert_eq!(report.counters["requests"], race.requests as u64);
    for (fault, count) in report.network.link_faults() {
        assert_eq!(count > 0, chance > 0.0, "{fault}");
    }
}

#[test]
fn histories_are_linearizable_under_every_fault() {
    race(Race { seed: 0, keys: 3, requests: 600, quota_bytes: None }, 0.0);
    race(Race { seed: 1, keys: 4, requests: 800, quota_bytes: None }, 0.02);
}

#[test]
fn they_stay_so_while_the_cache_evicts() {
    race(Race { seed: 2, keys: 16, requests: 1000, quota_bytes: Some(10_240) }, 0.02);
}

#[test]
#[ignore = "a soak of a minute or two"]
fn soak() {
    for seed in 100..112 {
        let (keys, quota_bytes) = [(2, None), (8, None), (16, Some(10_240))][seed as usize % 3];
        let chance = [0.0, 0.003, 0.01, 0.05][seed as usize % 4];
        race(Race { seed, keys, requests: 3000, quota_bytes }, chance);
    }
}

#[test]
fn a_resent_set_never_undoes_a_later_one() {
    [8, 3000].into_iter().for_each(overwrite_a_resent_set);
}

fn overwrite_a_resent_set(length: usize) {
    let mut world = world();
    let [early, late] = [(); 2].map(|()| connect(&mut world, 0, None));
    // While it is deaf, the early client hears no answer, so it keeps resending. The link also
    // delivers a copy of each of its requests, long afterwards.
    let (is_deaf, address) = (Rc::new(Cell::new(true)), client_host(early.index()).ip);
    let hears_nothing = Rc::clone(&is_deaf);
    world.network().set_hook(move |direction, _, frame| {
        let Body::Roce(ip, packet) = Frame::parse(frame).unwrap().body else { return Fate::Pass };
        let is_answer = direction == Direction::FromNode && packet.immediate.is_some();
        match packet.bth.opcode {
            Opcode::UD_SEND if ip.source == address => Fate::Duplicate(micros(400)),
            _ if is_answer && ip.destination == address && hears_nothing.get() => Fate::Drop,
            _ => Fate::Pass,
        }
    });
    world.async_post_req(early, Request::kv_set("key", value(1, length)));
    world.run_for(micros(20)).unwrap();
    assert_eq!(get(&mut world, late, "key"), Some(value(1, length)));
    set(&mut world, late, "key", value(2, length));
    world.run_for(micros(250)).unwrap();
    is_deaf.set(false);
    world.poll_ack_req(early).unwrap().unwrap().result.unwrap();
    world.settle().unwrap();
    assert_eq!(get(&mut world, late, "key"), Some(value(2, length)));
    assert!(world.finish().unwrap().counters["duplicate_requests"] >= 3);
}
