//! Many tenants on one node: what the gate refuses, what stays secret, and how the node is shared.
//! With `--nocapture` the tests print their figures, all in simulated time.

mod churn;
mod crowd;
mod fairness;
mod gate;
mod neighbours;
mod raw_client;
mod secrecy;

use dpu_abi::counters::Counter;
use dpu_host_driver::Request;
use dpu_sim::time::Picos;
use dpu_sim::wire::{Body, Frame, Packet};
use dpu_sim::{ClientId, World};

const fn micros(count: u64) -> Picos {
    Picos::from_nanos(1000 * count)
}

/// The RoCE packet in a frame, if it has one.
fn packet_of(frame: &[u8]) -> Option<Packet<'_>> {
    match Frame::parse(frame).unwrap().body {
        Body::Roce(_, packet) => Some(packet),
        _ => None,
    }
}

fn count(world: &mut World, counter: Counter) -> u64 {
    world.with_agent(|agent| agent.counter(counter)).unwrap()
}

/// A request whose input is `size` times `byte`, which costs a test little.
fn uniform(byte: u8, size: usize) -> Request {
    Request::aes_ctr([0; 16]).input(vec![byte; size]).output(vec![0; size])
}

/// Ends a connection, and tells how many of its acks had not been taken.
fn disconnect(world: &mut World, client: ClientId) -> usize {
    world.disconnect(client).unwrap();
    std::iter::from_fn(|| world.async_ack_req(client)).count()
}

/// Waits until the agent has taken back all that revoked connections held.
fn reclaim_all(world: &mut World) {
    let is_free = |_| world.with_agent(|agent| agent.reclaim()).unwrap() == 0;
    assert!((0..1000).any(is_free), "a connection never drains");
}
