//! A node with a memory port, on the cards that have HBM.

use dpu_hw::opennic::{BOARDS, Board};

use super::includes::{ports_alone, verilator};
use super::scripts::{BUILD, TIMING, after};
use super::*;

const CACHE: &str = "builtin = ['kv']\nrmt.enabled = false\nkv.values = 'memory'\n";

/// The ports of AMD's core with these AXI `ports`, and of its two synchronisers.
fn stand_ins(ports: &[&str]) -> String {
    let axi = "input #_ACLK, #_ARESET_N, #_ARVALID, #_AWVALID, #_RREADY, #_BREADY, #_WLAST, #_WVALID,
        input [ADDRESS-1:0] #_ARADDR, #_AWADDR, input [1:0] #_ARBURST, #_AWBURST, input [5:0] #_ARID, #_AWID,
        input [3:0] #_ARLEN, #_AWLEN, input [2:0] #_ARSIZE, #_AWSIZE, input [255:0] #_WDATA,
        input [31:0] #_WSTRB, #_WDATA_PARITY, output #_ARREADY, #_AWREADY, #_RLAST, #_RVALID, #_WREADY, #_BVALID,
        output [255:0] #_RDATA, output [31:0] #_RDATA_PARITY, output [5:0] #_RID, #_BID, output [1:0] #_RRESP, #_BRESP,\n";
    let axi = String::from_iter(ports.iter().map(|port| axi.replace('#', &format!("AXI_{port}"))));
    format!(
        "`timescale 1ns/1ps
        /* verilator lint_off UNUSED */ /* verilator lint_off UNDRIVEN */ /* verilator lint_off DECLFILENAME */
        module dpu_hbm #(ADDRESS = `ifdef __au55c__ 34 `else 33 `endif) ({axi}
          input HBM_REF_CLK_0, APB_0_PCLK, APB_0_PRESET_N,
          output apb_complete_0, DRAM_0_STAT_CATTRIP, output [6:0] DRAM_0_STAT_TEMP);
        endmodule
        module xpm_cdc_async_rst #(INIT_SYNC_FF = 0) (input src_arst, dest_clk, output dest_arst);
        endmodule
        module xpm_cdc_single #(INIT_SYNC_FF = 0) (input src_clk, src_in, dest_clk, output dest_out);
        endmodule\n"
    )
}

#[test]
fn the_plugin_makes_the_core_and_connects_two_of_its_ports_for_each_node() {
    for (nodes, ports) in [(1, &["00", "08"][..]), (2, &["00", "04", "08", "12"])] {
        let folder = Folder::new(&format!("{CACHE}{}", ["", TWO_NODES][nodes - 1]));
        fs::write(folder.path().join("rtl/dpu_node.sv"), ports_alone(folder.node.design()))
            .unwrap();
        fs::write(folder.path().join("stand_ins.sv"), stand_ins(ports)).unwrap();
        let list = folder.text("files.f");
        folder.add_box(
            list.lines().skip(folder.node.design().files().len() - 1).chain(["stand_ins.sv"]),
        );

        for board in BOARDS.iter().filter(|it| it.ports >= nodes) {
            let settings =
                format!("board {} num_cmac_port {nodes} num_phys_func {nodes}", board.name);
            let (said, floorplan) =
                (folder.tcl(BUILD, &settings), format!("floorplan/{}.xdc", board.name));
            let Some(gib) = board.hbm_stack_gib else {
                assert!(said.unwrap_err().contains("needs the HBM of au50, au55c, au280"));
                assert!(
                    board.refusal(folder.node.plugin()).is_some()
                        && !folder.path().join(floorplan).exists()
                );
                continue;
            };
            let said = said.unwrap();
            let core = after(&said, "set_property")[0];
            assert!(
                said.contains("-module_name dpu_hbm") && core.contains(&format!("DENSITY {gib}GB")),
                "{said}"
            );
            let enabled = (0..16)
                .map(|it| format!("{it:02}"))
                .filter(|it| core.contains(&format!("SAXI_{it} true")));
            assert_eq!(Vec::from_iter(enabled), ports);
            folder.lint(&verilator(), board.name, [nodes, nodes, 1]);
        }
        let placed = Board::named("u280").unwrap().place(folder.node.plugin());
        assert_eq!(placed[&0].iter().filter(|it| it.contains("halves")).count(), nodes);
        assert!(folder.tcl(TIMING, "argv au280").unwrap().contains("m_axi_hbm* hbm_*"));
    }
}
