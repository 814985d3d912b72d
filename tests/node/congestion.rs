//! DCQCN between the node and the simulated RNICs, through the switch.

use dpu_abi::congestion::{Decrease, RATE_DECREASE};
use dpu_abi::sizes::Mtu;
use dpu_driver::Registers;
use dpu_sim::network::SwitchConfig;
use dpu_sim::time::Picos;
use dpu_workload::{Bottleneck, CongestionBench, CongestionOutcome};

use crate::scene::{MIB, Scene};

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
fn eight_of_the_nodes_queue_pairs_share_a_slow_port() {
    let mut scene = switched(25);
    let outcome = eight_flows(Bottleneck::ClientPort, 2500, 1500).run(&mut scene.world).unwrap();
    assert_well_shared(&outcome, 25.0);
    assert!(scene.finish().counters["rate_cuts"] > 0);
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
