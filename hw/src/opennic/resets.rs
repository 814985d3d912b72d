//! Turns the shell's resets, of which most last one cycle, into ones that the plugin can use.

use dpu_abi::opennic::PORTS;
use hdl_gen::prelude::*;
use hdl_gen::{Border, Region};

/// In cycles of `axil_aclk`, as is the next.
const SHORT_RESET_CYCLES: usize = 32;
/// Longer than the 100 cycles for which the shell resets its own blocks.
const SHELL_RESET_CYCLES: usize = 128;

/// Each is active high, and in the 250 MHz domain unless it says otherwise.
#[derive(Interface)]
pub struct Resets {
    /// For the register bus, which must never lose an access.
    pub power_up: Bool,
    /// The same, in the domain of `axil_aclk`.
    pub axil_power_up: Bool,
    /// The shell is reset too, so a frame that has begun will not end.
    pub shell: Bool,
    /// A port's node is reset, perhaps alone.
    pub ports: [Bool; PORTS],
    /// `mod_rst_done`, in the domain of `axil_aclk`.
    pub done: UInt,
}

/// Every reset also holds from the FPGA's configuration on, should the clock miss the shell's.
#[module]
pub fn resets(box_rstn: Bool, mod_rstn: UInt, axil: &ClockDomain) -> Resets {
    // Software can only make a pulse; at power-up and in a PCIe reset the line stays low.
    let was_low = axil.run(|| reg_at_power_on(false));
    was_low.set(!box_rstn);
    let bus_runs = axil.run(|| quiet_for(SHORT_RESET_CYCLES, !box_rstn & was_low));
    let shell_runs = axil.run(|| quiet_for(SHELL_RESET_CYCLES, !box_rstn));
    let ports_run: [Bool; PORTS] = std::array::from_fn(|port| {
        axil.run(|| quiet_for(SHORT_RESET_CYCLES, !mod_rstn.bit(port) | !box_rstn | !shell_runs))
    });

    let power_up = !carry(bus_runs);
    let shell = !carry(shell_runs);
    let ports_running = ports_run.map(carry);
    let echoes = axil.run(|| ports_running.map(synchronize));
    // One low bit would block the shell's later resets, so the unused ones are high.
    let done = concat([ports_run.pack() & echoes.pack(), !uint(mod_rstn.width() - PORTS, 0)]);
    Resets { power_up, axil_power_up: !bus_runs, shell, ports: ports_running.map(|it| !it), done }
}

/// Falls on the edge that samples `cause`, and rises `cycles`, a power of two, after its end.
#[named]
fn quiet_for(cycles: usize, cause: Bool) -> Bool {
    let age = reg_at_power_on(uint(index_width(cycles) + 1, 0));
    age.set(cause.select(0, age.increment_if(!age.top_bit())));
    age.top_bit()
}

/// Brings `runs` to the fast clock. It ends in a plain register, which unlike a synchroniser's may
/// be copied for its many loads.
#[named]
fn carry(runs: Bool) -> Bool {
    let running = reg_at_power_on(false);
    running.set(synchronize(runs));
    running
}

/// `reset`, as it arrives in the region `to`. It holds there from power-on too.
pub fn remote_reset(to: Region, reset: Bool) -> Bool {
    let is_running = Border { from: Region::MAIN, to }.word(!reset);
    to.run(|| reset_unless(is_running))
}

/// A module, so that it can be placed.
#[module]
fn reset_unless(is_running: Bool) -> Bool {
    !is_running
}
