//! The world's own machinery, around a stand-in for a node.

use std::cell::Cell;
use std::rc::Rc;

use dpu_abi::registers::{Deadline, TIME};
use dpu_agent::AgentError;
use dpu_client_core::Request;
use dpu_driver::{BusError, RegisterBus, Registers};
use dpu_sim::network::Fate;
use dpu_sim::time::Picos;
use dpu_sim::{ConnectOptions, World, WorldError, WorldOptions};
use hdl_gen::prelude::*;
use hdl_gen::regmap::Rw;

use crate::stand_in::{self, BREAK, BUSY, FORGETFUL, TIMER};

const SECOND: Picos = Picos::from_nanos(1_000_000_000);

fn world(change: impl FnOnce(&mut WorldOptions)) -> World {
    let mut options = WorldOptions::default();
    change(&mut options);
    World::new(stand_in::library(), &Default::default(), &options).unwrap()
}

fn set<T: Bundle>(world: &mut World, register: Rw<T>, value: T) -> Result<(), WorldError> {
    world.with_agent(|agent| Ok(agent.bus_mut().set(register, value)?))
}

fn request(length: usize) -> Request {
    Request::new("sink").input(vec![0; length]).output(vec![0; length])
}

#[test]
fn the_time_base_keeps_up_with_any_skip() {
    let mut world = world(|_| ());
    // The longest skip makes the time base wrap.
    for span in [Picos::from_nanos(5000), Picos::from_nanos(7777), SECOND, SECOND * 5000] {
        world.run_for(span).unwrap();
        let time = world.with_agent(|agent| Ok(agent.bus_mut().get(TIME)?)).unwrap();
        let lag = ((world.now().cycles() / 256) as u32).wrapping_sub(time);
        assert!(lag <= 1, "{lag} ticks behind after {span:?}");
    }
    assert!(world.finish().unwrap().evaluated_cycles < 10_000);
}

#[test]
fn a_timer_fires_in_the_same_cycle_whether_or_not_time_is_skipped() {
    let [skipped, stepped] = [true, false].map(|skips| {
        let mut world = world(|options| options.skip_idle_time = skips);
        let (sent_at, clock) = (Rc::new(Cell::new(None)), world.network().clock().clone());
        let seen = Rc::clone(&sent_at);
        world.network().set_hook(move |_, _, _| {
            seen.set(Some(clock.get()));
            Fate::Pass
        });
        set(&mut world, BUSY, 1).unwrap();
        set(&mut world, TIMER, Deadline { time: 500, armed: true }).unwrap();
        world.run_until(|_| sent_at.get().is_some()).unwrap();
        (sent_at.get().unwrap().cycles(), world.report().unwrap().evaluated_cycles)
    });
    assert_eq!((skipped.0, skipped.0 / 256), (stepped.0, 500));
    assert!(skipped.1 < 5000 && stepped.1 > 500 * 256, "{skipped:?} {stepped:?}");
}

#[test]
fn a_dead_link_times_out_without_running_the_node() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a timeline.json");
    let mut world = world(|it| (it.link.loss, it.timeline) = (1.0, Some(path.clone())));
    let [waiting, other] = [(); 2].map(|()| world.connect(&ConnectOptions::default()).unwrap());
    world.async_post_req(other, request(0));
    world.async_post_req(waiting, request(1 << 20));
    assert!(world.next_ack(Picos::from_nanos(1000)).unwrap().is_none());

    let ack = world.poll_ack_req(waiting).unwrap().unwrap();
    assert!(ack.result.unwrap_err().to_string().contains("did not answer within 12.0"));
    // The other client was served while this one waited.
    assert_eq!(world.async_ack_req(other).unwrap().latency.as_micros(), 10_000_000);
    assert!(world.poll_ack_req(waiting).unwrap().is_none());
    assert!(world.finish().unwrap().evaluated_cycles < 10_000);

    let trace: serde_json::Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    assert_eq!(events.iter().filter(|event| event["args"]["error"].is_string()).count(), 2);
}

#[test]
fn the_watchdog_ends_a_wait_for_a_stuck_node() {
    let mut world = world(|options| options.watchdog_cycles = 10_000);
    let client = world.connect(&ConnectOptions::default()).unwrap();
    set(&mut world, BUSY, 3).unwrap();
    world.run_for(Picos::CYCLE * 50_000).unwrap();
    world.async_post_req(client, request(1));
    let message = world.poll_ack_req(client).unwrap_err().to_string();
    assert!(message.contains("no progress in 10000 cycles") && message.contains("busy slots 3"));
    world.disconnect(client).unwrap();
    assert!(world.async_ack_req(client).unwrap().input.is_some());
}

#[test]
fn waiting_in_an_idle_world_is_an_error() {
    for skips in [true, false] {
        let mut world = world(|options| options.skip_idle_time = skips);
        assert!(matches!(world.run_until(|_| false), Err(WorldError::Idle)));
    }
}

#[test]
fn an_assertion_is_the_error_even_during_a_register_access() {
    let mut world = world(|_| ());
    let error = set(&mut world, BREAK, true).and_then(|()| world.counters()).unwrap_err();
    assert!(error.to_string().contains("broken on purpose"), "{error}");
    assert!(world.finish().unwrap_err().to_string().contains("broken on purpose"));
}

#[test]
fn the_final_check_misses_no_frame() {
    let mut world = world(|_| ());
    for forgets in [false, true] {
        set(&mut world, FORGETFUL, forgets).unwrap();
        world.network().inject(vec![0; 200]);
        world.settle().unwrap();
    }
    assert_eq!(
        world.finish().unwrap_err().to_string(),
        "the run did not end cleanly: frames counted as used or dropped: 1, not 2"
    );
}

#[test]
fn an_offset_that_would_alias_is_refused() {
    let mut world = world(|_| ());
    for offset in [2, 1 << 20] {
        let error = world.with_agent(|agent| Ok(agent.bus_mut().read(offset)?)).unwrap_err();
        assert!(matches!(error, WorldError::Agent(AgentError::Bus(BusError::Refused(_)))));
    }
}

#[test]
fn a_design_that_is_no_node_is_refused() {
    let library = stand_in::build(|| output("late", input::<bool>("early").delayed()));
    let error = World::new(&library, &Default::default(), &WorldOptions::default()).err().unwrap();
    assert_eq!(error.to_string(), "the top module has no 1-bit input `s_axis_rx_tvalid`");
}
