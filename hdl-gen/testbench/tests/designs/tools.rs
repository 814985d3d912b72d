//! The other tools that must take the emitted SystemVerilog.

use std::fs;
use std::path::Path;
use std::process::Command;

use hdl_gen::Design;
use hdl_synth::{Options, Report, ReportOptions, synthesize};
use hdl_testbench::verilator::Sources;
use hdl_testbench::{Result, lint};

/// Lints with Verilator, and compiles with Icarus.
pub fn check_portable(design: &Design) -> Result {
    icarus(design, "");
    lint(design)
}

/// What Icarus prints when it runs `design` under `harness`.
pub fn icarus(design: &Design, harness: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let texts = design.files().iter().map(|file| file.text.as_str()).chain([harness]);
    fs::write(folder.path().join("all.sv"), texts.collect::<String>()).unwrap();
    run(folder.path(), "iverilog", &["-g2012", "-o", "all.vvp", "all.sv"]);
    run(folder.path(), "vvp", &["-n", "all.vvp"])
}

fn run(folder: &Path, program: &str, arguments: &[&str]) -> String {
    let output = Command::new(program).args(arguments).current_dir(folder).output();
    let output = output.unwrap_or_else(|cause| panic!("cannot run {program}: {cause}"));
    let complaints = String::from_utf8_lossy(&output.stderr);
    // Icarus says that an `always_comb` wakes for all bits of a signal, which changes no result.
    let is_notice = |line: &str| line.contains("sorry: constant selects in always_*");
    assert!(
        output.status.success() && complaints.lines().all(is_notice),
        "{program}: {complaints}"
    );
    String::from_utf8(output.stdout).unwrap()
}

pub fn yosys(design: &Design) -> Report {
    let netlist =
        synthesize(design.top(), &Sources::from(design).files, &Options::default(), |_| {});
    let report = netlist.and_then(|netlist| netlist.report(&ReportOptions::default()));
    report.unwrap_or_else(|error| panic!("{error}"))
}
