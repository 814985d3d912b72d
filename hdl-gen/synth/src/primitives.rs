//! The vendor's primitives that Yosys only declares. Reading all of them takes as long as mapping a
//! small module, so each run gets those that it may need.

use std::collections::HashSet;

use crate::rtlil::Unit;

/// Yosys's name for its file of them.
pub const FILE: &str = "+/xilinx/cells_xtra.v";
/// Those that mapping brings in.
const INFERRED: [&str; 4] = ["DSP48E2", "RAMB18E2", "RAMB36E2", "URAM288"];

/// The modules of `all`, the text of [`FILE`], that `unit` has or may get.
pub fn needed(all: &str, unit: &Unit) -> String {
    let cells = unit.text.lines().filter_map(|line| line.trim_start().strip_prefix("cell \\"));
    let names: HashSet<_> = cells.filter_map(|it| it.split(' ').next()).chain(INFERRED).collect();
    let is_needed = |module: &&str| {
        let header = module.lines().find_map(|line| line.strip_prefix("module "));
        header.and_then(|it| it.split(['(', ' ']).next()).is_some_and(|name| names.contains(name))
    };
    all.split_inclusive("endmodule").filter(is_needed).collect()
}
