//! The examples in C, and RedN's experiments with them.

use std::process::Command;

use dpu_abi::sizes::Mtu;
use dpu_client_core::{CallError, Status};
use dpu_programs_host::client::{self, run};
use dpu_programs_host::workload::{ITEM_VALUE_BYTES, Image, Structure, WalkBench, Walked};
use dpu_regions_host::calls::Storage;
use dpu_sim::Report;
use dpu_sim::time::Picos;

use crate::scene::{STORAGES, Scene};

fn compiled(name: &str, flags: &[&str]) -> Vec<u8> {
    let mut clang = Command::new("clang");
    clang.args(["-Wall", "-Werror", "-target", "bpfel", "-o", "-", "-c"]).args(flags);
    let output =
        clang.arg(format!("bpf/{name}.c")).output().expect("scripts/setup.sh installs clang");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output.stdout
}

#[test]
fn each_example_finds_its_keys_in_any_memory_however_it_is_compiled() {
    let examples = [
        ("hash", Structure::Hash, 200),
        ("list", Structure::List, 6),
        ("tree", Structure::Tree, 300),
    ];
    for (name, structure, keys) in examples {
        let objects = [
            structure.object().to_vec(),
            compiled(name, &["-O2", "-g"]),
            compiled(name, &["-Os", "-mcpu=v3"]),
        ];
        for (object, storage) in objects.into_iter().zip(STORAGES) {
            let mut scene = Scene::with_faults(keys.into(), 0.01);
            let image = Image::new(structure, keys, ITEM_VALUE_BYTES, &mut scene.random);
            let (owned, caller) =
                (scene.region("owner", storage, &image.bytes), scene.connect("caller"));
            let program = client::load(scene.line(caller), name, &object, None).unwrap().number;
            let find =
                |key| run(program, &image.arguments(owned.region.number, key)).output(vec![0; 64]);
            for (key, value) in image.values.iter().step_by(keys as usize / 6) {
                assert_eq!(scene.call(caller, find(*key)).unwrap(), image.value(value));
                let missing = scene.call(caller, find(key - 1));
                assert!(matches!(missing, Err(CallError::Status(Status::NotFound))), "{missing:?}");
            }
            scene.finish([owned]);
        }
    }
}

const LOOKUPS: WalkBench = WalkBench {
    structure: Structure::Hash,
    keys: 1000,
    value_bytes: 64,
    requests: 2000,
    depth: 64,
    storage: Storage::Host,
    paths: 4,
    distance: Picos::ZERO,
    seed: 0,
};

fn measure(bench: &WalkBench) -> (Report, Walked) {
    let mut world = Scene::new().world;
    let outcome =
        bench.run(&mut dpu_workload::Simulated::new(&mut world, Mtu::MAX, |_| ())).unwrap();
    assert_eq!(outcome.mismatches, 0);
    (world.finish().unwrap(), outcome.direct)
}

#[test]
fn four_million_hash_lookups_a_second() {
    let (report, _) = measure(&LOOKUPS);
    let millions = 1e3 * f64::from(LOOKUPS.requests) / report.span.as_nanos() as f64;
    assert!(millions >= 4.0, "{millions} M/s");
}

#[test]
fn a_distant_client_walks_a_list_in_half_the_time() {
    // With the link's own delay that makes 5 µs.
    let distance = Picos::from_nanos(4000);
    let bench = WalkBench {
        structure: Structure::List,
        keys: 8,
        requests: 4,
        depth: 1,
        distance,
        ..LOOKUPS
    };
    let (report, direct) = measure(&bench);
    let (by_node, by_itself) =
        (report.client_latency.unwrap().p50, direct.latencies.latency().unwrap().p50);
    assert!(2 * by_node <= by_itself, "{by_node} ns against {by_itself} ns");
}
