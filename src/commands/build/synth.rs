//! `dpu synth`: area, logic depth and fan-out, as Yosys estimates them.

use std::collections::BTreeMap;
use std::mem;
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use dpu_cli::files::{Output, refuse_clashes};
use dpu_cli::{Common, console, model, usage};
use dpu_hw::opennic::Board;
use hdl_synth::{
    Area, Block, Endpoint, FanOut, Netlist, Options, Progress, Report, ReportOptions, Routed,
    Router,
};
use serde_json::json;

use super::board::Die;
use super::rules::MAX_LEVELS;
use super::{block, board, rules};

/// Beyond these a block outgrows the device of `--route`, or takes nextpnr hours.
const MAX_ROUTED_LUTS: u64 = 15_000;
const MAX_ROUTED_BRAM36: f64 = 100.0;
const BRAM36_PER_URAM: f64 = 8.0;
const NODE: &str = "dpu_node";
const RESET_REGISTER: &str = "dpu_reset_register";

/// Estimate area and logic depth with Yosys, and refuse what would probably miss 250 MHz
#[derive(clap::Args)]
pub struct Arguments {
    /// Include the OpenNIC wrapper, and judge each die of u50, u55c, u200, u250 or u280
    #[arg(long, value_name = "NAME", value_parser = board::parse)]
    board: Option<Board>,
    /// Map only this block of the node, such as rmt or roce/requester, and list its parts
    #[arg(long, value_name = "NAME", conflicts_with = "board")]
    block: Option<String>,
    /// Also place and route the block with nextpnr, on another FPGA, to compare it with others
    #[arg(long, requires = "block")]
    route: bool,
    /// Keep the JSON netlist
    #[arg(long, value_name = "FILE")]
    netlist: Option<PathBuf>,
    /// List the N deepest paths
    #[arg(long, value_name = "N", default_value_t = 0)]
    paths: usize,
}

pub fn run(arguments: &Arguments, common: &Common) -> Result<()> {
    let node = common.node()?;
    model::warn_of_sources(&node);
    let name = arguments.netlist.as_deref();
    refuse_clashes(&[("--config", common.config.as_deref())], &[("--netlist", name)])?;
    let netlist = name.map(Output::create).transpose()?;
    if netlist.as_ref().is_some_and(Output::is_direct) {
        return Err(usage("--netlist must name a regular file"));
    }
    let board = arguments.board.as_ref();
    let (design, block) =
        (if board.is_some() { node.plugin() } else { node.design() }, arguments.block.as_deref());
    if let Some(reason) = board.and_then(|it| it.refusal(design)) {
        return Err(usage(reason));
    }
    let top = block.map_or(Ok(design.top()), |name| block::module_of(design, name))?;
    let router = arguments.route.then(Router::find).transpose()?;
    let mut files = Vec::from_iter(block::files_of(design, top));
    let mut options = Options::default();
    for (_, black_box, _) in node.verilog_cores() {
        let wrapper = [black_box.design().top().to_owned()];
        if files.extract_if(.., |file| file.modules() == wrapper).count() > 0 {
            options.cores.push(block::core_of(black_box));
        }
    }
    let files = Vec::from_iter(files.iter().map(|it| (it.name.clone(), it.text.clone())));
    let mapped = map(top, &files, &options, netlist.as_ref().map(Output::path))?;
    let route = |router, area| route(&router, &mapped, &files, &options, area);
    // One path is needed in any case, to say where the limit is broken.
    let options = ReportOptions { worst: arguments.paths.max(1), opened: Some(NODE) };
    let mut report = mapped.report(&options)?;
    let routed = router.map(|router| route(router, report.area)).transpose()?;
    report.blocks = by_name(mem::take(&mut report.blocks), board.map(|_| top));
    netlist.map(Output::commit).transpose()?;

    let dies = board.map_or(Vec::new(), |it| board::dies(it, &it.place(design), &report.instances));
    let outermost = block.and_then(|path| path.split('/').next());
    let limit = |name: Option<&str>| match outermost.or(name) {
        Some(name) => rules::max_levels(node.clock_mhz(name)),
        None => MAX_LEVELS,
    };
    let mut faults = rules::levels(&report, limit);
    faults.extend(rules::fan_out(&report.fan_out));
    faults.extend(report.cascades.iter().filter_map(rules::cascade));
    faults.extend(dies.iter().flat_map(|it| rules::die(it, node.dies())));

    report.worst.truncate(arguments.paths);
    console::print(if common.json {
        to_json(&report, &dies, routed, arguments)?
    } else {
        to_text(&report, &dies, routed, arguments)
    })?;
    rules::require_none(&faults)
}

fn map(
    top: &str,
    files: &[(String, String)],
    options: &Options,
    netlist: Option<&Path>,
) -> Result<Netlist> {
    let options = Options { netlist: netlist.map(PathBuf::from), ..options.clone() };
    console::note(format!("Synthesising {top} with Yosys; mapped modules are cached"));
    let progress =
        |it: Progress| console::note(format!("[{}/{}] {}", it.started, it.total, it.module));
    Ok(hdl_synth::synthesize(top, files, &options, progress)?)
}

fn route(
    router: &Router,
    mapped: &Netlist,
    files: &[(String, String)],
    options: &Options,
    area: Area,
) -> Result<Routed> {
    let (luts, bram36) = (area.total_luts, area.bram36 + BRAM36_PER_URAM * area.uram as f64);
    ensure!(
        luts <= MAX_ROUTED_LUTS && bram36 <= MAX_ROUTED_BRAM36,
        "--route takes up to {MAX_ROUTED_LUTS} LUTs and RAM worth {MAX_ROUTED_BRAM36} BRAM36, and this \
         block has {luts} and {bram36}; name one of its parts, as in --block BLOCK/PART"
    );
    console::note("Placing and routing it with nextpnr");
    Ok(router.route(mapped, files, options)?)
}

/// Adds up the like blocks of two nodes, all those of the module `wrapper` as `opennic`, and the
/// registers of a reset tree as `reset`.
fn by_name(blocks: BTreeMap<String, Block>, wrapper: Option<&str>) -> BTreeMap<String, Block> {
    let mut named = BTreeMap::<String, Block>::new();
    for (path, mut block) in blocks {
        let name = match (path.split_once('/'), wrapper) {
            (Some((_, instance)), _) => instance,
            (None, None) => &path,
            (None, Some(wrapper)) => {
                block.module = wrapper.to_owned();
                "opennic"
            }
        };
        let name = if block.module == RESET_REGISTER { "reset" } else { name };
        (named.entry(name.strip_prefix("u_").unwrap_or(name).to_owned()))
            .and_modify(|sum| {
                sum.area += block.area;
                sum.levels = sum.levels.max(block.levels);
            })
            .or_insert(block);
    }
    named
}

fn to_json(
    report: &Report,
    dies: &[Die],
    routed: Option<Routed>,
    arguments: &Arguments,
) -> Result<String> {
    let mut object = serde_json::to_value(report.area)?;
    object["levels"] = json!(report.levels);
    object["fan_out"] = serde_json::to_value(&report.fan_out)?;
    object["cascades"] = serde_json::to_value(&report.cascades)?;
    object["blocks"] = serde_json::to_value(&report.blocks)?;
    object["paths"] = serde_json::to_value(&report.worst)?;
    object["estimate"] = json!(true);
    if let Some(block) = &arguments.block {
        object["block"] = json!(block);
        object["modules"] = serde_json::to_value(&report.modules)?;
    }
    if let Some(Routed { mhz, cells }) = routed {
        object["route"] = json!({ "mhz": mhz, "cells": cells, "relative": true });
    }
    if let Some(board) = &arguments.board {
        object["board"] = board::to_json(&report.area, board);
        object["dies"] = serde_json::to_value(dies)?;
    }
    Ok(object.to_string())
}

fn to_text(report: &Report, dies: &[Die], routed: Option<Routed>, arguments: &Arguments) -> String {
    let board = arguments.board.as_ref();
    let whole = match (&arguments.block, board) {
        (Some(_), _) => "Whole block",
        (None, Some(_)) => "Whole plugin",
        (None, None) => "Whole node",
    };
    let width = report.blocks.keys().map(String::len).fold(whole.len(), usize::max);
    let row = |name: &str, area: Area, levels: f64| {
        let Area { total_luts, ffs, lutram, bram36, uram, dsp, .. } = area;
        format!(
            "{name:width$} {total_luts:8} {lutram:7} {ffs:8} {bram36:7} {uram:5} {dsp:4} {levels:7.2}"
        )
    };
    let mut lines = vec![
        "Yosys estimates for UltraScale+, without placement or routing\n".to_owned(),
        format!("{:width$}     LUTs  As RAM      FFs  BRAM36  URAM  DSP  Levels", "Block"),
    ];
    lines.extend(report.blocks.iter().map(|(name, block)| row(name, block.area, block.levels)));
    lines.push(row(whole, report.area, report.levels));
    let FanOut { logic, register, reset } = &report.fan_out;
    lines.push(format!("\nMost loads on logic:      {:6}  {}", logic.loads, logic.name));
    lines.push(format!("Most loads on a register: {:6}  {}", register.loads, register.name));
    lines.push(format!("Most loads on a reset:    {:6}  {}", reset.loads, reset.name));
    lines.extend(routed.map(|Routed { mhz, cells }| {
        format!(
            "\nRouted by nextpnr: {mhz:.0} MHz with {cells} logic cells. That is on a Lattice ECP5, so \
             it is only relative."
        )
    }));
    lines.extend(board.map(|board| board::to_text(&report.area, board, dies)));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plugins_blocks_are_those_of_its_nodes_and_its_wrapper() {
        let cell = |kind: &str| json!({"type": kind, "connections": {}, "port_directions": {}});
        let (node, block) = (cell(NODE), cell("block"));
        let plugin =
            json!({"u_node_1": node, "u_node_2": node, "u_a": block, "u_b": block, "u_c": block});
        let modules = json!({"modules": {
            "block": {"cells": {"ram": cell("RAMB36E2")}},
            NODE: {"cells": {"u_roce": block}},
            "dpu_plugin": {"attributes": {"top": 1}, "cells": plugin},
        }});
        let netlist = Netlist::from_reader(modules.to_string().as_bytes()).unwrap();
        let options = ReportOptions { worst: 0, opened: Some(NODE) };
        let blocks = by_name(netlist.report(&options).unwrap().blocks, Some("dpu_plugin"));
        let rams: Vec<_> = blocks.iter().map(|(name, it)| (&name[..], it.area.bram36)).collect();
        assert_eq!(rams, [("opennic", 3.0), ("roce", 2.0)]);
    }
}
