//! `dpu bench call`: one file through any stream accelerator, again and again.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::value_parser;
use dpu_cli::console::progress;
use dpu_cli::destination::{Destination, Timed};
use dpu_cli::{Common, usage};
use dpu_hw::Node;
use dpu_workload::{Load, Site, Tally};
use hdl_gen::packet::BEAT_BYTES;
use serde_json::json;

use crate::commands::traffic::call::{Request, explain};

/// A benchmark's default length, in words of the core's input.
const BENCH_WORDS: usize = 1 << 17;
/// A core or a link that is in use for this share of the time is what limits the rate.
const SATURATED: f64 = 0.85;
const LINK_GBPS: f64 = 100.0;

/// One file through any stream accelerator, again and again, and what limits the rate
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    request: Request,
    /// The input of every request
    #[arg(long, value_name = "FILE")]
    input: PathBuf,
    /// The requests of all clients together [default: 8MiB in all, or less for a narrow core]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    requests: Option<u32>,
    /// The clients, each with its own connection, and all of one tenant
    #[arg(long, value_name = "N", default_value_t = 1)]
    clients: u32,
    /// The requests that each client keeps in flight
    #[arg(long, value_name = "N", default_value_t = 8)]
    depth: u32,
    #[command(flatten)]
    destination: Destination,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let &Arguments { ref request, ref input, requests, clients, depth, ref destination } =
        arguments;
    let style = destination.check_files(common, &request.files(input), &[])?;
    let node = destination.node(common, &request.name)?;
    let calls = request.calls(input, node.as_ref())?;
    let mut cores = node.iter().flat_map(Node::verilog_cores);
    let word_bytes = cores.find(|it| it.0 == request.name).map_or(BEAT_BYTES, |it| it.2);
    let enough = (BENCH_WORDS * word_bytes).div_ceil(calls.input.len().max(1)).min(2048) as u32;
    let load = Load { requests: requests.unwrap_or(enough.max(clients)), clients, depth };
    load.check(calls.input.len() as u64, node.as_ref().map(Node::sizes)).map_err(usage)?;

    let progress = || progress("Receiving", None);
    let ((Tally { totals, mismatches }, activity), timed) =
        destination.run(common, node.as_ref(), progress, |mut site| {
            let (tally, _) =
                calls.run(load, site.again()).map_err(|error| explain(error, &calls))?;
            let Site::Simulated(target) = site else { return Ok((tally, None)) };
            Ok((tally, target.world.with_agent(|agent| agent.core_activity(&request.name))?))
        })?;
    let (nanos, cycles) = match &timed {
        Timed::Simulated(it) => (it.report.span.as_nanos() as f64, it.report.cycles()),
        Timed::Measured(it) => (it.span.as_nanos() as f64, 0),
    };
    let busy_cycles = activity.and_then(|it| it.busy_cycles);
    let core_busy = busy_cycles.map(|busy| (busy as f64 / cycles.max(1) as f64).min(1.0));
    let mut figures = timed.figures(totals, Some(mismatches));

    let gbps = |bytes: u64| 8.0 * bytes as f64 / nanos.max(1.0);
    let input_gbps = gbps(calls.input.len() as u64 * totals.requests);
    let fills_link = input_gbps.max(gbps(totals.bytes)) >= SATURATED * LINK_GBPS;
    let (bottleneck, verdict) = match core_busy {
        Some(share) if share >= SATURATED && !fills_link => {
            ("core", "the network waited for the core")
        }
        None if !fills_link => {
            ("unknown", "the link was not full, and no count of the core's tells why")
        }
        _ => ("network", "the core waited for the network"),
    };
    figures.extend(
        json!({ "input_gbps": input_gbps, "core_busy": core_busy, "bottleneck": bottleneck }),
    );
    let clock = if node.is_some() { "simulated" } else { "measured" };
    let busy =
        core_busy.map(|share| format!(", and the core was busy {:.0}% of the time", 100.0 * share));
    figures.add_rows([
        ("Input", format!("{input_gbps:.2} Gb/s, {clock}")),
        ("Bottleneck", format!("{bottleneck}: {verdict}{}", busy.unwrap_or_default())),
    ]);
    figures.print(style)?;
    let requests = totals.requests;
    let cause = "the core keeps something through its reset, or reads what nothing has set";
    ensure!(mismatches == 0, "{mismatches} of {requests} results differ from the first: {cause}");
    Ok(())
}
