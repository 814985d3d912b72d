//! The cache in DRAM. These need a model of their own, so they are soaks.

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

fn race(race: Race, stall: f64, eviction: Eviction) {
    let mut world = Scene::around(&NODE, |options| {
        race.with_faults(0.01)(options);
        options.dram.stall = stall;
    })
    .world;
    let history = race.run(&mut world);
    history.check(eviction);
    assert_eq!((history.faults, world.finish().unwrap().counters["kv_memory_errors"]), (0, 0));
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
        race(roomy, stall, Eviction::Forbidden);
        let tight = Race { keys: 16, quota_bytes: Some(10_240), ..roomy };
        race(tight, stall, Eviction::Allowed);
    }
}

#[test]
#[ignore = "it builds another model of the node"]
fn a_memory_that_fails_the_index_stops_the_cache_and_no_request_hangs() {
    let mut world = Scene::around(&NODE, |options| options.dram.error = 0.01).world;
    let history = Race { seed: 4, keys: 6, requests: 500, quota_bytes: None }.run(&mut world);
    assert_eq!((history.faults, history.operations.len()), (500, 0));
    assert!(world.finish().unwrap().counters["kv_memory_errors"] > 0);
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
