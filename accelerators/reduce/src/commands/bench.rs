//! `dpu bench reduce`: the rate of one collective.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use dpu_cli::console::progress;
use dpu_cli::destination::{Destination, Timed};
use dpu_cli::plot::Plot;
use dpu_cli::{Common, usage, values};
use dpu_hw::Node;
use dpu_reduce_host::client::{Element, Operator};
use dpu_reduce_host::workload::{Collective, CollectiveBench, CollectiveOutcome};
use dpu_workload::Site;
use serde_json::json;

use super::arrays::Reduction;

/// An all-reduce or another collective, with every result checked in software
#[derive(clap::Args)]
pub struct Arguments {
    /// The workers, each on an RNIC of its own: 2 to 64
    #[arg(long, alias = "clients", value_name = "N", default_value_t = 4)]
    workers: usize,
    /// The bytes in each worker's vector, such as 4096 or 4MiB
    #[arg(long, value_name = "BYTES", default_value = "4MiB", value_parser = values::size)]
    size: u64,
    /// The elements' type, by NumPy's name, or bfloat16
    #[arg(long, value_name = "TYPE", default_value = "int32")]
    dtype: Element,
    /// What the workers do; rank 0 is the root
    #[arg(long, default_value = "all-reduce", ignore_case = true)]
    collective: Kind,
    #[command(flatten)]
    reduction: Reduction,
    /// The share of 1 KiB blocks that are zero, the same ones for every worker
    #[arg(long, value_name = "P", default_value_t = 0.0, value_parser = values::chance)]
    #[arg(allow_negative_numbers = true)]
    zero_blocks: f64,
    /// Draw the node's output over simulated time (SVG)
    #[arg(long, value_name = "FILE", conflicts_with = "node")]
    plot: Option<PathBuf>,
    #[command(flatten)]
    destination: Destination,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, clap::ValueEnum)]
pub enum Kind {
    #[value(alias = "bcast")]
    Broadcast,
    Reduce,
    #[value(alias = "allgather")]
    AllGather,
    #[value(alias = "allreduce")]
    AllReduce,
    ReduceScatter,
}

impl Kind {
    pub fn with(self, operator: Operator) -> Collective {
        match self {
            Self::Broadcast => Collective::Broadcast,
            Self::Reduce => Collective::Reduce(operator),
            Self::AllGather => Collective::AllGather,
            Self::ReduceScatter => Collective::ReduceScatter(operator),
            Self::AllReduce => Collective::AllReduce(operator),
        }
    }
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let &Arguments { workers, size, dtype: element, collective: kind, zero_blocks, .. } = arguments;
    let Arguments { reduction, plot, destination, .. } = arguments;
    let (node, simulation) =
        (destination.node(common, dpu_reduce_host::abi::NAME)?, &destination.simulation);
    let collective = match kind {
        Kind::AllReduce => reduction.all_reduce()?,
        _ if reduction.sparse => return Err(usage("--sparse needs --collective all-reduce")),
        Kind::Broadcast | Kind::AllGather if reduction.op.is_some() => {
            return Err(usage("--op needs --collective all-reduce, reduce or reduce-scatter"));
        }
        _ => kind.with(reduction.operator()),
    };
    collective.check(element, workers, size, node.as_ref().map(Node::sizes)).map_err(usage)?;
    let style = destination.check_files(common, &[], &[("--plot", plot.as_deref())])?;
    let plot = Plot::create(plot)?;

    let bench =
        CollectiveBench { collective, element, workers, size, zero_blocks, seed: simulation.seed };
    let [inward, outward] = collective.payload(workers, size);
    let progress = || progress("Measuring", (!reduction.sparse).then_some(outward));
    let ((CollectiveOutcome { totals, round, mismatches }, nodes), mut timed) =
        destination.run(common, node.as_ref(), progress, |site| match site {
            Site::Running(nodes) => Ok((bench.run_remotely(nodes)?, nodes.count())),
            Site::Simulated(target) => Ok((bench.run(target)?, 1)),
        })?;
    let mut clock = "simulated";
    if let Timed::Measured(measured) = &mut timed {
        round.report(measured);
        clock = measured.clock();
    }

    let gbps = |bytes: u64| 8.0 * bytes as f64 / round.time.as_nanos().max(1) as f64;
    let port = collective.port_time(workers, size, simulation.mtu()).as_nanos() / nodes as u64;
    let (sharing, ports_allow) = match nodes {
        1 => ("one port".into(), "The port allows"),
        _ => (format!("the ports of {nodes} nodes"), "Those allow"),
    };
    let title =
        format!("{}: {workers} workers with {size} bytes of {element} each", collective.name());
    let mut figures = timed.figures(totals, Some(mismatches));
    figures.extend(json!({
        "collective": kind.with(reduction.operator()).name(),
        "sparse": reduction.sparse,
        "dtype": element.name(),
        "workers": workers,
        "nodes": nodes,
        "size": size,
        "zero_blocks": zero_blocks,
        "input_gbps": gbps(inward),
        "output_gbps": gbps(outward),
        "worker_gbps": gbps(size),
        "port_ns": port,
    }));
    let zeros = if reduction.sparse { ", counting the zeros that did not travel" } else { "" };
    let payload = format!("{:.2} Gb/s in, {:.2} out, {clock}{zeros}", gbps(inward), gbps(outward));
    figures.rows.insert(0, ("Collective", title.clone()));
    figures.add_rows([
        ("Payload", payload),
        ("Each worker", format!("{:.2} Gb/s of its vector, as all share {sharing}", gbps(size))),
        (ports_allow, format!("{:.3} µs with every block, computed", port as f64 / 1000.0)),
    ]);
    figures.print(style)?;
    ensure!(mismatches == 0, "{mismatches} of {workers} results differ from software's");

    plot.goodput(&format!("The node's output in {title}"), timed.samples())
}
