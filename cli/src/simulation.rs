//! What the commands that simulate share: the link's flags, the traces, and the run itself.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::Result;
use dpu_abi::sizes::Mtu;
use dpu_agent::Policy;
use dpu_hw::Node;
use dpu_sim::network::{Outage, SwitchConfig};
use dpu_sim::rnic::Style as RnicStyle;
use dpu_sim::time::Picos;
use dpu_sim::wire::Host;
use dpu_sim::{World, WorldOptions};
use dpu_workload::{Progress, Simulated};
use hdl_testbench::verilator::WaveFormat;

use super::error::usage;
use super::files::{Named, Output, refuse_clashes};
pub use super::running::Finished;
use super::running::Running;
use super::setup::{Defaults, SetupFile};
use super::summary::Style;
use super::{Common, model, program, values};

const MAX_LINK_DELAY_NS: u64 = 1_000_000_000;
/// A slow core may be at work for long without a frame. Its time-out, and its client's, come first.
const OWN_CORES_WATCHDOG_CYCLES: u64 = 500_000_000;
const MAX_OUTAGE_US: u64 = 3_600_000_000;
const MAX_CNP_INTERVAL_US: u64 = 1_000_000;
const MAX_DRAM_LATENCY_NS: u64 = 10_000;

#[derive(Clone, clap::Args)]
#[group(skip)]
// So that `--loss -0.1` is refused as a chance, not as an unknown flag.
#[command(next_help_heading = "Simulation", allow_negative_numbers = true)]
pub struct Simulation {
    /// The addresses, fixed queue pairs and regions to load at the start (TOML)
    #[arg(long, value_name = "FILE")]
    setup: Option<PathBuf>,
    /// The match-action program to load at the start (TOML)
    #[arg(long, value_name = "FILE")]
    rmt: Option<PathBuf>,
    /// Run the node inside its OpenNIC plugin, in a model of the shell
    #[arg(long, value_name = "sim", value_parser = ["sim"], ignore_case = true)]
    card: Option<String>,
    /// The path MTU: 256, 512, 1024, 2048 or 4096 [default: 4096]
    #[arg(long, value_name = "N", value_parser = mtu)]
    pub(crate) mtu: Option<Mtu>,
    /// The link's delay each way, in nanoseconds
    #[arg(long, value_name = "NS", default_value_t = 1000)]
    #[arg(value_parser = clap::value_parser!(u64).range(..=MAX_LINK_DELAY_NS))]
    link_delay: u64,
    /// The latency of the DRAM, for a node that has a memory port, in nanoseconds
    #[arg(long, value_name = "NS", default_value_t = 150)]
    #[arg(value_parser = clap::value_parser!(u64).range(..=MAX_DRAM_LATENCY_NS))]
    dram_latency: u64,
    /// Decides everything that is random
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
    /// The chance that a frame is lost
    #[arg(long, value_name = "P", default_value_t = 0.0, value_parser = values::chance)]
    loss: f64,
    /// The chance that a frame is overtaken
    #[arg(long, value_name = "P", default_value_t = 0.0, value_parser = values::chance)]
    reorder: f64,
    /// The chance that a frame arrives twice
    #[arg(long, value_name = "P", default_value_t = 0.0, value_parser = values::chance)]
    duplicate: f64,
    /// The chance that one bit of a frame flips
    #[arg(long, value_name = "P", default_value_t = 0.0, value_parser = values::chance)]
    corrupt: f64,
    /// Lose every frame for a time, in microseconds from the first post
    #[arg(long, value_name = "START:LENGTH", value_parser = outage)]
    outage: Option<Outage>,
    /// Let the clients' NICs treat a repeated READ as this one does: rxe, hfi or mlx5
    #[arg(long, value_name = "NIC", value_parser = rnic_style)]
    rnic: Option<RnicStyle>,
    /// The least time between the CNPs of a client's queue pair, in microseconds
    #[arg(long, value_name = "US", default_value_t = 20)]
    #[arg(value_parser = clap::value_parser!(u64).range(..=MAX_CNP_INTERVAL_US))]
    cnp_interval: u64,
    /// Record both directions at the node's port
    #[arg(long, value_name = "FILE")]
    pcap: Option<PathBuf>,
    /// Record a waveform (.fst or .vcd)
    #[arg(long, value_name = "FILE")]
    wave: Option<PathBuf>,
    /// Record each request's stages as a Chrome trace, for Perfetto
    #[arg(long, value_name = "FILE")]
    timeline: Option<PathBuf>,
    #[arg(skip)]
    switch: Option<SwitchConfig>,
    #[arg(skip)]
    is_open: bool,
    #[arg(skip = Policy::default().timeout)]
    timeout: Duration,
}

impl Simulation {
    pub fn mtu(&self) -> Mtu {
        self.mtu.unwrap_or(Mtu::MAX)
    }

    pub fn link_delay(&self) -> Picos {
        Picos::from_nanos(self.link_delay)
    }

    /// The same, with a switch between the clients and the link.
    pub fn through(&self, switch: SwitchConfig) -> Self {
        Self { switch: Some(switch), ..self.clone() }
    }

    /// The same, with the caller as the link's far end and as the host. `timeout` is for the
    /// set-up's queue pairs that name none.
    pub fn open(&self, timeout: Duration) -> Self {
        Self { is_open: true, timeout, ..self.clone() }
    }

    /// The same for one of several nodes. Each but the first has a seed and traces of its own:
    /// beside `run.pcap`, the next has `run.1.pcap`.
    pub fn for_node(&self, index: u64) -> Self {
        let mut own = Self { seed: self.seed.wrapping_add(index), ..self.clone() };
        for path in [&mut own.pcap, &mut own.wave].into_iter().flatten().filter(|_| index > 0) {
            let extension = path.extension().unwrap_or_default().to_owned();
            path.set_extension(index.to_string());
            path.add_extension(extension);
        }
        own
    }

    /// The files that it reads.
    pub fn settings<'a>(&'a self, common: &'a Common) -> [Named<'a>; 3] {
        [
            ("--config", common.config.as_deref()),
            ("--setup", self.setup.as_deref()),
            ("--rmt", self.rmt.as_deref()),
        ]
    }

    /// Reads the set-up, if there is one, and checks all that needs no model of `node`.
    pub fn read_setup(&self, node: &Node) -> Result<Option<SetupFile>> {
        let Some(path) = &self.setup else { return Ok(None) };
        let defaults = Defaults { mtu: self.mtu(), timeout: self.timeout };
        let file = SetupFile::read(path, defaults)?;
        // Only the model knows how much SRAM an accelerator wants.
        let wants: Vec<_> = node.accelerator_names().iter().map(|it| (it.clone(), 0)).collect();
        file.setup().check(node.sizes(), &wants).map_err(|error| file.explain(error))?;
        if !self.is_open {
            file.refuse_vlan("the simulated clients send no VLAN tag")?;
        }
        Ok(Some(file))
    }

    pub fn has_program(&self) -> bool {
        self.rmt.is_some()
    }

    /// The files that it writes.
    pub fn traces(&self) -> [Named<'_>; 3] {
        [
            ("--pcap", self.pcap.as_deref()),
            ("--wave", self.wave.as_deref()),
            ("--timeline", self.timeline.as_deref()),
        ]
    }

    /// Checks a command's files against each other and its own, and says where the summary goes.
    pub fn check_files(
        &self,
        common: &Common,
        inputs: &[Named],
        outputs: &[Named],
    ) -> Result<Style> {
        let outputs = [outputs, &self.traces()].concat();
        refuse_clashes(&[inputs, &self.settings(common)].concat(), &outputs)?;
        Style::choose(common.json, &outputs)
    }

    /// For a command that has no client of an accelerator, so that its timeline would be empty.
    pub fn refuse_timeline(&self) -> Result<()> {
        match self.timeline {
            Some(_) => Err(usage("--timeline shows accelerator calls; here use --pcap")),
            None => Ok(()),
        }
    }

    /// Lets `workload` use a fresh world around `node`, with the set-up and the program loaded, and then
    /// checks that everything is idle, unless the world is open.
    pub fn run<T>(
        &self,
        node: &Node,
        workload: impl FnOnce(&mut World) -> Result<T>,
    ) -> Result<(T, Finished)> {
        let mut running = self.start(node)?;
        let outcome = workload(&mut running.world);
        running.end(outcome)
    }

    /// The first half of a [`run`](Self::run).
    pub fn start(&self, node: &Node) -> Result<Running> {
        let format = self.wave.as_deref().map(WaveFormat::from_path).transpose().map_err(usage)?;
        refuse_clashes(&[("--setup", self.setup.as_deref())], &self.traces())?;
        let setup = self.read_setup(node)?;
        let program =
            self.rmt.as_deref().map(|it| program::read(it, node.rmt_sizes())).transpose()?;
        let [pcap, timeline] =
            [&self.pcap, &self.timeline].map(|it| it.as_deref().map(Output::create));
        // A waveform shows keys, which may have come from the command line.
        let wave = self.wave.as_deref().map(Output::create_secret);
        let traces = [pcap.transpose()?, wave.transpose()?, timeline.transpose()?];
        let load = if self.card.is_some() { model::load_card } else { model::load };
        let library = load(node, format)?;

        let mut options = self.options();
        if node.has_own_cores() {
            options.watchdog_cycles = OWN_CORES_WATCHDOG_CYCLES;
        }
        [options.pcap, options.wave, options.timeline] =
            traces.each_ref().map(|trace| trace.as_ref().map(Output::path).map(Path::to_owned));
        if let Some(setup) = setup.as_ref().map(SetupFile::setup) {
            options.node = Host { mac: setup.mac, ip: setup.ip };
        }
        let start = Instant::now();
        let mut world = World::new(&library, node.host_halves(), &options)?;
        if self.card.is_some() {
            let most = world.with_card(|card| card.mtu())?.bytes();
            if self.mtu().bytes() > most {
                return Err(usage(format!("the plugin sends an --mtu of {most} at most")));
            }
        }
        if let Some(setup) = &setup {
            setup.apply(&mut world)?;
        }
        if let Some((program, _)) = program {
            world.load_program(program)?;
        }
        Ok(Running { world, traces, start, is_open: self.is_open })
    }

    /// The same for a workload of calls. `progress` starts once the node is ready.
    pub fn measure<T>(
        &self,
        node: &Node,
        progress: impl FnOnce() -> Progress<'static>,
        workload: impl FnOnce(&mut Simulated) -> Result<T>,
    ) -> Result<(T, Finished)> {
        let ((value, samples), finished) = self.run(node, |world| {
            let mut target = Simulated::new(world, self.mtu(), progress());
            Ok((workload(&mut target)?, target.into_samples()))
        })?;
        Ok((value, Finished { samples, ..finished }))
    }

    fn options(&self) -> WorldOptions {
        let mut options = WorldOptions::default();
        let link = &mut options.link;
        (link.delay, link.seed) = (Picos::from_nanos(self.link_delay), self.seed);
        (link.loss, link.reorder) = (self.loss, self.reorder);
        (link.duplicate, link.corrupt) = (self.duplicate, self.corrupt);
        (link.outage, link.switch) = (self.outage, self.switch);
        options.rnic = self.rnic.map_or(options.rnic, |style| options.rnic.styled(style));
        options.rnic.cnp_interval = Picos::from_nanos(1000 * self.cnp_interval);
        options.dram.latency = Picos::from_nanos(self.dram_latency);
        if self.has_program() {
            // A shell for tunnels is built with room for their headers.
            options.shell.max_pkt_len += dpu_abi::rmt::FRONT_BYTES;
        }
        options.is_open = self.is_open;
        options
    }
}

fn outage(text: &str) -> Result<Outage, &'static str> {
    let time = |it: &str| it.trim().parse().ok().filter(|&micros| micros <= MAX_OUTAGE_US);
    let times =
        text.split_once(':').and_then(|(start, length)| Some([time(start)?, time(length)?]));
    let times = times.ok_or("expected START:LENGTH in whole microseconds, each an hour at most")?;
    let [start, length] = times.map(|micros| Duration::from_micros(micros).into());
    Ok(Outage { start, length })
}

fn rnic_style(text: &str) -> Result<RnicStyle, &'static str> {
    let is_named = |style: &RnicStyle| format!("{style:?}").eq_ignore_ascii_case(text.trim());
    RnicStyle::ALL.into_iter().find(is_named).ok_or("expected rxe, hfi or mlx5")
}

pub fn mtu(text: &str) -> Result<Mtu, &'static str> {
    let bytes = values::size(text).ok().and_then(|bytes| bytes.try_into().ok());
    bytes.and_then(Mtu::from_size).ok_or("expected 256, 512, 1024, 2048 or 4096")
}
