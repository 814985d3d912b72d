//! Real runs of Yosys.

use std::{fs, sync::Mutex};

use hdl_synth::{Netlist, Options, ReportOptions, Result, synthesize};

const PARITY: &str = "module parity #(parameter WIDTH = 2) (input logic clk, input logic [WIDTH-1:0] a, output logic y);
  always_ff @(posedge clk) y <= ^a;
endmodule";

const TOP: &str = "module top (input logic clk, input logic [9:0] address, input logic [35:0] data, output logic y);
  (* ram_style = \"block\" *) logic [35:0] words [1024];
  logic [35:0] word;
  always_ff @(posedge clk) words[address] <= data;
  always_ff @(posedge clk) word <= words[address];
  parity #(.WIDTH(36)) check (.clk(clk), .a(word), .y(y));
endmodule";

/// The netlist, and the modules that were not in the cache.
fn run(texts: &[&str], options: &Options) -> (Result<Netlist>, Vec<String>) {
    let files = texts
        .iter()
        .enumerate()
        .map(|(index, text)| (format!("file {index}.sv"), text.to_string()));
    let mapped = Mutex::new(Vec::new());
    let netlist = synthesize("top", &files.collect::<Vec<_>>(), options, |progress| {
        mapped.lock().unwrap().push(progress.module.to_owned());
    });
    (netlist, mapped.into_inner().unwrap())
}

#[test]
fn a_design_is_mapped_once_module_by_module() {
    let folder = tempfile::tempdir().unwrap();
    let kept = folder.path().join("a netlist.json");
    let mut options = Options::default();
    (options.cache_dir, options.netlist) = (Some(folder.path().into()), Some(kept.clone()));
    let (netlist, mapped) = run(&[TOP, PARITY], &options);
    assert_eq!(mapped.len(), 2);
    for netlist in [netlist, Netlist::read(&kept)] {
        let report = netlist.unwrap().report(&ReportOptions::default()).unwrap();
        let check = &report.blocks["check"];
        assert_eq!((report.area.bram36, check.area.bram36, check.area.ffs), (1.0, 0.0, 1));
        // Three levels leave the RAM, and no tree of LUTs takes 36 inputs in fewer than two.
        assert!((5.0..7.0).contains(&check.levels) && check.area.luts >= 7, "{check:?}");
    }

    // An edit moves the other module's lines and Yosys's counters, but leaves it in the cache.
    let edited = TOP.replace("<= data;", "<=\n~data;");
    let (netlist, mapped) = run(&[&format!("{edited}\n{PARITY}")], &options);
    assert!(netlist.is_ok());
    assert_eq!(mapped, ["top"]);
}

#[test]
fn a_net_needs_exactly_one_driver() {
    let folder = tempfile::tempdir().unwrap();
    let kept = folder.path().join("netlist.json");
    fs::write(&kept, "earlier").unwrap();
    let options = Options { netlist: Some(kept.clone()), ..Default::default() };
    for drivers in ["", "assign n = a & b; assign n = a | b;"] {
        let text = format!(
            "module top (input a, b, output y); wire n; {drivers} assign y = n ^ a; endmodule"
        );
        let error = run(&[&text], &options).0.unwrap_err();
        assert!(error.to_string().contains("undriven or multiply driven nets"), "{error}");
    }
    assert_eq!(fs::read_to_string(kept).unwrap(), "earlier");
}

#[test]
fn a_syntax_error_or_a_missing_yosys_is_named() {
    let mut options = Options::default();
    let error = run(&["module top;\nwire;"], &options).0.unwrap_err().to_string();
    assert!(error.contains("file 0.sv:2"), "{error}");
    options.yosys = Some("no-such-yosys".into());
    let error = run(&[TOP], &options).0.unwrap_err().to_string();
    assert!(error.starts_with("cannot use `no-such-yosys`") && error.contains("install Yosys"));
}
