//! `dpu run`: a command beside fresh simulated nodes.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use dpu_agent::service::{Linux, Server, Store, Tenant};
use dpu_cli::running::Running;
use dpu_cli::simulation::Simulation;
use dpu_cli::summary::{Figures, Style};
use dpu_cli::{Common, Exit, console};
use dpu_client_core::connection::{CREDENTIALS_VARIABLE, NODE_VARIABLE};
use dpu_client_core::simulated::PREFIX;
use dpu_hw::Node;
use dpu_sim::serve::{Host, Resident, Socket};
use hdl_files::scratch::Scratch;
use rustix::process::{Resource, getrlimit, setrlimit};
use serde_json::{Value, json};

use super::serve::{explain, options_for_programs};
use crate::commands::agent::tenant::{MAX_QUOTA, STATE_VARIABLE};
use crate::commands::process::child;
use crate::commands::process::guardian::Guardian;

const MAX_NODES: u64 = 16;
const TENANT: &str = "local";
/// A shell's statuses for a command that it cannot start, and for one that it cannot find.
const NOT_STARTED: u8 = 126;
const NOT_FOUND: u8 = 127;

/// Run a command beside a simulated node, which it finds through DPU_NODE and DPU_CREDENTIALS
#[derive(clap::Args)]
#[command(mut_arg("timeline", |flag| flag.hide(true)))]
pub struct Arguments {
    /// How many nodes to simulate. DPU_NODE has their addresses between commas
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=MAX_NODES))]
    nodes: u64,
    /// The command and its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<OsString>,
    #[command(flatten)]
    simulation: Simulation,
}

pub fn run(Arguments { nodes, command, simulation }: &Arguments, common: &Common) -> Result<()> {
    let node = &common.node()?;
    let simulations = Vec::from_iter((0..*nodes).map(|index| simulation.for_node(index)));
    let others = Vec::from_iter(simulations[1..].iter().flat_map(Simulation::traces));
    simulation.refuse_timeline()?;
    let style = simulation.check_files(common, &[], &others)?;

    let mut guardian = Guardian::start().context("cannot start a second process")?;
    let folder = Folder::new(node).context("cannot prepare a folder in the temporary one")?;
    let sockets = Vec::from_iter((0..*nodes).map(|index| folder.socket(index)));
    let host = Host::new(sockets.iter().map(|it| Socket::listen(it)).collect::<Result<_, _>>()?)?;
    let mut running: Vec<Running> =
        simulations.iter().map(|it| it.start(node)).collect::<Result<_>>()?;

    let open_files = getrlimit(Resource::Nofile);
    let mut stations = Vec::new();
    for Running { world, .. } in &mut running {
        let options = options_for_programs(simulation);
        let server = Server::new(folder.store.clone(), options, Linux::default())?;
        stations.push((world, Resident::new(server, host.remote(), None, drop)?));
    }

    // The agent has raised this limit, and the command is not to inherit that.
    let raised = getrlimit(Resource::Nofile);
    setrlimit(Resource::Nofile, open_files)?;
    let (mut process, remote) = (folder.command(command, &sockets), host.remote());
    if common.json {
        process.stdout(io::stderr());
    }
    let child =
        child::start(&mut process, &mut guardian, move || remote.stop()).map_err(|cause| {
            console::note(format!("error: cannot run {}: {cause}", command[0].display()));
            Exit(if cause.kind() == ErrorKind::NotFound { NOT_FOUND } else { NOT_STARTED })
        })?;
    setrlimit(Resource::Nofile, raised)?;

    // After a failure the command's calls fail too, and it ends in its own time.
    let served = host.run(stations).map_err(explain).context("the simulation has failed");
    let status = child.join().expect("it only waits")?;
    let reports = end(running, served)?;
    if matches!(style, Style::Json) {
        console::print(json!({ "status": status, "nodes": reports }))?;
    }
    if status == 0 { Ok(()) } else { Err(Exit(status).into()) }
}

/// Checks each node and keeps its traces, even if another has failed.
fn end(running: Vec<Running>, served: Result<()>) -> Result<Vec<Value>> {
    let mut failure = served.err();
    let mut reports = Vec::new();
    for running in running {
        let time = running.world.now();
        match running.end(failure.take().map_or(Ok(()), Err)) {
            Ok(((), finished)) => reports.push(Figures::of_service(&finished, time).json),
            Err(error) => failure = Some(error),
        }
    }
    failure.map_or(Ok(reports), Err)
}

/// The private folder that has the sockets, the agents' state and their one tenant's credentials.
struct Folder {
    store: Store,
    /// It through an open descriptor. A socket's path must be short, and an address has no comma,
    /// whatever the temporary folder is called.
    shortcut: PathBuf,
    _descriptor: File,
    scratch: Scratch,
}

impl Folder {
    const STATE: &str = "state";
    const CREDENTIALS: &str = "credentials";

    fn new(node: &Node) -> Result<Self> {
        let (scratch, quotas) = (Scratch::new()?, node.host_halves().quotas());
        // It has the node to itself.
        let mut tenant = Tenant::new(TENANT);
        (tenant.max_connections, tenant.max_slots) = (MAX_QUOTA, MAX_QUOTA);
        let limited = quotas.iter().filter(|quota| quota.default.is_some());
        tenant.limits = limited.map(|quota| (quota.key.into(), u32::MAX.into())).collect();
        let store = Store::open(&scratch.path().join(Self::STATE), quotas)?;
        store.create(tenant, &scratch.path().join(Self::CREDENTIALS))?;

        let descriptor = File::open(scratch.path())?;
        let process = Path::new("/proc").join(fs::read_link("/proc/self")?);
        let shortcut = process.join(format!("fd/{}", descriptor.as_raw_fd()));
        Ok(Self { store, shortcut, _descriptor: descriptor, scratch })
    }

    fn socket(&self, node: u64) -> PathBuf {
        self.shortcut.join(format!("node-{node}"))
    }

    fn command(&self, words: &[OsString], sockets: &[PathBuf]) -> Command {
        let addresses = sockets.iter().map(|socket| format!("{PREFIX}{}", socket.display()));
        let mut command = Command::new(&words[0]);
        command
            .args(&words[1..])
            .env(NODE_VARIABLE, Vec::from_iter(addresses).join(","))
            .env(CREDENTIALS_VARIABLE, self.scratch.path().join(Self::CREDENTIALS))
            .env(STATE_VARIABLE, self.scratch.path().join(Self::STATE));
        command
    }
}
