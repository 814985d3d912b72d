//! The constraints for cores that have clocks of their own.

use dpu_cores::{HALF_CLOCK_MODULE, MMCM_MODULE_PREFIX};
use hdl_gen::Design;

const HALF_CLOCKS: &str = "[get_pins -hierarchical -filter {NAME =~ */half_clk_reg/Q}]";
const MMCM_CLOCKS: &str = "[get_pins -hierarchical -filter {NAME =~ */u_core_mmcm/CLKOUT0}]";
const NODE_CLOCK: &str = "[get_clocks -of_objects [get_ports axis_aclk]]";

/// What `dpu_plugin.xdc` needs for the cores in `plugin`: nothing, if they all have the node's clock.
pub(super) fn constraints(plugin: &Design) -> String {
    let modules = || plugin.files().iter().flat_map(|file| file.modules());
    let mut text = String::new();
    if modules().any(|name| name == HALF_CLOCK_MODULE) {
        text += &format!(
            "\n# A flip-flop makes the clock of each core at 125 MHz.\n\
             create_generated_clock -divide_by 2 -source [get_ports axis_aclk] \\\n    {HALF_CLOCKS}\n{}",
            crossings(HALF_CLOCKS)
        );
    }
    if modules().any(|name| name.starts_with(MMCM_MODULE_PREFIX)) {
        text +=
            "\n# An MMCM makes the clock of each core at another rate, and Vivado derives that.\n";
        text += &crossings(MMCM_CLOCKS);
    }
    text
}

/// Only synchronisers and the words of queues lie between the node's clock and those at `pins`.
fn crossings(pins: &str) -> String {
    let cores = format!("[get_clocks -of_objects {pins}]");
    let limit = |from: &str, to: &str| {
        format!("set_max_delay -datapath_only 4.000 \\\n    -from {from} \\\n    -to {to}\n")
    };
    limit(NODE_CLOCK, &cores) + &limit(&cores, NODE_CLOCK)
}
