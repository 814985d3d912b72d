//! The agent's flags, which `dpu agent` and `dpu serve` share.

use std::fmt::Display;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use dpu_agent::Socket;
use dpu_agent::service::{Hop, Host, Linux, Options, Prefix, Server};
use dpu_agent::{AnyAgent, PERFTEST_PORT};
use dpu_cli::values::socket_address;
use dpu_cli::{console, usage};
use dpu_driver::HostHalves;
use dpu_protocol::session::DEFAULT_PORT;
use dpu_protocol::session::manifest::Signer;

use super::tenant::State;
use crate::commands::rmt::{Control, Kept};

const LOOPBACK: IpAddr = IpAddr::V4(Ipv4Addr::LOCALHOST);
pub const DEFAULT_METRICS: SocketAddr = SocketAddr::new(LOOPBACK, DEFAULT_PORT + 1);

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "The agent")]
pub struct Flags {
    /// Where clients reach the agent: IP or IP:PORT [default: 127.0.0.1:4792]
    #[arg(long, value_name = "ADDRESS", value_parser = |text: &str| socket_address(text, DEFAULT_PORT))]
    listen: Option<SocketAddr>,
    #[command(flatten)]
    state: State,
    #[command(flatten)]
    control: Control,
    /// Drop the RMT program and entries that the agent's folder keeps, and start with --rmt alone,
    /// or with none
    #[arg(long)]
    pub forget_rmt: bool,
    /// Where Prometheus finds /metrics: IP or IP:PORT [default of `dpu agent`: 127.0.0.1:4793]
    #[arg(long, value_name = "ADDRESS")]
    #[arg(value_parser = |text: &str| socket_address(text, DEFAULT_METRICS.port()))]
    metrics: Option<SocketAddr>,
    /// Free a client's connection when it has been silent for this long [default: 30]
    #[arg(long, value_name = "SECONDS", value_parser = clap::value_parser!(u64).range(1..=86_400))]
    lease: Option<u64>,
    /// Resend to a client that is silent for this long, and then ever more rarely; its connection
    /// fails after 31 tries, which take 1.5 s or more [default: 64]
    #[arg(long, value_name = "MICROSECONDS")]
    #[arg(value_parser = clap::value_parser!(u64).range(10..=10_000_000))]
    resend_after: Option<u64>,
    /// Admit only libraries whose manifest this public key has signed; may be repeated
    #[arg(long, value_name = "FILE")]
    require_manifest: Vec<PathBuf>,
    /// This machine's interface on the node's link, whose routes give each client's next hop
    #[arg(long, value_name = "NAME")]
    interface: Option<String>,
    /// The next hop to some clients, whatever the routes say; may be repeated
    #[arg(long, value_name = "NETWORK=MAC", value_parser = next_hop)]
    next_hop: Vec<(Prefix, [u8; 6])>,
    /// Be the server of ib_write_bw and its kin, on a scratch region: for anybody, or for these
    /// networks between commas
    #[arg(long, value_name = "NETWORKS", num_args = 0..=1, require_equals = true)]
    #[arg(value_delimiter = ',', default_missing_value = "0.0.0.0/0")]
    perftest: Vec<Prefix>,
}

/// What holds where the flags say nothing.
#[derive(Default)]
pub struct Defaults {
    pub options: Options,
    pub interface: Option<String>,
    pub metrics: Option<SocketAddr>,
    /// Whether a simulator passes the sessions of its programs on.
    pub has_programs: bool,
}

/// The machine of a simulator's programs, whose sessions all come over loopback.
struct Simulator;

impl Host for Simulator {
    fn owns(&self, _: Ipv4Addr) -> bool {
        true
    }

    fn next_hop(&mut self, _: Ipv4Addr) -> Option<Hop> {
        None
    }
}

impl Flags {
    pub fn address(&self) -> SocketAddr {
        self.listen.unwrap_or(SocketAddr::new(LOOPBACK, DEFAULT_PORT))
    }

    /// Whether any was given but `--perftest`, which needs no port for tenants.
    pub fn are_used(&self) -> bool {
        self.listen.or(self.metrics).is_some()
            || self.state.is_named()
            || self.lease.or(self.resend_after).is_some()
            || self.interface.is_some()
            || !(self.require_manifest.is_empty() && self.next_hop.is_empty())
    }

    pub fn has_perftest(&self) -> bool {
        !self.perftest.is_empty()
    }

    /// For an agent that no network reaches. `why` follows the flag's name.
    pub fn refuse_network_flags(&self, why: &str) -> Result<()> {
        let flags = [
            ("--listen", self.listen.is_some()),
            ("--interface", self.interface.is_some()),
            ("--next-hop", !self.next_hop.is_empty()),
            ("--perftest", self.has_perftest()),
        ];
        let given = flags.into_iter().find(|&(_, is_given)| is_given);
        given.map_or(Ok(()), |(flag, _)| Err(usage(format!("{flag} {why}"))))
    }

    /// Makes the agent's folder, unless it exists, and tells where it is.
    pub fn prepare_folder(&self, host_halves: &HostHalves) -> Result<PathBuf> {
        self.state.open(host_halves)?.identity()?;
        self.state.folder()
    }

    pub fn folder(&self) -> Result<PathBuf> {
        self.state.folder()
    }

    /// A server that has its metrics, but does not listen for clients yet.
    pub fn server(&self, defaults: Defaults, host_halves: &HostHalves) -> Result<Server> {
        let Defaults { options, interface, metrics, has_programs } = defaults;
        let options = self.amend(options)?;
        let interface = self.interface.as_deref().or(interface.as_deref());
        let host = interface.map(Linux::on).transpose()?.unwrap_or_default();
        let store = self.state.open(host_halves)?;
        let mut server = match has_programs {
            true => Server::new(store, options, Simulator),
            false => Server::new(store, options, host),
        }?;
        if let Some(wanted) = self.metrics.or(metrics) {
            let bound = server.serve_metrics(wanted);
            let bound = bound.with_context(|| format!("cannot serve --metrics on {wanted}"))?;
            console::note(format!("the metrics are at http://{bound}/metrics"));
        }
        Ok(server)
    }

    fn amend(&self, mut options: Options) -> Result<Options> {
        let signers = self.require_manifest.iter().map(|path| Signer::load(path));
        options.signers = signers.collect::<Result<_, _>>()?;
        options.lease = self.lease.map_or(options.lease, Duration::from_secs);
        let timeout = &mut options.policy.timeout;
        *timeout = self.resend_after.map_or(*timeout, Duration::from_micros);
        options.next_hops = self.next_hop.clone();
        options.perftest = self.perftest.clone();
        Ok(options)
    }

    /// Where `dpu rmt` reaches the node, for as long as the result is kept.
    pub fn control(&self) -> Result<Option<Socket>> {
        self.control.listen(&self.state)
    }

    /// Where the program of `card` is kept, or else that of `dpu serve`. `source` is `--rmt`.
    pub fn kept(&self, card: Option<String>, source: Option<&Path>) -> Result<Kept> {
        let node = card.map_or_else(|| self.control.node_name(&self.state), Ok)?;
        Ok(Kept::new(self.state.folder()?, &node, source, self.forget_rmt))
    }

    /// Makes `server` listen on this machine, and tells where.
    pub fn listen(&self, server: &mut Server) -> Result<SocketAddr> {
        let wanted = self.address();
        server.listen(wanted).with_context(|| format!("the agent cannot --listen on {wanted}"))
    }

    /// With `--perftest`, makes `server` listen for that too.
    pub fn listen_for_perftest(&self, server: &mut Server) -> Result<()> {
        let wanted = SocketAddr::new(self.address().ip(), PERFTEST_PORT);
        let bound = self.has_perftest().then(|| server.listen_for_perftest(wanted)).transpose();
        bound.map(drop).with_context(|| format!("cannot serve --perftest on {wanted}"))
    }
}

/// Sets perftest's scratch region aside if `server` serves that, whose TCP port is at `address`.
pub fn prepare_perftest(server: &mut Server, agent: &mut AnyAgent, address: IpAddr) -> Result<()> {
    let bytes = server.service().prepare_perftest(agent).context("cannot serve --perftest")?;
    if let Some(bytes) = bytes {
        let node = agent.ip();
        console::note(format!(
            "perftest's server is at {address}, and with -R at {node}, for up to {bytes} bytes"
        ));
    }
    Ok(())
}

/// Says that the agent is ready. Scripts read the address from this line.
pub fn announce(address: impl Display) {
    console::note(format!("the agent is at {address}"));
}

fn next_hop(text: &str) -> Result<(Prefix, [u8; 6]), &'static str> {
    let wrong = "expected NETWORK=MAC, such as 198.51.100.0/24=02:00:00:00:00:fe";
    let (network, digits) = text.split_once('=').ok_or(wrong)?;
    let mut mac = [0; 6];
    hex::decode_to_slice(digits.trim().replace([':', '-'], ""), &mut mac).map_err(|_| wrong)?;
    Ok((network.parse()?, mac))
}

#[cfg(test)]
mod tests {
    use clap::{Args, Command, FromArgMatches};

    use super::*;

    fn resend_after(words: &[&str]) -> Result<Duration> {
        let command = Flags::augment_args(Command::new("agent").no_binary_name(true));
        let flags = Flags::from_arg_matches(&command.try_get_matches_from(words)?)?;
        Ok(flags.amend(Options::default())?.policy.timeout)
    }

    #[test]
    fn the_node_can_be_made_more_patient_with_clients() {
        assert_eq!(resend_after(&[]).unwrap(), Duration::from_micros(64));
        assert_eq!(resend_after(&["--resend-after", "20000"]).unwrap(), Duration::from_millis(20));
        assert!(resend_after(&["--resend-after", "0"]).is_err());
    }
}
