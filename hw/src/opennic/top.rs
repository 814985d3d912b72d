//! The plugin's top module, `dpu_plugin`, whose ports are those of a box with two lanes.
//!
//! ```text
//! adap_rx  ─► lane_in ─►┌──────────────┐─► lane_count ─► lane_out ─► adap_tx     for each port
//! qdma_h2c ─► lane_in ─►│ node or none │─► lane_count ─► lane_out ─► qdma_c2h
//!                       └──────────────┘
//! s_axil ⇄ bus_crossing ⇄ bus_dispatch ⇄ nodes, plugin_registers
//! box_rstn, mod_rstn ─► resets
//! ```
//!
//! A port's reset reaches its node and `lane_count`; the shell's also the other lane blocks; and
//! only power-up the bus.

use std::array;

use dpu_abi::memory;
use dpu_abi::opennic::{MAX_TO_HOST_BYTES, PORTS};
use hdl_gen::Embedded;
use hdl_gen::axi_lite::{Master, MasterSig, Slave};
use hdl_gen::axi_stream::{Transfer, TransferSig};
use hdl_gen::packet::BEAT_BYTES;
use hdl_gen::prelude::*;

use super::Options;
use super::bus::{Target, bus_crossing, bus_dispatch};
use super::lanes::{Labelled, lane_count, lane_in, lane_out};
use super::registers::{Events, Side, plugin_registers};
use super::resets::resets;

/// In `tuser_src` and `tuser_dst`, the bit of the host's function 0 and that of port 0.
const HOST_BIT: usize = 0;
const WIRE_BIT: usize = 6;

/// One of the box's streams, without `tready`. Each field has all lanes, the first lowest.
#[derive(Bundle, Clone, Copy)]
struct BoxStream {
    tvalid: U<PORTS>,
    tdata: [u8; PORTS * BEAT_BYTES],
    tkeep: U<{ PORTS * BEAT_BYTES }>,
    tlast: U<PORTS>,
    tuser_size: U<{ PORTS * 16 }>,
    tuser_src: U<{ PORTS * 16 }>,
    tuser_dst: U<{ PORTS * 16 }>,
}

/// What leaves a port.
#[derive(Interface)]
struct Port {
    to_wire: Stream<Labelled>,
    to_host: Stream<Labelled>,
    events: Events,
}

/// Wraps `node`, which has the ports of `dpu_node`.
pub fn plugin(node: &Design, options: &Options) -> Result<Design, hdl_gen::Error> {
    Design::with_prefix("dpu_", "plugin", || describe(node, options))
}

#[named]
fn describe(node: &Design, options: &Options) {
    let (fast, axil) = (ClockDomain::current(), ClockDomain::new("axil"));
    fast.name_clock("axis_aclk");
    axil.name_clock("axil_aclk");
    let (box_rstn, mod_rstn, axi) = axil
        .run(|| (input::<bool>("box_rstn"), input::<u16>("mod_rstn"), input::<Master>("s_axil")));
    let resets = resets(box_rstn, mod_rstn, &axil);
    output("mod_rst_done", resets.done);
    fast.drive_reset(resets.power_up);
    axil.drive_reset(resets.axil_power_up);
    let shell = fast.with_reset("shell", resets.shell);

    let answers = Flow::feedback::<u32>();
    let (slave, accesses) = bus_crossing(axi, answers, &axil);
    output("s_axil", slave);

    let arriving = box_input("s_axis_adap_rx_250mhz").into_iter().zip(box_input("s_axis_qdma_h2c"));
    let (mut to_wire, mut to_host, mut events) = (Vec::new(), Vec::new(), Vec::new());
    let (mut masters, mut targets) = (Vec::new(), Vec::new());
    for (index, (from_wire, from_host)) in arriving.enumerate() {
        let is_resetting = resets.ports[index];
        let domain = fast.with_reset(&format!("port{index}"), is_resetting);
        let inside = |[rx, h2c]: [Stream<TransferSig>; 2]| {
            if index >= options.nodes() {
                return [h2c, rx];
            }
            let has_memory = crate::memory::has_port(node);
            let node = Embedded::new("node", node);
            if has_memory {
                export_memory(&node, index);
            }
            masters.push(node.port::<Master>("s_axil"));
            targets.push(Target { slave: node.port::<Slave>("s_axil"), is_resetting });
            [
                exchange(&node, "s_axis_rx", rx, "m_axis_tx"),
                exchange(&node, "s_axis_host", h2c, "m_axis_host"),
            ]
        };
        let port = shell.run(|| port(from_wire, from_host, is_resetting, options, domain, inside));
        to_wire.push(port.to_wire);
        to_host.push(port.to_host);
        events.push(port.events);
    }
    box_output("m_axis_adap_tx_250mhz", to_wire, HOST_BIT, WIRE_BIT);
    box_output("m_axis_qdma_c2h", to_host, WIRE_BIT, HOST_BIT);

    let own: MasterSig = back_edge::<Master>();
    masters.push(own);
    let slave = plugin_registers(own, events, options);
    targets.push(Target { slave, is_resetting: false.constant() });
    let (requests, answered) = bus_dispatch(accesses, targets);
    masters.into_iter().zip(requests).for_each(|(master, request)| master.set(request));
    answers.set(answered);
}

/// Puts the lanes of one port around what `inside` describes in `domain`. That takes and gives the
/// wire's stream and then the host's.
#[named]
fn port(
    from_wire: Stream<TransferSig>,
    from_host: Stream<TransferSig>,
    is_resetting: Bool,
    options: &Options,
    domain: ClockDomain,
    inside: impl FnOnce([Stream<TransferSig>; 2]) -> [Stream<TransferSig>; 2],
) -> Port {
    let frames_in = [&from_wire, &from_host].map(|it| it.fire() & it.payload.tlast);
    let (rx, rx_drop) = lane_in(from_wire, is_resetting);
    let (h2c, h2c_drop) = lane_in(from_host, is_resetting);
    let counted = domain.run(|| inside([rx, h2c]).map(lane_count));
    let [tx, c2h] = counted;
    let (to_wire, wire_drop) = lane_out(tx, is_resetting, options.max_to_wire_beats());
    let (to_host, host_drop) = lane_out(c2h, is_resetting, MAX_TO_HOST_BYTES / BEAT_BYTES);

    let side = |frame_in, reset_drop, out: &Stream<Labelled>, too_long| Side {
        frame_in,
        reset_drop,
        frame_out: out.fire() & out.payload.transfer.tlast,
        too_long,
        is_stalled: out.valid & !out.ready,
    };
    let wire = side(frames_in[0], rx_drop, &to_wire, wire_drop);
    let host = side(frames_in[1], h2c_drop, &to_host, host_drop);
    Port { to_wire, to_host, events: Events { is_resetting, wire, host } }
}

/// Makes the memory port of the node on port `index` one of the plugin's own.
fn export_memory(node: &Embedded, index: usize) {
    let name = format!("{}{}", memory::PORT_NAME, ["", "1"][index]);
    node.port::<memory::Slave>(memory::PORT_NAME).set(input::<memory::Slave>(&name));
    output(&name, node.port::<memory::Master>(memory::PORT_NAME));
}

/// Feeds `frames` to the AXI-Stream `inward` of `node`, and gives its AXI-Stream `outward`.
fn exchange(
    node: &Embedded,
    inward: &str,
    frames: Stream<TransferSig>,
    outward: &str,
) -> Stream<TransferSig> {
    let line = |stream: &str, name: &str| node.port::<bool>(&format!("{stream}_{name}"));
    line(inward, "tvalid").set(frames.valid);
    node.port::<Transfer>(inward).set(frames.payload);
    frames.ready.set(line(inward, "tready"));
    let (valid, ready) = (line(outward, "tvalid"), line(outward, "tready"));
    Stream { valid, payload: node.port::<Transfer>(outward), ready }
}

/// Declares the box's input `name`, and gives its lanes. Its `tuser` fields are not used.
fn box_input(name: &str) -> [Stream<TransferSig>; PORTS] {
    let all = input::<BoxStream>(name);
    let lanes: [_; PORTS] = array::from_fn(|lane| {
        let [tdata, tkeep] = [all.tdata, all.tkeep].map(|it| it.chunks(it.width() / PORTS)[lane]);
        Stream::new(all.tvalid.bit(lane), TransferSig { tdata, tkeep, tlast: all.tlast.bit(lane) })
    });
    output(&format!("{name}_tready"), lanes.each_ref().map(|lane| lane.ready).pack());
    lanes
}

/// Makes `lanes` the box's output `name`. Lane 0 goes from the bit `source` to `destination`.
fn box_output(name: &str, lanes: Vec<Stream<Labelled>>, source: usize, destination: usize) {
    let field = |of: fn(&Stream<Labelled>) -> UInt| concat(lanes.iter().map(of));
    let one_hot = |first: usize| concat((0..PORTS).map(|lane| uint(16, 1 << (first + lane))));
    let all = BoxStreamSig {
        tvalid: field(|it| it.valid.pack()),
        tdata: field(|it| it.payload.transfer.tdata),
        tkeep: field(|it| it.payload.transfer.tkeep),
        tlast: field(|it| it.payload.transfer.tlast.pack()),
        tuser_size: field(|it| it.payload.size),
        tuser_src: one_hot(source),
        tuser_dst: one_hot(destination),
    };
    output(name, all);
    let ready = input::<U<PORTS>>(&format!("{name}_tready"));
    lanes.iter().enumerate().for_each(|(lane, stream)| stream.ready.set(ready.bit(lane)));
}
