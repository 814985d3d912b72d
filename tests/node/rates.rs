//! Rates in simulated time, on the default link.

use dpu_sim::rnic::ReadResume;

use crate::scene::{KIB, MIB, Scene, gigabits};

fn goodput(clients: usize, requests: usize, length: usize, mtu: usize) -> f64 {
    let mut scene = Scene::new();
    let clients: Vec<_> =
        (0..clients).map(|_| scene.connect_at(mtu, ReadResume::Continue)).collect();
    scene.world.settle().unwrap();
    clients.iter().cycle().take(requests).for_each(|&client| scene.post(client, length));
    let report = scene.finish();
    assert_eq!(report.counters["retransmits"], 0);
    gigabits(requests * length, report.span)
}

#[test]
fn one_large_request_runs_at_line_rate() {
    for (mtu, least) in [(4096, 94.0), (1024, 88.0)] {
        let rate = goodput(1, 1, 8 * MIB, mtu);
        assert!(rate >= least, "{rate} Gb/s at MTU {mtu}");
    }
}

#[test]
fn sixteen_clients_fill_the_link_with_small_requests() {
    let rate = goodput(16, 2048, 4 * KIB, 4096);
    assert!(rate >= 88.0, "{rate} Gb/s");
}
