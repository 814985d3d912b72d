//! DCQCN between the node and the simulated RNICs, through the switch.

use dpu_abi::congestion::{Decrease, RATE_DECREASE};
use dpu_abi::sizes::Mtu;
use dpu_driver::Registers;
use dpu_sim::network::SwitchConfig;
use dpu_sim::time::Picos;
use dpu_workload::{Bottleneck, CongestionBench, CongestionOutcome};

use crate::scene::{KIB, MIB, Scene, gigabits};

fn switched(client_gbps: u32) -> Scene {
    let switch = SwitchConfig { client_gbps, ..Default::default() };
    Scene::with(|options| options.link.switch = Some(switch))
}

fn eight_flows(bottleneck: Bottleneck, settling_micros: u64, micros: u64) -> CongestionBench {
    let [settling, window] = [settling_micros, micros].map(|it| Picos::from_nanos(1000 * it));
    CongestionBench { bottleneck, flows: 8, mtu: Mtu::MAX, settling, window, seed: 0 }
}

#[track_caller]
fn assert_well_shared(outcome: &CongestionOutcome, gbps: f64) {
    // Goodput, since a link that is full of resends would be of no use.
    assert!(outcome.flow_gbps.iter().sum::<f64>() >= 0.9 * gbps, "{outcome:?}");
    assert!(outcome.fairness() >= 0.95, "{outcome:?}");
    assert_eq!((outcome.drops, outcome.mismatches), (0, 0));
}

#[test]
fn eight_clients_share_the_nodes_port() {
    let mut scene = switched(100);
    let outcome = eight_flows(Bottleneck::NodePort, 2500, 1500).run(&mut scene.world).unwrap();
    assert_well_shared(&outcome, 100.0);
    let report = scene.finish();
    assert_eq!(report.counters["ecn_marks"], report.network.switch.to_node.marked);
    assert_eq!(report.counters["tx_cnps"], report.network.rnics.rx_cnps);
}

#[test]
fn eight_of_the_nodes_queue_pairs_share_a_slow_port_however_far_apart_its_cnps_are() {
    for micros in [4, 20, 64] {
        let mut scene = Scene::with(|options| {
            options.link.switch = Some(SwitchConfig { client_gbps: 25, ..Default::default() });
            options.rnic.cnp_interval = Picos::from_nanos(1000 * micros);
        });
        let outcome =
            eight_flows(Bottleneck::ClientPort, 2500, 1500).run(&mut scene.world).unwrap();
        assert_well_shared(&outcome, 25.0);
        assert!(scene.finish().counters["rate_cuts"] > 0);
    }
}

#[test]
fn a_node_that_ignores_cnps_keeps_losing_frames() {
    let mut scene = switched(25);
    let deaf = Decrease { enable: false, ..Decrease::DEFAULT };
    scene.world.with_agent(|agent| Ok(agent.bus_mut().set(RATE_DECREASE, deaf)?)).unwrap();
    let outcome = eight_flows(Bottleneck::ClientPort, 500, 500).run(&mut scene.world).unwrap();
    assert!(outcome.drops > 0 && outcome.mismatches == 0, "{outcome:?}");
    assert_eq!(scene.finish().counters["rate_cuts"], 0);
}

#[test]
fn accelerator_calls_survive_slow_ports() {
    let mut scene = switched(25);
    for _ in 0..8 {
        let client = scene.connect();
        scene.post(client, MIB);
    }
    scene.finish();
}

/// The inbox alone would let these READs ask for more than the switch's queue holds.
#[test]
fn the_node_limits_its_reads_from_clients_that_ignore_cnps() {
    let switch = SwitchConfig { queue_bytes: 320 * KIB, ..Default::default() };
    let mut scene = Scene::with(|options| options.link.switch = Some(switch));
    let clients = [(); 8].map(|()| scene.connect_with(|options| options.rnic.obeys_cnps = false));
    scene.world.settle().unwrap();
    clients.into_iter().for_each(|client| scene.post(client, MIB));
    let mut queue_after = |micros: u64| {
        scene.world.run_for(Picos::from_nanos(1000 * micros)).unwrap();
        scene.world.network().counters().switch.to_node
    };
    let (settled, later) = (queue_after(200), queue_after(400));
    let rate =
        gigabits((later.wire_bytes - settled.wire_bytes) as usize, Picos::from_nanos(400_000));
    let report = scene.finish();
    let dropped = [settled, later, report.network.switch.to_node].map(|it| it.dropped);
    assert!(dropped[0] > 0 && dropped[2] == dropped[0], "{dropped:?} at {rate} Gb/s");
    assert!(rate >= 90.0 && report.counters["tx_cnps"] > 0, "{rate} Gb/s");
}
