//! A core's AXI4 masters, which are found by their outputs `…araddr` and `…awaddr`.

use std::collections::BTreeSet;

use dpu_abi::memory::WORD_BYTES;
use dpu_cores::memory::{Bus, Master};
use dpu_toml::Fault;
use hdl_gen::black_box::{Direction, Pin, Port};

use super::Wiring;

/// The window of a core whose table does not give `memory_bytes`.
const DEFAULT_BYTES: u32 = 64 << 20;
const MAX_MASTERS: usize = 8;
/// Some styles end a port's name with its direction.
const ENDINGS: [&str; 3] = ["", "_o", "_i"];
const MAX_DATA_BITS: usize = 8 * WORD_BYTES;

#[derive(Clone, Copy, PartialEq)]
enum Use {
    /// An output or an input, which must be there unless it is optional.
    Read {
        is_optional: bool,
    },
    Driven {
        is_optional: bool,
    },
    Zero,
}

const OUT: Use = Use::Read { is_optional: false };
const IN: Use = Use::Driven { is_optional: false };
const MAYBE_OUT: Use = Use::Read { is_optional: true };
const MAYBE_IN: Use = Use::Driven { is_optional: true };

/// Each signal, and its most bits. The first two are the address and its `ready`.
type Half = [(&'static str, Use, usize)];

const READING: &Half = &[
    ("araddr", OUT, 64),
    ("arready", IN, 1),
    ("arvalid", OUT, 1),
    ("arlen", MAYBE_OUT, 8),
    ("arsize", MAYBE_OUT, 3),
    ("arburst", MAYBE_OUT, 2),
    ("arid", MAYBE_OUT, 32),
    ("rvalid", IN, 1),
    ("rready", MAYBE_OUT, 1),
    ("rdata", IN, MAX_DATA_BITS),
    ("rlast", MAYBE_IN, 1),
    ("rid", MAYBE_IN, 32),
    ("rresp", Use::Zero, usize::MAX),
    ("ruser", Use::Zero, usize::MAX),
];
const WRITING: &Half = &[
    ("awaddr", OUT, 64),
    ("awready", IN, 1),
    ("awvalid", OUT, 1),
    ("awlen", MAYBE_OUT, 8),
    ("awsize", MAYBE_OUT, 3),
    ("awburst", MAYBE_OUT, 2),
    ("awid", MAYBE_OUT, 32),
    ("wvalid", OUT, 1),
    ("wready", IN, 1),
    ("wdata", OUT, MAX_DATA_BITS),
    ("wstrb", MAYBE_OUT, WORD_BYTES),
    ("wlast", MAYBE_OUT, 1),
    ("bvalid", MAYBE_IN, 1),
    ("bready", MAYBE_OUT, 1),
    ("bid", MAYBE_IN, 32),
    ("bresp", Use::Zero, usize::MAX),
    ("buser", Use::Zero, usize::MAX),
];

impl<'a> Wiring<'a> {
    /// Wires each master, but for a direction whose `arready` or `awready` has another use, such as a tie.
    pub fn masters(&mut self) -> Result<Vec<Master>, Fault> {
        let size = self.keys.memory_bytes.as_ref();
        let window_bytes = size.map_or(DEFAULT_BYTES, |it| it.get_ref().0).into();
        let mut masters = Vec::new();
        for prefix in self.master_prefixes() {
            let mut ports = Vec::new();
            for half in [READING, WRITING] {
                let [address, ready] = [0, 1].map(|index| self.signal(&prefix, half[index].0));
                if address.is_some() && ready.is_some() {
                    ports.extend(self.half(&prefix, half)?);
                }
            }
            if let Some(data_bytes) = self.data_bytes(&ports)? {
                let ports = ports.into_iter().map(|(signal, port)| (signal, port.name.clone()));
                masters
                    .push(Master { bus: Bus { data_bytes, window_bytes }, ports: ports.collect() });
            }
        }
        match size {
            Some(size) if masters.is_empty() => Err(Fault::new(
                size,
                "the core has no AXI4 master to use `memory_bytes`: no output's name ends in `araddr` or `awaddr`",
            )),
            _ if masters.len() > MAX_MASTERS => Err(self.fault(format!(
                "it has {} AXI4 masters, and may have {MAX_MASTERS}",
                masters.len()
            ))),
            _ => Ok(masters),
        }
    }

    /// What stands before the signals' names, in small letters.
    fn master_prefixes(&self) -> BTreeSet<String> {
        let outputs = self.module.ports().filter(|it| it.direction != Direction::Input);
        let prefix = |port: &Port| {
            let name = port.name.to_ascii_lowercase();
            let name = name.strip_suffix("_o").unwrap_or(&name);
            ["araddr", "awaddr"].iter().find_map(|it| name.strip_suffix(it)).map(str::to_owned)
        };
        outputs.filter_map(prefix).collect()
    }

    /// The port of `signal`, unless it is connected already.
    fn signal(&self, prefix: &str, signal: &str) -> Option<&'a Port> {
        let names = ENDINGS.map(|ending| format!("{prefix}{signal}{ending}"));
        let port = self.module.ports().find(|it| names.contains(&it.name.to_ascii_lowercase()))?;
        let is_taken = self.pins.iter().any(|pin| self.module.port(&pin.0) == Some(port));
        (!is_taken).then_some(port)
    }

    fn half(&mut self, prefix: &str, half: &Half) -> Result<Vec<(&'static str, &'a Port)>, Fault> {
        let mut ports = Vec::new();
        for &(signal, usage, most) in half {
            let Some(port) = self.signal(prefix, signal) else {
                if [OUT, IN].contains(&usage) {
                    return Err(self.fault(format!(
                        "its AXI4 master lacks `{prefix}{signal}`, or that is tied"
                    )));
                }
                continue;
            };
            let Port { name, width, .. } = port;
            if *width > most {
                return Err(
                    self.fault(format!("`{name}` has {width} bits, and may have at most {most}"))
                );
            }
            let pin = match usage {
                Use::Read { .. } => Pin::Output(*width),
                Use::Driven { .. } => Pin::Input(*width),
                Use::Zero => Pin::Tied(0),
            };
            self.pins.push((name.clone(), pin));
            ports.extend((usage != Use::Zero).then_some((signal, port)));
        }
        Ok(ports)
    }

    /// The width of the bus that has these `ports`, if there are any.
    fn data_bytes(&self, ports: &[(&str, &Port)]) -> Result<Option<usize>, Fault> {
        let mut widths = ports.iter().filter_map(|&(signal, port)| match signal {
            "rdata" | "wdata" => Some((&port.name, port.width)),
            "wstrb" => Some((&port.name, 8 * port.width)),
            _ => None,
        });
        let Some((name, bits)) = widths.next() else { return Ok(None) };
        if bits < 8 || !bits.is_power_of_two() {
            return Err(
                self.fault(format!("`{name}` has {bits} bits, and AXI4 has a power of two from 8"))
            );
        }
        match widths.find(|it| it.1 != bits) {
            Some((other, _)) => {
                Err(self.fault(format!("`{other}` does not fit the {bits} bits of `{name}`")))
            }
            None => Ok(Some(bits / 8)),
        }
    }

    fn fault(&self, problem: String) -> Fault {
        Fault::new(
            &self.keys.top,
            format!("`{}` cannot be given memory: {problem}", self.keys.top.get_ref()),
        )
    }
}
