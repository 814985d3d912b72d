//! `dpu bench walk`.

use anyhow::{Result, ensure};
use dpu_cli::console::progress;
use dpu_cli::simulation::Simulation;
use dpu_cli::summary::Figures;
use dpu_cli::{Common, usage, values};
use dpu_programs_host::workload::{Structure, WalkBench, WalkOutcome};
use dpu_regions_host::calls::Storage;
use dpu_sim::time::Picos;
use serde_json::{Value, json};

const NEEDED: [&str; 2] = [dpu_regions_host::abi::NAME, dpu_programs_host::abi::NAME];
/// The baseline's QPs give up beyond this.
const MAX_CLIENT_DELAY_NS: u64 = 100_000;

/// Lookups by an eBPF program on the node, beside a client that makes the READs itself
#[derive(clap::Args)]
pub struct Arguments {
    /// What to search: hash, list or tree
    #[arg(long, value_name = "NAME", value_parser = structure)]
    structure: Structure,
    /// Its keys. Each lookup in a list goes to its end [default: 8 for a list, and else 4096]
    #[arg(long, value_name = "N")]
    keys: Option<u32>,
    /// The bytes in each value
    #[arg(long, value_name = "BYTES", default_value = "64", value_parser = values::size)]
    value_size: u64,
    /// How many lookups to make
    #[arg(long, value_name = "N", default_value_t = 4000)]
    requests: u32,
    /// How many are in flight
    #[arg(long, value_name = "N", default_value_t = 96)]
    depth: u32,
    /// Where the node finds the data: host, or its own sram or memory. The client READs a host's
    #[arg(long = "in", value_name = "PLACE", default_value = "host")]
    storage: Storage,
    /// The owner's queue pairs, for the node and for the client alike: 1 to 4
    #[arg(long, value_name = "N", default_value_t = 4)]
    paths: u32,
    /// The client's delay each way, to both the node and the owner, in nanoseconds [default: --link-delay]
    #[arg(long, value_name = "NS", value_parser = clap::value_parser!(u64).range(..=MAX_CLIENT_DELAY_NS))]
    client_delay: Option<u64>,
    #[command(flatten)]
    simulation: Simulation,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let &Arguments { structure, requests, depth, storage, paths, ref simulation, .. } = arguments;
    let style = simulation.check_files(common, &[], &[])?;
    let link_delay = simulation.link_delay();
    let delay = arguments.client_delay.map_or(link_delay, Picos::from_nanos);
    if delay < link_delay {
        return Err(usage("--client-delay cannot be less than --link-delay"));
    }
    let bench = WalkBench {
        structure,
        keys: arguments.keys.unwrap_or(if structure == Structure::List { 8 } else { 4096 }),
        value_bytes: arguments.value_size.try_into().unwrap_or(u32::MAX),
        requests,
        depth,
        storage,
        paths,
        distance: delay - link_delay,
        seed: simulation.seed,
    };
    bench.check().map_err(usage)?;
    let node = common.node_adding(&NEEDED)?;

    let (WalkOutcome { totals, mismatches, direct }, finished) = simulation.measure(
        &node,
        || progress("Measuring", None),
        |target| Ok(bench.run(target)?),
    )?;
    let mut figures = Figures::simulated(&finished, totals, Some(mismatches));
    let (mops, latency) =
        (1000.0 * f64::from(requests) / direct.span.as_nanos() as f64, direct.latencies.latency());
    figures
        .extend(json!({ "direct": { "mops": mops, "client_latency_ns": Value::from(latency) } }));
    let rate = ("Own READs", format!("{mops:.4} million lookups/s, simulated"));
    figures.add_rows(
        [rate].into_iter().chain(latency.map(|it| ("Their latency", format!("{it}, simulated")))),
    );
    figures.print(style)?;
    ensure!(mismatches == 0, "{mismatches} lookups did not give their key's value");
    Ok(())
}

fn structure(text: &str) -> Result<Structure, &'static str> {
    let all = [Structure::Hash, Structure::List, Structure::Tree];
    let named = all.into_iter().find(|it| format!("{it:?}").eq_ignore_ascii_case(text.trim()));
    named.ok_or("expected hash, list or tree")
}
