//! `dpu synth`: area and logic depth, as Yosys estimates them.

use std::path::{Path, PathBuf};
use std::{env, mem};

use anyhow::{Context, Result, ensure};
use dpu_hw::Node;
use hdl_synth::{Area, Endpoint, Options, Progress, Report, ReportOptions};
use serde_json::json;

use super::error::usage;
use super::files::{Output, cannot_write, refuse_clashes};
use super::scratch::Scratch;
use super::{Common, console};

/// The most logic between two registers that 250 MHz is taken to allow.
const MAX_LEVELS: f64 = 10.0;

#[derive(clap::Args)]
pub struct Arguments {
    /// Keep the JSON netlist
    #[arg(long, value_name = "FILE")]
    netlist: Option<PathBuf>,
    /// List the N deepest paths
    #[arg(long, value_name = "N", default_value_t = 0)]
    paths: usize,
}

pub fn run(arguments: &Arguments, common: &Common, node: &Node) -> Result<()> {
    let name = arguments.netlist.as_deref();
    refuse_clashes(&[("--config", common.config.as_deref())], &[("--netlist", name)])?;
    let netlist = name.map(Output::create).transpose()?;
    if netlist.as_ref().is_some_and(Output::is_direct) {
        return Err(usage("--netlist must name a regular file"));
    }
    // One path is needed in any case, to say where the limit is broken.
    let mut report = estimate(node, netlist.as_ref().map(Output::path), arguments.paths.max(1))?;
    netlist.map(Output::commit).transpose()?;

    let deepest = report.worst.first().map(|end| end.name.clone()).unwrap_or_default();
    report.worst.truncate(arguments.paths);
    console::print(if common.json { to_json(&report)? } else { to_text(&report) })?;
    ensure!(
        report.levels <= MAX_LEVELS,
        "the path to {deepest} has {:.2} logic levels, and the limit is {MAX_LEVELS}; \
         --paths N lists the deepest",
        report.levels
    );
    Ok(())
}

fn estimate(node: &Node, netlist: Option<&Path>, paths: usize) -> Result<Report> {
    let design = node.design();
    let files: Vec<_> =
        design.files().iter().map(|it| (it.name.clone(), it.text.clone())).collect();
    let temporary = env::temp_dir();
    let scratch = Scratch::new_in(&temporary).with_context(|| cannot_write(&temporary))?;
    let mut options = Options::default();
    options.scratch_dir = Some(scratch.path().into());
    options.netlist = netlist.map(PathBuf::from);
    console::note(format!("Synthesising {} with Yosys; mapped modules are cached", design.top()));
    let progress =
        |it: Progress| console::note(format!("[{}/{}] {}", it.started, it.total, it.module));
    let netlist = hdl_synth::synthesize(design.top(), &files, &options, progress)?;

    let mut options = ReportOptions::default();
    options.worst = paths;
    let mut report = netlist.report(&options)?;
    report.blocks = (mem::take(&mut report.blocks).into_iter())
        .map(|(name, block)| (name.strip_prefix("u_").unwrap_or(&name).to_owned(), block))
        .collect();
    Ok(report)
}

fn to_json(report: &Report) -> Result<String> {
    let mut object = serde_json::to_value(report.area)?;
    object["levels"] = json!(report.levels);
    object["blocks"] = serde_json::to_value(&report.blocks)?;
    object["paths"] = serde_json::to_value(&report.worst)?;
    object["estimate"] = json!(true);
    Ok(object.to_string())
}

fn to_text(report: &Report) -> String {
    let width = report.blocks.keys().map(String::len).fold("Whole node".len(), usize::max);
    let row = |name: &str, area: Area, levels: f64| {
        let Area { luts, ffs, lutram, bram36, uram, dsp, .. } = area;
        format!(
            "{name:width$} {luts:8} {ffs:8} {lutram:7} {bram36:7} {uram:5} {dsp:4} {levels:7.2}"
        )
    };
    let mut lines = vec![
        "Yosys estimates for UltraScale+, without placement or routing\n".to_owned(),
        format!("{:width$}     LUTs      FFs  LUTRAM  BRAM36  URAM  DSP  Levels", "Block"),
    ];
    lines.extend(report.blocks.iter().map(|(name, block)| row(name, block.area, block.levels)));
    lines.push(row("Whole node", report.area, report.levels));
    lines.extend(report.worst.iter().flat_map(path_lines));
    lines.join("\n")
}

/// A path, with each run of nameless nets from one kind of cell on one line.
fn path_lines(end: &Endpoint) -> impl Iterator<Item = String> {
    let runs = end.path.chunk_by(|a, b| a.net.is_none() && b.net.is_none() && a.driver == b.driver);
    let steps = runs.map(|run| {
        let last = &run[run.len() - 1];
        let repeats = (run.len() > 1).then(|| format!("× {}", run.len()));
        let net = last.net.clone().or(repeats).unwrap_or_default();
        format!("  {:6.2} {:9} {net}", last.levels, last.driver).trim_end().to_owned()
    });
    [format!("\n{:.2} levels to {} ({})", end.levels, end.name, end.pin)].into_iter().chain(steps)
}
