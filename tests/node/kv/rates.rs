//! Rates, latencies and the use of memory, on the default link. The soak has the sizes of the manual.

use dpu_abi::sizes::Mtu;
use dpu_kv_host::workload::ycsb::{Distribution, Workload};
use dpu_kv_host::workload::{KvBench, KvOutcome, KvWork};
use dpu_sim::{Latency, Report, WorldOptions};
use dpu_workload::Simulated;

use super::*;
use crate::scene::gigabits;

pub const BUSY: KvBench = KvBench {
    records: 10_000,
    value_bytes: 64..=64,
    key_bytes: None,
    distribution: Distribution::Zipfian,
    batch: 1,
    clients: 8,
    depth: 64,
    rate: None,
    neighbour: None,
    seed: 0,
};

fn few_records() -> KvBench {
    KvBench { records: 200, ..BUSY }
}

fn run(mut world: World, bench: &KvBench, workload: Workload, ops: u64) -> (KvOutcome, Report) {
    let work = KvWork::Core(workload, ops);
    let outcome =
        bench.run(&work, &mut Simulated::new(&mut world, Mtu::MAX, drop), &mut drop).unwrap();
    let report = world.finish().unwrap();
    assert_eq!((outcome.operations, outcome.mismatches), (ops, 0));
    assert!(outcome.hit_rate() >= Some(0.99), "{:?}", outcome.hit_rate());
    (outcome, report)
}

fn small_requests(bench: &KvBench, ops: u64) {
    for (workload, least) in [(Workload::C, 60.0), (Workload::A, 50.0)] {
        let (_, report) = run(world(), bench, workload, ops);
        let millions = 1000.0 * ops as f64 / report.span.as_nanos() as f64;
        println!("YCSB-{workload:?}: {millions:.1} M/s");
        assert!(millions >= least, "YCSB-{workload:?}: {millions} M/s");
    }
}

pub fn large_values(world: World, records: u64, ops: u64) {
    let bench = KvBench { records, value_bytes: 1000..=1000, ..BUSY };
    let (outcome, report) = run(world, &bench, Workload::C, ops);
    let rate = gigabits(outcome.totals.bytes as usize, report.span);
    println!("1,000-byte values: {rate:.1} Gb/s");
    assert!(rate >= 85.0, "{rate} Gb/s");
}

fn node_latency(bench: &KvBench, ops: u64) -> (Latency, KvOutcome) {
    let (outcome, report) = run(world(), bench, Workload::C, ops);
    println!("{bench:?}: {:?}", report.node_latency);
    (report.node_latency.unwrap(), outcome)
}

/// Half of the 72 million GETs a second that the link carries.
fn half_load(bench: KvBench, ops: u64) {
    let (latency, _) = node_latency(&KvBench { rate: Some(36.0), ..bench }, ops);
    assert!(latency.p99 - latency.p50 <= 100, "{latency:?}");
}

fn beside_aes(bench: KvBench, ops: u64) {
    let neighbour = dpu_builtin::kits().into_iter().find_map(|kit| kit.neighbour);
    let bench = KvBench { clients: 1, rate: Some(1.0), neighbour, ..bench };
    let (latency, outcome) = node_latency(&bench, ops);
    assert!(latency.p99 <= 2000, "{latency:?}");
    assert!(outcome.neighbour_gbps >= Some(90.0), "{:?}", outcome.neighbour_gbps);
}

#[test]
fn ycsb_runs_at_tens_of_millions_of_requests_a_second() {
    small_requests(&few_records(), 6000);
}

/// One run's tail moves by up to 7 µs with the packets that happen to be lost.
#[test]
fn one_percent_of_loss_keeps_the_mean_tail_within_30_us() {
    let tails = [0, 1, 2, 3, 4, 5].map(|seed| {
        let mut options = WorldOptions::default();
        (options.link.loss, options.link.seed) = (0.01, seed);
        let world = World::new(&crate::scene::NODE, &dpu_builtin::host_halves(), &options).unwrap();
        let (_, report) = run(world, &KvBench { records: 2000, ..BUSY }, Workload::A, 20_000);
        report.client_latency.unwrap().p99
    });
    assert!(tails.iter().sum::<u64>() <= tails.len() as u64 * 30_000, "{tails:?}");
}

#[test]
fn batches_of_small_items_pass_200_million_keys_a_second() {
    let bench =
        KvBench { value_bytes: 8..=8, key_bytes: Some(8), batch: 16, depth: 16, ..few_records() };
    let (_, report) = run(world(), &bench, Workload::C, 20_000);
    let millions = 1000.0 * 20_000.0 / report.span.as_nanos() as f64;
    assert!(millions >= 200.0, "{millions} M keys/s");
}

#[test]
fn large_values_fill_the_link() {
    large_values(world(), 200, 2000);
}

#[test]
fn a_get_leaves_an_idle_node_within_340_ns() {
    let (latency, _) = node_latency(&KvBench { clients: 1, depth: 1, ..few_records() }, 20);
    assert!(latency.max <= 340, "{latency:?}");
}

#[test]
fn half_load_adds_little_jitter() {
    half_load(few_records(), 2000);
}

#[test]
fn gets_pass_another_tenants_aes() {
    beside_aes(few_records(), 100);
}

#[test]
fn inserts_and_read_modify_writes_find_what_they_should() {
    for workload in [Workload::D, Workload::F] {
        let bench = KvBench { value_bytes: 0..=300, ..few_records() };
        let (outcome, _) = run(world(), &bench, workload, 1000);
        assert_eq!(outcome.hits, outcome.gets);
        assert!(outcome.totals.requests > outcome.gets);
    }
}

#[test]
#[ignore = "it simulates a millisecond"]
fn most_of_the_memory_is_used_before_the_first_eviction() {
    let (mut world, bench) = (world(), KvBench { value_bytes: 1..=4096, ..BUSY });
    let read = bench.fill(&mut Simulated::new(&mut world, Mtu::MAX, drop), &mut drop).unwrap();
    let filling = read.filling.unwrap();
    world.finish().unwrap();
    let share = filling.bytes as f64 / filling.capacity_bytes as f64;
    println!("{filling:?}: {share:.3}");
    assert!(share >= 0.85 && filling.capacity_bytes == 4 << 20, "{filling:?}");
    assert!(read.mismatches == 0 && Some(read.gets - read.hits) <= read.evictions);
}

#[test]
#[ignore = "a soak of a minute or two"]
fn soak() {
    small_requests(&BUSY, 100_000);
    large_values(world(), 2000, 20_000);
    half_load(BUSY, 50_000);
    beside_aes(BUSY, 2000);
}
