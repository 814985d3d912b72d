//! Receivers that are not ready, at either end.

use std::cell::Cell;
use std::rc::Rc;

use dpu_abi::counters::Counter;
use dpu_abi::registers::QpState;
use dpu_sim::ClientId;
use dpu_sim::network::{Direction, Fate};
use dpu_sim::time::Picos;
use dpu_sim::wire::Opcode;
use rand::Rng;

use super::lab::{ECHO_BYTES, Lab, Qp};
use super::puppet::packet;
use crate::scene::{MIB, gigabits};

const UNLIMITED: u8 = 7;

/// A queue pair whose peer posts no receives for its echoes.
fn starved(lab: &mut Lab, mtu: usize, rnr_retry_limit: u8) -> Qp {
    lab.withholds_receives = true;
    let qp = lab.new_number();
    lab.open_as(qp, mtu, |settings| settings.policy.rnr_retry_limit = rnr_retry_limit)
}

fn wait_for(lab: &mut Lab, counter: Counter, count: u64) {
    let has_reached = (0..500).any(|_| {
        lab.wait(4000);
        lab.count(counter) >= count
    });
    assert!(has_reached, "{counter:?} stops short of {count}");
}

fn rate_of(lab: &mut Lab, client: ClientId) -> f64 {
    let start = lab.scene.world.now();
    lab.scene.post(client, MIB);
    lab.scene.complete(client);
    gigabits(MIB, lab.scene.world.now() - start)
}

#[test]
fn twenty_rnr_naks_in_a_row_cost_another_client_nothing() {
    let mut lab = Lab::with(|_| ());
    let (qp, client) = (starved(&mut lab, 256, UNLIMITED), lab.scene.connect());
    lab.scene.world.settle().unwrap();
    let alone = rate_of(&mut lab, client);
    lab.send(qp, 700, None);
    lab.copy(qp, 700);
    let beside = rate_of(&mut lab, client);
    assert!(beside > 0.97 * alone, "{beside} Gb/s, against {alone} alone");
    wait_for(&mut lab, Counter::RnrNaks, 20);
    (0..2).for_each(|_| lab.post_receive(qp));
    assert_eq!(lab.finish().counters["qp_failures"], 0);
}

/// Lost packets and lost NAKs make the node go back, so RNR NAKs meet it in the middle of a resend.
#[test]
fn rnr_naks_during_resends_lose_and_repeat_nothing() {
    let mut lab = Lab::new();
    let qp = starved(&mut lab, 256, UNLIMITED);
    let mut random = lab.scene.random.clone();
    lab.scene.world.network().set_hook(move |_, _, _| match random.random_range(0..10) {
        0 => Fate::Drop,
        // A copy of a NAK comes just after the wait that the NAK asked for.
        1 => Fate::Duplicate(Picos::from_nanos(random.random_range(10_000..16_000))),
        _ => Fate::Pass,
    });
    for length in [1000, 0, 300] {
        lab.send(qp, length, Some(1));
        lab.copy(qp, length);
    }
    let mut naks = 20;
    for _ in 0..6 {
        wait_for(&mut lab, Counter::RnrNaks, naks);
        lab.post_receive(qp);
        naks = lab.count(Counter::RnrNaks) + 2;
    }
    let counters = lab.finish().counters;
    assert!(counters["timeouts"] + counters["sequence_naks"] > 0);
    assert_eq!(counters["qp_failures"], 0);
}

#[test]
fn a_limited_count_allows_exactly_that_many_in_a_row() {
    let mut lab = Lab::new();
    let sends = Rc::new(Cell::new(0));
    let tapped = Rc::clone(&sends);
    lab.scene.world.network().add_tap(move |direction, _, frame| {
        let is_send = packet(frame).is_some_and(|it| it.bth.opcode == Opcode::SEND_ONLY);
        tapped.set(tapped.get() + u8::from(is_send && direction == Direction::FromNode));
    });
    for limit in [0, 1, 6] {
        let qp = starved(&mut lab, 256, limit);
        // Progress renews the count, however often it is nearly used up.
        for _ in 0..limit.min(3) {
            let naks = lab.count(Counter::RnrNaks) + u64::from(limit);
            lab.send(qp, 10, None);
            wait_for(&mut lab, Counter::RnrNaks, naks);
            lab.post_receive(qp);
            lab.complete();
        }
        sends.set(0);
        lab.send(qp, 10, None);
        lab.scene.world.settle().unwrap();
        assert_eq!((lab.state(qp), sends.get()), (QpState::RnrRetriesExceeded, limit + 1));
        lab.close(qp);
    }
    lab.finish();
}

/// The unanswered echoes fill the queue pair's share of the replay store, so the accelerator keeps
/// its buffers, and the node's own receives run out too.
#[test]
fn both_ends_may_be_not_ready_at_once() {
    let mut lab = Lab::with(|_| ());
    let (qp, client) = (starved(&mut lab, 4096, UNLIMITED), lab.scene.connect());
    (0..80).for_each(|_| lab.send(qp, ECHO_BYTES, None));
    wait_for(&mut lab, Counter::RxNotReady, 20);
    let rate = rate_of(&mut lab, client);
    assert!(rate > 55.0, "{rate} Gb/s");
    assert!(lab.count(Counter::RnrNaks) >= 20);
    (0..80).for_each(|_| lab.post_receive(qp));
    assert_eq!(lab.finish().counters["qp_failures"], 0);
}
