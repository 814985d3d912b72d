//! The plugin's own registers.

use dpu_abi::opennic::*;
use hdl_gen::axi_lite::{MasterSig, SlaveSig, axi_lite_slave};
use hdl_gen::prelude::*;
use hdl_gen::regmap::{RegMap, Ro};

use super::Options;
use super::lanes::{Arrivals, Departures};

/// The cycles that a [`RegMap`] takes over a read.
const READ_LATENCY: usize = 2;

/// What happens at one port in a cycle.
#[derive(Clone, Copy, Signal)]
pub struct Events {
    pub is_resetting: Bool,
    pub wire: Side,
    pub host: Side,
}

/// What happens between a port and the wire, or the host.
#[derive(Clone, Copy, Signal)]
pub struct Side {
    pub from: Arrivals,
    pub to: Departures,
}

#[module]
pub fn plugin_registers(axi: MasterSig, ports: Vec<Events>, options: &Options) -> SlaveSig {
    let read_data = back_edge::<u32>();
    let (slave, csr) = axi_lite_slave(axi, read_data, READ_LATENCY);
    let map = RegMap::new(csr);
    for (port, Events { is_resetting, wire, host }) in ports.into_iter().enumerate() {
        map.ro(of(port, PLUGIN), Plugin { mtu: options.mtu, has_node: port < options.nodes() });
        map.ro(of(port, RESETS), count_resets(is_resetting));
        let (to_wire_stalled, to_host_stalled) =
            (wire.to.is_stalled.delayed(), host.to.is_stalled.delayed());
        map.ro(of(port, LANES), LanesSig { to_wire_stalled, to_host_stalled });
        for (register, event) in [
            (FROM_WIRE, wire.from.ends),
            (TO_WIRE, wire.to.ends),
            (FROM_HOST, host.from.ends),
            (TO_HOST, host.to.ends),
            (TO_WIRE_TOO_LONG, wire.to.too_long),
            (TO_HOST_TOO_LONG, host.to.too_long),
        ] {
            map.count(of(port, register), event);
        }
        let drops = wire.from.is_dropped.pack().widen(2).increment_if(host.from.is_dropped);
        map.count_by(of(port, RESET_DROPS), drops);
    }
    read_data.set(map.finish());
    slave
}

fn of<T: Bundle>(port: usize, register: Ro<T>) -> Ro<T> {
    Ro::at(register.offset + PORT_STRIDE * port as u32)
}

/// The reset at power-up does not count.
#[named]
fn count_resets(is_resetting: Bool) -> UInt {
    let (was_resetting, resets) = (reg(true), reg(0_u32));
    was_resetting.set(is_resetting);
    resets.set_when(is_resetting & !was_resetting, resets + 1);
    resets
}
