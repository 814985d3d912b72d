//! The delay of each primitive, in logic levels.
//!
//! A LUT is one level, and so is ending anywhere but at a flip-flop's D pin, as in AMD's
//! `report_failfast`. The other weights are estimates that were not calibrated against Vivado.

use crate::netlist::{Cell, Pin};

const LUT: f64 = 1.0;
const WIDE_MUX: f64 = 0.25;
const CARRY_ENTRY: f64 = 0.5;
/// A tenth of a level for eight bits of ripple.
const CARRY_BIT: f64 = 0.0125;
const BRAM_OUTPUT: f64 = 3.0;
const URAM_OUTPUT: f64 = 5.0;
const DSP_OUTPUT: f64 = 1.0;
const DSP_THROUGH: f64 = 8.0;
const NOT_D_PIN: f64 = 1.0;

/// Combinational logic from one net to another.
pub struct Arc<'a> {
    pub from: u32,
    pub to: u32,
    pub levels: f64,
    pub cell: &'a Cell,
}

/// Where a path starts or ends, and what that costs.
pub struct Terminal<'a> {
    pub pin: Pin<'a>,
    pub levels: f64,
    pub cell: &'a Cell,
    pub cell_name: &'a str,
}

/// The timing of one module's own primitives.
#[derive(Default)]
pub struct Timing<'a> {
    pub arcs: Vec<Arc<'a>>,
    pub starts: Vec<Terminal<'a>>,
    pub ends: Vec<Terminal<'a>>,
}

impl<'a> Timing<'a> {
    /// Adds a primitive, or returns `false` if its kind is unknown.
    pub fn add(
        &mut self,
        name: &'a str,
        cell: &'a Cell,
        inputs: &[Pin<'a>],
        outputs: &[Pin<'a>],
    ) -> bool {
        let kind = cell.kind.as_str();
        let data: Vec<_> = inputs.iter().copied().filter(|pin| !is_clock(pin.port)).collect();
        let mut arcs = |sources: &[Pin], levels: &dyn Fn(Pin, Pin) -> Option<f64>| {
            for (&from, &to) in
                sources.iter().flat_map(|from| outputs.iter().map(move |to| (from, to)))
            {
                let arc = |levels| Arc { from: from.net, to: to.net, levels, cell };
                self.arcs.extend(levels(from, to).map(arc));
            }
        };
        let terminal = |&pin: &Pin<'a>, levels| Terminal { pin, levels, cell, cell_name: name };
        let mut start =
            |levels| self.starts.extend(outputs.iter().map(|pin| terminal(pin, levels)));
        let mut end = |levels: &dyn Fn(&str) -> Option<f64>| {
            self.ends.extend(data.iter().filter_map(|pin| Some(terminal(pin, levels(pin.port)?))));
        };
        match kind {
            "LUT1" | "LUT2" | "LUT3" | "LUT4" | "LUT5" | "LUT6" | "LUT6_2" | "INV" => {
                arcs(inputs, &|_, _| Some(LUT));
            }
            "MUXF7" | "MUXF8" | "MUXF9" => arcs(inputs, &|_, _| Some(WIDE_MUX)),
            "IBUF" | "OBUF" | "BUFG" => arcs(inputs, &|_, _| Some(0.0)),
            // These make a clock, which is no data path.
            "MMCME4_BASE" | "BUFGCE" => {}
            "CARRY4" | "CARRY8" => arcs(inputs, &carry_levels),
            _ if matches!(kind.trim_end_matches("_1"), "FDRE" | "FDSE" | "FDCE" | "FDPE") => {
                start(0.0);
                end(&|port| Some(if port == "D" { 0.0 } else { NOT_D_PIN }));
            }
            "RAMB18E1" | "RAMB18E2" | "RAMB36E1" | "RAMB36E2" | "URAM288" => {
                start(if kind == "URAM288" { URAM_OUTPUT } else { BRAM_OUTPUT });
                end(&|_| Some(NOT_D_PIN));
            }
            "SRL16E" | "SRL32E" | "SRLC16E" | "SRLC32E" => {
                arcs(inputs, &|from, _| is_plain_address(from.port).then_some(LUT));
                start(LUT);
                end(&|port| (!is_plain_address(port)).then_some(NOT_D_PIN));
            }
            _ if matches!(kind.as_bytes(), [b'R', b'A', b'M', b'0'..=b'9', ..]) => {
                arcs(inputs, &|from, to| is_read_address(kind, from.port, to.port).then_some(LUT));
                start(LUT);
                end(&|_| Some(NOT_D_PIN));
            }
            // Of a DSP's many optional registers, only the one at its output is looked at.
            _ if kind.starts_with("DSP48") => {
                if cell.parameters.preg.as_ref().is_none_or(|digits| digits.contains('1')) {
                    start(DSP_OUTPUT);
                    end(&|_| Some(DSP_THROUGH));
                } else {
                    arcs(&data, &|_, _| Some(DSP_THROUGH));
                    start(DSP_THROUGH);
                }
            }
            _ => return false,
        }
        true
    }
}

pub fn is_clock(port: &str) -> bool {
    matches!(port, "C" | "G") || port.starts_with("CLK") || port.starts_with("WCLK")
}

/// A carry runs only upwards, and a bit's `DI` reaches its carry but not its sum.
fn carry_levels(from: Pin, to: Pin) -> Option<f64> {
    if !matches!(from.port, "S" | "DI") {
        return Some(CARRY_BIT * (to.index + 1) as f64);
    }
    let ripple = to.index.checked_sub(from.index)?;
    (ripple > 0 || (from.port, to.port) != ("DI", "O"))
        .then_some(CARRY_ENTRY + CARRY_BIT * ripple as f64)
}

/// `A`, or `A0`, `A1` and so on.
fn is_plain_address(port: &str) -> bool {
    port.trim_end_matches(|it: char| it.is_ascii_digit()) == "A"
}

/// Whether `input` selects what a distributed RAM shows at `output`.
fn is_read_address(kind: &str, input: &str, output: &str) -> bool {
    match output.as_bytes() {
        [b'D', b'O', b'A'..=b'H'] => {
            input.strip_prefix("ADDR").is_some_and(|it| it.starts_with(&output[2..]))
        }
        b"DPO" => input.starts_with("DPRA"),
        _ if kind.contains("SW") || kind.contains("DR") => input.starts_with("ADDRR"),
        _ => is_plain_address(input),
    }
}
