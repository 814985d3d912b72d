//! A link that loses, reorders, repeats and corrupts.

use std::cell::Cell;
use std::rc::Rc;

use dpu_abi::sizes::Mtu;
use dpu_sim::ClientId;
use dpu_sim::network::Fate;
use dpu_sim::rnic::Style;
use rand::Rng;

use crate::scene::{KIB, MTUS, Scene};

fn connect(scene: &mut Scene, mtu: usize, style: Style) -> ClientId {
    let mtu = Mtu::from_size(mtu).unwrap();
    scene.connect_with(|options| (options.mtu, options.rnic) = (mtu, options.rnic.styled(style)))
}

/// Fifteen clients, of every MTU and every real NIC's style, with requests of all sizes.
fn mixed_traffic(seed: u64, chance: f64, requests: usize) {
    let mut scene = Scene::with(|options| {
        let link = &mut options.link;
        (link.seed, link.loss, link.reorder, link.duplicate, link.corrupt) =
            (seed, chance, chance, chance, chance);
    });
    let kinds = MTUS.into_iter().flat_map(|mtu| Style::ALL.map(|style| (mtu, style)));
    let clients: Vec<_> = kinds.map(|(mtu, style)| connect(&mut scene, mtu, style)).collect();
    for &client in clients.iter().cycle().take(requests) {
        let longest = (128 * KIB) >> scene.random.random_range(0..14);
        let length = scene.random.random_range(0..longest);
        scene.post(client, length);
    }
    let counters = scene.finish().counters;
    for exercised in
        ["retransmits", "sequence_naks", "rx_icrc_errors", "rx_out_of_order", "duplicate_requests"]
    {
        assert!(counters[exercised] > 0, "{exercised} with seed {seed}");
    }
}

#[test]
fn one_percent_of_every_fault_changes_no_result() {
    (0..3).for_each(|seed| mixed_traffic(seed, 0.01, 300));
}

#[test]
fn five_percent_of_every_fault_changes_no_result() {
    mixed_traffic(3, 0.05, 100);
}

#[test]
#[ignore = "a soak of some minutes"]
fn soak() {
    (100..140).for_each(|seed| mixed_traffic(seed, [0.003, 0.01, 0.03][seed as usize % 3], 1000));
}

/// Two requests make 14 frames, and recovery makes more: ACKs and resends are dropped too.
#[test]
fn the_loss_of_any_frame_or_pair_of_frames_is_recovered() {
    const FRAMES: u32 = 18;
    let mut scene = Scene::new();
    let clients = Style::ALL.map(|style| connect(&mut scene, 256, style));
    scene.world.settle().unwrap();
    // The hook drops a frame if the lowest bit is set, and shifts that bit out.
    let doomed = Rc::new(Cell::new(0_u32));
    let to_drop = Rc::clone(&doomed);
    scene.world.network().set_hook(move |_, _, _| {
        if to_drop.replace(to_drop.get() >> 1) & 1 == 1 { Fate::Drop } else { Fate::Pass }
    });
    for (first, second) in
        (0..FRAMES).flat_map(|first| (first..FRAMES).map(move |second| (first, second)))
    {
        for client in clients {
            doomed.set(1 << first | 1 << second);
            scene.post(client, 700);
            scene.post(client, 10);
            scene.complete(client);
            scene.world.settle().unwrap();
        }
    }
    assert!(scene.finish().counters["early_probes"] > 100);
}
