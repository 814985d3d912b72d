//! `dpu agent`: the control plane of a real node.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::mpsc::{self, Receiver};
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use dpu_abi::rmt::RMT_SIZES;
use dpu_abi::sizes::Mtu;
use dpu_agent::Socket;
use dpu_agent::service::Server;
use dpu_agent::{AnyAgent, Program, Setup, SetupError, Succession};
use dpu_card::Fec;
use dpu_cli::setup::{self, SetupFile};
use dpu_cli::{Common, console, usage};
use dpu_driver::{HostHalves, Registers};
use serde::Serialize;
use serde_json::json;
use signal_hook::consts::SIGINT;

use super::service::{self, DEFAULT_METRICS, Defaults, Flags};
use super::{on_card, on_registers};
use crate::commands::card::{self, Choice};
use crate::commands::process::signals;
use crate::commands::rmt::{self, Errand, Kept};

const STANDBY_INTERVAL: Duration = Duration::from_millis(50);

/// Run a node's control plane, which gives tenants their connections
#[derive(clap::Args)]
pub struct Arguments {
    /// The node's addresses, fixed queue pairs and regions (TOML); a real node needs it
    #[arg(long, value_name = "FILE")]
    setup: Option<PathBuf>,
    /// The match-action program to load (TOML)
    #[arg(long, value_name = "FILE")]
    rmt: Option<PathBuf>,
    /// Reach a node outside OpenNIC by mapping this file, such as /dev/uio0; or a simulated one
    /// through the socket of `dpu serve --registers`
    #[arg(long, value_name = "FILE", conflicts_with_all = ["card", "sysfs", "fec"])]
    registers: Option<PathBuf>,
    /// Forward error correction, if the agent has to bring the port up
    #[arg(long, value_name = "rs|off", default_value = "rs", value_parser = card::fec)]
    pub(super) fec: Fec,
    /// Adopt nothing of the previous agent: end its connections, and erase what its tenants stored
    #[arg(long)]
    fresh: bool,
    /// Wait until no other agent has the node, and then take over
    #[arg(long)]
    standby: bool,
    #[command(flatten)]
    pub(super) choice: Choice,
    #[command(flatten)]
    pub(super) service: Flags,
}

impl Arguments {
    /// That of `--rmt`.
    pub(super) fn program(&self) -> Result<Option<Program>> {
        self.rmt.as_deref().map(dpu_cli::program::read_tables).transpose()
    }

    /// That of `--setup`, where queue pairs have `mtu` and `timeout` by default.
    fn setup(&self, mtu: Mtu, timeout: Duration) -> Result<Option<SetupFile>> {
        let read = |path| SetupFile::read(path, setup::Defaults { mtu, timeout });
        self.setup.as_deref().map(read).transpose()
    }

    /// Where the program of the node with this `name` is kept.
    pub(super) fn kept(&self, name: String) -> Result<Kept> {
        self.service.kept(Some(name), self.rmt.as_deref())
    }

    /// Where its ledger is. perftest's clients may read SRAM only of a node that was just reset, so an
    /// agent that serves them has none.
    pub(super) fn succession(&self, name: &str) -> Result<Option<Succession>> {
        let ledger = self.service.folder()?.join(format!("ledger-{name}.jsonl"));
        let can_pass_on = !self.service.has_perftest() && !self.choice.is_simulated();
        Ok(can_pass_on.then_some(Succession { ledger, is_fresh: self.fresh }))
    }

    /// Takes the node by `claim`. A standby tries for as long as another agent has it.
    pub(super) fn claim<T, E>(
        &self,
        mut claim: impl FnMut() -> Result<T, E>,
        is_taken: impl Fn(&E) -> bool,
    ) -> Result<T, E> {
        let mut outcome = claim();
        if self.standby && outcome.as_ref().is_err_and(&is_taken) {
            console::log("standing by, as another agent has the node");
            while outcome.as_ref().is_err_and(&is_taken) {
                thread::sleep(STANDBY_INTERVAL);
                outcome = claim();
            }
            // A process that was killed may lose its lock a moment before its ports.
            thread::sleep(STANDBY_INTERVAL);
        }
        outcome
    }
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    if let Some(file) = &arguments.registers {
        file.metadata().with_context(|| format!("cannot use --registers {}", file.display()))?;
    }
    let has_simulator = arguments.registers.as_deref().is_some_and(on_registers::is_socket);
    if arguments.setup.is_none() && !arguments.choice.is_simulated() && !has_simulator {
        return Err(usage("a real node needs --setup FILE, with its addresses"));
    }
    // A standby must not find these at fault only when it is needed.
    if arguments.standby {
        arguments.setup(Mtu::MAX, Defaults::default().options.policy.timeout)?;
        common.host_halves()?;
    }
    let attended = match &arguments.registers {
        Some(file) => on_registers::run(file, arguments, common)?,
        None => on_card::run(arguments, common)?,
    };
    if common.json { console::print(json!(attended)) } else { Ok(()) }
}

/// What an agent has done by its end.
#[derive(Serialize)]
pub(super) struct Attended {
    listen: SocketAddr,
    grants: u64,
}

/// A node that an agent has taken over.
pub(super) trait Node {
    fn agent(&mut self) -> &mut AnyAgent<'_>;

    /// If the node has been reset, fails the connections of `server`, loads the node again and gives
    /// `true`.
    fn recover(&mut self, server: &mut Server) -> Result<bool>;

    /// Logs a change of the link, if it can see the link.
    fn report_link(&mut self) -> Result<()> {
        Ok(())
    }
}

/// What the way to a node knows of it.
pub(super) struct Surroundings {
    /// Whether it runs an RMT program, or holds its frames for one.
    pub is_guarded: bool,
    pub max_mtu: Mtu,
    /// The host's own on the node's port, if a driver has made one.
    pub interface: Option<String>,
    /// Whether its clients are a simulator's programs.
    pub has_programs: bool,
}

/// All that an agent reads and opens. Starting it may sweep its node, so what can be refused comes first.
pub(super) struct Duty {
    pub setup: Setup,
    pub program: Program,
    file: Option<SetupFile>,
    kept: Kept,
    server: Server,
    pub address: SocketAddr,
    errands: Receiver<Errand>,
    _control: Option<Socket>,
}

impl Duty {
    /// Only reads `registers`. The program that is `given` is that of `--rmt`.
    pub fn prepare(
        arguments: &Arguments,
        registers: &mut impl Registers,
        around: Surroundings,
        host_halves: &HostHalves,
        given: Option<Program>,
        mut kept: Kept,
    ) -> Result<Self> {
        let program = kept.resume(given)?;
        check_succession(around.is_guarded, &program, &kept, arguments)?;
        let mut defaults = Defaults { metrics: Some(DEFAULT_METRICS), ..Defaults::default() };
        defaults.has_programs = around.has_programs;
        defaults.options.max_mtu = around.max_mtu;
        let file = arguments.setup(around.max_mtu, defaults.options.policy.timeout)?;
        let setup = file
            .as_ref()
            .map_or(Setup::new(Setup::DEFAULT_MAC, Setup::DEFAULT_IP), |it| it.setup().clone());
        // A node with the host's addresses has the host's routes too.
        defaults.interface = around.interface.filter(|_| setup.shares_address);
        program.compile(registers.get(RMT_SIZES)?)?;
        let mut server = arguments.service.server(defaults, host_halves)?;
        let address = arguments.service.listen(&mut server)?;
        arguments.service.listen_for_perftest(&mut server)?;
        let (sender, errands) = mpsc::channel();
        let control = arguments.service.control()?;
        if let Some(socket) = &control {
            rmt::deliver_calls(socket, move |errand| drop(sender.send(errand)));
        }
        Ok(Self { setup, program, file, kept, server, address, errands, _control: control })
    }

    /// Adds the place in the set-up's file.
    pub fn explain(&self, refusal: SetupError) -> anyhow::Error {
        match &self.file {
            Some(file) => file.explain(refusal),
            None => refusal.into(),
        }
    }

    /// Serves until a signal comes or the node is lost. The connections stay for the next agent, if it
    /// could adopt them and the signal is not SIGINT.
    pub fn attend(mut self, node: &mut impl Node) -> Result<Attended> {
        let Self { server, kept, program, errands, address, .. } = &mut self;
        if !program.tables().is_empty() || kept.path().exists() {
            kept.keep(program)?;
        }
        service::prepare_perftest(server, node.agent(), address.ip())?;
        let mut signals = signals::take().context("cannot handle signals")?;
        server.adopt(node.agent());
        server.service().take_log().into_iter().for_each(console::log);
        service::announce(*address);
        let outcome = loop {
            if let Some(signal) = signals.pending().next() {
                break Ok(signal);
            }
            if let Err(error) = look_after(node, server) {
                break Err(error);
            }
            server.turn_and_read_mail(node.agent());
            errands.try_iter().for_each(|errand| errand.run(node.agent(), kept));
            server.service().take_log().into_iter().for_each(console::log);
        };
        if outcome.as_ref().is_ok_and(|&signal| signal != SIGINT) && node.agent().has_ledger() {
            console::log(
                "stopping; the node serves its connections on, for the next agent to adopt",
            );
        } else {
            server.stop(node.agent());
            server.service().take_log().into_iter().for_each(console::log);
        }
        outcome.map(|_| Attended { listen: *address, grants: server.service().grants() })
    }
}

fn look_after(node: &mut impl Node, server: &mut Server) -> Result<()> {
    if node.recover(server)? {
        console::log("the node was reset: its connections have failed, and it is set up again");
    }
    node.report_link()
}

/// Refuses to open a node that another folder's agent, or one whose folder is away, has guarded.
/// Also says where a program comes from, unless that is plain.
fn check_succession(
    is_guarded: bool,
    program: &Program,
    kept: &Kept,
    arguments: &Arguments,
) -> Result<()> {
    let (path, has_tables) = (kept.path(), !program.tables().is_empty());
    let place = path.display();
    ensure!(
        has_tables || arguments.service.forget_rmt || !is_guarded,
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
