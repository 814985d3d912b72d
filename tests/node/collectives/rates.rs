//! Rates, and the overlap with computation.

use dpu_abi::sizes::Mtu;
use dpu_host_driver::Element;
use dpu_reduce_host::workload::{Collective, CollectiveBench, OffloadBench};
use dpu_sim::network::Fate;
use dpu_workload::Simulated;

use super::*;
use crate::scene::{KIB, MIB, gigabits};

const DENSE: Collective = Collective::AllReduce(Operator::Sum);

fn time_of(collective: Collective, workers: usize, size: usize, zero_blocks: f64) -> Picos {
    time_with(Element::I32, collective, workers, size, zero_blocks)
}

fn time_with(
    element: Element,
    collective: Collective,
    workers: usize,
    size: usize,
    zero_blocks: f64,
) -> Picos {
    let mut world = world();
    let bench =
        CollectiveBench { collective, element, workers, size: size as u64, zero_blocks, seed: 0 };
    let outcome = bench.run(&mut Simulated::new(&mut world, Mtu::MAX, |_| ())).unwrap();
    assert_eq!(outcome.mismatches, 0);
    world.finish().unwrap();
    outcome.round.time
}

/// Gives the time of eight workers.
fn takes_in_90_gigabits(size: impl Fn(usize) -> usize) -> Picos {
    let times = [2, 4, 8].map(|workers| {
        let time = time_of(DENSE, workers, size(workers), 0.0);
        let rate = gigabits(workers * size(workers), time);
        println!("{workers} workers: {rate:.1} Gb/s");
        assert!(rate >= 90.0);
        time
    });
    times[2]
}

fn sparse_is_within_a_tenth(dense: Picos, size: usize) {
    let ratio = time_of(Collective::SparseAllReduce, 8, size, 0.0).0 as f64 / dense.0 as f64;
    println!("Sparse without zeros takes {ratio:.3} times as long as dense");
    assert!(ratio <= 1.1);
}

/// Shorter vectors are the harder case, since the round trips weigh more.
#[test]
fn the_node_takes_in_90_gigabits_dense_and_nearly_as_much_sparse() {
    sparse_is_within_a_tenth(takes_in_90_gigabits(|workers| 4 * MIB / workers), 512 * KIB);
}

#[test]
#[ignore = "a soak of a minute"]
fn so_it_does_with_vectors_of_4_mib() {
    sparse_is_within_a_tenth(takes_in_90_gigabits(|_| 4 * MIB), 4 * MIB);
}

/// Two workers are the hardest case, since their results are half of what comes in.
#[test]
fn the_other_types_of_the_node_keep_their_rates() {
    for (element, workers, least) in [
        (Element::F32, 2, 90.0),
        (Element::I64, 2, 90.0),
        (Element::Bf16, 2, 60.0),
        (Element::F16, 4, 90.0),
    ] {
        let rate = gigabits(4 * MIB, time_with(element, DENSE, workers, 4 * MIB / workers, 0.0));
        println!("{workers} workers with {element}: {rate:.1} Gb/s");
        assert!(rate >= least);
    }
}

#[test]
fn eight_workers_sum_a_kibibyte_of_floats_within_15_microseconds() {
    let time = time_with(Element::F32, DENSE, 8, KIB, 0.0);
    println!("{} ns", time.as_nanos());
    assert!(time <= micros(15));
}

#[test]
fn sparse_is_25_times_faster_than_dense_could_be_if_99_percent_are_zero() {
    let dense = DENSE.port_time(8, 4 << 20, Mtu::MAX);
    let gain = dense.0 as f64 / time_of(Collective::SparseAllReduce, 8, 4 * MIB, 0.99).0 as f64;
    println!("Sparse is {gain:.1} times faster");
    assert!(gain >= 25.0);
}

fn offloads(workers: Vec<usize>, sizes: Vec<u64>) {
    let reduce = Collective::Reduce(Operator::Sum);
    let collectives = vec![Collective::Broadcast, reduce, Collective::AllGather, DENSE];
    let (mut world, bench) = (world(), OffloadBench { collectives, workers, sizes, seed: 0 });
    for it in bench.run(&mut Simulated::new(&mut world, Mtu::MAX, |_| ())).unwrap() {
        let is_met = it.efficiency() >= 0.95 && (1.0..=1.15).contains(&it.over_port());
        assert!(is_met && it.mismatches == 0, "{it:?}");
    }
    world.finish().unwrap();
}

/// The least work is the hardest case, since the round trips weigh most.
#[test]
fn collectives_of_1_mib_hide_behind_computation_and_fill_the_port() {
    offloads(vec![2], vec![1 << 20]);
}

#[test]
#[ignore = "a soak of some minutes"]
fn so_they_do_in_larger_groups() {
    offloads(vec![3, 4, 8], vec![1 << 20]);
}

#[test]
fn a_worker_that_computes_runs_none_of_its_software() {
    let mut world = world();
    let mut group = Group::form(&mut world, 2);
    world.settle().unwrap();
    let computation = micros(400);
    let mut beside_computation = |world: &mut World| {
        let expected = group.post(world, SUM, 64 * KIB);
        group.members.iter().for_each(|&member| world.occupy(member, computation));
        group.complete(world, expected)
    };
    assert_eq!(beside_computation(&mut world), computation);
    // Only the CPU can resend a request, so this collective begins when the computation ends.
    world.settle().unwrap();
    let mut is_first = true;
    world.network().set_hook(
        move |_, _, _| {
            if std::mem::take(&mut is_first) { Fate::Drop } else { Fate::Pass }
        },
    );
    assert!(beside_computation(&mut world) > computation + micros(10));
    world.finish().unwrap();
}
