//! A core's two AXI-Streams.

use dpu_cores::MAX_WORD_BYTES;
use dpu_toml::Fault;
use dpu_toml::values::Scalar;
use hdl_gen::black_box::{Direction, Pin};

use super::Wiring;
use crate::config::core::Bits;

pub const PORTS: &[&str] = &[
    "s_axis_tdata",
    "s_axis_tkeep",
    "s_axis_tstrb",
    "s_axis_tlast",
    "s_axis_tuser",
    "s_axis_tvalid",
    "s_axis_tready",
    "m_axis_tdata",
    "m_axis_tkeep",
    "m_axis_tlast",
    "m_axis_tuser",
    "m_axis_tvalid",
    "m_axis_tready",
];

impl Wiring<'_> {
    /// Gives the bytes in a word of the input and of the output. `s_axis_tuser` is an argument.
    pub fn streams(&mut self) -> Result<[usize; 2], Fault> {
        let input = self.word_bytes("s_axis_tdata", &self.keys.input_width)?;
        self.require("s_axis_tdata", Pin::Input(8 * input));
        self.allow("s_axis_tkeep", Pin::Input(input));
        self.allow("s_axis_tstrb", Pin::Input(input));
        self.allow("s_axis_tlast", Pin::Input(1));
        self.require("s_axis_tvalid", Pin::Input(1));
        self.require("s_axis_tready", Pin::Output(1));

        let output = self.word_bytes("m_axis_tdata", &self.keys.output_width)?;
        self.require("m_axis_tdata", Pin::Output(8 * output));
        // Unlike an input, an output that goes by another name would not be missed.
        match output > 1 && self.has_spare_keep(output) {
            true => self.require("m_axis_tkeep", Pin::Output(output)),
            false => self.allow("m_axis_tkeep", Pin::Output(output)),
        }
        self.allow("m_axis_tlast", Pin::Output(1));
        if let Some(bits) = self.keys.error_bits.map(|it| it.0).filter(|&bits| bits > 0) {
            self.require("m_axis_tuser", Pin::Output(bits));
        }
        self.require("m_axis_tvalid", Pin::Output(1));
        self.require("m_axis_tready", Pin::Input(1));
        Ok([input, output])
    }

    /// Whether an output of this `width` sounds like a `tkeep`.
    fn has_spare_keep(&self, width: usize) -> bool {
        let mut outputs = self.module.ports().filter(|it| it.direction == Direction::Output);
        outputs.any(|it| it.width == width && it.name.to_ascii_lowercase().contains("keep"))
    }

    fn word_bytes(&self, usual: &str, own: &Bits) -> Result<usize, Fault> {
        let bytes = |bits: usize| Some(bits / 8).filter(|it| 8 * it == bits);
        let bytes = |bits| bytes(bits).filter(|it| (1..=MAX_WORD_BYTES).contains(it));
        let rule = format!("a multiple of 8 from 8 to {}", 8 * MAX_WORD_BYTES);
        if let Some(given) = own.as_ref().or(self.keys.data_width.as_ref()) {
            let bits = if let Scalar::Integer(bits) = *given.get_ref() { bits } else { 0 };
            return bits.try_into().ok().and_then(bytes).ok_or_else(|| Fault::must_be(given, rule));
        }
        let name = self.name(usual);
        let Some(bits) = self.width(&name) else { return Ok(1) };
        let message = format!("the port `{name}` has {bits} bits, and a stream's data has {rule}");
        bytes(bits).ok_or_else(|| Fault::new(&self.keys.top, message))
    }
}
