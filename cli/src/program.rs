//! `--rmt`: a file with a match-action program.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use dpu_abi::rmt::RmtSizes;
use dpu_rmt_program::{Compiled, Program};

/// Reads a program that has tables. A file that was emptied must not take a firewall down.
pub fn read_tables(path: &Path) -> Result<Program> {
    let (program, name) = (Program::read(path)?, path.display());
    let remedy = "for the default program leave --rmt out, or use `dpu rmt unload`";
    ensure!(!program.tables().is_empty(), "{name} has no tables; {remedy}");
    Ok(program)
}

/// Reads a program, and checks that it fits a pipeline of these sizes, if the node has one.
pub fn read(path: &Path, sizes: Option<RmtSizes>) -> Result<(Program, Compiled)> {
    let program = read_tables(path)?;
    let compiled =
        program.compile(sizes.context("the node has no pipeline: `[rmt]` disables it")?)?;
    Ok((program, compiled))
}
