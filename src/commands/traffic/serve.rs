//! `dpu serve`: the simulated node, for a peer outside the simulation.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use dpu_agent::Policy;
use dpu_cli::files::refuse_clashes;
use dpu_cli::simulation::Simulation;
use dpu_cli::summary::{Figures, Style, nonzero};
use dpu_cli::{Common, console, usage};
use dpu_hw::Node;
use dpu_sim::serve::{Cable, Remote, Resident, ServeError, Server, Socket, Tally};
use dpu_sim::{World, WorldError};
use signal_hook::consts::SIGHUP;
use signal_hook::iterator::Signals;

use crate::commands::agent::service::{self, Defaults, Flags};
use crate::commands::process::signals;
use crate::commands::rmt::{self, Kept};

/// A second signal after this long means that the clean stop is stuck. An earlier one may be a copy.
const STOP_PATIENCE: Duration = Duration::from_secs(2);
/// The client may be an emulated machine, on a lossy link through a busy simulator.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(20);

/// Run the simulated node for a peer outside, such as a virtual machine
#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("cable").required(true))]
#[command(mut_arg("timeline", |flag| flag.hide(true)))]
pub struct Arguments {
    /// Listen on this UNIX socket, with the framing of QEMU's `-netdev stream`
    #[arg(long, value_name = "PATH", group = "cable")]
    socket: Option<PathBuf>,
    /// Attach to this TAP device, or make it
    #[arg(long, value_name = "NAME", group = "cable")]
    tap: Option<String>,
    #[command(flatten)]
    simulation: Simulation,
    #[command(flatten)]
    service: Flags,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let node = &common.node()?;
    let simulation = &arguments.simulation.open(Policy::default().timeout);
    let socket = arguments.socket.as_deref();
    let outputs = [&simulation.traces()[..], &[("--socket", socket)]].concat();
    simulation.refuse_timeline()?;
    refuse_clashes(&simulation.settings(common), &outputs)?;
    let style = Style::choose(common.json, &simulation.traces())?;

    let signals = signals::take().context("cannot handle signals")?;
    let (cable, place) = match (socket, arguments.tap.as_deref().unwrap_or_default()) {
        (Some(path), _) => (Cable::socket(path)?, path.display().to_string()),
        (None, name) => (Cable::tap(name)?, name.into()),
    };
    let mut server = Server::new(cable);
    let [_, (_, setup), (_, program)] = simulation.settings(common);
    let is_serving = AtomicBool::new(false);
    let operator =
        Operator { server: server.remote(), is_serving, socket, setup, simulation, node };

    let ((tally, time), finished) = operator.attend(signals, || {
        simulation.run(node, |world| {
            match start_agent(&arguments.service, world, server.remote()) {
                Ok(resident) => server.host(resident),
                Err(error) if arguments.service.are_used() => return Err(error),
                // Peers of fixed queue pairs need none, and another node may have the usual port.
                Err(error) => console::note(format!("running without an agent: {error:#}")),
            }
            let control = arguments.service.control()?;
            if let Some(socket) = &control {
                let kept = arguments.service.kept(None, program)?;
                obey_rmt(socket, kept, world, server.remote())?;
            }
            // The agent has read all its files by now.
            refuse_clashes(&[], &simulation.traces())?;
            operator.is_serving.store(true, Ordering::SeqCst);
            console::note(format!("listening on {place} as {}", world.address().ip));
            match server.run(world, console::note) {
                Ok(tally) => Ok((tally, world.now())),
                Err(ServeError::World(cause)) => Err(cause.into()),
                Err(other) => Err(other.into()),
            }
        })
    })?;
    let Tally { from_peer, to_peer, undelivered, to_host } = tally;
    let frames = [
        ("from_wire", from_peer),
        ("to_wire", to_peer),
        ("undelivered", undelivered),
        ("to_host", to_host),
    ];
    let mut figures = Figures::of_frames(&finished, time, &frames);
    let (seconds, cycles) = (finished.wall.as_secs_f64(), finished.report.evaluated_cycles);
    figures.rows.insert(0, ("Frames", nonzero(frames)));
    figures
        .rows
        .push(("Wall clock", format!("{seconds:.2} s, in which the node ran {cycles} cycles")));
    figures.print(style)
}

fn start_agent(flags: &Flags, world: &mut World, remote: Remote) -> Result<Resident> {
    let mut defaults = Defaults::default();
    defaults.options.handshake_timeout = HANDSHAKE_TIMEOUT;
    let (mut server, wanted) = (flags.server(defaults, world.host_halves())?, flags.address());
    let (address, cable_port) = match (wanted.ip() == world.address().ip, wanted.port()) {
        (true, 0) => return Err(usage("--listen on the node's own address needs a port above 0")),
        (true, port) => (wanted, Some(port)),
        (false, _) => (flags.listen(&mut server)?, None),
    };
    world.with_agent(|agent| {
        agent.use_system_random();
        Ok(())
    })?;
    let resident = Resident::new(server, remote, cable_port, console::note)?;
    service::announce(address);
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

/// Turns signals into orders for the server.
struct Operator<'a> {
    server: Remote,
    is_serving: AtomicBool,
    socket: Option<&'a Path>,
    setup: Option<&'a Path>,
    simulation: &'a Simulation,
    node: &'a Node,
}

impl Operator<'_> {
    /// Obeys `signals` in a thread of its own, for as long as `work` lasts.
    fn attend<T>(&self, mut signals: Signals, work: impl FnOnce() -> T) -> T {
        struct Dismissal(signal_hook::iterator::Handle);
        impl Drop for Dismissal {
            fn drop(&mut self) {
                self.0.close();
            }
        }
        thread::scope(|scope| {
            let _dismissal = Dismissal(signals.handle());
            scope.spawn(move || {
                let mut stopped = None;
                signals.forever().for_each(|signal| self.obey(signal, &mut stopped));
            });
            work()
        })
    }

    fn obey(&self, signal: i32, stopped: &mut Option<Instant>) {
        match *stopped {
            _ if signal == SIGHUP => self.reload().unwrap_or_else(keep_the_old_setup),
            None if self.is_serving.load(Ordering::SeqCst) => {
                *stopped = Some(Instant::now());
                self.server.stop();
            }
            Some(time) if time.elapsed() < STOP_PATIENCE => {}
            _ => {
                let _ = self.socket.map(fs::remove_file);
                signals::die_of(signal);
            }
        }
    }

    fn reload(&self) -> Result<()> {
        // A pipe that has been read would now look like an empty set-up.
        let is_spent = self.setup.is_some_and(|it| it.exists() && !it.is_file());
        ensure!(!is_spent, "--setup is not a regular file, so it cannot be read again");
        let file = self.simulation.read_setup(self.node)?.context("there is no --setup file")?;
        self.server.post(move |world| {
            match world.set_up(file.setup()) {
                Ok(()) => console::note("set up"),
                Err(WorldError::Setup(refusal)) => keep_the_old_setup(file.explain(refusal)),
                Err(failure) => return Err(failure),
            }
            Ok(())
        });
        Ok(())
    }
}

fn keep_the_old_setup(error: anyhow::Error) {
    console::note(format!("error: {error:#}\nthe old set-up stays in force"));
}
