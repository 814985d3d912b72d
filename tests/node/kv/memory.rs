//! Values in DRAM. These need a model of their own, so they are soaks.

use std::sync::LazyLock;

use dpu_builtin::Config;
use dpu_hw::NodeBuilder;
use hdl_testbench::verilator::{BuildOptions, Library, Sources};

use super::checker::Eviction;
use super::histories::Race;
use super::*;

static NODE: LazyLock<Library> = LazyLock::new(|| {
    let config = Config::from_toml("[kv]\nvalues = \"memory\"").unwrap();
    let node = NodeBuilder::with_builtin(config).build().unwrap();
    Library::build(&Sources::from(node.design()), &BuildOptions::default()).unwrap()
});

/// Gives how many requests failed, and how many errors the cache counted.
fn race(race: Race, stall: f64, error: f64, eviction: Eviction) -> (usize, u64) {
    let mut world = Scene::around(&NODE, |options| {
        race.with_faults(0.01)(options);
        (options.dram.stall, options.dram.error) = (stall, error);
    })
    .world;
    let history = race.run(&mut world);
    history.check(eviction);
    let counters = world.counters().unwrap();
    world.finish().unwrap();
    (history.faults, counters["kv_memory_errors"])
}

#[test]
#[ignore = "it builds another model of the node"]
fn large_values_fill_the_link_from_150_ns_away() {
    rates::large_values(Scene::around(&NODE, |_| ()).world, 2000, 10_000);
}

#[test]
#[ignore = "it builds another model of the node"]
fn histories_are_linearizable_when_the_memory_pushes_back() {
    for (seed, stall) in [(1, 0.0), (2, 0.3), (3, 0.8)] {
        let roomy = Race { seed, keys: 4, requests: 1500, quota_bytes: None };
        assert_eq!(race(roomy, stall, 0.0, Eviction::Forbidden), (0, 0));
        let tight = Race { keys: 16, quota_bytes: Some(10_240), ..roomy };
        assert_eq!(race(tight, stall, 0.0, Eviction::Allowed), (0, 0));
    }
}

#[test]
#[ignore = "it builds another model of the node"]
fn errors_of_the_memory_fail_requests_and_never_give_a_wrong_value() {
    let contest = Race { seed: 4, keys: 6, requests: 3000, quota_bytes: None };
    let (faults, errors) = race(contest, 0.2, 0.0002, Eviction::Forbidden);
    assert!(faults > 0 && errors >= faults as u64, "{faults} faults, {errors} errors");
}

#[test]
#[ignore = "it builds another model of the node"]
fn increments_swaps_and_expiries_are_linearizable_in_memory_too() {
    let race = Race { seed: 6, keys: 6, requests: 3000, quota_bytes: None };
    let mut world = Scene::around(&NODE, |options| {
        race.with_faults(0.02)(options);
        options.dram.stall = 0.3;
    })
    .world;
    counters::check(&counters::run(race, &mut world));
    world.finish().unwrap();
}
