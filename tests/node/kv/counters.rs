//! Clients that race to count, to swap and to outlive a few keys, on a link with every fault.

use std::collections::BTreeMap;
use std::time::Duration;

use dpu_abi::sizes::Mtu;
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::checker::{Event, Eviction, LINEAGE, Operation, Value, violation};
use super::histories::Race;
use super::*;
use crate::scene::MTUS;

const DEPTH: usize = 3;
const LIFETIME: Duration = Duration::from_micros(25);
/// A lifetime is whole ticks of the node's time base, and starts within one.
const TICK_NANOS: u64 = 1024;

/// A request, its event if it finds nothing, and whether it gives its value a lifetime.
fn choose(
    key: &str,
    value: Value,
    seen: Option<(Value, u64)>,
    random: &mut impl Rng,
) -> (Request, Event, bool) {
    let (text, is_mortal) = (value.to_string().into_bytes(), random.random_bool(0.85));
    let (request, event) = match (random.random_range(0..16), seen) {
        (0, _) => (Request::kv_set(key, text), Event::Set(value)),
        (1..4, _) => (Request::kv_add(key, text), Event::Add { value, is_stored: false }),
        (4..7, Some((expected, version))) => (
            Request::kv_set(key, text).kv_if_version(version),
            Event::Swap { expected, value, found: None },
        ),
        (4..9, _) => return (Request::kv_get(key), Event::Get(None), false),
        _ => return (Request::kv_increment(key, 1), Event::Count(None), false),
    };
    (request.kv_lifetime(is_mortal.then_some(LIFETIME)), event, is_mortal)
}

/// Gives the history, in nanoseconds.
pub fn run(race: Race, world: &mut World) -> Vec<Operation> {
    let clients = MTUS.map(|mtu| {
        let options = ConnectOptions { mtu: Mtu::from_size(mtu).unwrap(), ..Default::default() };
        world.connect(&options).unwrap()
    });
    let (mut random, mut free) = (ChaCha8Rng::seed_from_u64(race.seed), clients.repeat(DEPTH));
    let (mut history, mut in_flight, mut numbers) =
        (Vec::new(), BTreeMap::new(), 1..=race.requests);
    // The latest value of each key that anybody has seen, and its version.
    let mut seen = vec![None; race.keys];
    loop {
        while let Some(&client) = free.last()
            && let Some(number) = numbers.next()
        {
            let (key, called) = (random.random_range(0..race.keys), world.now().as_nanos());
            let (request, event, is_mortal) =
                choose(&format!("key {key}"), number * LINEAGE, seen[key], &mut random);
            let id =
                world.async_post_req(client, request.kv_item().output(vec![0; 64]).unordered());
            in_flight
                .insert((client, id), (Operation { key, event, called, returned: 0 }, is_mortal));
            free.pop();
        }
        let Some((client, ack)) = world.next_ack(Picos::NEVER).unwrap() else { return history };
        let ((asked, is_mortal), ack) =
            (in_flight.remove(&(client, ack.id)).unwrap(), ack.convert());
        free.push(client);
        let item = ack.result.map(|length| KvItem::decode(&ack.output.unwrap()[..length]).next());
        let item = item.map(|item| item.flatten().unwrap());
        let number = |item: &KvItem| str::from_utf8(&item.value).unwrap().parse().unwrap();
        let (event, value) = match (asked.event, &item) {
            (Event::Get(_), Ok(item)) => (Event::Get(Some(number(item))), Some(number(item))),
            (Event::Count(_), Ok(item)) => (Event::Count(Some(number(item))), Some(number(item))),
            (Event::Set(value), Ok(_)) => (asked.event, Some(value)),
            (Event::Add { value, .. }, Ok(_)) => {
                (Event::Add { value, is_stored: true }, Some(value))
            }
            (Event::Swap { expected, value, .. }, Ok(_) | Err(RequestError::Changed)) => {
                let found = Some(item.is_ok());
                (Event::Swap { expected, value, found }, item.is_ok().then_some(value))
            }
            (Event::Add { .. }, Err(RequestError::Exists)) => (asked.event, None),
            (Event::Get(_) | Event::Count(_) | Event::Swap { .. }, Err(RequestError::NotFound)) => {
                (asked.event, None)
            }
            (_, other) => panic!("{asked:?}: {other:?}"),
        };
        let done = Operation { event, returned: world.now().as_nanos(), ..asked };
        history.push(done);
        let Some((value, item)) = value.zip(item.ok()) else { continue };
        seen[asked.key] = Some((value, item.version));
        if is_mortal {
            let [called, returned] =
                [done.called, done.returned].map(|it| it + LIFETIME.as_nanos() as u64);
            let (called, returned) = (called - TICK_NANOS, returned + TICK_NANOS);
            history.push(Operation { event: Event::Expiry(value), called, returned, ..done });
        }
    }
}

/// Each outcome must have come about, or the history would show little.
#[track_caller]
pub fn check(history: &[Operation]) {
    if let Some(operations) = violation(history, Eviction::Forbidden) {
        panic!("no order explains these:\n{operations:#?}");
    }
    let count = |is_kind: fn(Event) -> bool| history.iter().filter(|it| is_kind(it.event)).count();
    let counts = [
        count(|event| matches!(event, Event::Count(Some(_)))),
        count(|event| matches!(event, Event::Count(None))),
        count(|event| matches!(event, Event::Swap { found: Some(true), .. })),
        count(|event| matches!(event, Event::Swap { found: Some(false), .. })),
        count(|event| matches!(event, Event::Add { is_stored: true, .. })),
    ];
    assert!(counts.iter().all(|&count| count > 10), "{counts:?}");
}

fn race(race: Race, chance: f64) {
    let mut world = Scene::with(race.with_faults(chance)).world;
    check(&run(race, &mut world));
    let report = world.finish().unwrap();
    assert_eq!(report.counters["requests"], race.requests as u64);
    assert!(report.counters["duplicate_requests"] > 0);
    report.network.link_faults().iter().for_each(|(fault, count)| assert!(*count > 0, "{fault}"));
}

#[test]
fn increments_swaps_and_expiries_are_linearizable_under_every_fault() {
    race(Race { seed: 5, keys: 6, requests: 1500, quota_bytes: None }, 0.02);
}

#[test]
#[ignore = "a soak of a minute or two"]
fn soak() {
    for seed in 200..209 {
        let chance = [0.003, 0.01, 0.05][seed as usize % 3];
        race(Race { seed, keys: 8, requests: 4000, quota_bytes: None }, chance);
    }
}
