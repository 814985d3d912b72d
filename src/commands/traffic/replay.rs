//! `dpu replay`: recorded frames into the simulated node, and a record of what leaves.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Error, Result};
use dpu_cli::console::{self, progress};
use dpu_cli::files::{self, Output};
use dpu_cli::simulation::Simulation;
use dpu_cli::summary::Figures;
use dpu_cli::{Common, usage};
use dpu_sim::network::MAX_FRAME_BYTES;
use dpu_sim::replay::{Recorded, Recording, Replay, ReplayError, ReplayOutcome, Side};
use dpu_sim::time::Picos;
use dpu_sim::wire::Host;

const MAX_LINGER_US: u64 = 3_600_000_000;
/// A recorded peer is as slow as it was when it was recorded.
const QP_TIMEOUT: Duration = Duration::from_millis(500);

/// Play captured frames into the simulated node, and record what leaves it
#[derive(clap::Args)]
// A recording shows frames as they were at a port, so no cable need come between.
#[command(mut_arg("link_delay", |flag| flag.default_value("0")))]
#[command(mut_arg("timeline", |flag| flag.hide(true)))]
pub struct Arguments {
    /// Frames that arrive at the node's port (pcap or pcapng)
    #[arg(long, value_name = "IN")]
    from_wire: Option<PathBuf>,
    /// Frames that the host sends (pcap or pcapng)
    #[arg(long, value_name = "IN")]
    from_host: Option<PathBuf>,
    /// Record the frames that leave by the port (pcap)
    #[arg(long, value_name = "OUT")]
    to_wire: Option<PathBuf>,
    /// Record the frames that are passed to the host (pcap)
    #[arg(long, value_name = "OUT")]
    to_host: Option<PathBuf>,
    /// How long the node runs on after the last input, in simulated microseconds
    #[arg(long, value_name = "US", default_value_t = 10_000)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=MAX_LINGER_US))]
    linger: u64,
    #[command(flatten)]
    simulation: Simulation,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let node = &common.node()?;
    let Arguments { from_wire, from_host, to_wire, to_host, linger, simulation } = arguments;
    let sources = [("--from-wire", from_wire.as_deref()), ("--from-host", from_host.as_deref())];
    let results = [("--to-wire", to_wire.as_deref()), ("--to-host", to_host.as_deref())];
    simulation.refuse_timeline()?;
    if sources.iter().all(|&(_, name)| name == Some(Path::new("-"))) {
        return Err(usage("--from-wire and --from-host cannot both use standard input"));
    }
    let style = simulation.check_files(common, &sources, &results)?;

    let [wire, host] = sources.map(|(_, name)| name.map(Input::read).transpose());
    let (wire, host) = (wire?, host?);
    let [wire, host] = [&wire, &host].map(|it| it.as_ref().map_or(Ok(Vec::new()), Input::frames));
    let mut replay = Replay::new(wire?, host?)?;
    let [wire, host] = results.map(|(_, name)| name.map(Output::create).transpose());
    let writers = [wire?, host?];

    let ((outcome, address), finished) = simulation.open(QP_TIMEOUT).run(node, |world| {
        replay.address_to(world.address().mac);
        let mut progress = progress("Replaying", Some(replay.bytes()));
        let sinks = writers.each_ref().map(|it| it.as_ref().map(Output::file));
        let linger = Picos::from_nanos(1000 * linger);
        match replay.run(world, sinks, linger, &mut progress) {
            Ok(outcome) => Ok((outcome, world.address())),
            Err(ReplayError::Write(side, cause)) => {
                let name = results[side as usize].1.unwrap_or(Path::new(""));
                Err(Error::from(cause).context(files::cannot_write(name)))
            }
            Err(ReplayError::World(cause)) => Err(cause.into()),
            Err(other) => Err(other.into()),
        }
    })?;
    writers.into_iter().flatten().try_for_each(Output::commit)?;

    explain_surprises(&replay, (!simulation.has_program()).then_some(address));
    let ReplayOutcome { to_wire, to_host, span } = outcome;
    let [from_wire, from_host] =
        [Side::Wire, Side::Host].map(|it| replay.frames(it).count() as u64);
    let frames = [
        ("from_wire", from_wire),
        ("from_host", from_host),
        ("to_wire", to_wire),
        ("to_host", to_host),
        ("too_long", replay.too_long() as u64),
    ];
    let mut figures = Figures::of_frames(&finished, span, &frames);
    figures.json["bytes"] = replay.bytes().into();
    let rows = [
        ("Frames in", format!("{from_wire} from the wire, {from_host} from the host")),
        ("Frames out", format!("{to_wire} to the wire, {to_host} to the host")),
        ("Time", format!("{:?}, simulated", Duration::from(span))),
    ];
    figures.rows.splice(..0, rows);
    figures.rows.push(("Wall clock", format!("{:.2} s", finished.wall.as_secs_f64())));
    figures.print(style)
}

struct Input<'a> {
    name: &'a Path,
    recording: Recording,
}

impl<'a> Input<'a> {
    fn read(name: &'a Path) -> Result<Self> {
        let (mut file, length) = files::open_input(name)?;
        let recording =
            Recording::read(&mut file, length).with_context(|| files::cannot_read(name))?;
        Ok(Self { name, recording })
    }

    fn frames(&self) -> Result<Vec<Recorded<'_>>> {
        self.recording.frames().with_context(|| files::cannot_read(self.name))
    }
}

/// Says why frames had no effect, where the node's counters cannot. `node` is absent if a program may
/// give it frames for other addresses.
fn explain_surprises(replay: &Replay<'_>, node: Option<Host>) {
    if let count @ 1.. = replay.too_long() {
        console::note(format!("note: frames lost as longer than {MAX_FRAME_BYTES} bytes: {count}"));
    }
    let destinations = replay.roce_destinations();
    if node.is_some_and(|node| !destinations.contains_key(&(node.ip, node.mac)))
        && let Some((&(ip, mac), _)) = destinations.iter().max_by_key(|&(_, count)| count)
    {
        let mac = mac.map(|byte| format!("{byte:02x}")).join(":");
        console::note(format!(
            "note: the RoCEv2 frames are not addressed to the node, so it passed them to the host \
             unchecked. To play their receiver, give --setup a [network] with mac = \"{mac}\" and \
             ip = \"{ip}\""
        ));
    }
}
