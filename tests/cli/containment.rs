//! Users' cores among several tenants: what leaks, and what a broken core can harm.

use dpu_abi::cores::Access;
use dpu_agent::{Agent, CoreRegister, Setup};
use dpu_client_core::{CallError, Cause, Status};
use dpu_direct::{Accelerator, Config, NodeBuilder, Request};
use dpu_sim::network::{Fate, NODE, client_host};
use dpu_sim::time::Picos;
use dpu_sim::{ClientId, ConnectOptions, World, WorldError, WorldOptions};
use rand::SeedableRng;
use rand_chacha::ChaCha20Rng;

use crate::call::in_project;

// The modes of `trial.sv`.
const COPY: u8 = 0;
const RECALL: u8 = 3;
const HANG: u8 = 5;
const BABBLE: u8 = 6;
const CHATTER: u8 = 7;
const WOBBLE: u8 = 8;

fn world_of(node: NodeBuilder) -> World {
    world_with(node, &WorldOptions::default())
}

pub fn world_with(node: NodeBuilder, options: &WorldOptions) -> World {
    // The command's own model, so that none is built twice.
    let library = dpu_cli::model::load(&node.build().unwrap(), None).unwrap();
    World::new(&library, &dpu_builtin::host_halves(), options).unwrap()
}

fn shared_world() -> (World, [ClientId; 2]) {
    let config = Config::load(in_project("tests/cli/cores/node.toml")).unwrap();
    let mut world = world_of(NodeBuilder::with_builtin(config));
    let clients = [(); 2].map(|()| world.connect(&ConnectOptions::default()).unwrap());
    (world, clients)
}

fn request(core: &'static str, argument: u8, input: Vec<u8>) -> Request {
    Request::new(core).body([argument]).output(vec![0; input.len() + 100]).input(input)
}

pub fn result(world: &mut World, client: ClientId) -> Result<Vec<u8>, CallError> {
    let ack = world.poll_ack_req(client).unwrap().unwrap();
    ack.result.map(|length| ack.output.unwrap()[..length].to_vec())
}

pub fn call(world: &mut World, client: ClientId, request: Request) -> Result<Vec<u8>, CallError> {
    world.async_post_req(client, request);
    result(world, client)
}

fn faults(world: &mut World, core: &str) -> u64 {
    world.with_agent(|agent| agent.core_activity(core)).unwrap().unwrap().faults
}

/// A read of the first register of one instance.
fn read_of(instance: u8) -> Access {
    Access { address: 0, data: 0, instance, is_write: false }
}

#[test]
fn a_core_with_history_leaks_nothing_even_if_the_first_tenant_dies() {
    for (core, length) in [("wide", 1 << 20), ("narrow", 60_000)] {
        let (mut world, [first, second]) = shared_world();
        let own = call(&mut world, first, request(core, RECALL, vec![0xee; 200])).unwrap();
        assert_eq!(own[199], 0xee, "{core} has a history");

        let probe = || request(core, RECALL, vec![0; 130]);
        world.async_post_req(first, request(core, COPY, vec![0xee; 1000]));
        world.async_post_req(first, request(core, COPY, vec![0xee; 1000]).body([0, 0]));
        world.run_for(Picos::from_nanos(500)).unwrap();
        assert_eq!(call(&mut world, second, probe()).unwrap(), [0; 130]);
        assert!(result(&mut world, first).is_ok() && result(&mut world, first).is_err());

        world.async_post_req(first, request(core, COPY, vec![0xee; length]));
        world.run_for(Picos::from_nanos(if core == "wide" { 20_000 } else { 5000 })).unwrap();
        let mac = client_host(first.index()).mac;
        world.network().set_hook(move |_, _, frame| match frame[6..12] == mac {
            true => Fate::Drop,
            false => Fate::Pass,
        });
        assert_eq!(call(&mut world, second, probe()).unwrap(), [0; 130]);
        world.disconnect(first).unwrap();
        assert_eq!(faults(&mut world, core), 0);
        world.finish().unwrap();
    }
}

#[test]
fn a_core_waits_for_a_silent_client_only_until_another_needs_it() {
    let (mut world, [silent, waiting]) = shared_world();
    let failures = |world: &mut World| world.counters().unwrap()["qp_failures"];
    world.async_post_req(silent, request("wide", COPY, vec![1; 1 << 20]));
    world.run_for(Picos::from_nanos(20_000)).unwrap();
    let mac = client_host(silent.index()).mac;
    world.network().set_hook(move |_, _, frame| match frame[6..12] == mac {
        true => Fate::Drop,
        false => Fate::Pass,
    });
    assert_eq!(call(&mut world, waiting, request("narrow", COPY, vec![2; 9])).unwrap(), [2; 9]);
    world.run_for(Picos::from_nanos(10_000_000)).unwrap();
    assert_eq!(failures(&mut world), 0);

    let start = world.now();
    assert_eq!(call(&mut world, waiting, request("wide", COPY, vec![3; 9])).unwrap(), [3; 9]);
    assert!(world.now() - start < Picos::from_nanos(2_000_000));
    assert!(result(&mut world, silent).unwrap_err().to_string().contains("others needed its room"));
    assert_eq!(failures(&mut world), 1);
}

#[test]
fn a_core_that_keeps_state_is_reset_before_its_connection_is_reused() {
    let (mut world, [first, _]) = shared_world();
    world.async_post_req(first, request("narrow", COPY, vec![0xee; 100]));
    world.async_post_req(first, request("narrow", RECALL, vec![0; 10]));
    result(&mut world, first).unwrap();
    assert_eq!(result(&mut world, first).unwrap(), [0xee; 10]);
    assert_eq!(call(&mut world, first, request("narrow", RECALL, vec![0; 10])).unwrap(), [0; 10]);
}

#[test]
fn a_core_whose_ram_survives_its_reset_serves_one_tenant() {
    let (mut world, [first, colleague]) = shared_world();
    let delayed = |text: &[u8; 16]| request("keeper", 1, text.to_vec());
    assert_eq!(call(&mut world, first, delayed(b"FIRST-CLIENT-123")).unwrap(), [b'.'; 16]);
    assert_eq!(call(&mut world, colleague, delayed(&[b'x'; 16])).unwrap(), b"FIRST-CLIENT-123");
    [first, colleague].into_iter().for_each(|it| world.disconnect(it).unwrap());

    let mut options = ConnectOptions::default();
    options.policy.tenant = [1; 32];
    let stranger = world.connect(&options).unwrap();
    assert_eq!(
        call(&mut world, stranger, delayed(&[0; 16])).unwrap_err().to_string(),
        "the accelerator `keeper` serves only one tenant, and another connected first"
    );
    assert_eq!(call(&mut world, stranger, request("wide", COPY, vec![7])).unwrap(), [7]);
    world.finish().unwrap();
}

#[test]
fn a_broken_core_fails_that_request_and_no_other() {
    let (mut world, [client, neighbour]) = shared_world();
    let text: Vec<u8> = (0..3000_u32).map(|it| (it * 7) as u8).collect();
    for (core, other) in [("wide", "narrow"), ("narrow", "wide")] {
        for (count, mode) in (1..).zip([HANG, BABBLE, CHATTER]) {
            world.async_post_req(client, request(core, mode, text.clone()));
            world.async_post_req(client, request(core, COPY, text.clone()));
            assert!(
                call(&mut world, neighbour, request(other, COPY, text.clone())).unwrap() == text
            );
            let CallError::Diagnosed(status, found) = result(&mut world, client).unwrap_err()
            else {
                panic!("{core} in mode {mode} has no diagnosis")
            };
            let expected = match mode {
                HANG => (Status::TimedOut, Cause::InputRefused),
                BABBLE => (Status::TimedOut, Cause::ResultEndless),
                _ => (Status::AcceleratorFault, Cause::SecondResult),
            };
            assert_eq!((status, found.cause), expected, "{core}");
            assert!(result(&mut world, client).unwrap() == text);
            assert_eq!(faults(&mut world, core), count);
        }
    }
    // It is faster than the link, so it is made to wait, and does not.
    let wobbling = request("wide", WOBBLE, vec![0; 100]).output(vec![0; 8 << 20]);
    let error = call(&mut world, client, wobbling).unwrap_err();
    assert_eq!(error.diagnosis().map(|it| it.cause), Some(Cause::Handshake), "{error}");
    world.finish().unwrap();
}

#[test]
fn registers_are_restored_in_every_instance_after_each_reset() {
    let (mut world, [client, _]) = shared_world();
    let read = |world: &mut World| {
        [0, 1]
            .map(|it| world.with_agent(|agent| agent.access_core("deflate", read_of(it))).unwrap())
    };
    assert_eq!(read(&mut world), [8, 8], "as the configuration says");
    let mut lengths = Vec::new();
    for longest in [10, 0, 5] {
        world.with_agent(|agent| agent.write_core_register("deflate", 0, longest)).unwrap();
        (0..4).for_each(|_| _ = world.async_post_req(client, request("deflate", 0, vec![7; 300])));
        let results = [(); 4].map(|()| result(&mut world, client).unwrap());
        assert!(results.iter().all(|it| *it == results[0]));
        assert_eq!(read(&mut world), [longest; 2]);
        lengths.push(results[0].len());
    }
    assert!(lengths[0] < lengths[2] && lengths[2] < lengths[1], "{lengths:?}");
    assert!(world.with_agent(|agent| agent.access_core("deflate", read_of(2))).is_err());
    world.finish().unwrap();
}

/// Loads a set-up that has only these registers, each with its accelerator, offset and value.
fn set_up(world: &mut World, registers: &[(&str, u32, u32)]) -> Result<(), WorldError> {
    let mut setup = Setup::new(NODE.mac, NODE.ip);
    for &(accelerator, offset, value) in registers {
        setup.registers.push(CoreRegister { accelerator: accelerator.into(), offset, value });
    }
    world.set_up(&setup)
}

#[test]
fn a_register_that_a_set_up_drops_goes_back_to_the_configuration() {
    let (mut world, [client, _]) = shared_world();
    let added = |world: &mut World| call(world, client, request("keeper", 0, vec![0])).unwrap()[0];
    let (first, second) = (("keeper", 0x10, 20), ("keeper", 0x18, 5));
    for (registers, sum) in [(&[first, second][..], 25), (&[second], 6), (&[first], 20), (&[], 1)] {
        set_up(&mut world, registers).unwrap();
        assert_eq!([added(&mut world), added(&mut world)], [sum; 2]);
    }
    set_up(&mut world, &[second, ("keeper", 0x110, 9)]).unwrap_err();
    assert_eq!(added(&mut world), 1, "a set-up that is refused leaves nothing");

    set_up(&mut world, &[("deflate", 0, 3)]).unwrap();
    set_up(&mut world, &[]).unwrap();
    (0..4).for_each(|_| _ = world.async_post_req(client, request("deflate", 0, vec![7; 300])));
    (0..4).for_each(|_| _ = result(&mut world, client).unwrap());
    let mut read = |it| world.with_agent(|agent| agent.access_core("deflate", read_of(it)));
    assert_eq!([0, 1].map(|it| read(it).unwrap()), [8, 8]);
}

#[test]
fn a_new_agent_undoes_the_registers_of_the_one_before() {
    let config = Config::load(in_project("tests/cli/cores/node.toml")).unwrap();
    let mut world = world_of(NodeBuilder::with_builtin(config));
    set_up(&mut world, &[("keeper", 0x10, 20), ("keeper", 0x18, 5)]).unwrap();
    let random = ChaCha20Rng::seed_from_u64(1);
    world
        .with_agent(|old| {
            Agent::start(old.bus_mut(), NODE.mac, NODE.ip, dpu_builtin::host_halves(), random)
                .map(drop)
        })
        .unwrap();
    let client = world.connect(&ConnectOptions::default()).unwrap();
    assert_eq!(call(&mut world, client, request("keeper", 0, vec![0])).unwrap(), [1]);
}

mod direct {
    use dpu_direct::hverb::{Claim, ClaimSig, HandleSig, Write, WriteSig};
    use dpu_direct::{Containment, HverbIn, HverbOut, Sizes, Status, StreamCore};
    use hdl_gen::packet::BeatSig;
    use hdl_gen::prelude::*;
    use hdl_gen::regmap::{CsrBusSig, Rw};

    use super::*;
    use crate::{count, tail};

    /// Claims a READ of 8 KiB and never takes it. With the argument 1 it names another slot.
    struct Rogue;

    impl Accelerator for Rogue {
        fn name(&self) -> &str {
            "rogue"
        }

        fn containment(&self) -> Option<Containment> {
            let mut limits = Containment::default();
            (limits.timeout_cycles, limits.handles) = (500, 2);
            Some(limits)
        }

        fn build(&self, _: &Sizes, hverb: HverbIn, _: CsrBusSig) -> (HverbOut, UInt) {
            hverb.segments.ready.set(false);
            let claims = hverb.requests.map(|beat| {
                let slot = beat.head.handle.slot.increment_if(beat.data.bit(0));
                let handle = HandleSig { slot, ..beat.head.handle };
                let (read, read_length) = (true.constant(), uint(16, 8192));
                ClaimSig { handle, read, read_length, write_pages: uint(16, 2), ..Claim::zeros() }
            });
            let beat = BeatSig::<WriteSig>::only(Write::zeros(), uint(8, 0));
            (HverbOut::new(claims, Stream::new(false.constant(), beat)), uint(32, 0))
        }
    }

    /// Answers with the setting that it saw in its first cycle after a reset.
    fn latching() -> StreamCore {
        StreamCore::with_settings::<u8, u8>("latching", Rw::at(0, 1), |input, setting| {
            let has_started = reg(false);
            has_started.set(true);
            let answer = BeatSig::only(Status::Ok.constant(), setting.sample(!has_started));
            input.with(answer).stage()
        })
    }

    /// Answers with the beats that it has taken since its reset, and the connections that have ended.
    fn remembering() -> StreamCore {
        StreamCore::with_state::<u8>("remembering", |input, _, ended| {
            let (beats, ends) = (reg(0_u8), reg(0_u8));
            beats.set_when(input.fire(), beats + 1);
            ends.set_when(ended.into_flow().valid, ends + 1);
            input.with(BeatSig::only(Status::Ok.constant(), concat([beats, ends]))).stage()
        })
    }

    #[test]
    #[ignore = "builds a node of its own"]
    fn cores_in_the_dsl_work_and_are_contained_in_a_whole_node() {
        let sizes = "[sizes]\nqueue_pairs = 16\nslots = 16\nregions = 2\nsram_bytes = '64 KiB'";
        let node = NodeBuilder::new(Config::from_toml(sizes).unwrap()).accelerator(tail::Tail);
        let count = StreamCore::new::<u8>("count", count::count_bytes);
        let node = node.accelerator(count.shared()).accelerator(Rogue).accelerator(latching());
        let node = node.chain("both", &["latching", "count"]).accelerator(remembering().shared());
        let world = &mut world_of(node);
        let private = world.with_agent(|agent| agent.private_cores()).unwrap();
        assert_eq!(Vec::from_iter(private.iter().map(|it| &it.name)), ["rogue", "latching"]);
        set_up(world, &[("latching", 0, 5)]).unwrap();
        let client = world.connect(&ConnectOptions::default()).unwrap();
        assert_eq!(call(world, client, request("latching", 0, vec![0])).unwrap(), [5]);
        let fives = Request::new("both").step(Request::new("count").body([5])).input(vec![0]);
        assert_eq!(call(world, client, fives.output(vec![0; 4])).unwrap(), [1, 0, 0, 0]);
        set_up(world, &[]).unwrap();
        assert_eq!(call(world, client, request("latching", 0, vec![0])).unwrap(), [1]);
        let before = call(world, client, request("remembering", 0, vec![0])).unwrap();
        let other = world.connect(&ConnectOptions::default()).unwrap();
        world.disconnect(other).unwrap();
        world.settle().unwrap();
        assert_eq!(world.with_agent(|agent| agent.reclaim()).unwrap(), 0);
        let after = call(world, client, request("remembering", 0, vec![0])).unwrap();
        assert_eq!(after, [before[0] + 1, before[1] + 1]);
        let text = || b"a line\n".repeat(10_000);
        for _ in 0..2 {
            let stalled = call(world, client, request("rogue", 0, text()));
            assert!(matches!(stalled, Err(CallError::Status(Status::TimedOut))), "{stalled:?}");
            for (argument, input) in [(1, text()), (0, vec![0; 10])] {
                let strayed = call(world, client, request("rogue", argument, input));
                assert!(
                    matches!(strayed, Err(CallError::Status(Status::AcceleratorFault))),
                    "{strayed:?}"
                );
            }
            let lines = call(world, client, request("count", b'\n', text()));
            assert_eq!(lines.unwrap(), 10_000_u32.to_le_bytes());
            assert_eq!(call(world, client, request("tail", 10, text())).unwrap(), b"ne\na line\n");
            assert_eq!(call(world, client, request("tail", 9, vec![])).unwrap(), b"");
        }
        assert_eq!([faults(world, "rogue"), faults(world, "tail")], [6, 0]);
        world.settle().unwrap();
    }
}
