//! Outside modules, and the local reset that keeps them in check.

use std::fs;

use hdl_gen::black_box::{BlackBox, Error, Pin, Verilog};
use hdl_gen::prelude::*;
use hdl_testbench::verilator::check_black_box;
use hdl_testbench::{Bench, Result};
use tempfile::TempDir;

const SUMMER: &str = "\u{feff}`default_nettype none\r
`include \"step.vh\"\r
module summer (clock, reset_n, index, sum, spare);\r
  parameter TABLE = \"\";\r
  input wire clock, reset_n; // input ignored\r
  input wire [1:0] index;\r
`ifdef ABSENT\r
  input wire absent;\r
`endif\r
  output reg [7:0] sum;\r
  output wire spare;\r
  reg [7:0] words [0:3];\r
  initial $readmemh(TABLE, words);\r
  function [7:0] scaled(input [7:0] word); scaled = word * `SCALE; endfunction\r
  always @(posedge clock) sum <= reset_n ? sum + scaled(words[index]) + `STEP : 8'd0;\r
endmodule\r
";
const PINS: [(&str, Pin); 4] = [
    ("clock", Pin::Clock),
    ("reset_n", Pin::ResetLow),
    ("index", Pin::Input(2)),
    ("sum", Pin::Output(8)),
];

fn summer(source: &str, top: &str, pins: &[(&str, Pin)]) -> std::result::Result<BlackBox, Error> {
    let folder = TempDir::with_prefix("my cores ").unwrap();
    let path = |name: &str| folder.path().join(name);
    fs::create_dir(path("the headers")).unwrap();
    fs::write(path("the headers/step.vh"), "`include \"one.vh\"\n`define STEP `ONE").unwrap();
    fs::write(path("the headers/one.vh"), "`define ONE 8'd1").unwrap();
    fs::write(path("a table.hex"), "00 0_1 // two\n@3 10\n@2 05\n").unwrap();
    fs::write(path("my $core.v"), source).unwrap();
    let verilog = Verilog::new(top).source(path("my $core.v")).include_dir(path("the headers"));
    let module = verilog.define("SCALE", "8'd2").parameter("TABLE", "a table.hex").read()?;
    module.wrap(&format!("wrapped_{top}"), pins.iter().copied())
}

#[module]
fn two_counts(summer: &BlackBox, index: UInt, clear: Bool) -> (UInt, UInt) {
    let cycles = reg(0_u8);
    cycles.set(cycles + 1);
    let sum = reset_when(clear, || {
        let summer = summer.instance();
        summer.port("index").set(index);
        reset_when(false.constant(), || {
            let later = reg(0_u8);
            later.set(summer.port("sum"));
            later
        })
    });
    (cycles, sum)
}

#[test]
fn a_black_box_needs_none_of_its_files_and_can_be_reset_alone() -> Result {
    let summer = summer(SUMMER, "summer", &PINS).unwrap();
    check_black_box(&summer)?;
    let (mut bench, (index, clear, cycles, sum)) = Bench::new(|io| {
        let (index, clear) = (io.input::<U<2>>("index"), io.input::<bool>("clear"));
        let (cycles, sum) = two_counts(&summer, index.1, clear.1);
        (index.0, clear.0, io.output::<u8>("cycles", cycles), io.output::<u8>("sum", sum))
    })?;
    for position in [1, 2, 3, 0] {
        bench.set(index, U::new(position));
        bench.step()?;
    }
    assert_eq!(bench.get(sum), 2 * (1 + 5 + 0x10) + 3);
    bench.set(clear, true);
    bench.step()?;
    bench.set(clear, false);
    bench.run(3)?;
    assert_eq!((bench.get(cycles), bench.get(sum)), (8, 2));
    Ok(())
}

#[test]
fn two_black_boxes_share_a_module_only_if_it_is_the_same() {
    let [first, same, other] = [SUMMER, SUMMER, &SUMMER.replace("8'd0", "8'd1")]
        .map(|source| summer(source, "summer", &PINS).unwrap());
    assert_eq!(first.check_beside(&same), Ok(()));
    assert!(first.check_beside(&other).unwrap_err().message.contains("a module `summer`"));
}

#[test]
fn a_black_box_does_not_inherit_the_macros_of_another() {
    let beside = |first: &str, second: &str| {
        let first = summer(&format!("{SUMMER}{first}"), "summer", &PINS).unwrap();
        let second = SUMMER.replace("summer", "winter") + second;
        first.check_beside(&summer(&second, "winter", &PINS).unwrap()).map_err(|it| it.message)
    };
    let header = |guard: &str, bits: u8| {
        format!("`ifndef {guard}\n`define {guard}\n`define BITS {bits}\n`endif\n")
    };
    assert_eq!(beside(&header("A", 8), &header("A", 8)), Ok(()));
    assert_eq!(beside(&header("A", 8), &header("B", 9)), Ok(()));
    assert!(beside(&header("A", 8), &header("A", 9)).unwrap_err().contains("macro `BITS`"));
    assert!(beside("`define ABSENT\n", "").unwrap_err().contains("macro `ABSENT`"));
}

#[test]
fn each_source_loads_the_memory_file_beside_it() -> Result {
    let (folder, mut verilog) = (TempDir::new().unwrap(), Verilog::new("both"));
    for word in ["11", "22"] {
        let own = folder.path().join(word);
        let body = "reg [7:0] words [0:0]; initial $readmemh(\"rom.hex\", words);";
        let text =
            format!("module rom{word} (output [7:0] q); {body} assign q = words[0]; endmodule");
        fs::create_dir(&own).unwrap();
        fs::write(own.join("rom.hex"), word).unwrap();
        fs::write(own.join("rom.v"), text).unwrap();
        verilog = verilog.source(own.join("rom.v"));
    }
    let top = "module both (output [15:0] q); rom11 a (q[15:8]); rom22 b (q[7:0]); endmodule";
    fs::write(folder.path().join("both.v"), top).unwrap();
    let module = verilog.source(folder.path().join("both.v")).read().unwrap();
    let both = module.wrap("wrapped", [("q", Pin::Output(16))]).unwrap();
    let (mut bench, q) = Bench::new(|io| io.output::<u16>("q", both.instance().port("q")))?;
    bench.step()?;
    assert_eq!(bench.get(q), 0x1122);
    Ok(())
}

#[test]
fn mistakes_are_told_in_terms_of_the_users_file() {
    let with = |at: usize, pin| {
        let mut pins = PINS;
        pins[at] = pin;
        summer(SUMMER, "summer", &pins)
    };
    let edited = |from, to| summer(&SUMMER.replace(from, to), "summer", &PINS);
    let cases = [
        (summer(SUMMER, "winter", &PINS), "my $core.v, only `summer`"),
        (summer(SUMMER, "a; b", &PINS), "\"a; b\" cannot name a module"),
        (
            with(0, ("clk", Pin::Clock)),
            "v:3: `summer` has no port `clk`; not connected are `clock`",
        ),
        (with(2, ("index", Pin::Output(2))), "v:6: the port `index` of `summer` must be an output"),
        (with(2, ("spare", Pin::Output(1))), "v:6: nothing drives the input `index`"),
        (
            with(3, ("sum", Pin::Output(9))),
            "v:10: the port `sum` of `summer` has a width of 8, but",
        ),
        (edited("sum <=", "sum <= <="), "my $core.v:15: syntax error"),
        (edited("step.vh", "stop.vh"), "my $core.v:2: Cannot find include file"),
        (edited("(TABLE,", "(\"b.hex\","), "my $core.v:13: the memory file `b.hex` is missing"),
    ];
    for (black_box, expected) in cases {
        let message = black_box.expect_err(expected).to_string();
        assert!(message.contains(expected), "no `{expected}` in: {message}");
    }
}
