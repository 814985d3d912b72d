//! The key-value cache, on the whole node. With `--nocapture` the tests print their figures, all in
//! simulated time.

mod checker;
mod counters;
mod histories;
mod memory;
mod order;
mod rates;
mod requests;
mod service;
mod tenants;

use dpu_abi::registers::accelerator_window;
use dpu_driver::{Limits, Registers};
use dpu_host_driver::{KvItem, Request, RequestError};
use dpu_kv_host::abi;
use dpu_sim::time::Picos;
use dpu_sim::{ClientId, ConnectOptions, World};
use hdl_gen::U;
use hdl_gen::regmap::Command;

use crate::scene::Scene;

const fn micros(count: u64) -> Picos {
    Picos::from_nanos(1000 * count)
}

fn world() -> World {
    Scene::new().world
}

fn limits(quota_bytes: Option<u64>) -> Limits {
    quota_bytes.map(|bytes| (dpu_kv_host::driver::BYTES.key.into(), bytes)).into_iter().collect()
}

/// A client of the tenant with this number.
fn connect(world: &mut World, tenant: u8, quota_bytes: Option<u64>) -> ClientId {
    let mut options = ConnectOptions::default();
    (options.policy.tenant, options.policy.limits) = ([tenant; 32], limits(quota_bytes));
    world.connect(&options).unwrap()
}

/// Bytes that differ from those of any other `id`, and in each beat.
fn value(id: usize, length: usize) -> Vec<u8> {
    (0_u32..).flat_map(|word| (id as u32 ^ word << 20).to_le_bytes()).take(length).collect()
}

fn lookup(key: impl AsRef<[u8]>) -> Request {
    Request::kv_get(key).output(vec![0; Request::KV_MAX_VALUE_BYTES])
}

/// Makes a request, and waits for its result.
fn call(world: &mut World, client: ClientId, request: Request) -> Result<Vec<u8>, RequestError> {
    world.async_post_req(client, request);
    let ack = world.poll_ack_req(client).unwrap().unwrap().convert();
    ack.result.map(|length| ack.output.map_or(Vec::new(), |output| output[..length].to_vec()))
}

#[track_caller]
fn get(world: &mut World, client: ClientId, key: impl AsRef<[u8]>) -> Option<Vec<u8>> {
    match call(world, client, lookup(key)) {
        Err(RequestError::NotFound) => None,
        found => Some(found.unwrap()),
    }
}

#[track_caller]
fn set(world: &mut World, client: ClientId, key: impl AsRef<[u8]>, value: impl Into<Vec<u8>>) {
    call(world, client, Request::kv_set(key, value.into())).unwrap();
}

/// The pages of all namespaces, whoever has them.
fn pages_in_use(world: &mut World) -> u128 {
    let pages = world.with_agent(|agent| {
        let window = accelerator_window(agent.index_of(abi::NAME)?.into());
        let usage = Command::<u16, U<31>>::at(window + abi::USAGE.offset);
        (0..64).map(|namespace| Ok(agent.bus_mut().command(usage, namespace)?.get())).sum()
    });
    pages.unwrap()
}
