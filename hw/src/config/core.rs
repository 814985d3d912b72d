//! The tables `[[accelerator]]`: plain cores in Verilog.

use std::collections::BTreeSet;
use std::path::Path;

use dpu_abi::cores::{Access, AddressBits, MAX_RESTORED};
use dpu_abi::raap::MAX_BODY_BYTES;
use dpu_cores::{AxisCore, CYCLES_PER_MICROSECOND, Limits};
use dpu_toml::values::{Named, Number, OneOrMany, Scalar, Size, U32, U64};
use dpu_toml::{Fault, Item, Place, Spanned};
use serde::Deserialize;

use super::sources::{self, Sources};
use super::wiring::{Shape, Wiring};
use crate::Builtin;
use crate::node::name_fault;
use crate::plain::{MAX_TIMEOUT_US, VerilogCore};

/// Verilog tells capitals from small letters.
pub const VERBATIM: &[&str] = &["parameters", "defines", "ports", "tie"];

/// A number whose range is checked only if the core has a use for it.
type Bits = Option<Spanned<Scalar>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Keys {
    name: Spanned<String>,
    pub top: Spanned<String>,
    data_width: Bits,
    input_width: Bits,
    output_width: Bits,
    pub ports: Option<Spanned<Named<OneOrMany<String>>>>,
    #[serde(default)]
    pub tie: Named<U64>,
    reset_active: Option<Level>,
    reset_cycles: Option<Number<u32, 2, 65_536>>,
    always_reset: Option<bool>,
    #[serde(default)]
    pub half_rate: bool,
    argument_bits: Option<Number<usize, 0, { 8 * MAX_BODY_BYTES as u64 }>>,
    error_bits: Option<Number<usize, 0, 8>>,
    pub address_bits: Bits,
    #[serde(default)]
    pub registers: Named<U32>,
    instances: Option<Number<usize, 1, { Limits::MAX_INSTANCES as u64 }>>,
    max_input: Option<Size>,
    timeout_us: Option<Number<u32, 1, { MAX_TIMEOUT_US as u64 }>>,
    #[serde(default)]
    shared: bool,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Level {
    High,
    Low,
}

/// Reads each table's sources. Paths count from `folder`.
pub fn read(
    tables: &[Item],
    folder: &Path,
    builtins: &[Builtin],
) -> Result<Vec<VerilogCore>, Fault> {
    let mut cores = Vec::<VerilogCore>::new();
    for table in tables {
        let (keys, sources): (Keys, Sources) = (table.read_except(sources::KEYS)?, table.read()?);
        let name = keys.name.get_ref();
        let earlier = cores.iter().map(|core| core.name.as_str());
        let taken = Vec::from_iter(builtins.iter().map(|it| it.name).chain(earlier));
        if let Some(reason) = name_fault(name, &taken) {
            let message = format!("{name:?} cannot name an accelerator: {reason}");
            return Err(Fault::new(&keys.name, message));
        }
        let core = keys.core(table.at, &sources, folder)?;
        for other in &cores {
            let outcome = core.axis.black_box.check_beside(&other.axis.black_box);
            outcome.map_err(|error| Fault::new(&sources, error))?;
        }
        cores.push(core);
    }
    Ok(cores)
}

impl Keys {
    pub fn resets_low(&self) -> bool {
        self.reset_active == Some(Level::Low)
    }

    fn core(&self, table: usize, sources: &Sources, folder: &Path) -> Result<VerilogCore, Fault> {
        let (name, shape) = (self.name.get_ref().clone(), self.shape(table)?);
        let module = sources.module(folder)?;
        let Wiring { pins, ports, address_bits } = Wiring::of(self, &module, &shape)?;
        let presets = self.presets(address_bits)?;
        let black_box = module.wrap(&format!("dpu_{name}_box"), pins).map_err(|error| {
            let hint =
                "\n`ports` gives the core's own names, and `tie` the values of further inputs";
            let message = format!("{error}{}", if error.place.is_some() { hint } else { "" });
            Fault::new(self.ports.as_ref().map_or(table, |it| it.at()), message)
        })?;
        let Shape { input_bytes, output_bytes, argument_bits, .. } = shape;
        let default = Limits::DEFAULT;
        let limits = Limits {
            instances: self.instances.map_or(default.instances, |it| it.0),
            argument_bits,
            output_bytes,
            max_input: self.max_input.map_or(default.max_input, |it| it.0),
            takes_empty_input: ports.iter().any(|port| port.0 == "s_axis_tkeep"),
            timeout_cycles: self
                .timeout_us
                .map_or(default.timeout_cycles, |it| it.0 * CYCLES_PER_MICROSECOND),
            reset_cycles: self.reset_cycles.map_or(default.reset_cycles, |it| it.0)
                << u32::from(self.half_rate),
            always_resets: self.always_reset.unwrap_or(default.always_resets),
        };
        let axis = AxisCore {
            black_box,
            ports,
            address_bits,
            input_bytes,
            output_bytes,
            is_half_rate: self.half_rate,
            resets_low: self.resets_low(),
        };
        Ok(VerilogCore { name, axis, limits, presets, is_shared: self.shared })
    }

    fn shape(&self, table: usize) -> Result<Shape, Fault> {
        let bytes = |own: &Bits| {
            let width = own.as_ref().or(self.data_width.as_ref());
            let width = width.ok_or_else(|| Fault::lacks(table, "data_width"))?;
            match *width.get_ref() {
                Scalar::Integer(bits @ (8 | 16 | 32 | 64 | 128 | 256 | 512)) => {
                    Ok(bits as usize / 8)
                }
                _ => Err(Fault::must_be(width, "8, 16, 32, 64, 128, 256 or 512")),
            }
        };
        Ok(Shape {
            input_bytes: bytes(&self.input_width)?,
            output_bytes: bytes(&self.output_width)?,
            argument_bits: self.argument_bits.map_or(0, |it| it.0),
            error_bits: self.error_bits.map_or(0, |it| it.0),
        })
    }

    /// The address and the word of each of `registers`, in the order of the file.
    fn presets(&self, address_bits: AddressBits) -> Result<Vec<(u32, u32)>, Fault> {
        if let Some((_, extra)) = self.registers.get(MAX_RESTORED) {
            return Err(Fault::new(extra, format!("at most {MAX_RESTORED} registers are set")));
        }
        let mut seen = BTreeSet::new();
        let preset = |(key, value): &(String, Spanned<U32>)| {
            let address = match key.strip_prefix("0x") {
                Some(digits) => u32::from_str_radix(digits, 16),
                None => key.parse(),
            };
            let rule = format!("{key:?} is no register's address: a multiple of 4, such as 0x10");
            let address = address.ok().filter(|it| it.is_multiple_of(4));
            let address = address.ok_or_else(|| Fault::new(value, rule))?;
            let write = Access { address, data: 0, instance: 0, is_write: true };
            let problem = match address_bits.too_few_for(write) {
                Some(bits) => format!("does not fit the core's {bits} address bits"),
                None if seen.insert(address) => return Ok((address, value.get_ref().0)),
                None => "is set twice".into(),
            };
            Err(Fault::new(value, format!("the register {address:#x} {problem}")))
        };
        self.registers.iter().map(preset).collect()
    }
}
