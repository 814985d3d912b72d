//! `dpu bench rdma`: plain WRITEs and READs of the node's shared SRAM.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::value_parser;
use dpu_cli::console::progress;
use dpu_cli::plot::Plot;
use dpu_cli::simulation::Simulation;
use dpu_cli::summary::Figures;
use dpu_cli::{Common, usage, values};
use dpu_sim::Report;
use dpu_workload::{RdmaBench, RdmaOp, RdmaOutcome};

/// Plain WRITEs or READs of the shared SRAM, with the data checked
#[derive(clap::Args)]
#[command(mut_arg("timeline", |flag| flag.hide(true)))]
pub struct Arguments {
    /// What the clients do
    #[arg(long, ignore_case = true)]
    op: Op,
    /// The bytes in each message, such as 64 or 64KiB; at most the shared SRAM
    #[arg(long, value_name = "BYTES", value_parser = values::size)]
    size: u64,
    /// The messages of all clients together
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    messages: u32,
    /// The queue pairs of all clients together [default: one for each client]
    #[arg(long, value_name = "N")]
    qps: Option<u32>,
    /// The clients, each with an RNIC of its own
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    clients: u32,
    /// The messages that each client keeps in flight; 1 shows the latency of an idle node
    /// [default: enough to cover the round trip at this size, and at least 8]
    #[arg(long, value_name = "N")]
    depth: Option<u32>,
    /// Draw goodput over simulated time (SVG)
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    simulation: Simulation,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Op {
    Write,
    Read,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let node = &common.node()?;
    let &Arguments { op, size, messages, qps, clients, depth, .. } = arguments;
    let Arguments { plot, simulation, .. } = arguments;
    let (op, verb) = match op {
        Op::Write => (RdmaOp::Write, "WRITE"),
        Op::Read => (RdmaOp::Read, "READ"),
    };
    let bench = RdmaBench {
        op,
        size,
        messages: messages.into(),
        queue_pairs: qps.unwrap_or(clients),
        clients,
        depth,
        mtu: simulation.mtu(),
        seed: simulation.seed,
    };
    bench.check(node.sizes()).map_err(usage)?;
    simulation.refuse_timeline()?;
    let style = simulation.check_files(common, &[], &[("--plot", plot.as_deref())])?;
    let plot = Plot::create(plot)?;

    let (outcome, mut finished) = simulation.run(node, |world| {
        Ok(bench.run(world, &mut progress("Measuring", Some(size * bench.messages)))?)
    })?;
    complete(&mut finished.report, &outcome);
    let RdmaOutcome { totals, mismatches, samples, depth, .. } = outcome;
    Figures::simulated(&finished, totals, Some(mismatches)).print(style)?;
    ensure!(mismatches == 0, "{mismatches} READs brought other data than was written");

    let title = format!(
        "{verb}: {messages} × {size} bytes, QPs {}, clients {clients}, depth {depth}",
        bench.queue_pairs,
    );
    plot.goodput(&title, &samples)
}

/// Adds what the world does not know: it times only calls, and counts only in the node.
fn complete(report: &mut Report, outcome: &RdmaOutcome) {
    report.span = outcome.span;
    (report.node_latency, report.client_latency) = (outcome.node_latency, outcome.client_latency);
    let lost = report.network.rx_overflows + report.counters["rx_overflows"];
    let clients = &report.network.rnics;
    let counts = [
        ("frames_lost", lost),
        ("client_retransmits", clients.retransmits),
        ("client_timeouts", clients.timeouts),
    ];
    report.counters.extend(counts.map(|(name, count)| (name.to_owned(), count)));
}
