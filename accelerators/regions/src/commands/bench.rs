//! `dpu bench copy`.

use anyhow::{Result, ensure};
use dpu_cli::console::progress;
use dpu_cli::simulation::Simulation;
use dpu_cli::summary::Figures;
use dpu_cli::{Common, usage, values};
use dpu_regions_host::abi::NAME;
use dpu_regions_host::calls::Storage;
use dpu_regions_host::workload::{CopyBench, CopyOutcome};

/// Copies between the regions of two tenants on the order of a third, with every byte checked
#[derive(clap::Args)]
pub struct Arguments {
    /// The bytes in each copy
    #[arg(long, value_name = "BYTES", default_value = "8MiB", value_parser = values::size)]
    size: u64,
    /// How many copies to make
    #[arg(long, value_name = "N", default_value_t = 1)]
    requests: u32,
    /// How many are in flight
    #[arg(long, value_name = "N", default_value_t = 8)]
    depth: u32,
    /// Where the source is: host, or the node's sram or memory
    #[arg(long, value_name = "PLACE", default_value = "host")]
    from: Storage,
    /// Where the destination is
    #[arg(long, value_name = "PLACE", default_value = "host")]
    to: Storage,
    #[command(flatten)]
    simulation: Simulation,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let &Arguments { size, requests, depth, from, to, ref simulation } = arguments;
    let style = simulation.check_files(common, &[], &[])?;
    let bench = CopyBench { size, requests, depth, from, to, seed: simulation.seed };
    bench.check().map_err(usage)?;
    let node = common.node_adding(&[NAME])?;

    let (CopyOutcome { totals, mismatches }, finished) = simulation.measure(
        &node,
        || progress("Measuring", None),
        |target| Ok(bench.run(target)?),
    )?;
    Figures::simulated(&finished, totals, Some(mismatches)).print(style)?;
    ensure!(mismatches == 0, "{mismatches} of {requests} copies differ from their sources");
    Ok(())
}
