//! `dpu wordcount`: a text's words, counted by the node's keyed merge.

use std::io;
use std::path::PathBuf;

use anyhow::{Context, Result};
use dpu_cli::console::progress;
use dpu_cli::files::{self, Output};
use dpu_cli::simulation::Simulation;
use dpu_cli::summary::Figures;
use dpu_cli::{Common, usage};
use dpu_reduce_host::workload::{WordCount, WordCounts, check_workers};
use serde_json::json;

/// Count a text's words with the simulated node's keyed merge
#[derive(clap::Args)]
pub struct Arguments {
    /// The text, of at most 32 MiB, or - for standard input
    #[arg(value_name = "IN")]
    input: PathBuf,
    /// Where the counts go, as `uniq -c` prints them [default: standard output, unless --json]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,
    /// The workers that share the text: 2 to 64
    #[arg(long, value_name = "N", default_value_t = 4)]
    workers: usize,
    /// Let each worker sum its own words first, instead of sending a pair for every one
    #[arg(long)]
    combine: bool,
    #[command(flatten)]
    simulation: Simulation,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let &Arguments { ref input, ref output, workers, combine, ref simulation } = arguments;
    let node = &common.node_with(dpu_reduce_host::abi::NAME)?;
    check_workers(workers, Some(node.sizes())).map_err(usage)?;
    let output = output.clone().or_else(|| (!common.json).then(|| files::STANDARD_STREAM.into()));
    let (inputs, outputs) = ([("the input", Some(&**input))], [("the output", output.as_deref())]);
    let style = simulation.check_files(common, &inputs, &outputs)?;

    let text = &files::read_text(input, WordCount::MAX_BYTES)?;
    let writer = output.as_deref().map(Output::create).transpose()?;

    let (count, progress) =
        (WordCount { text, workers, combines: combine }, || progress("Merging", None));
    let (counted, finished) =
        simulation.measure(node, progress, |target| Ok(count.run(target)?))?;
    if let Some((writer, output)) = writer.zip(output) {
        match counted.list(writer.file()) {
            // A reader that has seen enough, like `head`, is no failure.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
            outcome => outcome.with_context(|| files::cannot_write(&output))?,
        }
        writer.commit()?;
    }

    let WordCounts { ref counts, totals, pairs_in, pairs_out, .. } = counted;
    let (words, distinct, saved) = (counts.values().sum::<u64>(), counts.len(), counted.saved());
    let mut figures = Figures::simulated(&finished, totals, None);
    figures.extend(json!({
        "workers": workers,
        "words": words,
        "distinct_words": distinct,
        "pairs_in": pairs_in,
        "pairs_out": pairs_out,
        "traffic_saved": saved,
    }));
    let rows = [
        ("Words", format!("{words}, of which {distinct} differ")),
        ("Pairs", format!("{pairs_in} from {workers} workers, and {pairs_out} to the root")),
        ("Traffic saved", format!("{:.1}% of the root's", 100.0 * saved)),
    ];
    figures.rows.splice(..0, rows);
    figures.print(style)
}
