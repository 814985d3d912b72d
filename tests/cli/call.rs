//! `dpu call` and `bench call`, with cores in SystemVerilog.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crate::{ALL_FAULTS, Folder, Run, number};

const FAILED: i32 = 1;
const PASS: &str = "module pass #(parameter N = 8) (
  input clk, rst,
  input [8*N-1:0] s_axis_tdata, input [N-1:0] s_axis_tkeep, input s_axis_tlast, s_axis_tvalid,
  output s_axis_tready,
  output [8*N-1:0] m_axis_tdata, output [N-1:0] m_axis_tkeep, output m_axis_tlast, m_axis_tvalid,
  input m_axis_tready
);
  assign {m_axis_tdata, m_axis_tkeep, m_axis_tlast} = {s_axis_tdata, s_axis_tkeep, s_axis_tlast};
  assign {m_axis_tvalid, s_axis_tready} = {s_axis_tvalid, m_axis_tready};
endmodule
";
const PASS_CONFIG: &str = "builtin = []\n[[accelerator]]\nname = 'pass'\ntop = 'pass'\n\
                           sources = ['my [core] $1.v']\ndata_width = 64\n";

pub fn in_project(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(path)
}

impl Folder {
    /// `dpu`, on the node that these tests share.
    fn cores(&self, words: &str) -> Command {
        let mut command = self.dpu(words);
        command.arg("--config").arg(in_project("tests/cli/cores/node.toml"));
        command
    }

    fn call(&self, words: &str) -> Vec<u8> {
        self.cores(&format!("call {words} in -o out")).succeeds();
        self.read("out")
    }

    /// What zlib makes of the file `out`.
    pub fn inflated(&self, window_bits: i32) -> Vec<u8> {
        let script = "import sys, zlib\n\
            sys.stdout.buffer.write(zlib.decompress(open('out', 'rb').read(), int(sys.argv[1])))";
        self.command("python3", "-c").arg(script).arg(window_bits.to_string()).succeeds().stdout
    }
}

#[test]
fn results_are_right_at_every_length_and_width() {
    for length in [0, 64, 4096, 20_001] {
        let folder = Folder::with_input(length);
        let input = folder.read("in");
        let odd: Vec<_> = input.iter().copied().filter(|byte| byte & 1 == 1).collect();
        let masked: Vec<_> = input.iter().map(|byte| byte ^ 0x5a).collect();
        assert!(folder.call("wide") == input, "{length}");
        assert!(folder.call("wide --arg 02 --mtu 256") == odd, "{length}");
        assert!(folder.call("narrow --arg 01") == masked, "{length}");
    }
    let folder = Folder::with_input(300_000);
    assert!(folder.call(&format!("wide {ALL_FAULTS}")) == folder.read("in"));
}

#[test]
fn a_wide_core_reaches_line_rate_and_a_narrow_one_is_waited_for() {
    let folder = Folder::with_input(1 << 20);
    let wide = folder.cores("bench call wide --input in --requests 4").json();
    assert!(number(&wide, "/goodput_gbps") >= 94.0, "{wide}");
    assert_eq!((&wide["bottleneck"], &wide["mismatches"]), (&"network".into(), &0.into()));

    let folder = Folder::with_input(4000);
    let both = folder.cores("bench call deflate --input in --requests 8 --clients 2").json();
    assert_eq!((&both["bottleneck"], &both["mismatches"]), (&"core".into(), &0.into()));
    // One instance takes a byte in every other cycle, which is 1 Gb/s.
    assert!(number(&both, "/input_gbps") > 1.6, "{both}");
}

#[test]
fn zlib_decodes_what_the_example_compresses() {
    let folder = Folder::with_input(300);
    let runs = folder.read("in").into_iter().flat_map(|byte| vec![byte; usize::from(byte % 23)]);
    let text: Vec<_> = runs.collect();
    folder.write("in", &text);
    let compressed = folder.call("deflate");
    assert!(compressed.len() < text.len() / 2 && folder.inflated(15) == text);
    assert!(folder.call("deflate --arg 01").len() == compressed.len() - 6);
    assert!(folder.inflated(-15) == text);

    fs::copy(in_project("examples/deflate/no-matches.toml"), folder.path("setup")).unwrap();
    assert!(folder.call("deflate --setup setup").len() > text.len() && folder.inflated(15) == text);
    folder.write("setup", "[[register]]\naccelerator = 'deflate'\noffset = 0\nvalue = 11");
    let mut refused = folder.cores("call deflate in -o out --setup setup");
    folder.refuses(&mut refused, FAILED, "setup:3: `offset`: `deflate` refuses");

    folder.write("in", "");
    folder.call("deflate");
    assert_eq!(folder.inflated(15), b"");
}

#[test]
fn a_set_ups_registers_reach_every_request_of_a_core_that_reads_them_as_it_starts() {
    let folder = Folder::new();
    folder.write("in", "abc");
    assert_eq!(folder.call("keeper"), b"bcd");
    for (offset, expected) in [(0x10, b"fgh"), (0x18, b"ghi")] {
        let setup = format!("[[register]]\naccelerator = 'keeper'\noffset = {offset}\nvalue = 5");
        folder.write("setup", setup);
        assert_eq!(folder.call("keeper --setup setup"), expected);
        folder.cores("bench call keeper --input in --requests 3 --setup setup").succeeds();
    }
}

#[test]
fn a_register_beyond_the_cores_address_port_is_refused() {
    let folder = Folder::with_input(1);
    folder.write("setup", "[[register]]\naccelerator = 'keeper'\noffset = 0x110\nvalue = 5");
    let cause = "setup:3: `offset`: the register 0x110 does not fit the 8 address bits of `keeper`";
    folder.refuses(&mut folder.cores("call keeper in -o out --setup setup"), FAILED, cause);

    let source = std::fs::read_to_string(in_project("tests/cli/cores/keeper.sv")).unwrap();
    let source = source.replace("keeper (", "keeper #(parameter A = 5, B = (A + 1)) (");
    let config = "builtin = []\n[[accelerator]]\nname = 'k'\ntop = 'keeper'\nsources = ['k.sv']\n\
                  data_width = 8\nregisters = { 0x100 = 1 }\n";
    for (range, keys, cause) in [
        ("[7:0]", "", "node.toml:7: the register 0x100 does not fit the core's 8 address bits"),
        ("[B - 1:0]", "", "the core's 6 address bits"),
        ("[B-1:0]", "parameters.A = 6", "the core's 7 address bits"),
        ("[`W-1:0]", "defines.W = 4", "the core's 4 address bits"),
        ("[2*A:0]", "parameters.A = 3", "the core's 7 address bits"),
        ("[2*A:0]", "address_bits = 9", "`s_axil_awaddr` of `keeper` has a width of 11"),
        ("[8:0]", "argument_bits = 2", "`s_axis_tuser` of `keeper` has a width of 1"),
        ("[8:0]", "error_bits = 1", "`keeper` has no port `m_axis_tuser`"),
        ("[8:0]", "error_bits = 4\nports.m_axis_tuser = 'e'", "`e` of `keeper` has a width of 8"),
    ] {
        let ports = format!("{range} s_axil_awaddr, s_axil_araddr, output [7:0] e,");
        let source = source.replace("[7:0]  s_axil_awaddr, s_axil_araddr,", &ports);
        folder.write("k.sv", format!("/* verilator lint_off WIDTH */ {source}"));
        folder.write("node.toml", format!("{config}{keys}"));
        folder.refuses(&mut folder.dpu("generate --out build --config node.toml"), FAILED, cause);
    }
}

#[test]
fn a_benchmark_whose_results_differ_fails() {
    let folder = Folder::with_input(16);
    let words = "bench call keeper --arg 01 --input in --requests 2 --clients 2 --depth 1 --json";
    let output = folder.cores(words).output().unwrap();
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), &report["mismatches"]), (Some(FAILED), &1.into()));
    assert!(String::from_utf8(output.stderr).unwrap().contains("1 of 2 results differ"));
}

#[test]
fn a_failed_call_says_why_and_leaves_the_output_alone() {
    let folder = Folder::with_input(70_000);
    folder.write("out", "earlier");
    for (words, status, cause) in [
        ("wide --max-output 69999", FAILED, "needs an output of 70000 bytes"),
        ("wide --max-output 0", FAILED, "needs an output of 70000 bytes"),
        ("wide --arg 04", FAILED, "the core reports error 9"),
        ("wide --arg 05", FAILED, "stalled past its time-out"),
        ("wide --arg 0000", FAILED, "does not accept the request's arguments"),
        ("narrow", FAILED, "longer than the accelerator takes"),
        ("absent", FAILED, "only: wide, narrow, deflate"),
        ("wide --arg 123", 2, "two hexadecimal digits"),
    ] {
        folder.refuses(&mut folder.cores(&format!("call {words} in -o out")), status, cause);
    }
}

#[test]
fn a_mistake_is_told_in_terms_of_the_users_files() {
    let folder = Folder::with_input(1);
    for (from, to, cause) in [
        ("my [", "your [", "node.toml:5: `accelerator.sources`: there is no file your [core] $1.v"),
        ("top = 'pass'", "top = 'past'", "no module `past` in my [core] $1.v, only `pass`"),
        (
            "clk, ",
            "clock, ",
            "my [core] $1.v:1: `pass` has no port `clk`; not connected are `clock`",
        ),
        (
            "= 64",
            "= 32",
            "$1.v:3: the port `s_axis_tdata` of `pass` has a width of 64, but is given 32",
        ),
        ("= 64", "= 50", "node.toml:6: `data_width` must be a multiple of 8 from 8 to 32768"),
        ("= 64", "= 64\nparameters.M = 1", "my [core] $1.v:1: Parameter"),
        ("= 64", "= 64\nparameters.N = '8'", "$1.v:1: the parameter `N` of `pass` is a number"),
        ("= 64", "= 64\nregisters = { 16 = 1, 0x10 = 2 }", "the register 0x10 is set twice"),
        ("assign {m_axis_tvalid", "assign {{", "my [core] $1.v:9: syntax error"),
        ("name = 'pass'", "name = 'a; b'", "node.toml:3: \"a; b\" cannot name an accelerator"),
        ("top = 'pass'", "top = 'pass x(); //'", "cannot name a module"),
        ("= 64", "= 64\nports.clk = 'a) b'", "cannot name a port"),
        ("= 64", "= 64\ndefines.A = '1; b'", "the text of the macro `A` must be"),
    ] {
        folder.write("my [core] $1.v", PASS.replacen(from, to, 1));
        folder.write("node.toml", PASS_CONFIG.replacen(from, to, 1));
        folder.refuses(&mut folder.dpu("call pass in -o out --config node.toml"), FAILED, cause);
    }
}

#[test]
fn a_tie_that_does_not_fit_or_a_missing_memory_file_generates_nothing() {
    let folder = Folder::new();
    let rom = "parameter ROM = \"table.hex\"; reg [7:0] rom [0:1]; initial $readmemh(ROM, rom);";
    let source = PASS.replace("clk, rst,", "clk, rst, input [3:0] k,");
    folder.write("my [core] $1.v", source.replace("endmodule", &format!("{rom}\nendmodule")));
    folder.write("node.toml", format!("{PASS_CONFIG}tie.k = 17"));
    let generate = || folder.dpu("generate --out build --config node.toml");
    let message = folder.refuses(&mut generate(), FAILED, "$1.v:2: 17 does not fit the 4 bits");
    assert!(message.contains("$1.v:10: the memory file `table.hex` is missing"), "{message}");
    folder.refuses(generate().env("VERILATOR", "absent"), FAILED, "cannot be checked");

    folder.write("node.toml", format!("{PASS_CONFIG}tie.k = 15"));
    folder.write("table.hex", "12 34");
    generate().succeeds();
}

#[test]
fn what_is_generated_has_the_core_and_stands_alone() {
    let folder = Folder::new();
    folder.write("my [core] $1.v", PASS);
    folder.write("node.toml", PASS_CONFIG);
    folder.dpu("generate --out plain --config node.toml").succeeds();
    assert_eq!(folder.text("plain/rtl/my__core___1.v"), PASS);
    assert!(folder.text("plain/opennic/files.f").contains("rtl/my__core___1.v\n"));

    folder.cores("generate --out all").succeeds();
    let mut lint = folder.command("verilator", "--lint-only -Wno-fatal -f files.f");
    let output = lint.args(["--top-module", "dpu_plugin"]).current_dir(folder.path("all/opennic"));
    let warnings = String::from_utf8(output.succeeds().stderr).unwrap();
    assert!(!warnings.contains("rtl/dpu_"), "{warnings}");
}

#[test]
#[ignore = "builds a crate outside the workspace, and its node: some minutes"]
fn the_outside_crate_has_the_whole_command() {
    let folder = Folder::new();
    folder.write("in", "a line\n".repeat(1000));
    let own = |words: &str| {
        let mut cargo = folder.command(env!("CARGO"), "run --quiet --manifest-path");
        cargo.arg(in_project("examples/own-node/Cargo.toml"));
        cargo.arg("--target-dir").arg(in_project("target/own-node"));
        cargo.arg("--").args(words.split_whitespace()).succeeds();
        folder.read("out")
    };
    assert_eq!(own("call count in -o out --arg 0a"), 1000_u32.to_le_bytes());
    assert_eq!(own("call tail in -o out --arg 0a"), b"ne\na line\n");
}
