//! The plugin's top module, `dpu_plugin`, whose ports are those of a box with two lanes.
//!
//! ```text
//! adap_rx  ═► lane_in ─►┌──────────────┐─► lane_count ─► lane_out ═► adap_tx     for each port
//! qdma_h2c ═► lane_in ─►│ node or none │─► lane_count ─► lane_out ═► qdma_c2h
//!                       └──────────────┘
//! a node's memory port ⇄ hbm ⇄ m_axi_hbm
//! s_axil ⇄ bus_crossing ⇄ bus_dispatch ⇄ nodes, plugin_registers
//! box_rstn, mod_rstn ─► resets
//! ```
//!
//! Each `═►` is a link from one die to the next. A port's reset reaches its node and `lane_count`; the
//! shell's also the other lane blocks and the links; and only power-up the bus.

use std::array;

use dpu_abi::memory;
use dpu_abi::opennic::{MAX_TO_HOST_BYTES, PORTS};
use hdl_gen::axi_lite::{Master, Slave};
use hdl_gen::axi_stream::{Transfer, TransferSig};
use hdl_gen::packet::BEAT_BYTES;
use hdl_gen::prelude::*;
use hdl_gen::{Border, Embedded, Region};

use super::Options;
use super::bus::{AccessSig, bus_crossing, bus_dispatch, bus_master};
use super::floorplan::{ADAPTER, QDMA, SECOND};
use super::hbm::Hbm;
use super::lanes::{Labelled, lane_count, lane_in, lane_out};
use super::registers::{Events, Side, plugin_registers};
use super::resets::{Resets, remote_reset, resets};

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

/// Where a port's blocks are, with its resets as they arrive there.
#[derive(Clone, Copy)]
struct Site {
    region: Region,
    /// The border from the plugin's own region, if that is another.
    border: Option<Border>,
    bus: ClockDomain,
    shell: ClockDomain,
    port: ClockDomain,
    is_resetting: Bool,
}

/// Something for the wire, and the same for the host.
type Both<T> = [T; 2];

/// Wraps `node`, which has the ports of `dpu_node`, and wants `memory_bytes` behind its memory port.
pub fn plugin(
    node: &Design,
    options: &Options,
    memory_bytes: u64,
) -> Result<Design, hdl_gen::Error> {
    Design::with_prefix("dpu_", "plugin", || describe(node, options, memory_bytes))
}

#[named]
fn describe(node: &Design, options: &Options, memory_bytes: u64) {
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
    let shell_ends = [ADAPTER, QDMA]
        .map(|end| end.with_domain(fast.with_reset(end.name(), remote_reset(end, resets.shell))));
    let hbm = (memory_bytes > 0 && options.hbm_holds(memory_bytes))
        .then(|| Hbm::new(options.nodes(), resets.power_up));

    let answered = Flow::feedback::<u32>();
    let (slave, accesses) = bus_crossing(axi, answered, &axil);
    output("s_axil", slave);
    let answers = Vec::from_iter((0..=options.nodes()).map(|_| Flow::feedback::<u32>()));
    let (accesses, answer) = bus_dispatch(accesses, answers.clone());
    answered.set(answer);
    let mut targets = accesses.into_iter().zip(answers);
    let mut next_target = || targets.next().expect("each node is a target, and the plugin too");

    let arriving = box_input("s_axis_adap_rx_250mhz").into_iter().zip(box_input("s_axis_qdma_h2c"));
    let (mut to_wire, mut to_host, mut events) = (Vec::new(), Vec::new(), Vec::new());
    for (index, (from_wire, from_host)) in arriving.enumerate() {
        let has_node = index < options.nodes();
        let site = Site::new(index, has_node, &resets, shell);
        let inside = |[rx, h2c]: Both<_>| match has_node {
            true => embed(node, index, site, hbm, [rx, h2c], next_target()),
            false => [h2c, rx],
        };
        let ([tx, c2h], happened) = port(site, shell_ends, [from_wire, from_host], options, inside);
        to_wire.push(tx);
        to_host.push(c2h);
        events.push(site.border.map_or(happened, |border| border.back().word(happened)));
    }
    box_output("m_axis_adap_tx_250mhz", to_wire, HOST_BIT, WIRE_BIT);
    box_output("m_axis_qdma_c2h", to_host, WIRE_BIT, HOST_BIT);

    let ((accesses, answer), own) = (next_target(), back_edge::<Slave>());
    let (master, own_answer) = bus_master(accesses, own, false.constant());
    // The counters are too many for the gate that makes the bus's reset.
    let late_reset = reg(true);
    late_reset.set(false);
    let counters = fast.with_reset("counters", late_reset);
    own.set(counters.run(|| plugin_registers(master, events, options)));
    answer.set(own_answer);
}

impl Site {
    /// A second node has a die of its own. All else is with the first.
    fn new(index: usize, has_node: bool, resets: &Resets, shell: ClockDomain) -> Self {
        let (fast, name) = (ClockDomain::current(), format!("port{index}"));
        if index == 0 || !has_node {
            let is_resetting = resets.ports[index];
            let port = fast.with_reset(&name, is_resetting);
            return Self {
                region: Region::MAIN,
                border: None,
                bus: fast,
                shell,
                port,
                is_resetting,
            };
        }
        let is_resetting = remote_reset(SECOND, resets.ports[index]);
        let bus = fast.with_reset("second_bus", remote_reset(SECOND, resets.power_up));
        Self {
            region: SECOND,
            border: Some(Border {
                from: Region::MAIN.with_domain(fast),
                to: SECOND.with_domain(bus),
            }),
            bus,
            shell: fast.with_reset("second_shell", remote_reset(SECOND, resets.shell)),
            port: fast.with_reset(&name, is_resetting),
            is_resetting,
        }
    }
}

/// Puts the links and lanes of one port around what `inside` describes.
#[named]
fn port(
    site: Site,
    shell_ends: Both<Region>,
    [from_wire, from_host]: Both<Stream<TransferSig>>,
    options: &Options,
    inside: impl FnOnce(Both<Stream<TransferSig>>) -> Both<Stream<TransferSig>>,
) -> (Both<Stream<Labelled>>, Events) {
    let (lanes, is_resetting) = (site.region.with_domain(site.shell), site.is_resetting);
    let [wire_border, host_border] = shell_ends.map(|from| Border { from, to: lanes });
    let (rx, from_wire) = lanes.run(|| lane_in(wire_border.stream(from_wire), is_resetting));
    let (h2c, from_host) = lanes.run(|| lane_in(host_border.stream(from_host), is_resetting));
    let counted = site.region.with_domain(site.port).run(|| inside([rx, h2c]).map(lane_count));
    let [tx, c2h] = counted;
    let (tx, to_wire) = lanes.run(|| lane_out(tx, is_resetting, options.max_to_wire_beats()));
    let (c2h, to_host) = lanes.run(|| lane_out(c2h, is_resetting, MAX_TO_HOST_BYTES / BEAT_BYTES));
    let tx = wire_border.back().stream(tx);
    let c2h = host_border.back().stream(c2h);
    let (wire, host) =
        (Side { from: from_wire, to: to_wire }, Side { from: from_host, to: to_host });
    ([tx, c2h], Events { is_resetting, wire, host })
}

/// Instantiates the node of port `index`, which serves `accesses` and sets their `answer`.
#[named]
fn embed(
    design: &Design,
    index: usize,
    site: Site,
    hbm: Option<Hbm>,
    [rx, h2c]: Both<Stream<TransferSig>>,
    (accesses, answer): (Stream<AccessSig>, Flow<UInt>),
) -> Both<Stream<TransferSig>> {
    let node = Embedded::new("node", design);
    if crate::memory::has_port(design) {
        let master = node.port::<memory::Master>(memory::PORT_NAME);
        node.port::<memory::Slave>(memory::PORT_NAME).set(match hbm {
            Some(hbm) => {
                hbm.connect(index, site.region.with_domain(site.bus), master, site.is_resetting)
            }
            None => export_memory(index, master),
        });
    }
    let serve = |accesses| {
        let slave = node.port::<Slave>("s_axil");
        let (master, answer) = site.bus.run(|| bus_master(accesses, slave, site.is_resetting));
        node.port::<Master>("s_axil").set(master);
        answer
    };
    answer.set(match site.border {
        Some(border) => border.back().word(serve(border.stream(accesses))),
        None => serve(accesses),
    });
    [
        exchange(&node, "s_axis_rx", rx, "m_axis_tx"),
        exchange(&node, "s_axis_host", h2c, "m_axis_host"),
    ]
}

/// Makes the memory port of the node on port `index` one of the plugin's own, as the HBM is too small.
fn export_memory(index: usize, master: memory::MasterSig) -> memory::SlaveSig {
    let name = format!("{}{}", memory::PORT_NAME, ["", "1"][index]);
    output(&name, master);
    input::<memory::Slave>(&name)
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
