//! `dpu gateway`: memcached's protocol, in front of the nodes' caches.

use std::iter::zip;
use std::mem::replace;
use std::net::SocketAddr;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result};
use dpu_abi::sizes::Mtu;
use dpu_cli::remote::{self, Remote};
use dpu_cli::{Common, console, simulation};
use dpu_kv_host::client::Calls;
use dpu_kv_host::gateway::Gateway;
use dpu_kv_host::pool::Pool;
use serde_json::json;

const DEFAULT_PORT: u16 = 11211;
const WATCH_INTERVAL: Duration = Duration::from_millis(100);

/// Serve memcached's text and meta protocols from the caches of running nodes
#[derive(clap::Args)]
#[command(mut_arg("node", remote::required))]
pub struct Arguments {
    /// Where clients reach it: IP or IP:PORT. Whoever does can use all of the tenant's keys
    #[arg(long, value_name = "ADDRESS", default_value = "127.0.0.1:11211", value_parser = address)]
    listen: SocketAddr,
    /// The most clients at a time
    #[arg(long, value_name = "N", default_value_t = 1024)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=1 << 20))]
    max_clients: u64,
    #[command(flatten)]
    remote: Remote,
    /// The path MTU [default: the largest that both ends have]
    #[arg(long, value_name = "N", value_parser = simulation::mtu)]
    mtu: Option<Mtu>,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let Arguments { listen, max_clients, remote, mtu } = arguments;
    let (list, credentials, mut options) = remote.pool(common, *mtu)?;
    options.keeps_wall_time = true;
    let listener =
        Gateway::listen(*listen).with_context(|| format!("cannot --listen on {listen}"))?;
    let pool = Pool::connect(list, &credentials, &options)?;
    // A tenant that may not use the cache would otherwise see nothing but misses.
    pool.fetch(b" probe")
        .err()
        .filter(|it| !dpu_kv_host::pool::is_outage(it))
        .map_or(Ok(()), Err)?;

    let (gateway, address) = (Gateway::new(pool, *max_clients), listener.local_addr()?);
    if !address.ip().is_loopback() {
        console::note(
            "warning: memcached's protocol has no authentication; keep others off this port",
        );
    }
    if common.json {
        console::print(json!({ "listen": address }))?;
    }
    console::note(format!("listening on {address}"));
    thread::scope(|scope| {
        scope.spawn(|| log_outages(gateway.pool()));
        gateway.serve(&listener);
    });
    Ok(())
}

fn log_outages(pool: &Pool) {
    let mut known = vec![(true, 0); pool.nodes().count()];
    loop {
        for (at, (node, (was_up, flushes))) in zip(pool.nodes().status(), &mut known).enumerate() {
            match (replace(was_up, node.outage.is_none()), &node.outage) {
                (true, Some(cause)) => console::log(format!("{} is down: {cause}", node.address)),
                (false, None) => console::log(format!("{} is up", node.address)),
                _ => {}
            }
            let now = pool.flushes(at);
            if replace(flushes, now) != now {
                console::log(format!("flushed {}, as it may have missed a change", node.address));
            }
        }
        thread::sleep(WATCH_INTERVAL);
    }
}

fn address(text: &str) -> Result<SocketAddr, &'static str> {
    dpu_cli::values::socket_address(text, DEFAULT_PORT)
}
