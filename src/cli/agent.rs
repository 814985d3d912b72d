//! `dpu agent`: the control plane of a node.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use dpu_host_driver::RegisterBus;
use dpu_host_driver::agent::Agent;
use dpu_host_driver::service::Server;
use dpu_hw::Node;
use dpu_sim::network::NODE;
use dpu_sim::{World, WorldOptions};
use serde_json::json;

use super::service::{self, DEFAULT_METRICS, Defaults, Flags};
use super::setup::{self, SetupFile};
use super::{Common, console, model, scratch};

#[derive(clap::Args)]
pub struct Arguments {
    /// The card: `sim` is a simulated node with no cable
    #[arg(long, value_name = "CARD", value_parser = ["sim"])]
    card: String,
    /// The node's addresses, fixed queue pairs and regions (TOML)
    #[arg(long, value_name = "FILE")]
    setup: Option<PathBuf>,
    #[command(flatten)]
    service: Flags,
}

pub fn run(arguments: &Arguments, common: &Common, node: &Node) -> Result<()> {
    let defaults = Defaults { metrics: Some(DEFAULT_METRICS), ..Defaults::default() };
    let (mtu, timeout) = (defaults.options.max_mtu, defaults.options.policy.timeout);
    let read = |path| SetupFile::read(path, setup::Defaults { node: NODE, mtu, timeout });
    let setup = arguments.setup.as_deref().map(read).transpose()?;
    // Starting an agent sweeps its node, so all that can be refused comes first.
    let mut server = arguments.service.server(defaults)?;
    let address = arguments.service.listen(&mut server)?;

    let mut world = World::new(&model::load(node, None)?, &WorldOptions::default())?;
    world.with_agent(Agent::offer_probe)?;
    if let Some(setup) = &setup {
        setup.apply(&mut world)?;
    }
    let ready = || service::announce(address);
    world.with_agent(|agent| Ok(attend(&mut server, agent, ready, |_, _| Ok(()))))??;
    match common.json {
        true => console::print(json!({ "listen": address, "grants": server.service().grants() })),
        false => Ok(()),
    }
}

/// Serves until a signal comes, and then takes every connection out of the node. `look_after` runs
/// before each turn: if it finds the node reset, it tells the server and starts the agent again.
fn attend<B: RegisterBus>(
    server: &mut Server,
    agent: &mut Agent<B>,
    ready: impl FnOnce(),
    mut look_after: impl FnMut(&mut Server, &mut Agent<B>) -> Result<()>,
) -> Result<()> {
    let mut signals = scratch::take_signals().context("cannot handle signals")?;
    agent.use_system_random();
    ready();
    let mut outcome = Ok(());
    while outcome.is_ok() && signals.pending().next().is_none() {
        outcome = look_after(server, agent).map(|()| _ = server.turn(agent, Duration::MAX));
        server.service().take_log().into_iter().for_each(console::note);
    }
    server.stop(agent);
    server.service().take_log().into_iter().for_each(console::note);
    outcome
}
