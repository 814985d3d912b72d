//! `dpu serve`: the simulated node, for programs on this machine or for a peer on a cable.

use std::path::{self, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use dpu_agent::Policy;
use dpu_agent::service::Options;
use dpu_cli::files::refuse_clashes;
use dpu_cli::simulation::{Finished, Simulation};
use dpu_cli::summary::{Figures, Style, nonzero};
use dpu_cli::{Common, console, usage};
use dpu_client_core::simulated::PREFIX;
use dpu_hw::Node;
use dpu_sim::World;
use dpu_sim::serve::{
    Cable, Host, OutsideAgent, Remote, Resident, ServeError, Server, Socket, Tally,
};
use dpu_sim::time::Picos;

use super::operator::Operator;
use crate::commands::agent::service::{self, Defaults, Flags};
use crate::commands::process::signals;
use crate::commands::rmt::{self, Kept};

/// The client may be an emulated machine, on a lossy link through a busy simulator.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(20);
/// Only this user's programs come, and the kernel tells when one has gone. Until then the simulator may
/// keep it waiting, or Ctrl-Z or a debugger may stop it, for any time.
const LOCAL_PATIENCE: Duration = Duration::from_secs(86_400);
const DEFAULT_SOCKET: &str = "node.socket";

/// Keep a simulated node running: for programs on this machine, or for a peer such as a virtual machine
#[derive(clap::Args)]
#[command(mut_arg("timeline", |flag| flag.hide(true)))]
pub struct Arguments {
    /// Serve programs, which find the node at sim:PATH [default: node.socket in --state]
    #[arg(long, value_name = "PATH", group = "peer")]
    programs: Option<PathBuf>,
    /// Listen on this UNIX socket, with the framing of QEMU's `-netdev stream`
    #[arg(long, value_name = "PATH", group = "peer")]
    socket: Option<PathBuf>,
    /// Attach to this TAP device, or make it
    #[arg(long, value_name = "NAME", group = "peer")]
    tap: Option<String>,
    /// Run no agent, but offer the node's registers to `dpu agent --registers PATH` on this UNIX socket
    #[arg(long, value_name = "PATH")]
    #[arg(conflicts_with_all = ["socket", "tap", "setup", "rmt", "card", "metrics", "lease"])]
    #[arg(conflicts_with_all = ["resend_after", "require_manifest", "control", "forget_rmt"])]
    registers: Option<PathBuf>,
    #[command(flatten)]
    simulation: Simulation,
    #[command(flatten)]
    service: Flags,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let Arguments { programs, socket, tap, registers, simulation, service } = arguments;
    let node = &common.node()?;
    let has_cable = socket.is_some() || tap.is_some();
    let simulation = &match has_cable {
        true => simulation.open(Policy::default().timeout),
        false => simulation.clone(),
    };
    let sockets = [
        ("--socket", socket.as_deref()),
        ("--programs", programs.as_deref()),
        ("--registers", registers.as_deref()),
    ];
    simulation.refuse_timeline()?;
    refuse_clashes(&simulation.settings(common), &[&simulation.traces()[..], &sockets].concat())?;
    let style = Style::choose(common.json, &simulation.traces())?;

    let signals = signals::take().context("cannot handle signals")?;
    let (peers, socket) = match (socket, tap) {
        (Some(path), _) => {
            (Peers::Cable(Server::new(Cable::socket(path)?).into()), Some(path.clone()))
        }
        (None, Some(name)) => (Peers::Cable(Server::new(Cable::tap(name)?).into()), None),
        (None, None) => {
            let path = socket_for_programs(arguments, node)?;
            (Peers::Programs(Host::new(vec![Socket::listen(&path)?])?), Some(path))
        }
    };
    let place = socket.as_ref().map(|it| it.display().to_string()).or(tap.clone());
    let place = place.unwrap_or_default();
    let [_, (_, setup), (_, program)] = simulation.settings(common);
    let (server, is_serving, socket) = (peers.remote(), AtomicBool::new(false), socket.as_deref());
    let operator = Operator { server, is_serving, socket, setup, simulation, node };

    let ((tally, time), finished) = operator.attend(signals, || {
        simulation.run(node, |world| {
            let get_ready = |world: &World| {
                // The agent has read all its files by now.
                refuse_clashes(&[], &simulation.traces())?;
                operator.is_serving.store(true, Ordering::SeqCst);
                console::note(format!("listening on {place} as {}", world.address().ip));
                anyhow::Ok(())
            };
            let peers = match (peers, registers) {
                (Peers::Programs(host), Some(path)) => {
                    let agent = OutsideAgent::new(Socket::listen(path)?, world, host.remote())?;
                    console::note(format!("programs find the node at {PREFIX}{place}"));
                    get_ready(world)?;
                    host.run(vec![(&mut *world, agent)]).map_err(explain)?;
                    return Ok((None, world.now()));
                }
                (peers, _) => peers,
            };
            let resident = match &peers {
                Peers::Cable(_) => start_agent(service, world, peers.remote()),
                Peers::Programs(_) => start_local_agent(arguments, &place, world, peers.remote()),
            };
            let resident = match resident {
                // Peers of fixed queue pairs need none.
                Err(error) if has_cable && !service.are_used() && !service.has_perftest() => {
                    console::note(format!("running without an agent: {error:#}"));
                    None
                }
                resident => Some(resident?),
            };
            let control = service.control()?;
            if let Some(socket) = &control {
                obey_rmt(socket, service.kept(None, program)?, world, peers.remote())?;
            }
            get_ready(world)?;
            Ok((peers.serve(world, resident).map_err(explain)?, world.now()))
        })
    })?;
    summarise(&finished, time, tally).print(style)
}

/// Who is at the far end of the link.
enum Peers {
    Cable(Box<Server>),
    Programs(Host),
}

impl Peers {
    fn remote(&self) -> Remote {
        match self {
            Self::Cable(server) => server.remote(),
            Self::Programs(host) => host.remote(),
        }
    }

    /// Gives the frames that crossed a cable.
    fn serve(
        self,
        world: &mut World,
        agent: Option<Resident>,
    ) -> Result<Option<Tally>, ServeError> {
        match self {
            Self::Cable(mut server) => {
                agent.into_iter().for_each(|agent| server.host(agent));
                server.run(world, console::note).map(Some)
            }
            Self::Programs(host) => host.run(Vec::from_iter(Some(world).zip(agent))).map(|()| None),
        }
    }
}

/// Lets a world's own failure be known by its type.
pub fn explain(error: ServeError) -> anyhow::Error {
    if let ServeError::World(cause) = error { cause.into() } else { error.into() }
}

fn summarise(finished: &Finished, time: Picos, tally: Option<Tally>) -> Figures {
    let mut figures = Figures::of_service(finished, time);
    if let Some(Tally { from_peer, to_peer, undelivered, to_host }) = tally {
        let frames = [
            ("from_wire", from_peer),
            ("to_wire", to_peer),
            ("undelivered", undelivered),
            ("to_host", to_host),
        ];
        figures = Figures::of_frames(finished, time, &frames);
        figures.rows.insert(0, ("Frames", nonzero(frames)));
    }
    let (seconds, cycles) = (finished.wall.as_secs_f64(), finished.report.evaluated_cycles);
    let wall = format!("{seconds:.2} s, in which the node ran {cycles} cycles");
    figures.rows.push(("Wall clock", wall));
    figures
}

fn socket_for_programs(
    Arguments { programs, service, .. }: &Arguments,
    node: &Node,
) -> Result<PathBuf> {
    service.refuse_network_flags("needs --socket or --tap; programs here come through a socket")?;
    let path = match programs {
        Some(path) => path.clone(),
        None => service.prepare_folder(node.host_halves())?.join(DEFAULT_SOCKET),
    };
    match path::absolute(path)? {
        path if path.to_str().is_some_and(|text| !text.contains(',')) => Ok(path),
        path => Err(usage(format!(
            "{} cannot be in an address: it must be UTF-8, without a comma",
            path.display()
        ))),
    }
}

pub fn options_for_programs(simulation: &Simulation) -> Options {
    let (handshake_timeout, lease) = (LOCAL_PATIENCE, LOCAL_PATIENCE);
    Options { max_mtu: simulation.mtu(), handshake_timeout, lease, ..Options::default() }
}

fn start_local_agent(
    Arguments { simulation, service, .. }: &Arguments,
    socket: &str,
    world: &World,
    remote: Remote,
) -> Result<Resident> {
    let defaults = Defaults { options: options_for_programs(simulation), ..Defaults::default() };
    let server = service.server(defaults, world.host_halves())?;
    let resident = Resident::new(server, remote, None, console::log)?;
    service::announce(format!("{PREFIX}{socket}"));
    Ok(resident)
}

fn start_agent(flags: &Flags, world: &mut World, remote: Remote) -> Result<Resident> {
    let mut defaults = Defaults::default();
    defaults.options.handshake_timeout = HANDSHAKE_TIMEOUT;
    let (mut server, wanted) = (flags.server(defaults, world.host_halves())?, flags.address());
    let node = world.address().ip;
    let (address, cable_port) = match (wanted.ip() == node, wanted.port()) {
        (true, 0) => return Err(usage("--listen on the node's own address needs a port above 0")),
        (true, port) => (Ok(wanted), Some(port)),
        (false, _) => (flags.listen(&mut server), None),
    };
    let address = match address {
        // Another node may have the usual port, and the connection manager needs none.
        Err(error) if !flags.are_used() => {
            console::note(format!("running without an agent for tenants: {error:#}"));
            None
        }
        address => Some(address?),
    };
    world.with_agent(|agent| {
        agent.use_system_random();
        Ok(service::prepare_perftest(&mut server, agent, node.into()))
    })??;
    let resident = Resident::new(server, remote, cable_port, console::log)?;
    address.into_iter().for_each(service::announce);
    Ok(resident)
}

/// Resumes what `dpu rmt` did to the previous node at `socket`, and lets it change this one. No frame
/// has arrived yet.
fn obey_rmt(socket: &Socket, mut kept: Kept, world: &mut World, remote: Remote) -> Result<()> {
    let given = world.with_agent(|agent| Ok(agent.program().cloned()))?;
    let mut program = kept.resume(given.clone())?;
    if kept.is_plain(&program) {
        // This node is new, so the `--rmt` of an earlier one means nothing to it.
        program = given.unwrap_or_default();
    } else {
        world.load_program(program.clone())?;
    }
    if kept.path().exists() {
        kept.keep(&program)?;
    }
    let kept = Arc::new(Mutex::new(kept));
    rmt::deliver_calls(socket, move |errand| {
        let kept = kept.clone();
        remote.post(move |world| {
            world.with_agent(|agent| {
                errand.run(agent, &mut kept.lock().expect("a panic ends the server"));
                Ok(())
            })
        });
    });
    Ok(())
}
