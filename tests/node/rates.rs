//! Rates in simulated time, on the default link.

use dpu_abi::sizes::Mtu;
use dpu_sim::rnic::ReadResume;
use dpu_workload::{RdmaBench, RdmaOp, RdmaOutcome};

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

#[test]
fn a_loss_of_one_frame_in_a_thousand_costs_little() {
    let rate_with = |seed| {
        let mut scene = Scene::with(|it| (it.link.loss, it.link.seed) = (0.001, seed));
        let client = scene.connect();
        scene.world.settle().unwrap();
        scene.post(client, 8 * MIB);
        let report = scene.finish();
        assert!(report.counters["retransmits"] > 0);
        gigabits(8 * MIB, report.span)
    };
    let rates = [0, 1, 2].map(rate_with);
    assert!(rates.iter().sum::<f64>() >= 3.0 * 88.0, "{rates:?} Gb/s");
}

/// Runs plain verbs, none of whose frames may be lost.
fn plain(op: RdmaOp, size: usize, messages: usize, queue_pairs: u32) -> RdmaOutcome {
    let (size, messages, mtu) = (size as u64, messages as u64, Mtu::MAX);
    let bench =
        RdmaBench { op, size, messages, queue_pairs, clients: 1, depth: None, mtu, seed: 0 };
    let mut scene = Scene::new();
    let outcome = bench.run(&mut scene.world, &mut drop).unwrap();
    let report = scene.finish();
    let lost = report.network.rx_overflows + report.counters["rx_overflows"];
    assert_eq!([outcome.mismatches, lost, report.network.rnics.retransmits], [0; 3]);
    outcome
}

#[test]
fn long_writes_and_reads_fill_the_link() {
    for op in [RdmaOp::Write, RdmaOp::Read] {
        for queue_pairs in [1, 1000] {
            let rate = gigabits(64 * 64 * KIB, plain(op, 64 * KIB, 64, queue_pairs).span);
            assert!(rate >= 96.0, "{op:?} on {queue_pairs} QPs: {rate} Gb/s");
        }
    }
}

#[test]
fn short_writes_fill_the_link_and_are_acknowledged_within_200_ns() {
    for queue_pairs in [1, 1000] {
        let outcome = plain(RdmaOp::Write, 64, 5000, queue_pairs);
        let millions = 5000.0 * 1000.0 / outcome.span.as_nanos() as f64;
        assert!(millions >= 70.0, "{millions} M/s on {queue_pairs} QPs");
        let latency = outcome.node_latency.unwrap();
        assert!(latency.max <= 200, "{latency:?} on {queue_pairs} QPs");
    }
}
