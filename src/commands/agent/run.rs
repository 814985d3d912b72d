//! `dpu agent`: the control plane of a card.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use dpu_abi::rmt::RMT_SIZES;
use dpu_agent::service::Server;
use dpu_agent::{Program, Setup};
use dpu_card::{Card, CardError, Fec, Keeper, LinkState, Role};
use dpu_cli::setup::{self, SetupFile};
use dpu_cli::{Common, console, usage};
use dpu_driver::{HostHalves, Registers};
use dpu_sim::network::NODE;
use serde_json::json;

use super::service::{self, DEFAULT_METRICS, Defaults, Flags};
use crate::commands::card::{self, Choice};
use crate::commands::process::signals;
use crate::commands::rmt::{self, Errand, Kept};

/// Run a card's control plane, which gives tenants their connections
#[derive(clap::Args)]
pub struct Arguments {
    /// The node's addresses, fixed queue pairs and regions (TOML); a real card needs it
    #[arg(long, value_name = "FILE")]
    setup: Option<PathBuf>,
    /// The match-action program to load (TOML)
    #[arg(long, value_name = "FILE")]
    rmt: Option<PathBuf>,
    /// Forward error correction, if the agent has to bring the port up
    #[arg(long, value_name = "rs|off", default_value = "rs", value_parser = card::fec)]
    fec: Fec,
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    service: Flags,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let Arguments { setup, choice, .. } = arguments;
    if setup.is_none() && !choice.is_simulated() {
        return Err(usage("a real card needs --setup FILE, with the node's addresses"));
    }
    let (given, device) = (
        arguments.rmt.as_deref().map(dpu_cli::program::read_tables).transpose()?,
        choice.device()?,
    );
    let name = device.as_ref().map_or("sim".into(), |device| device.address.to_string());
    let mut kept = arguments.service.kept(Some(name), arguments.rmt.as_deref())?;
    let interface = device.and_then(|device| device.interfaces.into_iter().next());
    // Only the card's lock makes sure that no other agent still changes what is kept.
    let (address, grants) = choice.with_card(Role::Agent, common, |card| {
        let program = kept.resume(given)?;
        check_succession(card, &program, &kept, arguments)?;
        take_over(card, arguments, common.host_halves()?, interface, program, &mut kept)
    })?;
    match common.json {
        true => console::print(json!({ "listen": address, "grants": grants })),
        false => Ok(()),
    }
}

/// Refuses to open a node that another folder's agent, or one whose folder is away, has guarded.
/// Also says where a program comes from, unless that is plain.
fn check_succession(
    card: &mut Card,
    program: &Program,
    kept: &Kept,
    arguments: &Arguments,
) -> Result<()> {
    let (path, has_tables) = (kept.path(), !program.tables().is_empty());
    let place = path.display();
    ensure!(
        has_tables || arguments.service.forget_rmt || !card.is_guarded()?,
        "the node has had an RMT program that is not in {place}; give --rmt FILE, or --forget-rmt \
         to run without one"
    );
    if has_tables && !path.exists() {
        console::note(format!("there is no {place}, so --rmt runs without any earlier changes"));
    } else if has_tables && arguments.rmt.is_none() && kept.is_plain(program) {
        console::note(format!("resuming the RMT program in {place}"));
    }
    Ok(())
}

/// Runs the agent of `card`, whose driver may have made an `interface`. Gives where it listened,
/// and how many connections it granted.
fn take_over(
    card: &mut Card,
    arguments: &Arguments,
    host_halves: HostHalves,
    interface: Option<String>,
    program: Program,
    kept: &mut Kept,
) -> Result<(SocketAddr, u64)> {
    let mut defaults = Defaults { metrics: Some(DEFAULT_METRICS), ..Defaults::default() };
    defaults.options.max_mtu = card.mtu()?;
    let (mtu, timeout) = (defaults.options.max_mtu, defaults.options.policy.timeout);
    let read = |path| SetupFile::read(path, setup::Defaults { node: NODE, mtu, timeout });
    let file = arguments.setup.as_deref().map(read).transpose()?;
    let setup = file.as_ref().map_or(Setup::new(NODE.mac, NODE.ip), |file| file.setup().clone());
    // A node with the host's addresses has the host's routes too.
    defaults.interface = interface.filter(|_| setup.shares_address);
    // Starting an agent sweeps its node, so all that can be refused comes first.
    program.compile(card.get(RMT_SIZES)?)?;
    let mut server = arguments.service.server(defaults, &host_halves)?;
    let address = arguments.service.listen(&mut server)?;
    let (sender, errands) = mpsc::channel();
    let control = arguments.service.control()?;
    if let Some(socket) = &control {
        rmt::deliver_calls(socket, move |errand| drop(sender.send(errand)));
    }

    if arguments.choice.is_simulated() {
        // The simulation has started the node, and a reset is much quicker than the sweep.
        card.reset_node()?;
    }
    let mut keeper = Keeper::start(card, host_halves, setup, program.clone(), arguments.fec)
        .map_err(|it| match (it, &file) {
            (CardError::Setup(refusal), Some(file)) => file.explain(refusal),
            (other, _) => other.into(),
        })?;
    if !program.tables().is_empty() || kept.path().exists() {
        kept.keep(&program)?;
    }
    attend(&mut server, &mut keeper, (&errands, kept), address)?;
    Ok((address, server.service().grants()))
}

/// Serves until a signal comes or the card is lost, and then takes every connection out of the node.
fn attend(
    server: &mut Server,
    keeper: &mut Keeper,
    (errands, kept): (&Receiver<Errand>, &mut Kept),
    address: SocketAddr,
) -> Result<()> {
    let mut signals = signals::take().context("cannot handle signals")?;
    service::announce(address);
    let (mut outcome, mut link) = (Ok(()), LinkState::Up);
    while outcome.is_ok() && signals.pending().next().is_none() {
        outcome = look_after(server, keeper, &mut link);
        if outcome.is_ok() {
            server.turn(keeper.agent(), Duration::MAX);
            errands.try_iter().for_each(|errand| errand.run(keeper.agent(), kept));
        }
        server.service().take_log().into_iter().for_each(console::note);
    }
    server.stop(keeper.agent());
    server.service().take_log().into_iter().for_each(console::note);
    outcome.context("the agent has lost its card")
}

/// Recovers from a reset, and reports when the link is no longer as it was `last`.
fn look_after(
    server: &mut Server,
    keeper: &mut Keeper,
    last: &mut LinkState,
) -> Result<(), CardError> {
    if keeper.recover(|| server.node_was_reset())? {
        console::note("the node was reset: its connections have failed, and it is set up again");
    }
    let Some(link) = keeper.agent().bus_mut().link_between_tools()? else { return Ok(()) };
    if std::mem::replace(last, link.state) != link.state {
        let state = if link.state == LinkState::Up { "up" } else { "down" };
        console::note(format!("the link is {state}: {link}"));
    }
    Ok(())
}
