//! `--node`: the flags that reach a running node.

use std::env;
use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::builder::Resettable;
use clap::error::ErrorKind;
use clap::{Arg, ArgMatches, Args, Command, Id, value_parser};
use dpu_abi::sizes::Mtu;
use dpu_client_core::ConnectOptions;
use dpu_client_core::connection::pool::PoolOptions;
use dpu_client_core::connection::{CREDENTIALS_VARIABLE, NODE_VARIABLE, variable};
use dpu_workload::{Progress, RemoteNode};

use super::Common;
use super::error::usage;
use super::simulation::Simulation;

/// The one flag of a simulation that a running node has too.
const MTU: &str = "mtu";

#[derive(Args, Default, PartialEq)]
#[group(skip)]
#[command(next_help_heading = "A running node")]
pub struct Remote {
    /// Use the node whose agent is at HOST or HOST:PORT, through this machine's RDMA NIC, or the
    /// simulated one at sim:PATH. Of the simulation's flags only --mtu applies, and its default is
    /// the largest that both ends have [default: $DPU_NODE, unless a flag asks for a simulation]
    #[arg(long, value_name = "ADDRESS", conflicts_with_all = simulation_only())]
    node: Option<String>,
    /// The tenant's credentials [default: $DPU_CREDENTIALS, or ~/.config/dpu-direct/credentials]
    #[arg(long, value_name = "FILE", requires = "node")]
    credentials: Option<PathBuf>,
    /// The RDMA device [default: the one on the route to the node]
    #[arg(long, value_name = "NAME", requires = "node")]
    device: Option<String>,
    /// Its port, from 1
    #[arg(long, value_name = "N", requires = "node", value_parser = value_parser!(u8).range(1..))]
    device_port: Option<u8>,
    /// Its GID [default: the RoCEv2 one of the route's IPv4 address]
    #[arg(long, value_name = "N", requires = "node")]
    gid_index: Option<u8>,
    /// The DSCP of this end's frames [default: the node's]
    #[arg(long, value_name = "N", requires = "node", value_parser = value_parser!(u8).range(..64))]
    dscp: Option<u8>,
    /// Their service level [default: the node's priority, or the DSCP's top three bits]
    #[arg(long, value_name = "N", requires = "node", value_parser = value_parser!(u8).range(..8))]
    service_level: Option<u8>,
    /// Open no further queue pairs for the node to use on a lossy network
    #[arg(long, requires = "node")]
    no_stripes: bool,
    /// How long the agent and the node may take to answer [default: 10]
    #[arg(long, value_name = "SECONDS", requires = "node")]
    #[arg(value_parser = value_parser!(u32).range(1..))]
    timeout: Option<u32>,
}

fn simulation_only() -> Vec<Id> {
    let flags = Simulation::augment_args(Command::new("simulation"));
    flags.get_arguments().map(|flag| flag.get_id().clone()).filter(|id| id != MTU).collect()
}

/// Makes `--node` that of a command which simulates nothing.
pub fn required(node: Arg) -> Arg {
    let help = "The node's agent, at HOST, HOST:PORT or sim:PATH; or a pool's, between commas [default: $DPU_NODE]";
    node.required(true).conflicts_with(Resettable::<Id>::Reset).help(help)
}

/// Reads a command line as if it had `--node $DPU_NODE`, if it could have that and does not.
pub fn parse(command: Command, arguments: Vec<OsString>) -> Result<ArgMatches, clap::Error> {
    if let Some(address) = variable(NODE_VARIABLE) {
        let (mut flag, mut amended) = (OsString::from("--node="), arguments.clone());
        flag.push(address);
        amended.insert(arguments.iter().take_while(|&word| word != "--").count(), flag);
        let cannot_have_it = [ErrorKind::ArgumentConflict, ErrorKind::UnknownArgument];
        match command.clone().try_get_matches_from(amended) {
            Ok(matches) if matches.contains_id("config") => {}
            Err(error) if cannot_have_it.contains(&error.kind()) => {}
            outcome => return outcome,
        }
    }
    command.try_get_matches_from(arguments)
}

impl Remote {
    pub fn is_named(&self) -> bool {
        self.node.is_some()
    }

    /// Refuses its flags in a simulation. Clap waives their need of `--node` beside a flag that forbids that.
    pub fn require_none(&self) -> Result<()> {
        let message = "the flags of a running node need --node. To use them with a simulated one, \
                       give the simulation's flags to `dpu run`, and put this command after its `--`";
        if *self == Self::default() { Ok(()) } else { Err(usage(message)) }
    }

    /// The file that will be read, if a node is named and there is any place to look.
    pub fn credentials(&self) -> Option<PathBuf> {
        let variable = |name| variable(name).map(PathBuf::from);
        let folder = variable("XDG_CONFIG_HOME").or_else(|| Some(env::home_dir()?.join(".config")));
        let usual = folder.map(|folder| folder.join("dpu-direct/credentials"));
        let file = self.credentials.clone().or(variable(CREDENTIALS_VARIABLE)).or(usual);
        file.filter(|_| self.is_named())
    }

    /// Checks the flags. Only the node's clients will connect.
    pub fn node(
        &self,
        common: &Common,
        mtu: Option<Mtu>,
        progress: impl FnOnce() -> Progress<'static>,
    ) -> Result<RemoteNode> {
        let (list, credentials, options) = self.settings(common, mtu)?;
        Ok(RemoteNode::new(list, credentials, options, progress()))
    }

    /// The same for a pool, which reports its outages.
    pub fn pool(&self, common: &Common, mtu: Option<Mtu>) -> Result<(&str, PathBuf, PoolOptions)> {
        let (list, credentials, connect) = self.settings(common, mtu)?;
        let mut options = PoolOptions::default();
        (options.connect, options.reports_outages) = (connect, true);
        Ok((list, credentials, options))
    }

    /// The list of nodes, the credentials and the options.
    fn settings(
        &self,
        common: &Common,
        mtu: Option<Mtu>,
    ) -> Result<(&str, PathBuf, ConnectOptions)> {
        if common.config.is_some() {
            return Err(usage("--config describes a node to build, and --node one that runs"));
        }
        let credentials = self.credentials().ok_or_else(|| usage("--node needs --credentials"))?;
        let mut options = ConnectOptions::default();
        options.device = self.device.clone();
        (options.port, options.gid_index) = (self.device_port, self.gid_index);
        options.mtu = mtu.map(|mtu| mtu.bytes() as u32);
        options.dscp = self.dscp.unwrap_or(options.dscp);
        options.service_level = self.service_level;
        options.stripes = !self.no_stripes;
        options.timeout = self.timeout.map_or(options.timeout, |it| Duration::from_secs(it.into()));
        Ok((self.node.as_deref().unwrap_or_default(), credentials, options))
    }
}
