//! `dpu bench aes`: rates and latencies.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use clap::value_parser;
use dpu_aes_host::abi::{Mode, NAME};
use dpu_aes_host::workload::AesBench;
use dpu_cli::console::progress;
use dpu_cli::destination::Destination;
use dpu_cli::plot::Plot;
use dpu_cli::{Common, usage};
use dpu_hw::Node;
use dpu_workload::{Load, Tally};

use super::values;

/// AES requests of one size, with every result checked in software
#[derive(clap::Args)]
pub struct Arguments {
    /// The mode of operation: ctr or gcm
    #[arg(long, default_value = "ctr", value_parser = values::aes_mode)]
    mode: Mode,
    /// The bytes in each request, such as 4096, 4KiB or 8MiB; at most 256MiB
    #[arg(long, value_name = "BYTES", value_parser = values::size)]
    size: u64,
    /// The requests of all clients together
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..))]
    requests: u32,
    /// The clients, each with its own connection and key
    #[arg(long, value_name = "N", default_value_t = 1)]
    clients: u32,
    /// The requests that each client keeps in flight
    #[arg(long, value_name = "N", default_value_t = 8)]
    depth: u32,
    /// The length of the keys
    #[arg(long, value_name = "BITS", default_value = "128")]
    key_bits: KeyBits,
    /// Draw goodput over simulated time (SVG)
    #[arg(long, value_name = "FILE", conflicts_with = "node")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    destination: Destination,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum KeyBits {
    #[value(name = "128")]
    Short = 128,
    #[value(name = "256")]
    Long = 256,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let &Arguments { mode, size, requests, clients, depth, key_bits, .. } = arguments;
    let Arguments { plot, destination, .. } = arguments;
    let (load, node) = (Load { requests, clients, depth }, destination.node(common, NAME)?);
    load.check(size, node.as_ref().map(Node::sizes)).map_err(usage)?;
    let style = destination.check_files(common, &[], &[("--plot", plot.as_deref())])?;
    let plot = Plot::create(plot)?;

    let (key_bytes, seed) = (key_bits as usize / 8, destination.simulation.seed);
    let bench = AesBench { mode, size: size as usize, key_bytes, seed };
    let progress = || progress("Measuring", Some(size * u64::from(requests)));
    let (Tally { totals, mismatches }, timed) =
        destination.run(common, node.as_ref(), progress, |site| Ok(bench.run(load, site)?))?;
    timed.figures(totals, Some(mismatches)).print(style)?;
    ensure!(mismatches == 0, "{mismatches} of {requests} results differ from AES in software");

    let title = format!(
        "AES-{}-{mode}: {requests} × {size} bytes, clients {clients}, depth {depth}",
        key_bits as usize
    );
    plot.goodput(&title, timed.samples())
}
