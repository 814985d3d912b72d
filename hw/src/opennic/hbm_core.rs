//! AMD's HBM core, as the shell's box instantiates it and as Vivado is told to make it.

use dpu_abi::memory::{HBM_BYTES, HBM_PORT_NAME, HbmMaster, HbmSlave};
use hdl_gen::{Bundle, Design};

use super::BOARDS;

/// The AXI ports of one stack. Each is nearest to one sixteenth of the addresses.
const STACK_PORTS: usize = 16;

/// Ours are spread evenly, as their addresses are.
fn used_ports(nodes: usize) -> impl Iterator<Item = usize> {
    (0..STACK_PORTS).step_by(STACK_PORTS / (2 * nodes))
}

/// The Verilog that goes before the plugin's instance.
pub fn instance(plugin: &Design, nodes: usize) -> String {
    let ours = plugin.ports().iter().filter(|it| it.name.contains("hbm"));
    let wires = ours.map(|port| format!("wire [{}:0] {};\n", port.width - 1, port.name));
    let mut connections = String::new();
    for (index, port) in used_ports(nodes).enumerate() {
        let fields = HbmMaster::fields().into_iter().chain(HbmSlave::fields());
        let wired = fields.map(|(field, _)| match format!("{HBM_PORT_NAME}{index}_{field}") {
            name if field.ends_with("addr") => {
                (field.to_uppercase(), format!("DPU_HBM_BITS'({name})"))
            }
            name => (field.to_uppercase(), name),
        });
        let fixed = [
            ("ACLK", "axis_aclk"),
            ("ARESET_N", "hbm_resetn"),
            ("ARID", "6'd0"),
            ("ARSIZE", "3'd5"),
            ("ARBURST", "2'd1"),
            ("AWID", "6'd0"),
            ("AWSIZE", "3'd5"),
            ("AWBURST", "2'd1"),
            ("WDATA_PARITY", "32'd0"),
        ];
        for (pin, value) in fixed.map(|it| (it.0.into(), it.1.into())).into_iter().chain(wired) {
            connections += &format!("  .AXI_{port:02}_{pin}({value}),\n");
        }
    }
    include_str!("templates/hbm_inst.vh")
        .replace("@WIRES@\n", &String::from_iter(wires))
        .replace("@CONNECTIONS@\n", &connections)
}

/// The Tcl that makes the core.
pub fn script(nodes: usize) -> String {
    let stacks =
        BOARDS.iter().filter_map(|it| Some(format!("{} {}GB", it.name, it.hbm_stack_gib?)));
    let used = used_ports(nodes).map(|port| format!("{port:02}"));
    include_str!("templates/hbm.tcl")
        .replace("@GIB@", &(HBM_BYTES >> 30).to_string())
        .replace("@STACKS@", &Vec::from_iter(stacks).join(" "))
        .replace("@PORTS@", &Vec::from_iter(used).join(" "))
}
