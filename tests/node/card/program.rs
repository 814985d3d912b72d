//! An RMT program in a card that is reset.

use std::cell::RefCell;
use std::rc::Rc;

use dpu_agent::{Program, Setup};
use dpu_card::{CardError, Fec, Keeper};
use dpu_sim::World;
use dpu_sim::network::{Direction, Fate, NODE};

use super::{HOST_ETHERTYPE, card, card_with, host_frame, micros};
use crate::scene::KIB;

/// Ethernet, IPv4, UDP and VXLAN.
const TUNNEL_BYTES: usize = 50;

#[test]
fn the_longest_frames_pass_a_tunnel_which_outlasts_a_reset() {
    let mut scene = card_with(|options| options.shell.max_pkt_len += TUNNEL_BYTES);
    let program = Program::from_text(include_str!("../../../examples/rmt/vxlan.toml")).unwrap();
    scene.world.load_program(program).unwrap();
    scene.world.with_card(|card| card.reset_node()).unwrap();
    scene.world.restart_agent().unwrap();

    // The far end takes nothing but VXLAN.
    let client = scene.connect();
    scene.post(client, 64 * KIB);
    let report = scene.finish();
    assert_eq!((report.counters["retransmits"], report.network.unclaimed), (0, 0));
}

/// Lets those frames of [`host_frame`] through whose payload starts with 0, and no others.
const FIREWALL: &str = "
[header.test]
fields = { first = 8, second = 8 }
[parser]
ethernet = [{ type = 0x88b6, next = 'test' }]
[ingress.a]
entries = [{ test.first = 0, do = 'pass' }]
default = 'drop'
[egress.a]
entries = [{ test.first = 0, do = 'pass' }]
default = 'drop'
";

/// So many of [`pair`] outlast the loading of [`FIREWALL`].
const LOAD_PAIRS: usize = 1200;

type Frames = Rc<RefCell<Vec<Vec<u8>>>>;

/// An allowed frame and a blocked one, which take 250 ns together.
fn pair() -> [Vec<u8>; 2] {
    [0, 1].map(|index| host_frame(index, 1514))
}

/// Collects the host's frames that reach the wire.
fn watch(world: &mut World) -> Frames {
    let on_wire = Frames::default();
    let seen = on_wire.clone();
    world.keep_host_frames();
    world.network().set_hook(move |direction, _, frame| {
        if direction == Direction::FromNode && frame[12..14] == HOST_ETHERTYPE {
            seen.borrow_mut().push(frame.clone());
        }
        Fate::Pass
    });
    on_wire
}

/// Queues `frames` in each direction, `count` times.
fn offer(world: &mut World, frames: &[Vec<u8>], count: usize) {
    for frame in (0..count).flat_map(|_| frames) {
        world.send_from_wire(frame.clone());
        world.send_from_host(frame.clone()).unwrap();
    }
}

/// Checks that only allowed frames have come through, to the host and to the wire, and how many.
#[track_caller]
fn assert_passed(world: &mut World, on_wire: &Frames, expected: std::ops::Range<usize>) {
    world.settle().unwrap();
    let to_host = Vec::from_iter(std::iter::from_fn(|| world.take_for_host()).map(|it| it.frame));
    for frames in [to_host, on_wire.take()] {
        assert!(frames.iter().all(|frame| *frame == pair()[0]), "a blocked frame has passed");
        assert!(expected.contains(&frames.len()), "{} frames have passed", frames.len());
    }
}

#[test]
fn no_blocked_frame_passes_at_any_moment_of_a_reset() {
    let mut scene = card();
    let (on_wire, world) = (watch(&mut scene.world), &mut scene.world);
    world.with_agent(|agent| agent.load_program(Program::from_text(FIREWALL).unwrap())).unwrap();
    for is_whole_shell in [false, true] {
        offer(world, &pair(), 200);
        world.run_for(micros(5)).unwrap();
        let reset = world.with_card(|card| match is_whole_shell {
            true => card.reset_shell().and_then(|()| card.bring_up(Fec::Rs)),
            false => card.reset_node(),
        });
        reset.and_then(|()| world.with_card(|card| card.wait_for_link())).unwrap();
        assert_passed(world, &on_wire, 1..50);

        let before = world.counters().unwrap();
        offer(world, &pair(), 5);
        assert_passed(world, &on_wire, 0..1);
        let after = world.counters().unwrap();
        assert_eq!(["rx_held_drops", "tx_held_drops"].map(|it| after[it] - before[it]), [10, 10]);
        let test = world.with_card(|card| Ok(card.self_test(1))).unwrap();
        assert!(matches!(test, Err(CardError::AwaitsProgram)));

        offer(world, &pair(), LOAD_PAIRS);
        world.with_agent(|agent| agent.restart(NODE.mac, NODE.ip)).unwrap();
        assert_passed(world, &on_wire, 1..LOAD_PAIRS);
    }
    // The final check adds the fates of the frames up, the held ones among them.
    world.restart_agent().unwrap();
    assert!(scene.finish().counters["rx_held_drops"] > 10);
}

#[test]
fn an_agent_closes_an_open_card_first_and_an_empty_program_opens_it_for_good() {
    let mut scene = card();
    let (on_wire, world) = (watch(&mut scene.world), &mut scene.world);
    let start = |world: &mut World, text: &str| {
        let (setup, program) = (Setup::new(NODE.mac, NODE.ip), Program::from_text(text).unwrap());
        world
            .with_card(|card| {
                Keeper::start(card, dpu_builtin::host_halves(), setup, program, Fec::Rs, None)
                    .map(drop)
            })
            .unwrap();
    };
    world.with_card(|card| card.reset_node()).unwrap();
    // Blocked frames begin 10 µs after the agent does, which is long before its program is in.
    offer(world, &pair()[..1], 80);
    offer(world, &pair(), LOAD_PAIRS);
    start(world, FIREWALL);
    assert_passed(world, &on_wire, 81..80 + LOAD_PAIRS);

    world.with_card(|card| card.reset_node()).unwrap();
    start(world, "");
    world.with_card(|card| card.reset_node()).unwrap();
    assert_eq!(world.with_card(|card| card.self_test(1)).unwrap().fault(), None);
}
