//! One client's operations on one key take effect in the order of their posting.

use dpu_client_core::{CallError, Status};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::checker::Event;
use super::histories::{Race, choose, identify};
use super::*;

#[test]
fn a_delete_overtakes_a_long_set_only_if_it_is_unordered() {
    let mut world = world();
    let client = connect(&mut world, 0, None);
    let delete = || Request::kv_delete("key");
    for (delete, left) in [(delete(), None), (delete().unordered(), Some(value(1, 4096)))] {
        world.async_post_req(client, Request::kv_set("key", value(1, 4096)));
        world.async_post_req(client, delete);
        while world.poll_ack_req(client).unwrap().is_some() {}
        assert_eq!(get(&mut world, client, "key"), left);
    }
    world.finish().unwrap();
}

#[test]
fn a_batch_and_a_flush_take_their_turns_among_long_sets() {
    let mut world = world();
    let (client, keys) = (connect(&mut world, 0, None), ["a", "b", "c"]);
    let batch = || Request::kv_get_many(&keys).output(vec![0; Request::KV_MAX_BATCH_BYTES]);
    let set = |id: usize| Request::kv_set(keys[id], value(id, 2000));
    for request in [set(0), set(1), batch(), set(2), Request::kv_flush(), set(1), batch()] {
        world.async_post_req(client, request);
    }
    let acks = std::iter::from_fn(|| world.poll_ack_req(client).unwrap());
    let found = acks.filter_map(|ack| {
        let result = &ack.output?[..ack.result.unwrap()];
        Some(Vec::from_iter(KvItem::decode(result).map(|item| item.is_some())))
    });
    assert_eq!(Vec::from_iter(found), [[true, true, false], [false, true, false]]);
    world.finish().unwrap();
}

#[test]
fn under_every_fault_the_results_are_those_of_running_them_one_by_one() {
    let race = Race { seed: 3, keys: 6, requests: 400, quota_bytes: None };
    let mut world = Scene::with(race.with_faults(0.03)).world;
    let (client, mut random) = (connect(&mut world, 0, None), ChaCha8Rng::seed_from_u64(race.seed));
    let (mut held, mut lengths, mut expected) = (vec![None; race.keys], Vec::new(), Vec::new());
    for _ in 0..race.requests {
        let key = random.random_range(0..race.keys);
        let (event, request) = choose(&format!("key {key}"), &mut random, &mut lengths);
        world.async_post_req(client, request);
        // Whether it succeeds, and the value that it gives.
        expected.push(match event {
            Event::Get(_) => (held[key].is_some(), held[key]),
            Event::Delete { .. } => (held[key].take().is_some(), None),
            Event::Set(id) => {
                held[key] = Some(id);
                (true, None)
            }
            other => unreachable!("{other:?}"),
        });
    }
    for _ in 0..race.requests {
        let ack = world.poll_ack_req(client).unwrap().unwrap();
        let found = match ack.result {
            Ok(length) => (true, ack.output.map(|output| identify(&output[..length], &lengths))),
            Err(CallError::Status(Status::NotFound)) => (false, None),
            Err(error) => panic!("{error}"),
        };
        assert_eq!(found, expected[ack.id.index() as usize], "{:?}", ack.id);
    }
    for (fault, count) in world.finish().unwrap().network.link_faults() {
        assert!(count > 0, "{fault}");
    }
}
