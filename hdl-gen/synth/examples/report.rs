//! Prints a design's estimated area and its deepest paths: `report TOP FILES...`

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::Context;
use clap::Parser;
use hdl_synth::{Area, Options, Progress, Report, ReportOptions};

/// Estimates area and logic depth with Yosys.
#[derive(Parser)]
struct Arguments {
    /// The top module
    top: String,
    /// SystemVerilog files
    #[arg(required = true)]
    files: Vec<PathBuf>,
    /// How many of the deepest registers to list
    #[arg(long, default_value_t = 20)]
    worst: usize,
    /// Count the top module's ports as registers
    #[arg(long)]
    io: bool,
    /// Keep the JSON netlist
    #[arg(long)]
    netlist: Option<PathBuf>,
}

fn main() -> anyhow::Result<()> {
    let arguments = Arguments::parse();
    let files: Vec<_> = arguments.files.iter().map(|it| read(it)).collect::<Result<_, _>>()?;
    let mut options = Options::default();
    options.netlist = arguments.netlist;
    let progress = |it: Progress| eprintln!("[{}/{}] {}", it.started, it.total, it.module);
    let netlist = hdl_synth::synthesize(&arguments.top, &files, &options, progress)?;

    let mut options = ReportOptions::default();
    (options.worst, options.ports_as_registers) = (arguments.worst, arguments.io);
    Ok(print(&mut io::stdout(), &arguments.top, &netlist.report(&options)?)?)
}

fn read(path: &Path) -> anyhow::Result<(String, String)> {
    let text =
        fs::read_to_string(path).with_context(|| format!("cannot read {}", path.display()))?;
    Ok((path.file_name().unwrap_or_default().to_string_lossy().into_owned(), text))
}

fn print(out: &mut impl Write, top: &str, report: &Report) -> io::Result<()> {
    writeln!(out, "    LUTs      FFs  LUTRAM  BRAM36  URAM   DSP  Levels  (Yosys estimates)")?;
    row(out, report.area, report.levels, top)?;
    for (name, block) in &report.blocks {
        row(out, block.area, block.levels, &format!("  {name}"))?;
    }
    writeln!(out, "\nModules, over all their instances and without their children:")?;
    for (name, module) in &report.modules {
        row(out, module.area, module.levels, &format!("{name} × {}", module.instances))?;
    }
    for end in &report.worst {
        writeln!(out, "\n{:.2} levels to {} ({})", end.levels, end.name, end.pin)?;
        for steps in
            end.path.chunk_by(|a, b| a.net.is_none() && b.net.is_none() && a.driver == b.driver)
        {
            let last = &steps[steps.len() - 1];
            let repeats =
                if steps.len() > 1 { format!("× {}", steps.len()) } else { String::new() };
            writeln!(
                out,
                "  {:6.2} {:8} {}",
                last.levels,
                last.driver,
                last.net.as_ref().unwrap_or(&repeats)
            )?;
        }
    }
    Ok(())
}

fn row(out: &mut impl Write, area: Area, levels: f64, name: &str) -> io::Result<()> {
    let Area { luts, ffs, lutram, bram36, uram, dsp, .. } = area;
    writeln!(out, "{luts:8} {ffs:8} {lutram:7} {bram36:7} {uram:5} {dsp:5} {levels:7.2}  {name}")
}
