//! How healthy clients share the node.

use dpu_sim::time::Picos;
use dpu_sim::{ClientId, ConnectOptions, jain_index};

use super::crowd::{Crowd, Load, Measurement, without_resends};
use super::micros;
use crate::scene::{KIB, MIB};

/// Runs a client for each of `loads`, and measures them once all are under way.
fn compete(
    loads: &[Load],
    span: Picos,
    change: fn(&mut ConnectOptions),
) -> (Measurement, Vec<ClientId>) {
    let mut crowd = Crowd::new();
    let clients: Vec<_> = loads.iter().map(|&load| crowd.join_with(load, change)).collect();
    crowd.start(&clients);
    crowd.run_for(micros(100));
    let measured = crowd.measure_for(span);
    crowd.finish();
    (measured, clients)
}

/// The clients' rates in Gb/s.
fn rates(loads: &[Load], span: Picos, change: fn(&mut ConnectOptions)) -> Vec<f64> {
    let (measured, clients) = compete(loads, span, change);
    clients.into_iter().map(|client| measured.goodput(client)).collect()
}

/// Prints how `rates` compare, checks that they fill the link, and gives their fairness.
fn fairness(case: &str, rates: &[f64]) -> f64 {
    let (index, total) = (jain_index(rates), rates.iter().sum::<f64>());
    let [least, most] = [f64::min, f64::max].map(|it| rates.iter().copied().reduce(it).unwrap());
    println!("{case}: fairness {index:.4}; {least:.2} to {most:.2} Gb/s each, {total:.1} in all");
    assert!(total >= 88.0, "{total} Gb/s");
    index
}

#[test]
fn eight_equal_clients_get_equal_shares() {
    for (size, depth) in [(4 * KIB, 8), (64 * KIB, 8), (MIB, 1)] {
        let rates = rates(&[Load { size, depth }; 8], micros(200), |_| ());
        let case = format!("8 clients, {} KiB at depth {depth}", size / KIB);
        assert!(fairness(&case, &rates) >= 0.99, "{rates:?}");
    }
}

/// The link gives clients turns by frame. A deep client's requests take long, and it would spend
/// many of its turns on resending them, which would hide what the node gives it.
#[test]
fn depth_buys_no_larger_share() {
    // Sixty-four clients want more of the inbox than there is, so they also wait for their claims.
    for (clients, span, least) in [(8, 200, 0.99), (64, 800, 0.95)] {
        let load = |index: usize| Load { size: 128 * KIB, depth: [2, 4, 8, 32][index % 4] };
        let rates =
            rates(&(0..clients).map(load).collect::<Vec<_>>(), micros(span), without_resends);
        let case = format!("{clients} clients, 128 KiB at depths 2 to 32");
        assert!(fairness(&case, &rates) >= least, "{rates:?}");
    }
}

/// The node keeps all of them busy, so the link decides: they get equally many frames. Of those,
/// requests of 4 KiB spend two in three on the request itself and on its acknowledgement.
#[test]
fn clients_of_unequal_sizes_get_equal_turns_on_the_link() {
    let loads = [(4 * KIB, 32), (16 * KIB, 16), (64 * KIB, 8), (MIB, 2)]
        .map(|(size, depth)| Load { size, depth });
    let (measured, clients) = compete(&[loads, loads].concat(), micros(200), |_| ());
    let rates: Vec<_> = clients.iter().map(|&client| measured.goodput(client)).collect();
    let turns: Vec<_> = clients.iter().map(|&client| measured.turns(client)).collect();
    fairness("8 clients, 4 KiB to 1 MiB", &rates);
    println!("Their frames: fairness {:.4}", jain_index(&turns));
    assert!(jain_index(&turns) >= 0.99, "{turns:?}");
    assert!(rates.iter().all(|&rate| rate >= 100.0 / 8.0 / 3.0), "{rates:?}");
}

/// Pages come free a few at a time, and small claims could take them before a large one fits.
#[test]
fn many_small_requests_do_not_starve_a_large_one() {
    let mut loads = vec![Load { size: 4 * KIB, depth: 4 }; 128];
    loads[127] = Load { size: MIB, depth: 1 };
    let rates = rates(&loads, micros(500), |_| ());
    let share = rates[127] * 128.0 / rates.iter().sum::<f64>();
    println!("1 MiB beside 127 clients of 4 KiB: {share:.2} of an equal share");
    assert!((0.5..4.0).contains(&share));
}

/// The most that `neighbours` clients with a request of `size` add to the latency of one of 64
/// bytes, while `act` lets time pass.
fn added_latency(neighbours: usize, size: usize, act: impl FnOnce(&mut Crowd, ClientId)) -> Picos {
    let mut crowd = Crowd::new();
    let small = crowd.join(Load { size: 64, depth: 1 });
    let large: Vec<_> = (0..neighbours).map(|_| crowd.join(Load { size, depth: 1 })).collect();
    crowd.start(&[small]);
    let sorted = |measured: Measurement| {
        let mut latencies = measured.latencies[&small].clone();
        latencies.sort();
        latencies
    };
    let alone = sorted(crowd.measure_for(micros(30)))[0];
    crowd.start(&large);
    let measured = crowd.measure(|crowd| act(crowd, large[0]));
    let bulk: f64 = large.iter().map(|&client| measured.goodput(client)).sum();
    assert!(bulk >= 88.0, "the large requests ran at only {bulk} Gb/s");
    let beside = sorted(measured);
    let (median, worst) = (beside[beside.len() / 2], beside[beside.len() - 1]);
    let [alone_ns, median_ns, worst_ns] = [alone, median, worst].map(Picos::as_nanos);
    println!(
        "64 bytes: {alone_ns} ns alone; beside {neighbours} × {} MiB, p50 {median_ns} ns and max \
         {worst_ns} ns of {} requests",
        size / MIB,
        beside.len()
    );
    crowd.finish();
    worst - alone
}

#[test]
fn the_start_of_a_64_mib_request_adds_little_to_a_small_one() {
    assert!(added_latency(1, 64 * MIB, |crowd, _| crowd.run_for(micros(300))) <= micros(10));
}

#[test]
#[ignore = "simulates 5.6 ms at line rate"]
fn a_whole_64_mib_request_adds_little_to_a_small_one() {
    let until_done = |crowd: &mut Crowd, large: ClientId| {
        while !crowd.has_finished_one(large) {
            crowd.run_for(micros(10));
        }
    };
    assert!(added_latency(1, 64 * MIB, until_done) <= micros(10));
}

/// It waits for a packet of each neighbour's, twice on the way in and twice on the way out, but not
/// for their pages.
#[test]
fn a_small_request_passes_a_crowd_that_has_taken_all_it_may() {
    let a_turn_each = Picos::from_nanos(340) * 48;
    assert!(added_latency(48, MIB, |crowd, _| crowd.run_for(micros(300))) <= a_turn_each * 4);
}
