//! Area and depth of netlists small enough to count by hand.

use hdl_synth::{FanOut, Netlist, Report, ReportOptions, Result};
use serde_json::{Value, json};

fn cell(kind: &str, inputs: Value, outputs: Value) -> Value {
    let mut cell = json!({"type": kind, "port_directions": {}, "connections": {}});
    for (ports, direction) in [(inputs, "input"), (outputs, "output")] {
        for (port, bits) in ports.as_object().unwrap() {
            cell["port_directions"][port] = direction.into();
            cell["connections"][port] = bits.clone();
        }
    }
    cell
}

fn lut(input: u32, output: u32) -> Value {
    cell("LUT2", json!({"I0": [input], "I1": ["1"]}), json!({"O": [output]}))
}

fn flop(d: u32, q: u32) -> Value {
    cell("FDRE", json!({"D": [d], "CE": ["1"]}), json!({"Q": [q]}))
}

fn named(bits: &[u32]) -> Value {
    json!({"hide_name": 0, "bits": bits})
}

fn report(modules: Value) -> Result<Report> {
    let options = ReportOptions { worst: 10, ..Default::default() };
    Netlist::from_reader(json!({"modules": modules}).to_string().as_bytes())?.report(&options)
}

fn top(cells: Value) -> Value {
    json!({"top": {"attributes": {"top": 1}, "cells": cells, "netnames": {"n": named(&[2, 3])}}})
}

/// The depth from a flip-flop on net 2, through `middle`, to a flip-flop on net 3.
#[track_caller]
fn assert_levels(middle: Value, expected: f64) {
    let cells = json!({"from": flop(8, 2), "middle": middle, "to": flop(3, 9)});
    let levels = report(top(cells)).unwrap().levels;
    assert!((levels - expected).abs() < 1e-9, "{levels} levels, not {expected}");
}

#[test]
fn logic_has_its_weights() {
    assert_levels(lut(2, 3), 1.0);
    assert_levels(cell("MUXF7", json!({"S": [2]}), json!({"O": [3]})), 0.25);
    assert_levels(cell("FDRE", json!({"CE": [2]}), json!({"Q": [4]})), 1.0);
    assert_levels(cell("FDRE", json!({"C": [2]}), json!({"Q": [4]})), 0.0);
}

#[test]
fn carries_ripple_upwards_only() {
    let carry = |inputs, outputs| cell("CARRY4", inputs, outputs);
    assert_levels(carry(json!({"S": [2, "0", "0"]}), json!({"O": [4, 5, 3]})), 0.525);
    assert_levels(carry(json!({"CI": [2]}), json!({"CO": [4, 5, 6, 3]})), 0.05);
    assert_levels(carry(json!({"S": ["0", 2]}), json!({"O": [3, 4]})), 0.0);
    assert_levels(carry(json!({"DI": [2]}), json!({"O": [3]})), 0.0);
    assert_levels(carry(json!({"DI": [2]}), json!({"CO": [3]})), 0.5);
}

#[test]
fn memories_and_dsps_have_their_weights() {
    assert_levels(cell("RAMB18E2", json!({"ADDRARDADDR": [2]}), json!({"DOUTADOUT": [3]})), 3.0);
    assert_levels(cell("URAM288", json!({"ADDR_A": [2]}), json!({"DOUT_A": [3]})), 5.0);
    let mut dsp = cell("DSP48E2", json!({"A": [2]}), json!({"P": [3]}));
    assert_levels(dsp.clone(), 8.0);
    dsp["parameters"] = json!({"PREG": "0000"});
    assert_levels(dsp, 8.0);
}

#[test]
fn distributed_ram_reads_through_its_own_address() {
    let levels = |address: &str| {
        let ram = cell("RAM32M16", json!({address: [4]}), json!({"DOB": [5]}));
        let cells =
            json!({"a": flop(8, 2), "b": lut(2, 4), "ram": ram, "c": lut(5, 3), "d": flop(3, 9)});
        report(top(cells)).unwrap().levels
    };
    assert_eq!((levels("ADDRB"), levels("ADDRA")), (3.0, 2.0));
}

#[test]
fn distributed_ram_counts_as_the_luts_that_it_is_made_of() {
    let bare = |kind| cell(kind, json!({}), json!({}));
    let cells =
        json!({"a": bare("RAM32M16"), "b": bare("RAM64X1D"), "c": bare("SRL16E"), "d": lut(2, 3)});
    let area = report(top(cells)).unwrap().area;
    assert_eq!((area.luts, area.lutram, area.total_luts), (1, 11, 12));
}

/// Two instances in a row, each with a LUT before its register and one after.
fn two_stages() -> Value {
    let ports = json!({"a": {"direction": "input", "bits": [2]}, "y": {"direction": "output", "bits": [5]}});
    let stage = |a: u32, y: u32| json!({"type": "stage", "connections": {"a": [a], "y": [y]}});
    json!({
        "stage": {
            "ports": ports,
            "cells": {"in": lut(2, 3), "bit0": flop(3, 4), "bit1": flop(2, 6), "out": lut(4, 5)},
            "netnames": {"a": named(&[2]), "held": named(&[4, 6]), "y": named(&[5])},
        },
        "top": {
            "attributes": {"top": 1},
            "ports": ports,
            "cells": {"first": stage(2, 3), "second": stage(3, 5), "ram": cell("RAMB18E2", json!({}), json!({}))},
        },
    })
}

#[test]
fn a_path_belongs_to_the_block_it_ends_in() {
    let report = report(two_stages()).unwrap();
    assert_eq!((report.area.luts, report.area.ffs, report.area.bram36), (4, 4, 0.5));
    let blocks =
        ["first", "second"].map(|it| (report.blocks[it].area.luts, report.blocks[it].levels));
    assert_eq!((blocks, report.levels), ([(2, 0.0), (2, 2.0)], 2.0));
    let stage = &report.modules["stage"];
    assert_eq!((stage.instances, stage.area.luts, stage.levels), (2, 4, 2.0));

    let [end] = &report.worst[..] else { panic!("not one end point: {:?}", report.worst) };
    assert_eq!((end.name.as_str(), end.pin.as_str()), ("second/held", "FDRE.D"));
    let nets: Vec<_> = end.path.iter().filter_map(|step| step.net.as_deref()).collect();
    assert_eq!(nets, ["first/held[0]", "first/y[0]", "second/a[0]"]);
}

#[test]
fn loads_add_up_over_the_modules_that_a_net_reaches() {
    let mut modules = two_stages();
    modules["top"]["cells"]["third"] = json!({"type": "stage", "connections": {"a": [3]}});
    modules["top"]["cells"]["clocked"] = cell("FDRE", json!({"C": [3], "R": [3]}), json!({}));
    let FanOut { logic, register, .. } = report(modules).unwrap().fan_out;
    assert_eq!((logic.loads, logic.name.as_str(), register.loads), (5, "first/y[0]", 1));
}

#[test]
fn an_opened_module_has_blocks_of_its_own() {
    let mut modules = two_stages();
    modules["pair"] = modules["top"].take();
    modules["pair"]["attributes"] = json!({});
    let instance = |kind: &str| json!({"type": kind, "connections": {}});
    modules["top"] =
        top(json!({"both": instance("pair"), "lone": instance("stage")}))["top"].take();
    let netlist = Netlist::from_reader(json!({"modules": modules}).to_string().as_bytes()).unwrap();
    let options = ReportOptions { opened: Some("pair"), ..Default::default() };
    let blocks = netlist.report(&options).unwrap().blocks;
    let luts: Vec<_> = blocks.iter().map(|(path, it)| (path.as_str(), it.area.luts)).collect();
    assert_eq!(luts, [("both/first", 2), ("both/second", 2), ("lone", 2)]);
}

#[test]
fn netlists_that_make_no_sense_are_refused() {
    let refusal = |modules| report(modules).unwrap_err().to_string();
    let ring = json!({"a": lut(7, 3), "b": lut(3, 7), "after": lut(7, 2)});
    assert_eq!(refusal(top(ring)), "combinational loop through n[1]");
    let one = |kind| top(json!({"cell": cell(kind, json!({}), json!({}))}));
    assert_eq!(refusal(one("LDCE")), "no timing model for cell type LDCE in module `top`");
    assert!(refusal(one("top")).ends_with("module `top` contains itself"));
    assert!(refusal(json!({})).ends_with("it has no top module"));
    assert!(refusal(json!(7)).starts_with("cannot read the netlist"));
}
