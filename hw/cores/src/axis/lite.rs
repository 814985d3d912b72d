//! The master of a core's AXI-Lite port.

use dpu_abi::cores::AccessSig;
use hdl_gen::prelude::*;

use super::journal::Reply;
use super::{MAX_ADDRESS_BITS, Pins};

/// How long the core has for one access.
const PATIENCE_CYCLES: usize = 4096;

/// The accesses of both, each of which stays until it has been made. The choice changes only while the
/// chosen one has none.
#[named]
pub(super) fn share(
    journal: Stream<AccessSig>,
    launch: Option<Stream<AccessSig>>,
) -> Stream<AccessSig> {
    let Some(launch) = launch else { return journal };
    let is_launching = reg(false);
    let offer = |it: &Stream<AccessSig>| (it.valid, it.payload);
    let (valid, access) = is_launching.select(offer(&launch), offer(&journal));
    is_launching.set_when(!valid, launch.valid);
    let chosen = Stream::new(valid, access);
    launch.ready.set(chosen.ready & is_launching);
    journal.ready.set(chosen.ready & !is_launching);
    chosen
}

/// Makes each of `accesses`, and takes it once the reply holds. One that times out is abandoned.
#[named]
pub(super) fn lite_master(pins: &Pins, accesses: Stream<AccessSig>) -> Reply {
    let (is_open, is_over) = (reg(false), reg(false));
    let (starts, access) = (accesses.valid & !is_open & !is_over, accesses.payload);
    let (address, data, is_write) = (access.address, access.data, access.is_write).sample(starts);
    let (address, bits) = (address.widen(MAX_ADDRESS_BITS), pins.0.address_bits);
    pins.set("s_axil_awaddr", address.bits(..usize::from(bits.write)));
    pins.set("s_axil_araddr", address.bits(..usize::from(bits.read)));
    pins.set("s_axil_wdata", data);
    pins.set("s_axil_wstrb", uint(4, 0xf));

    // Drives our half of a channel's handshake, and gives whether that completes.
    let shakes = |ours: &str, theirs: &str, level: Bool| {
        pins.set(ours, level);
        level & pins.is_high(theirs)
    };
    let waited = reg(uint(index_width(PATIENCE_CYCLES) + 1, 0));
    waited.set(is_open.select(waited + 1, 0));
    let gives_up = is_open & waited.top_bit();
    for (channel, is_used) in
        [("aw", access.is_write), ("w", access.is_write), ("ar", !access.is_write)]
    {
        let (valid, name) = (reg(false), |signal: &str| format!("s_axil_{channel}{signal}"));
        valid.set_when(shakes(&name("valid"), &name("ready"), valid) | gives_up, false);
        valid.set_when(starts, is_used);
    }
    let is_written = shakes("s_axil_bready", "s_axil_bvalid", is_open & is_write);
    let is_read = shakes("s_axil_rready", "s_axil_rvalid", is_open & !is_write);

    let ends = is_open & (is_written | is_read | gives_up);
    is_open.set_when(starts | ends, starts);
    is_over.set(ends);
    accesses.ready.set(is_over);
    let is_error = |port: &str| pins.get(port).map_or(false.constant(), UInt::top_bit);
    let is_refused = is_write.select(is_error("s_axil_bresp"), is_error("s_axil_rresp"));
    let data = pins.get("s_axil_rdata").expect("the configuration requires the port");
    Reply { failed: gives_up | is_refused, data }.sample(ends)
}
