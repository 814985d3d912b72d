//! AES at line rate, whatever the host and the shell do meanwhile.

use std::cell::RefCell;
use std::rc::Rc;

use dpu_aes_host::abi::Mode;
use dpu_aes_host::client::load_key;
use dpu_card::{Cause, Dump, Fec};
use dpu_host_driver::Request;
use dpu_sim::network::{Direction, Fate};
use dpu_sim::shell::Reception;
use dpu_sim::time::Picos;
use dpu_sim::{ConnectOptions, World};

use super::{HOST_ETHERTYPE, card, host_frame, micros};
use crate::scene::{KIB, MIB, Scene, gigabits};

const LEAST_GBPS: f64 = 93.0;
const LENGTH: usize = 4 * MIB;
/// One such frame in each such period is a little over 1 Gb/s.
const HOST_FRAME_BYTES: usize = 1514;
const HOST_PERIOD: Picos = Picos::from_nanos(12_000);

/// Checks the result and the rate of one large request, during which `beside` is called regularly.
#[track_caller]
fn runs_at_line_rate(scene: &mut Scene, mut beside: impl FnMut(&mut World)) {
    let client = scene.connect();
    scene.world.settle().unwrap();
    let (start, written) = (scene.world.now(), scene.world.written_bytes());
    scene.post(client, LENGTH);
    // A period moves 150 KB at most, so the last one ends before the request does.
    while scene.world.written_bytes() - written < (LENGTH - 150 * KIB) as u64 {
        beside(&mut scene.world);
        scene.world.run_for(HOST_PERIOD).unwrap();
    }
    scene.complete(client);
    let rate = gigabits(LENGTH, scene.world.now() - start);
    println!("{rate:.2} Gb/s, simulated");
    assert!(rate >= LEAST_GBPS, "{rate} Gb/s");
}

#[test]
fn aes_runs_at_line_rate_through_the_plugin() {
    let mut scene = card();
    runs_at_line_rate(&mut scene, |_| ());
    assert_eq!(scene.finish().counters["retransmits"], 0);
}

#[test]
fn aes_keeps_its_rate_beside_a_gigabit_of_host_traffic_with_wrong_sizes() {
    let mut scene = card();
    scene.world.keep_host_frames();
    let on_wire = Rc::new(RefCell::new(Vec::new()));
    let seen = on_wire.clone();
    scene.world.network().set_hook(move |direction, _, frame| {
        if direction == Direction::FromNode && frame[12..14] == HOST_ETHERTYPE {
            seen.borrow_mut().push(frame.clone());
        }
        Fate::Pass
    });
    // After one bad frame, the shell labels every frame with the size of the one before.
    let shell = scene.world.shell_mut().unwrap();
    shell.set_fault(|it| if it.len() == 333 { Reception::BadFcs } else { Reception::Good });
    scene.world.send_from_wire(host_frame(0, 333));
    scene.world.send_from_host(host_frame(0, 42)).unwrap();

    let mut sent = Vec::new();
    runs_at_line_rate(&mut scene, |world| {
        let frame = host_frame(sent.len(), HOST_FRAME_BYTES);
        world.send_from_wire(frame.clone());
        world.send_from_host(frame.clone()).unwrap();
        sent.push(frame);
    });
    scene.world.settle().unwrap();
    let arrived = std::iter::from_fn(|| scene.world.take_for_host()).map(|it| it.frame);
    assert!(arrived.eq(sent.iter().cloned()));
    let padded = [host_frame(0, 42), vec![0; 18]].concat();
    assert!(*on_wire.borrow() == [vec![padded], sent.clone()].concat());
    assert!(scene.world.shell().unwrap().mislabelled_frames() >= sent.len() as u64);
    assert_eq!(scene.finish().counters["retransmits"], 0);
}

#[test]
fn frames_that_the_hosts_driver_cannot_hold_are_dropped_and_counted() {
    let mut scene = card();
    scene.world.keep_host_frames();
    for length in [3072, 3073, 3521, 3841, 4096, 4178, 1514] {
        scene.world.send_from_wire(host_frame(0, length));
        scene.world.settle().unwrap();
    }
    let arrived: Vec<_> = std::iter::from_fn(|| scene.world.take_for_host()).collect();
    let counters = scene.world.with_card(|card| card.counters()).unwrap();
    scene.finish();
    assert!(arrived.into_iter().map(|it| it.frame).eq([3072, 1514].map(|it| host_frame(0, it))));
    let host = counters.inbound.last().unwrap();
    assert_eq!((host.frames, &host.fates[..]), (2, &[("too_long".into(), 5)][..]));
}

#[test]
fn a_stalled_host_does_not_stall_roce() {
    let mut scene = card();
    scene.world.keep_host_frames();
    scene.world.set_host_ready(false).unwrap();
    let frame = host_frame(0, HOST_FRAME_BYTES);
    (0..100).for_each(|_| scene.world.send_from_wire(frame.clone()));
    runs_at_line_rate(&mut scene, |world| world.send_from_wire(frame.clone()));
    let findings = scene
        .world
        .with_card(|card| Ok(Dump::read(card, &dpu_builtin::host_halves())?))
        .unwrap()
        .findings();
    assert!(findings.iter().map(|it| it.cause).eq([Cause::StalledHost]), "{findings:?}");

    scene.world.set_host_ready(true).unwrap();
    scene.world.settle().unwrap();
    let arrived: Vec<_> = std::iter::from_fn(|| scene.world.take_for_host()).collect();
    assert!(arrived.iter().all(|it| it.frame == frame));
    let counters = scene.finish().counters;
    assert_eq!((counters["rx_forwarded"], counters["retransmits"]), (arrived.len() as u64, 0));
    assert!(counters["rx_host_drops"] > 50);
}

#[test]
fn aes_runs_at_line_rate_after_resets_in_mid_frame() {
    let mut scene = card();
    let world = &mut scene.world;
    for (round, is_whole_shell) in (0..).zip([false, true, false, false]) {
        let client = world.connect(&ConnectOptions::default()).unwrap();
        world.control(client, &load_key(Mode::Ctr, &[7; 16])).unwrap();
        let request = Request::aes_ctr([0; 16]).input(vec![1; MIB]).output(vec![0; MIB]);
        world.async_post_req(client, request);
        world.run_for(micros(15) + Picos::from_nanos(83) * round).unwrap();
        (0..20).for_each(|index| world.send_from_host(host_frame(index, 1514)).unwrap());
        let reset = world.with_card(|card| {
            if !is_whole_shell {
                return card.reset_node();
            }
            card.reset_shell().and_then(|()| card.bring_up(Fec::Rs))?;
            card.wait_for_link().map(drop)
        });
        reset.and_then(|()| world.restart_agent()).unwrap();
        assert!(world.async_ack_req(client).unwrap().result.is_err());
    }
    let cut = world.shell().unwrap().resets_in_mid_frame();
    assert!(cut.iter().all(|&count| count > 0), "no frame was cut in one direction: {cut:?}");
    runs_at_line_rate(&mut scene, |_| ());
    let counters = scene.finish().counters;
    assert_eq!([counters["retransmits"], counters["rx_icrc_errors"]], [0, 0]);
}
