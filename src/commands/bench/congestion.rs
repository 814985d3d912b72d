//! `dpu bench congestion`: how well flows share one bottleneck of a simulated switch.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::value_parser;
use dpu_cli::plot::Plot;
use dpu_cli::simulation::Simulation;
use dpu_cli::summary::{Figures, simulation_json};
use dpu_cli::{Common, console};
use dpu_sim::network::SwitchConfig;
use dpu_sim::time::Picos;
use dpu_workload::{Bottleneck, CongestionBench, CongestionOutcome};
use serde_json::json;

const NODE_GBPS: u32 = 100;
const MAX_MICROS: u64 = 1_000_000;

/// Flows that share one bottleneck of a switch, under DCQCN
#[derive(clap::Args)]
#[command(mut_arg("timeline", |flag| flag.hide(true)))]
pub struct Arguments {
    /// Which way the data goes
    #[arg(long, default_value = "out", ignore_case = true)]
    direction: Direction,
    /// The flows, each a queue pair
    #[arg(long, value_name = "N", default_value_t = 8, value_parser = value_parser!(u32).range(1..=32))]
    flows: u32,
    /// The speed of each client's port [default: 25 for out, 100 for in]
    #[arg(long, value_name = "GBPS", value_parser = value_parser!(u32).range(10..=100))]
    client_gbps: Option<u32>,
    /// How long the flows run before the measurement, in microseconds
    #[arg(long, value_name = "US", default_value_t = 2500)]
    #[arg(value_parser = value_parser!(u64).range(..=MAX_MICROS))]
    settle: u64,
    /// How long the measurement lasts, in microseconds
    #[arg(long, value_name = "US", default_value_t = 1500)]
    #[arg(value_parser = value_parser!(u64).range(1..=MAX_MICROS))]
    measure: u64,
    /// Draw the goodput of all flows together over simulated time, from their start (SVG)
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    simulation: Simulation,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Direction {
    /// A client for each flow WRITEs into the node's port
    In,
    /// One client READs on all flows, through a port slower than the node's
    Out,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let node = &common.node()?;
    let Arguments { direction, flows, client_gbps, settle, measure, plot, simulation } = arguments;
    simulation.refuse_timeline()?;
    let style = simulation.check_files(common, &[], &[("--plot", plot.as_deref())])?;
    let plot = Plot::create(plot)?;

    let mut switch = SwitchConfig::default();
    let (name, bottleneck, bottleneck_gbps) = match direction {
        Direction::In => {
            switch.client_gbps = client_gbps.unwrap_or(NODE_GBPS);
            ("in", Bottleneck::NodePort, NODE_GBPS)
        }
        Direction::Out => {
            switch.client_gbps = client_gbps.unwrap_or(25);
            ("out", Bottleneck::ClientPort, switch.client_gbps)
        }
    };
    let [settling, window] = [settle, measure].map(|micros| Picos::from_nanos(1000 * micros));
    let (mtu, seed) = (simulation.mtu(), simulation.seed);
    let bench = CongestionBench { bottleneck, flows: *flows, mtu, settling, window, seed };
    let (outcome, finished) = simulation.through(switch).run(node, |world| {
        console::note(format!("Simulating {} µs", settle + measure));
        Ok(bench.run(world)?)
    })?;

    let json = simulation_json(&finished, window, &finished.report.network.link_faults());
    let mut figures = Figures { json, rows: rows(&outcome, bottleneck_gbps) };
    figures.extend(json!({
        "direction": name,
        "bytes": outcome.bytes,
        "goodput_gbps": outcome.flow_gbps.iter().sum::<f64>(),
        "bottleneck_gbps": bottleneck_gbps,
        "utilisation": outcome.wire_gbps / f64::from(bottleneck_gbps),
        "fairness": outcome.fairness(),
        "flow_gbps": outcome.flow_gbps,
        "drops_after_settling": outcome.drops,
        "drops_while_settling": outcome.drops_while_settling,
        "marks": outcome.marks,
        "mismatches": outcome.mismatches,
    }));
    figures.print(style)?;
    ensure!(outcome.mismatches == 0, "{} READs differ from what was written", outcome.mismatches);

    let title = format!("{flows} flows into {bottleneck_gbps} Gb/s, direction {name}");
    plot.goodput(&title, &outcome.samples)
}

fn rows(outcome: &CongestionOutcome, bottleneck_gbps: u32) -> Vec<(&'static str, String)> {
    let CongestionOutcome { drops, drops_while_settling, .. } = outcome;
    let percent = 100.0 * outcome.wire_gbps / f64::from(bottleneck_gbps);
    let rates: Vec<_> = outcome.flow_gbps.iter().map(|rate| format!("{rate:.2}")).collect();
    vec![
        ("Utilisation", format!("{percent:.1}% of {bottleneck_gbps} Gb/s, simulated")),
        ("Fairness", format!("{:.3} (Jain)", outcome.fairness())),
        ("Goodput", format!("{} Gb/s, simulated", rates.join(", "))),
        ("Drops", format!("{drops} once settled, {drops_while_settling} before")),
        ("Marks", outcome.marks.to_string()),
    ]
}
