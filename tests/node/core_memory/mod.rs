//! Cores with AXI4 masters, in a plugin whose HBM starts with noise.

mod script;

use std::sync::LazyLock;

use dpu_abi::raap::Cause;
use dpu_builtin::Config;
use dpu_client_core::CallError;
use dpu_host_driver::Request;
use dpu_hw::NodeBuilder;
use dpu_sim::time::Picos;
use dpu_sim::{ClientId, ConnectOptions, World};
use hdl_testbench::verilator::{BuildOptions, Library, Sources};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use self::script::{Burst, Kind, Operation, PAGE_BYTES, Script, WINDOW_BYTES};
use crate::scene::Scene;

static PLUGIN: LazyLock<Library> = LazyLock::new(|| {
    let config =
        Config::load(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/node/core_memory/node.toml"));
    let node = NodeBuilder::with_builtin(config.unwrap()).build().unwrap();
    Library::build(&Sources::from(node.plugin()), &BuildOptions::default()).unwrap()
});

fn world(stall: f64, error: f64) -> (World, [ClientId; 2], ChaCha8Rng) {
    let mut world =
        Scene::around(&PLUGIN, |it| (it.dram.stall, it.dram.error) = (stall, error)).world;
    let clients = [(); 2].map(|()| world.connect(&ConnectOptions::default()).unwrap());
    (world, clients, ChaCha8Rng::seed_from_u64(1))
}

fn result(world: &mut World, client: ClientId) -> Result<Vec<u8>, CallError> {
    let ack = world.poll_ack_req(client).unwrap().unwrap();
    Ok(ack.output.unwrap()[..ack.result?].to_vec())
}

fn cause(world: &mut World, client: ClientId, request: Request) -> Cause {
    world.async_post_req(client, request);
    match result(world, client) {
        Err(CallError::Diagnosed(_, found)) => found.cause,
        other => panic!("{other:?}"),
    }
}

fn check(world: &mut World, client: ClientId, script: &mut Script) {
    let (request, is_right) = script.finish();
    world.async_post_req(client, request);
    assert!(is_right(&result(world, client).unwrap()));
}

fn add_random_bursts(script: &mut Script, count: usize, random: &mut ChaCha8Rng) {
    for _ in 0..count {
        let burst = Burst::random(random, script.bus_bytes);
        if random.random() {
            script.read(burst)
        } else {
            script.write(burst, random)
        };
    }
}

#[test]
fn every_kind_of_burst_reaches_a_window_of_its_own_that_starts_with_zeros() {
    for stall in [0.0, 0.5] {
        let (mut world, [first, second], mut random) = world(stall, 0.0);
        let third = world.connect(&ConnectOptions::default()).unwrap();
        // The two instances of `narrow` run side by side, at the same addresses.
        let checks =
            [(first, "wide"), (second, "narrow"), (third, "narrow")].map(|(client, core)| {
                let mut script = Script::new(core);
                add_random_bursts(&mut script, 150, &mut random);
                let (request, is_right) = script.finish();
                world.async_post_req(client, request);
                (client, is_right)
            });
        for (client, is_right) in checks {
            assert!(is_right(&result(&mut world, client).unwrap()));
        }
        world.finish().unwrap();
    }
}

#[test]
fn a_core_that_leaves_its_window_or_hangs_the_bus_fails_its_own_request_alone() {
    for (culprit, bystander) in [("wide", "narrow"), ("narrow", "wide")] {
        let (mut world, [bad, good], mut random) = world(0.1, 0.0);
        let mut other = Script::new(bystander);
        add_random_bursts(&mut other, 400, &mut random);
        let (request, is_right) = other.finish();
        world.async_post_req(good, request);

        let mut script = Script::new(culprit);
        let bytes = script.bus_bytes;
        let (page, words) =
            (Burst::rising(0, 64, bytes), |address| Burst::rising(address, 2, bytes));
        let wrongs = [
            (Operation::Read, words(WINDOW_BYTES), 0, Cause::OutsideWindow),
            (Operation::Write, words(WINDOW_BYTES), 2, Cause::OutsideWindow),
            (Operation::Write, words(1 << 63), 2, Cause::OutsideWindow),
            (Operation::Write, words(WINDOW_BYTES - bytes), 2, Cause::BusRule),
            (Operation::Read, words(PAGE_BYTES - bytes), 0, Cause::BusRule),
            (Operation::Read, Burst::rising(0, 1, 2 * bytes), 0, Cause::BusRule),
            (Operation::Read, Burst { beats: 3, kind: Kind::Wrapping, ..page }, 0, Cause::BusRule),
            (Operation::EarlyLast, page, 1, Cause::BusRule),
            (Operation::IgnoredRead, page, 0, Cause::BusHung),
            (Operation::Write, page, 40, Cause::BusHung),
        ];
        for (operation, burst, words, expected) in wrongs {
            script.command(operation, burst);
            // Words that write no byte.
            (0..words).for_each(|_| _ = script.word(&[]));
            assert_eq!(cause(&mut world, bad, script.unfinished()), expected);
            check(&mut world, bad, script.read(page));
        }
        assert!(is_right(&result(&mut world, good).unwrap()));
        world.finish().unwrap();
    }
}

#[test]
fn a_window_outlasts_requests_and_is_empty_after_a_reset_in_mid_burst() {
    let (mut world, [mut client, _], mut random) = world(0.3, 0.0);
    let pages = || (0..4).map(|page| Burst::rising(page * PAGE_BYTES, 64, 64));
    for round in 0..6 {
        let mut script = Script::new("wide");
        pages().for_each(|page| _ = script.read(page).write(page, &mut random));
        check(&mut world, client, &mut script);
        pages().for_each(|page| _ = script.read(page));
        check(&mut world, client, &mut script);

        for page in pages().cycle().take(100) {
            if round % 2 == 0 {
                script.write(page, &mut random)
            } else {
                script.read(page)
            };
        }
        world.async_post_req(client, script.finish().0);
        world.run_for(Picos::from_nanos(8000 + 211 * round)).unwrap();
        world.with_card(|card| card.reset_node()).and_then(|()| world.restart_agent()).unwrap();
        assert!(world.async_ack_req(client).unwrap().result.is_err());
        client = world.connect(&ConnectOptions::default()).unwrap();
    }
}

#[test]
fn an_error_of_the_memory_fails_the_request_that_meets_it() {
    let (mut world, [client, _], _) = world(0.0, 0.004);
    let outcomes = Vec::from_iter((0..40).map(|_| {
        let (request, is_right) = Script::new("wide").read(Burst::rising(0, 64, 64)).finish();
        world.async_post_req(client, request);
        match result(&mut world, client) {
            Ok(result) => assert!(is_right(&result)),
            Err(CallError::Diagnosed(_, found)) if found.cause == Cause::MemoryError => {
                return false;
            }
            Err(error) => panic!("{error}"),
        }
        true
    }));
    assert!(outcomes.contains(&true) && outcomes.contains(&false));
}

#[test]
fn neither_a_flush_nor_a_forged_message_reaches_a_window() {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/node/core_memory/script.sv");
    let config = Config::from_toml(&format!(
        "[[accelerator]]\nname = 'bare'\nsources = ['{source}']\ntop = 'script'\n\
         ports.s_axis_tlast = ''\ntie.s_axis_tlast = 0"
    ));
    let config = config.unwrap();
    assert!(format!("{config:?}").contains("flush: Never"));
    let error =
        NodeBuilder::with_builtin(config).chain("load", &["aes", "bare"]).build().unwrap_err();
    assert!(error.to_string().contains("could keep what `aes` rejects"), "{error}");
}
