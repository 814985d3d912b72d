//! `dpu new`, on small cores in the styles of other projects.

use std::process::Command;

use crate::sources::core;
use crate::{Folder, Run};

impl Folder {
    /// A folder with the core `file` of `styles/`.
    fn with_style(file: &str) -> Self {
        let folder = Self::new();
        let path = crate::call::in_project("tests/cli/styles").join(file);
        folder.write(file, std::fs::read(path).unwrap());
        folder
    }

    /// The test that `new` has written for `name`, once `expected` has given the right result.
    fn written_test(&self, name: &str, expected: impl FnMut(u8) -> u8) -> Command {
        let input = self.read(&format!("{name}.in"));
        self.write(&format!("{name}.expected"), Vec::from_iter(input.into_iter().map(expected)));
        let mut test = self.command(self.path(&format!("test_{name}.sh")), "");
        test.env("DPU", env!("CARGO_BIN_EXE_dpu")).current_dir("/");
        test
    }

    #[track_caller]
    fn has_keys(&self, lines: &[&str]) {
        let config = self.text("node.toml");
        for wanted in lines {
            let mut keys = config.lines().filter_map(|line| line.split("   #").next());
            assert!(keys.any(|it| it == *wanted), "no `{wanted}` in:\n{config}");
        }
    }
}

#[test]
fn interfaces_need_no_wrapper() {
    let folder = Folder::with_style("interfaces.sv");
    folder.dpu("new interfaces.sv -P s_axis.DATA_W=24 -P m_axis.DATA_W=24").succeeds();
    folder.has_keys(&["top = \"invert\"", "data_width = 24"]);
    folder.write("invert.in", "no whole number of words.");
    assert_eq!(folder.written_test("invert", |byte| !byte).json()["as_expected"], true);
    assert_eq!(folder.written_test("invert", |byte| byte).output().unwrap().status.code(), Some(1));
}

#[test]
fn structs_need_no_wrapper_and_a_further_input_is_an_argument() {
    let folder = Folder::with_style("structs.sv");
    folder.dpu("new . --name plus -P rsp_t=stream_pkg::rsp_t").succeeds();
    folder.has_keys(&["reset_active = \"low\"", "tie.en_i = 1", "data_width = 16"]);
    let mut test = folder.written_test("plus", |byte| byte + 5);
    assert_eq!(test.args(["--arg", "offset_i=5"]).json()["as_expected"], true);
}

#[test]
fn vhdl_needs_no_wrapper() {
    let folder = Folder::with_style("total.vhd");
    folder.dpu("new total.vhd -P Start_g=7").succeeds();
    folder.has_keys(&["name = \"total\"", "reset_active = \"low\""]);
    let mut sum = 7_u8;
    let mut test = folder.written_test("total", |byte| {
        sum = sum.wrapping_add(byte);
        sum
    });
    assert_eq!(test.json()["as_expected"], true);
}

#[test]
fn the_output_of_hls_gets_its_prefixes_and_a_length() {
    let folder = Folder::new();
    folder.write(
        "fir.v",
        "module fir (input ap_clk, ap_rst_n, ap_start, output ap_done, input [23:0] x_V_TDATA,
           input x_V_TVALID, output x_V_TREADY, output [23:0] y_din, output y_write, input y_full_n);
         assign {y_din, y_write, x_V_TREADY, ap_done} = {x_V_TDATA, x_V_TVALID, y_full_n, ap_start};
         endmodule",
    );
    folder.dpu("new fir.v").succeeds();
    let ports = ["ports.s_axis = \"x_V\"", "ports.m_axis = \"y\"", "ports.rst = \"ap_rst_n\""];
    folder.has_keys(&ports);
    folder.has_keys(&["output_bytes = \"input\"", "reset_active = \"low\""]);
    assert!(!folder.text("node.toml").contains("ap_start"));
}

#[test]
fn the_top_is_the_module_that_only_a_test_bench_uses() {
    let folder = Folder::with_tree();
    assert_eq!(folder.dpu("new ip -D MORE=3").json()["top"], "core");
    folder.refuses(&mut folder.dpu("new ip -D MORE=3"), 1, "node.toml exists already");

    folder.write("ip/other.sv", core("assign m_axis_tdata = 0;").replace("core", "other"));
    let again = |words| folder.dpu(&format!("new ip -D MORE=3 --config second.toml {words}"));
    folder.refuses(&mut again(""), 2, "choose the top with --top: other, core");
    folder.refuses(&mut again("--top adder"), 1, "`adder` cannot be connected: it has no input");
    folder.refuses(&mut again("--top other --name Other"), 2, "cannot name an accelerator");
    again("--top other").succeeds();
}

#[test]
fn an_axi4_master_needs_no_key_and_is_checked_with_a_memory() {
    let folder = Folder::new();
    folder.dpu("new").arg(crate::call::in_project("tests/node/core_memory/script.sv")).succeeds();
    let word = |bytes: &[u8]| [bytes, &[0; 24][bytes.len()..]].concat();
    let burst = |operation, address: u64| {
        word(&[&address.to_le_bytes()[..], &[0, 3, 1, operation]].concat())
    };
    let [read, write, end] = [0, 1, 3];
    let script = |address| {
        let words = [burst(write, 64), word(b"8 bytes.\xff"), burst(read, address), burst(end, 0)];
        folder.write("script.in", words.concat());
    };
    script(64);
    folder.write("right", b"8 bytes.\0\0\0\0\0\0\0\0");
    let mut check = folder.dpu("check script --input script.in --expect right");
    assert_eq!(check.json()["stalled_runs"], 4);
    script(1 << 30);
    assert!(
        String::from_utf8(check.output().unwrap().stderr).unwrap().contains("outside its window")
    );
}
