//! The include files, inside a box that has just the ports of the shell's.

use std::env;

use dpu_hw::opennic::BOARDS;
use hdl_gen::{Design, Port};

use super::*;

const AXI_LITE_IN: [(&str, usize); 8] = [
    ("awvalid", 1),
    ("awaddr", 32),
    ("wvalid", 1),
    ("wdata", 32),
    ("bready", 1),
    ("arvalid", 1),
    ("araddr", 32),
    ("rready", 1),
];
const AXI_LITE_OUT: [(&str, usize); 8] = [
    ("awready", 1),
    ("wready", 1),
    ("bvalid", 1),
    ("bresp", 2),
    ("arready", 1),
    ("rvalid", 1),
    ("rdata", 32),
    ("rresp", 2),
];
const STREAM: [(&str, usize); 8] = [
    ("tvalid", 1),
    ("tdata", 512),
    ("tkeep", 64),
    ("tlast", 1),
    ("tuser_size", 16),
    ("tuser_src", 16),
    ("tuser_dst", 16),
    ("tready", 1),
];
const HOST_LANES: &str = "NUM_PHYS_FUNC*NUM_QDMA";
/// Each stream, whether it comes in, and its lanes.
const STREAMS: [(&str, bool, &str); 4] = [
    ("s_axis_qdma_h2c", true, HOST_LANES),
    ("m_axis_qdma_c2h", false, HOST_LANES),
    ("m_axis_adap_tx_250mhz", false, "NUM_CMAC_PORT"),
    ("s_axis_adap_rx_250mhz", true, "NUM_CMAC_PORT"),
];

fn direction(is_input: bool) -> &'static str {
    if is_input { "input" } else { "output" }
}

/// Warnings are off only for what the box offers and a plugin need not use.
fn box_250mhz() -> String {
    let (mut ports, mut without_host) = (String::new(), String::new());
    for (signals, is_input) in [(AXI_LITE_IN, true), (AXI_LITE_OUT, false)] {
        for (name, width) in signals {
            ports += &format!("{} [{width}-1:0] s_axil_{name},\n", direction(is_input));
        }
    }
    for ((stream, comes_in, lanes), (name, width)) in
        STREAMS.into_iter().flat_map(|stream| STREAM.map(|signal| (stream, signal)))
    {
        let is_input = comes_in != (name == "tready");
        ports += &format!("{} [{width}*{lanes}-1:0] {stream}_{name},\n", direction(is_input));
        without_host += &match (lanes, is_input) {
            (HOST_LANES, true) => format!("wire unused_{stream}_{name} = ^{stream}_{name};\n"),
            (HOST_LANES, false) => format!("assign {stream}_{name} = '0;\n"),
            _ => String::new(),
        };
    }
    let reference_clock = ["au50", "au55c", "au55n", "au280"]
        .map(|board| format!("`ifdef __{board}__\ninput ref_clk_100mhz,\n`endif\n"))
        .concat();
    format!(
        "`timescale 1ns/1ps
        module box_250mhz #(
          /* verilator lint_off UNUSEDPARAM */
          parameter int MIN_PKT_LEN = 64, MAX_PKT_LEN = 1518,
          /* verilator lint_on UNUSEDPARAM */
          parameter int USE_PHYS_FUNC = 1, NUM_PHYS_FUNC = 1, NUM_QDMA = 1, NUM_CMAC_PORT = 1
        ) (
          {ports}
          /* verilator lint_off UNUSEDSIGNAL */
          {reference_clock}
          /* verilator lint_on UNUSEDSIGNAL */
          input [15:0] mod_rstn, output [15:0] mod_rst_done,
          input box_rstn, output box_rst_done, input axil_aclk, input axis_aclk
        );
          wire internal_box_rstn = box_rstn;
          assign box_rst_done = internal_box_rstn;
          `include \"box_250mhz_address_map_inst.vh\"
          if (USE_PHYS_FUNC == 0) begin : without_host
            {without_host}
          end
          `include \"user_plugin_250mhz_inst.vh\"
        endmodule\n"
    )
}

/// A module with the ports of `design` and no logic.
pub fn ports_alone(design: &Design) -> String {
    let declare =
        |port: &Port| format!("{} [{}:0] {}", direction(port.is_input), port.width - 1, port.name);
    let ports: Vec<_> = design.ports().iter().map(declare).collect();
    format!(
        "`timescale 1ns/1ps\n/* verilator lint_off UNUSEDSIGNAL */\n/* verilator lint_off UNDRIVEN */\n\
         module {} ({});\nendmodule\n",
        design.top(),
        ports.join(",\n")
    )
}

impl Folder {
    /// Adds the box, and lists it in `box.f` with `sources`.
    pub fn add_box<'a>(&self, sources: impl Iterator<Item = &'a str>) {
        fs::write(self.path().join("box_250mhz.sv"), box_250mhz()).unwrap();
        let list: String = sources.chain(["box_250mhz.sv"]).map(|it| format!("{it}\n")).collect();
        fs::write(self.path().join("box.f"), list).unwrap();
    }

    /// `shape` is the values of `NUM_CMAC_PORT`, `NUM_PHYS_FUNC` and `USE_PHYS_FUNC`.
    pub fn lint(&self, verilator: &str, board: &str, shape: [usize; 3]) {
        let names = ["NUM_CMAC_PORT", "NUM_PHYS_FUNC", "USE_PHYS_FUNC"];
        let said = run(Command::new(verilator)
            .current_dir(self.path())
            .args(["--lint-only", "-Wall", "--top-module", "box_250mhz", "-Ibox_250mhz"])
            .args(["-D__synthesis__", &format!("-D__{board}__"), "-f", "box.f"])
            .args(names.iter().zip(shape).map(|(name, value)| format!("-G{name}={value}"))));
        assert!(said.as_ref().is_ok_and(|it| !it.contains('%')), "{board} {shape:?}: {said:?}");
    }
}

pub fn verilator() -> String {
    env::var("VERILATOR").ok().filter(|it| !it.is_empty()).unwrap_or("verilator".to_owned())
}

#[test]
fn they_elaborate_without_warnings_for_every_board_and_port_count() {
    for (config, least_ports) in [("", 1), (TWO_NODES, 2)] {
        let folder = Folder::new(config);
        fs::write(folder.path().join("rtl/dpu_node.sv"), ports_alone(folder.node.design()))
            .unwrap();
        let list = folder.text("files.f");
        folder.add_box(list.lines().skip(folder.node.design().files().len() - 1));
        for board in BOARDS {
            for ports in least_ports..=board.ports {
                folder.lint(&verilator(), board.name, [ports, ports, 1]);
            }
        }
        let next = env::var("VERILATOR_NEXT").ok().filter(|it| !it.is_empty());
        for verilator in [verilator()].into_iter().chain(next) {
            folder.lint(&verilator, "au250", [2, 1, 0]);
            folder.lint(&verilator, "au250", [least_ports, 4, 0]);
        }
    }
}

#[test]
fn they_elaborate_with_the_whole_node_in_verilator_and_icarus() {
    let folder = Folder::new("");
    folder.add_box(folder.text("files.f").lines());
    folder.lint(&verilator(), "au50", [1, 1, 1]);
    for arguments in [
        "-g2012 -s box_250mhz -I box_250mhz -f box.f",
        "-g2001 box_250mhz/box_250mhz_address_map.v",
    ] {
        let mut icarus = Command::new("iverilog");
        let said =
            run(icarus.current_dir(folder.path()).args(["-t", "null"]).args(arguments.split(' ')));
        assert!(said.as_ref().is_ok_and(|it| !it.contains("warning")), "{said:?}");
    }
}
