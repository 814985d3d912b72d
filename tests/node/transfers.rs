//! Any length, alignment and MTU, on any number of connections.

use dpu_sim::rnic::ReadResume;
use rand::Rng;

use crate::scene::{KIB, MTUS, Scene};

#[test]
fn lengths_around_each_mtu_at_every_alignment() {
    let mut scene = Scene::new();
    for mtu in MTUS {
        let client = scene.connect_at(mtu, ReadResume::Continue);
        let edges = [1, 2, 3].map(|k| k * mtu).into_iter().flat_map(|n| [n - 1, n, n + 1]);
        for length in [0, 1, 15, 17].into_iter().chain(edges) {
            (0..64).for_each(|from| scene.post_aligned(client, length, [from, 63 - from]));
        }
    }
    assert_eq!(scene.finish().counters["retransmits"], 0);
}

#[test]
fn lengths_around_a_chunk_and_around_the_longest_immediate() {
    let mut scene = Scene::new();
    for mtu in [256, 4096] {
        let client = scene.connect_at(mtu, ReadResume::Continue);
        (16 * KIB - 3..16 * KIB + 2)
            .chain(32 * KIB - 1..32 * KIB + 2)
            .for_each(|n| scene.post(client, n));
    }
    assert_eq!(scene.finish().counters["retransmits"], 0);
}

#[test]
fn every_queue_pair_is_in_use_at_once() {
    let mut scene = Scene::new();
    let clients: Vec<_> =
        (0..1024).map(|_| scene.connect_with(|options| options.credits = 4)).collect();
    assert!(scene.world.connect(&Default::default()).is_err());
    for client in clients.repeat(4) {
        let length = scene.random.random_range(0..2 * KIB);
        scene.post(client, length);
    }
    scene.finish();
}
