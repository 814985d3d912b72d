//! The switch's port speeds, queues and marks.

use dpu_sim::network::{LinkConfig, NODE, Network, SwitchConfig, client_host, wire_bytes};
use dpu_sim::rnic::RnicConfig;
use dpu_sim::time::Picos;
use dpu_sim::wire::{Body, Frame, Ipv4, Udp};

use crate::link::{send_from_node, settle};

const ECN_CAPABLE: u8 = 2;

fn switched(seed: u64, change: impl FnOnce(&mut SwitchConfig)) -> LinkConfig {
    let (mut link, mut switch) = (LinkConfig::default(), SwitchConfig::default());
    change(&mut switch);
    (link.seed, link.switch) = (seed, Some(switch));
    link
}

fn frame_to(client: usize, tos: u8) -> Vec<u8> {
    let ip = Ipv4 { tos, ..Ipv4::new(NODE.ip, client_host(client).ip) };
    let body = Body::Udp(ip, Udp { source_port: 1, destination_port: 2, payload: &[0; 958] });
    Frame { destination: client_host(client).mac, source: NODE.mac, body }.to_bytes()
}

/// Has the node send 1,000 frames of 1,000 bytes at line rate, to `clients` in turn.
fn flood(link: LinkConfig, clients: usize, tos: u8) -> Network {
    let mut network = Network::new(link).unwrap();
    (0..clients).for_each(|_| drop(network.add_client(RnicConfig::default())));
    (0..1000).for_each(|index| send_from_node(&mut network, &frame_to(index % clients, tos)));
    settle(&mut network);
    network
}

#[test]
fn a_slow_port_sends_at_its_speed_and_drops_what_its_queue_cannot_hold() {
    let link = switched(0, |switch| (switch.client_gbps, switch.queue_bytes) = (25, 100_000));
    let network = flood(link, 1, 0);
    let counters = network.counters();
    let (queue, delivered) = (counters.switch.to_clients, counters.rnics.rx_frames);
    // A quarter leave while the flood lasts, and then the queue drains.
    assert!(delivered.abs_diff(250 + 100) <= 1, "{delivered}");
    assert_eq!((queue.dropped, queue.marked, queue.peak_bytes), (1000 - delivered, 0, 100_000));
    assert_eq!(queue.wire_bytes, delivered * wire_bytes(1000));
    let start = network.clock().get() - Picos(320) * queue.wire_bytes;
    assert!((1000..1200).contains(&start.as_nanos()), "the port never idles: {start:?}");
}

#[test]
fn each_client_has_a_port_of_its_own() {
    let counters = flood(switched(0, |switch| switch.client_gbps = 25), 4, ECN_CAPABLE).counters();
    let queue = counters.switch.to_clients;
    assert_eq!((counters.rnics.rx_frames, queue.dropped, queue.marked), (1000, 0, 0));
}

#[test]
fn marks_follow_the_queue_and_the_seed() {
    let marks = |seed, thresholds| {
        let link = switched(seed, |switch| {
            switch.client_gbps = 50;
            (switch.mark_from, switch.mark_all_from, switch.mark_chance) = thresholds;
        });
        flood(link, 1, ECN_CAPABLE).counters().switch.to_clients.marked
    };
    // The queue grows evenly to 500 frames while half of them leave, and then shrinks evenly.
    assert!(marks(0, (400_000, 400_000, 0.0)).abs_diff(200) <= 4);
    let ramp = |seed| marks(seed, (0, 500_000, 0.5));
    assert!(ramp(1).abs_diff(250) < 40, "{}", ramp(1));
    assert_eq!(ramp(1), ramp(1));
    assert_ne!(ramp(1), ramp(2));
}

#[test]
fn a_client_answers_through_the_switch() {
    let mut network = Network::new(switched(0, |_| ())).unwrap();
    let client = network.add_client(RnicConfig::default()).host();
    send_from_node(&mut network, &Frame::arp_request(NODE, client.ip).to_bytes());
    let frames = settle(&mut network);
    assert_eq!(frames.len(), 1);
    assert_eq!(Frame::parse(&frames[0].1), Ok(Frame::arp_reply(client, NODE)));
}

#[test]
fn impossible_settings_are_refused() {
    let refusal = |change: fn(&mut SwitchConfig)| {
        Network::new(switched(0, change)).err().unwrap().to_string()
    };
    assert!(refusal(|switch| switch.client_gbps = 0).contains("1 to 100 Gb/s"));
    assert!(refusal(|switch| switch.queue_bytes = 100).contains("at least 8,192 bytes"));
    assert!(refusal(|switch| switch.mark_all_from = 0).contains("`mark_from`"));
    assert!(refusal(|switch| switch.mark_chance = f64::NAN).contains("from 0 to 1"));
}
