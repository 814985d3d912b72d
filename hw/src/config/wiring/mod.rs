//! Which port of a plain core is connected to what. Each interface has a file, which lists the usual
//! names of its ports and wires them.

mod clocking;
mod control;
mod lite;
mod masters;
mod names;
mod streams;

use dpu_toml::Fault;
use hdl_gen::black_box::{Module, Pin};

use self::names::Names;
use super::core::Keys;

/// Standard inputs that are zero unless the configuration has a use for them.
const IDLE_INPUTS: [&str; 5] =
    ["s_axis_tuser", "s_axis_tid", "s_axis_tdest", "s_axil_awprot", "s_axil_arprot"];

/// The connections that have been made so far.
pub struct Wiring<'a> {
    keys: &'a Keys,
    module: &'a Module,
    names: Names<'a>,
    /// By the core's own names.
    pins: Vec<(String, Pin)>,
    /// The usual name and the core's, of each port that the adapter drives or reads.
    pub ports: Vec<(&'static str, String)>,
}

impl<'a> Wiring<'a> {
    pub fn new(keys: &'a Keys, module: &'a Module) -> Result<Self, Fault> {
        let usual = [clocking::PORTS, streams::PORTS, lite::PORTS, control::PORTS].concat();
        let names = Names::read(keys, module, &usual)?;
        let ties = keys.tie.iter().map(|(name, it)| (name.clone(), Pin::Tied(it.get_ref().0)));
        Ok(Self { keys, module, names, pins: ties.collect(), ports: Vec::new() })
    }

    /// Whether the port `usual` is named in `ports`, or is there and has no other use.
    pub fn has(&self, usual: &str) -> bool {
        let is_there = |name: &String| self.module.has_port(name) && !self.is_connected(name);
        self.names.of(usual).iter().any(|name| self.names.is_given(usual) || is_there(name))
    }

    /// The core's name for the port `usual`.
    pub fn name(&self, usual: &str) -> String {
        self.names.of(usual).concat()
    }

    /// The width of the port `name`, if the core has it.
    pub fn width(&self, name: &str) -> Option<usize> {
        self.module.port(name).map(|port| port.width).filter(|&bits| bits > 0)
    }

    pub fn is_wired(&self, usual: &str) -> bool {
        self.ports.iter().any(|port| port.0 == usual)
    }

    /// Connects an input that gets an argument.
    pub fn argument(&mut self, name: &str, bits: usize) {
        self.pins.push((name.to_owned(), Pin::Input(bits)));
    }

    /// All the connections.
    pub fn pins(&mut self) -> Vec<(String, Pin)> {
        for name in IDLE_INPUTS.map(|usual| self.name(usual)) {
            if self.module.has_port(&name) && !self.is_connected(&name) {
                self.pins.push((name, Pin::Tied(0)));
            }
        }
        self.pins.clone()
    }

    /// A port that the core lacks is reported later, with all those that are left over.
    fn require(&mut self, usual: &'static str, pin: Pin) {
        for name in self.names.of(usual) {
            self.ports.push((usual, name.clone()));
            self.pins.push((name, pin));
        }
    }

    fn allow(&mut self, usual: &'static str, pin: Pin) {
        if self.has(usual) {
            self.require(usual, pin);
        }
    }

    fn is_connected(&self, name: &str) -> bool {
        self.pins.iter().any(|pin| pin.0 == name)
    }
}
