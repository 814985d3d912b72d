//! Skipping the logic that is at rest changes no frame, and no frame's time.

use std::fs;

use dpu_host_driver::{Operator, Request};
use hdl_testbench::verilator::{Library, Model};

use crate::card::PLUGIN;
use crate::collectives::group::{Group, Kind};
use crate::scene::{KIB, NODE, Scene};

/// The capture of work for every accelerator, over a link with faults.
fn capture(library: &Library, skips: bool) -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("port.pcap");
    let mut scene = Scene::around(library, |options| {
        (options.skip_idle_logic, options.pcap) = (skips, Some(path.clone()));
        (options.link.loss, options.link.reorder, options.link.corrupt) = (0.01, 0.01, 0.01);
    });
    let clients = [(); 3].map(|()| scene.connect());
    for (turn, &client) in clients.iter().cycle().take(36).enumerate() {
        scene.post(client, (64 * KIB) >> (turn % 13));
    }
    scene.complete_all();

    let mut world = scene.world;
    for key in 0..20_u8 {
        let value = vec![key; 200 * usize::from(key)];
        let get = Request::kv_get([key]).output(vec![0; Request::KV_MAX_VALUE_BYTES]);
        for request in [Request::kv_set([key], value), get] {
            world.async_post_req(clients[0], request);
            world.poll_ack_req(clients[0]).unwrap().unwrap().result.unwrap();
        }
    }
    Group::form(&mut world, 3).run(&mut world, Kind::AllReduce(Operator::Sum), 20 * KIB);
    world.finish().unwrap();
    fs::read(path).unwrap()
}

fn assert_skipping_changes_nothing(library: &Library) {
    assert_eq!(Model::new(library, 0).unwrap().set_skipping(true), None);
    let expected = capture(library, false);
    assert!(expected.len() > 800 * KIB);
    assert!(capture(library, true) == expected, "the captures differ");
}

#[test]
fn the_node_sends_the_same_frames_at_the_same_times() {
    assert_skipping_changes_nothing(&NODE);
}

#[test]
fn so_does_the_plugin_with_its_two_clocks() {
    assert_skipping_changes_nothing(&PLUGIN);
}
