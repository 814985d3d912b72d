//! `dpu reduce`: NumPy arrays, combined on the node.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use dpu_abi::sizes::Sizes;
use dpu_cli::console::progress;
use dpu_cli::destination::{Destination, Timed};
use dpu_cli::files::{self, Output};
use dpu_cli::{Common, usage};
use dpu_hw::Node;
use dpu_reduce_host::client::{Element, Operator};
use dpu_reduce_host::workload::{Collective, Team, check_workers, run_remotely};
use dpu_sim::time::Picos;
use dpu_workload::{Site, Target, Totals};
use serde_json::json;

use super::npy::{self, Input};

/// Sum NumPy arrays on the node, or find their averages, minima or maxima
#[derive(clap::Args)]
pub struct Arguments {
    #[command(flatten)]
    reduction: Reduction,
    /// The elements' type, for files that hold raw bytes, as NumPy saves bfloat16 [default: the files']
    #[arg(long, value_name = "TYPE")]
    dtype: Option<Element>,
    /// 2 to 64 .npy files of one shape and one numeric type; each gets a worker
    #[arg(value_name = "IN", required = true)]
    inputs: Vec<PathBuf>,
    /// The .npy file to write, or - for standard output
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    #[command(flatten)]
    destination: Destination,
}

// How vectors are combined.
#[derive(clap::Args)]
pub struct Reduction {
    /// How elements are combined [default: sum]
    #[arg(long, ignore_case = true)]
    pub op: Option<Op>,
    /// Neither fetch nor return blocks of 1 KiB that are zero; for sums
    #[arg(long)]
    pub sparse: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Op {
    Sum,
    #[value(aliases = ["average", "mean"])]
    Avg,
    Min,
    Max,
}

impl Reduction {
    pub fn operator(&self) -> Operator {
        match self.op {
            None | Some(Op::Sum) => Operator::Sum,
            Some(Op::Avg) => Operator::Average,
            Some(Op::Min) => Operator::Min,
            Some(Op::Max) => Operator::Max,
        }
    }

    pub fn all_reduce(&self) -> Result<Collective> {
        match (self.sparse, self.operator()) {
            (false, operator) => Ok(Collective::AllReduce(operator)),
            (true, Operator::Sum) => Ok(Collective::SparseAllReduce),
            (true, Operator::Average) => Err(usage("--sparse is for sums, not averages")),
            (true, _) => {
                Err(usage("--sparse is for sums, since a zero changes a minimum or maximum"))
            }
        }
    }
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let Arguments { reduction, dtype, inputs, output, destination } = arguments;
    let (collective, workers) = (reduction.all_reduce()?, inputs.len());
    let check_count = |sizes: Option<&Sizes>| {
        let refusal = |error| usage(format!("each file gets a worker, and {error}"));
        check_workers(workers, sizes).map_err(refusal)
    };
    check_count(None)?;
    if inputs.iter().filter(|path| files::is_stdin(path)).count() > 1 {
        return Err(usage("only one input can be standard input"));
    }
    let sources: Vec<_> = inputs.iter().map(|path| ("an input", Some(&**path))).collect();
    let style = destination.check_files(common, &sources, &[("the output", Some(output))])?;

    let inputs = inputs.iter().map(|path| Input::open(path, *dtype)).collect::<Result<Vec<_>>>()?;
    let (element, shape, size) = (inputs[0].element, inputs[0].shape().to_vec(), inputs[0].bytes);
    inputs.iter().try_for_each(|input| require_alike(&inputs[0], input))?;
    collective
        .check(element, workers, size as u64, None)
        .with_context(|| format!("cannot use {workers} arrays of {size} bytes"))?;
    let vectors = inputs.into_iter().map(Input::read).collect::<Result<Vec<_>>>()?;
    let writer = Output::create(output)?;
    let node = destination.node(common, dpu_reduce_host::abi::NAME)?;
    check_count(node.as_ref().map(Node::sizes))?;

    let totals = Totals { requests: workers as u64, bytes: (workers * size) as u64 };
    let progress = || progress("Reducing", (!reduction.sparse).then_some(totals.bytes));
    let request = |(rank, vector)| collective.request(element, rank, workers, vector);
    let requests = Vec::from_iter(vectors.into_iter().enumerate().map(request));
    let (round, mut timed) =
        destination.run(common, node.as_ref(), progress, |site| match site {
            Site::Running(node) => Ok(run_remotely(node, requests)?),
            Site::Simulated(target) => {
                let team = Team::form(target, workers)?;
                target.start()?;
                Ok(team.run(target, requests, Picos::ZERO)?)
            }
        })?;
    if let Timed::Measured(measured) = &mut timed {
        round.report(measured);
    }
    let results = round.results;
    ensure!(results.iter().all(|it| *it == results[0]), "the workers got different results");
    npy::write(writer.file(), element, &shape, &results[0])
        .with_context(|| files::cannot_write(output))?;
    writer.commit()?;

    let mut figures = timed.figures(totals, None);
    let dtype = element.name();
    figures.extend(json!({ "workers": workers, "dtype": dtype, "shape": shape }));
    let arrays = format!("{workers} of {dtype}, with shape {}", npy::shape_name(&shape));
    figures.rows.insert(0, ("Arrays", arrays));
    figures.print(style)
}

fn require_alike(first: &Input, other: &Input) -> Result<()> {
    let [one, another] = [first, other].map(|it| it.path.display());
    let types = [first, other].map(|it| it.element);
    ensure!(
        first.element == other.element,
        "the element types differ: {one} has {}, and {another} has {}",
        types[0],
        types[1]
    );
    ensure!(
        first.shape() == other.shape(),
        "the shapes differ: {one} has {}, and {another} has {}",
        npy::shape_name(first.shape()),
        npy::shape_name(other.shape())
    );
    Ok(())
}
