//! `dpu bench offload`: how well collectives overlap with a modelled computation.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use dpu_cli::console::progress;
use dpu_cli::plot::{Plot, Series};
use dpu_cli::simulation::Simulation;
use dpu_cli::summary::Figures;
use dpu_cli::{Common, usage, values};
use dpu_reduce_host::client::Operator;
use dpu_reduce_host::workload::{OffloadBench, Overlap};
use dpu_sim::time::Picos;
use dpu_workload::Totals;
use serde_json::{Value, json};

use super::bench::Kind;

/// How well collectives overlap with a modelled computation, after DPU-Bench
#[derive(clap::Args)]
pub struct Arguments {
    /// The collectives to measure, with commas between
    #[arg(long, alias = "collectives", value_delimiter = ',', ignore_case = true)]
    #[arg(default_value = "broadcast,reduce,all-gather,all-reduce")]
    collective: Vec<Kind>,
    /// The sizes of group, from 2 to 64. An all-gather's work grows with their square
    #[arg(long, alias = "clients", value_name = "N,…", value_delimiter = ',')]
    #[arg(default_value = "2,4")]
    workers: Vec<usize>,
    /// The bytes in each worker's message
    #[arg(long, alias = "sizes", value_name = "BYTES,…", value_delimiter = ',')]
    #[arg(default_value = "256KiB,1MiB,4MiB", value_parser = values::size)]
    size: Vec<u64>,
    /// Draw the efficiency, and the share of the port's rate, by size (SVG)
    #[arg(long, value_name = "FILE")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    simulation: Simulation,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let Arguments { collective, workers, size, plot, simulation } = arguments;
    let node = &common.node_with(dpu_reduce_host::abi::NAME)?;
    let bench = OffloadBench {
        collectives: in_order(collective).into_iter().map(|it| it.with(Operator::Sum)).collect(),
        workers: in_order(workers),
        sizes: in_order(size),
        seed: simulation.seed,
    };
    if size.contains(&0) {
        return Err(usage("--size must be above 0"));
    }
    bench.check(node.sizes()).map_err(usage)?;
    let style = simulation.check_files(common, &[], &[("--plot", plot.as_deref())])?;
    let plot = Plot::create(plot)?;

    let progress = || progress("Measuring", Some(bench.outward_bytes()));
    let (overlaps, finished) =
        simulation.measure(node, progress, |target| Ok(bench.run(target)?))?;
    let sum = |count: fn(&Overlap) -> u64| overlaps.iter().map(count).sum();
    let totals =
        Totals { requests: sum(|it| it.totals.requests), bytes: sum(|it| it.totals.bytes) };
    let mismatches = sum(|it| it.mismatches);
    let mut figures = Figures::simulated(&finished, totals, Some(mismatches));
    let cases: Vec<_> = overlaps.iter().map(case_json).collect();
    figures.extend(json!({ "computation": "modelled", "cases": cases }));
    style.print(figures.json, text(&overlaps, mismatches))?;
    ensure!(mismatches == 0, "{mismatches} results differ from software's");

    draw(plot, &bench, &overlaps)
}

fn in_order<T: Ord + Copy>(items: &[T]) -> Vec<T> {
    std::collections::BTreeSet::from_iter(items).into_iter().copied().collect()
}

fn case_json(overlap: &Overlap) -> Value {
    json!({
        "collective": overlap.case.collective.name(),
        "workers": overlap.case.workers,
        "size": overlap.case.size,
        "communication_ns": overlap.alone.as_nanos(),
        "computation_ns": overlap.alone.as_nanos(),
        "overlapped_ns": overlap.overlapped.as_nanos(),
        "efficiency": overlap.efficiency(),
        "overlap": overlap.hidden(),
        "port_ns": overlap.port.as_nanos(),
        "over_port": overlap.over_port(),
    })
}

fn text(overlaps: &[Overlap], mismatches: u64) -> String {
    let micros = |time: Picos| time.as_nanos() as f64 / 1000.0;
    let rows = overlaps.iter().map(|it| {
        format!(
            "{:<11}{:>8}{:>11}{:>11.1}{:>11.1}{:>+10.1}%{:>11.1}{:>11.1}%\n",
            it.case.collective.name(),
            it.case.workers,
            it.case.size,
            micros(it.port),
            micros(it.alone),
            100.0 * (it.over_port() - 1.0),
            micros(it.overlapped),
            100.0 * it.efficiency(),
        )
    });
    format!(
        "Collective  Workers      Bytes   Port, µs  Alone, µs  Over port   Both, µs  Efficiency\n\
         {}\nTimes are simulated. The computation is modelled: it lasts as long as the collective \
         alone,\nand none of a worker's software runs meanwhile. Mismatches: {mismatches}",
        rows.collect::<String>()
    )
}

fn draw(plot: Plot, bench: &OffloadBench, overlaps: &[Overlap]) -> Result<()> {
    let series = overlaps.chunks(bench.sizes.len()).enumerate().map(|(index, line)| Series {
        name: format!("{}, {} workers", line[0].case.collective.name(), line[0].case.workers),
        colour: index / bench.workers.len(),
        dashes: index % bench.workers.len(),
        points: line
            .iter()
            .map(|it| (it.case.size, [it.efficiency(), it.over_port().recip()]))
            .collect(),
    });
    let charts = [
        ("Simulated collectives beside a modelled computation", "Offload efficiency (%)"),
        ("Simulated collectives alone", "Share of the rate that the port allows (%)"),
    ];
    plot.sweep(charts, &series.collect::<Vec<_>>())
}
