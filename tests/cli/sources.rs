//! Source trees as users have them: lists, patterns, three languages, and vendors' primitives.

use std::fs;
use std::process::Command;

use crate::{Folder, Run, number};

/// The ports of an 8-bit core, on two lines.
pub const PORTS: &str = "(input clk, rst, input [7:0] s_axis_tdata, input s_axis_tlast, \
    s_axis_tvalid, m_axis_tready,\n  output [7:0] m_axis_tdata, output m_axis_tlast, m_axis_tvalid, \
    s_axis_tready);\n";
const HANDSHAKE: &str = "assign {m_axis_tlast, m_axis_tvalid, s_axis_tready} = \
    {s_axis_tlast, s_axis_tvalid, m_axis_tready};\n";
const CONFIG: &str = "builtin = []\n[rmt]\nenabled = false\n\
                      [[accelerator]]\nname = 'core'\ntop = 'core'\ndata_width = 8\n";

/// The module `core`, whose `body` starts in line 3 and sets its output.
pub fn core(body: &str) -> String {
    format!("module core {PORTS}{body}\n{HANDSHAKE}endmodule\n")
}

impl Folder {
    pub fn write_tree(&self, files: &[(&str, &str)]) {
        for (name, text) in files {
            fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
            self.write(name, text);
        }
    }

    /// `dpu`, on a node whose core `core` has these further `keys`.
    pub fn with_keys(&self, keys: &str, words: &str) -> Command {
        self.write("node.toml", format!("{CONFIG}{keys}\n"));
        self.dpu(&format!("{words} --config node.toml"))
    }

    /// What `generate` prints on standard error.
    fn generated(&self, keys: &str) -> String {
        String::from_utf8(self.with_keys(keys, "generate --out out").succeeds().stderr).unwrap()
    }

    /// The users' files among those that the plugin compiles.
    fn compiled(&self) -> Vec<String> {
        let list = self.text("out/opennic/files.f");
        let names = list.lines().filter_map(|line| line.strip_prefix("rtl/"));
        names.filter(|name| !name.starts_with("dpu_")).map(String::from).collect()
    }

    /// A core in several folders, whose files are not named in the order of compilation.
    pub fn with_tree() -> Self {
        let folder = Self::new();
        let top = core("`include \"lib/step.svh\"\nadder #(`STEP) u (s_axis_tdata, m_axis_tdata);");
        let adder = "module adder #(parameter N = 0) (input z::byte_t a, output z::byte_t sum);\n\
                     assign sum = a + 8'(N + `MORE);\nendmodule\n";
        folder.write_tree(&[
            ("ip/rtl/core.sv", &top),
            ("ip/rtl/more/adder.sv", adder),
            ("ip/rtl/z_pkg.sv", "package z; typedef logic [7:0] byte_t; endpackage\n"),
            ("ip/rtl/core_tb.sv", "module core_tb; core dut (.*); initial #5 $finish; endmodule\n"),
            ("ip/include/lib/step.svh", "`define STEP 2\n"),
            (
                "ip/core.f",
                "// The core\n+incdir+include +define+MORE=3\n-f rtl/more/more.f\nrtl/core.sv\n",
            ),
            ("ip/rtl/more/more.f", "../z_pkg.sv\n/* old.sv */ adder.sv # the sum\n"),
        ]);
        folder
    }
}

#[test]
fn lists_patterns_and_folders_give_what_the_top_needs_in_its_order() {
    let folder = Folder::with_tree();
    for sources in [
        "sources = 'ip/core.f'",
        "sources = ['ip/**/*.sv']\ninclude_dirs = ['ip/include']\ndefines.MORE = 3",
        "sources = 'ip'\ndefines.MORE = 3",
    ] {
        assert!(!folder.generated(sources).contains("warning"), "{sources}");
        let mut compiled = folder.compiled();
        assert_eq!(compiled.iter().position(|it| it == "z_pkg.sv").map(|at| at < 2), Some(true));
        compiled.sort();
        assert_eq!(compiled, ["adder_enclosed.sv", "core.sv", "z_pkg.sv"], "{sources}");
    }
    // Another tool needs nothing but the list.
    let mut lint =
        folder.command("verilator", "--lint-only -Wno-fatal --top-module dpu_core -f files.f");
    lint.current_dir(folder.path("out")).succeeds();
}

#[test]
fn a_mistake_in_a_list_names_its_line() {
    let folder = Folder::with_tree();
    for (list, cause) in [
        ("rtl/core.sv\n\nrtl/absent.sv", "ip/core.f:3: there is no file ip/rtl/absent.sv"),
        ("$DPU_TEST_UNSET/core.sv", "ip/core.f:1: the environment variable `DPU_TEST_UNSET`"),
        ("--trace", "ip/core.f:1: `--trace` is not known"),
        ("rtl/core.sv -f", "ip/core.f:1: `-f` needs a value"),
        ("rtl/*.vhd", "no Verilog or VHDL file matches ip/rtl/*.vhd"),
        ("-f core.f", "`core` needs a source"),
        ("+incdir+include rtl/core.sv", "ip/rtl/core.sv:4: Cannot find file containing module"),
    ] {
        folder.write("ip/core.f", list);
        folder.refuses(
            &mut folder.with_keys("sources = 'ip/core.f'", "generate --out out"),
            1,
            cause,
        );
    }
}

#[test]
fn the_users_files_reach_the_plugin_byte_for_byte() {
    let folder = Folder::new();
    let body = "`include \"w.vh\"\nreg [7:0] rom [0:1]; initial $readmemh(\"t.hex\", rom);\n\
                wire [7:0] byte = rom[s_axis_tdata[`BIT]]; assign m_axis_tdata = byte;";
    let source = [b"// \xa9 in Latin-1\r\n", core(body).replace('\n', "\r\n").as_bytes()].concat();
    let files =
        [("core.v", &source[..]), ("w.vh", b"`define BIT 0"), ("t.hex", b"0A\r\n// b\r\n0B")];
    files.iter().for_each(|(name, bytes)| folder.write(name, bytes));
    folder.generated("sources = 'core.v'");
    for (name, bytes) in files {
        for copy in [format!("out/rtl/{name}"), format!("out/opennic/rtl/{name}")] {
            assert_eq!(folder.read(&copy), bytes, "{copy}");
        }
    }
    assert_eq!(folder.compiled(), ["core.v"]);
    assert_eq!(folder.text("out/opennic/memories.txt"), "rtl/t.hex\n");
}

#[test]
fn models_stay_out_of_the_plugin() {
    let folder = Folder::new();
    let body = "FDRE ff (.C(clk), .CE(1'b1), .R(rst), .D(1'b1), .Q(m_axis_tdata[7]));\n\
                xpm_mine #(.WIDTH(7)) ip (.a(s_axis_tdata[6:0]), .q(m_axis_tdata[6:0]));";
    let model =
        "module xpm_mine #(WIDTH = 1) (input [6:0] a, output [6:0] q); assign q = a; endmodule";
    folder.write_tree(&[("core.sv", &core(body)), ("sim/mine.sv", model)]);
    let warning = "warning: core.sv:4: the primitive `xpm_mine` has no model";
    assert!(folder.generated("sources = 'core.sv'").contains(warning));
    assert!(!folder.generated("sources = '**/*.sv'\nmodels = 'sim/mine.sv'").contains("warning"));
    assert_eq!(folder.compiled(), ["core.sv"]);
    assert!(!folder.path("out/opennic/rtl/mine.sv").exists());
}

#[test]
fn warnings_name_the_users_lines() {
    let folder = Folder::new();
    let body = "logic [7:0] held; always @* if (s_axis_tvalid) held = s_axis_tdata;\n\
                wire [3:0] cut = held;\nassign m_axis_tdata = {4'd0, cut};";
    folder.write(
        "core.sv",
        core(body).replace(
            "m_axis_tlast, m_axis_tvalid, s_axis_tready} = {s_axis_tlast,",
            "m_axis_tvalid, s_axis_tready} = {",
        ),
    );
    let notes = folder.generated("sources = 'core.sv'");
    for (line, subject) in [(2, "m_axis_tlast"), (3, "LATCH"), (4, "WIDTH")] {
        let lead = format!("warning: core.sv:{line}: ");
        assert!(notes.lines().any(|it| it.contains(&lead) && it.contains(subject)), "{notes}");
    }
}

#[test]
fn a_verilator_that_is_too_old_is_named() {
    let folder = Folder::new();
    let inner = "module inner (input logic a = 1'b1, output logic q); assign q = a; endmodule\n";
    let body = "inner u (.q(m_axis_tdata[0])); assign m_axis_tdata[7:1] = s_axis_tdata[7:1];";
    folder.write("core.sv", format!("{inner}{}", core(body)));
    let mut generate = folder.with_keys("sources = 'core.sv'", "generate --out out");
    let output = generate.output().unwrap();
    let message = String::from_utf8(output.stderr).unwrap();
    let is_named = message.contains("core.sv:1: Unsupported") && message.contains("set VERILATOR");
    assert!(output.status.success() || is_named, "{message}");
    if let Some(recent) = std::env::var_os("VERILATOR_NEXT") {
        generate.env("VERILATOR", recent).succeeds();
    }
}

#[test]
fn synth_reads_what_a_simulation_does_and_names_the_users_line() {
    let folder = Folder::with_tree();
    let synth = || folder.with_keys("sources = 'ip/core.f'", "synth --block core/axis_core/core");
    assert!((1.0..20.0).contains(&number(&synth().json(), "/total_luts")));
    let unfit =
        "\nalways @(posedge clk) while (s_axis_tdata != m_axis_tdata) $c(\";\");\nendmodule";
    folder.write("ip/rtl/core.sv", folder.text("ip/rtl/core.sv").replace("\nendmodule", unfit));
    folder.refuses(&mut synth(), 1, "ip/rtl/core.sv:6:");
}
