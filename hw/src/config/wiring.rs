//! Which port of a plain core is connected to what.

use std::collections::BTreeMap;

use dpu_abi::cores::AddressBits;
use dpu_cores::{MAX_ADDRESS_BITS, PORTS};
use dpu_toml::values::{OneOrMany, Scalar};
use dpu_toml::{Fault, excerpt};
use hdl_gen::black_box::{Module, Pin};

use super::core::Keys;

/// The keys of `ports` that rename a whole interface.
const INTERFACES: [&str; 3] = ["s_axis", "m_axis", "s_axil"];
/// Standard inputs that are zero unless the configuration has a use for them.
const IDLE_INPUTS: [&str; 5] =
    ["s_axis_tuser", "s_axis_tid", "s_axis_tdest", "s_axil_awprot", "s_axil_arprot"];

/// The widths of a core's streams.
#[derive(Clone, Copy)]
pub struct Shape {
    pub input_bytes: usize,
    pub output_bytes: usize,
    pub argument_bits: usize,
    pub error_bits: usize,
}

pub struct Wiring {
    /// By the core's own names.
    pub pins: Vec<(String, Pin)>,
    /// The usual name and the core's, of each port that the adapter drives or reads.
    pub ports: Vec<(&'static str, String)>,
    pub address_bits: AddressBits,
}

/// The table `ports`. The clock and the reset may have several names, and `tkeep` none.
struct Names<'a>(BTreeMap<String, Vec<String>>, &'a Module);

impl Wiring {
    pub fn of(keys: &Keys, module: &Module, shape: &Shape) -> Result<Self, Fault> {
        let names = Names::read(keys, module)?;
        let is_there = |usual: &str| names.of(usual).iter().any(|name| module.has_port(name));
        let has_axi_lite = !keys.registers.is_empty()
            || names.0.contains_key("s_axil")
            || is_there("s_axil_awvalid");
        let bits = |usual| if has_axi_lite { address_bits(keys, &names, usual) } else { Ok(0) };
        let address_bits =
            AddressBits { write: bits("s_axil_awaddr")?, read: bits("s_axil_araddr")? };
        let (mut pins, mut ports) = (Vec::new(), Vec::new());
        for (usual, is_input) in PORTS {
            let is_used = match usual.rsplit('_').next().unwrap_or_default() {
                _ if usual.starts_with("s_axil") && !has_axi_lite => false,
                "tuser" => shape.width(usual) > 0,
                "tkeep" if shape.width(usual) > 1 => true,
                "tkeep" | "tstrb" | "wstrb" | "bresp" | "rresp" => {
                    names.0.contains_key(usual) || is_there(usual)
                }
                _ => true,
            };
            let pin = match usual {
                "clk" if !keys.half_rate => Pin::Clock,
                "rst" if !keys.half_rate && keys.resets_low() => Pin::ResetLow,
                "rst" if !keys.half_rate => Pin::Reset,
                "s_axil_awaddr" => Pin::Input(address_bits.write.into()),
                "s_axil_araddr" => Pin::Input(address_bits.read.into()),
                _ if is_input => Pin::Input(shape.width(usual)),
                _ => Pin::Output(shape.width(usual)),
            };
            for name in names.of(usual).into_iter().filter(|_| is_used) {
                if !matches!(pin, Pin::Clock | Pin::Reset | Pin::ResetLow) {
                    ports.push((usual, name.clone()));
                }
                pins.push((name, pin));
            }
        }
        pins.extend(keys.tie.iter().map(|(name, it)| (name.clone(), Pin::Tied(it.get_ref().0))));
        for name in IDLE_INPUTS.into_iter().flat_map(|usual| names.of(usual)) {
            if module.has_port(&name) && pins.iter().all(|pin| pin.0 != name) {
                pins.push((name, Pin::Tied(0)));
            }
        }
        Ok(Self { pins, ports, address_bits })
    }
}

/// The width of the address port `usual`. Verilator checks it, as it does every other.
fn address_bits(keys: &Keys, names: &Names, usual: &str) -> Result<u8, Fault> {
    let (name, module) = (names.of(usual).concat(), names.1);
    let declared = module.input_width(&name).filter(|bits| (1..=MAX_ADDRESS_BITS).contains(bits));
    match (declared, &keys.address_bits) {
        (_, Some(given)) => match *given.get_ref() {
            Scalar::Integer(bits) if (1..=MAX_ADDRESS_BITS as i64).contains(&bits) => {
                Ok(bits as u8)
            }
            _ => Err(Fault::must_be(given, format!("a number from 1 to {MAX_ADDRESS_BITS}"))),
        },
        (Some(bits), None) => Ok(bits as u8),
        (None, None) if module.has_port(&name) => {
            let message = format!("the width of `{name}` cannot be told: give `address_bits`");
            Err(Fault::new(&keys.top, message))
        }
        // The port is missing, which is reported with the others, or a macro declares it.
        (None, None) => Ok(32),
    }
}

impl Shape {
    fn width(&self, usual: &str) -> usize {
        let is_in = usual.starts_with("s_");
        let bytes = if is_in { self.input_bytes } else { self.output_bytes };
        match usual.rsplit('_').next().unwrap_or_default() {
            "tdata" => 8 * bytes,
            "tkeep" | "tstrb" => bytes,
            "tuser" if is_in => self.argument_bits,
            "tuser" => self.error_bits,
            "wdata" | "rdata" => 32,
            "wstrb" => 4,
            "bresp" | "rresp" => 2,
            _ => 1,
        }
    }
}

impl<'a> Names<'a> {
    fn read(keys: &Keys, module: &'a Module) -> Result<Self, Fault> {
        let mut names = BTreeMap::new();
        for (key, value) in keys.ports.iter().flat_map(|ports| ports.get_ref().iter()) {
            let key = key.to_ascii_lowercase();
            if !INTERFACES.contains(&&*key) && PORTS.iter().all(|port| port.0 != key) {
                let known =
                    "`clk`, `rst`, `s_axis`, `m_axis`, `s_axil`, or one like `s_axis_tdata`";
                let message = format!("`ports` has no key `{}`, only {known}", excerpt(&key));
                return Err(Fault::new(value, message));
            }
            let OneOrMany(mut given) = value.get_ref().clone();
            if given.len() != 1 && !matches!(&*key, "clk" | "rst") {
                return Err(Fault::must_be(value, "a string"));
            }
            given.retain(|name| !(name.is_empty() && key.ends_with("tkeep")));
            names.insert(key, given);
        }
        Ok(Self(names, module))
    }

    fn of(&self, usual: &str) -> Vec<String> {
        let by_interface = || {
            let (interface, signal) = usual.rsplit_once('_')?;
            let prefix = self.0.get(interface)?.first()?.trim_end_matches('_');
            let joint = if prefix.is_empty() { "" } else { "_" };
            // Vendors' tools write signals in capitals.
            let capitals = format!("{prefix}{joint}{}", signal.to_ascii_uppercase());
            let usual = format!("{prefix}{joint}{signal}");
            Some(vec![if self.1.has_port(&capitals) { capitals } else { usual }])
        };
        self.0.get(usual).cloned().or_else(by_interface).unwrap_or_else(|| vec![usual.to_owned()])
    }
}
