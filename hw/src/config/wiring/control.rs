//! The ports that start a core, and that tell it of connections.

use dpu_toml::Fault;
use hdl_gen::black_box::Pin;

use super::Wiring;

pub const PORTS: &[&str] = &[
    "ap_start",
    "ap_ready",
    "ap_done",
    "ap_continue",
    "connection",
    "ended_tdata",
    "ended_tvalid",
    "ended_tready",
];

/// A connection's number. In a narrower port, two connections could look like one.
const CONNECTION_BITS: usize = 16;

impl Wiring<'_> {
    /// Wires the block-level handshake of HLS tools.
    pub fn ap_ctrl(&mut self) {
        self.require("ap_start", Pin::Input(1));
        self.allow("ap_ready", Pin::Output(1));
        self.allow("ap_done", Pin::Output(1));
        self.allow("ap_continue", Pin::Input(1));
    }

    /// Whether the core looks like the work of Vitis or Vivado HLS.
    pub fn is_from_hls(&self) -> bool {
        self.module.has_port("ap_clk")
    }

    /// Those tools add this output when they put `ap_start` into a register.
    pub fn has_interrupt(&self) -> bool {
        self.module.has_port("interrupt")
    }

    /// Wires the stream of connections that have ended, if the core has one.
    pub fn ended(&mut self) -> Result<(), Fault> {
        if self.names.is_given("ended") || self.has("ended_tvalid") {
            self.require("ended_tvalid", Pin::Input(1));
            self.require(
                "ended_tdata",
                Pin::Input(self.connection_bits(&self.name("ended_tdata"))?),
            );
            self.allow("ended_tready", Pin::Output(1));
        }
        Ok(())
    }

    /// The width of the input `name`, which gets a connection's number.
    pub fn connection_bits(&self, name: &str) -> Result<usize, Fault> {
        match self.width(name).unwrap_or(CONNECTION_BITS) {
            bits @ ..CONNECTION_BITS => {
                let rule = format!("a connection's number has {CONNECTION_BITS}");
                Err(Fault::new(
                    &self.keys.top,
                    format!("the port `{name}` has {bits} bits, and {rule}"),
                ))
            }
            bits => Ok(bits),
        }
    }
}
