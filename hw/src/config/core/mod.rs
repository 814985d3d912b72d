//! The tables `[[accelerator]]`: plain cores in Verilog.

mod arguments;
mod runs;

use std::collections::BTreeSet;
use std::path::Path;

use dpu_abi::arguments::MAX_LAYOUT_BYTES;
use dpu_abi::cores::{Access, AddressBits, MAX_RESTORED};
use dpu_abi::raap::MAX_BODY_BYTES;
use dpu_cores::memory::PAGE_BYTES;
use dpu_cores::{AxisCore, CYCLES_PER_MICROSECOND, Clock, Limits, ResultLength, Start};
use dpu_toml::values::{BinarySize, Named, Number, OneOrMany, Scalar, Size, U32, U64};
use dpu_toml::{Fault, Item, Place, Spanned};
use hdl_gen::packet::BEAT_BYTES;
use serde::Deserialize;

use self::arguments::{Arguments, Entry};
use self::runs::{ApCtrl, OutputBytes, Runs};
use super::sources::{self, Sources};
use super::wiring::Wiring;
use crate::Builtin;
use crate::node::name_fault;
use crate::plain::{MAX_TIMEOUT_US, VerilogCore};

/// Verilog tells capitals from small letters.
pub const VERBATIM: &[&str] = &["parameters", "defines", "ports", "tie", "arguments"];
const NODE_MHZ: u32 = CYCLES_PER_MICROSECOND;

/// A number whose range is checked only if the core has a use for it.
pub type Bits = Option<Spanned<Scalar>>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Keys {
    name: Spanned<String>,
    pub top: Spanned<String>,
    pub data_width: Bits,
    pub input_width: Bits,
    pub output_width: Bits,
    pub ports: Option<Spanned<Named<OneOrMany<String>>>>,
    #[serde(default)]
    pub tie: Named<U64>,
    pub reset_active: Option<Level>,
    reset_cycles: Option<Number<u32, 2, 65_536>>,
    always_reset: Option<Spanned<bool>>,
    #[serde(default)]
    keep_state: bool,
    #[serde(default)]
    half_rate: bool,
    clock_mhz: Option<Spanned<Number<u32, { Clock::LEAST_MHZ as u64 }, { NODE_MHZ as u64 }>>>,
    input_bytes: Option<Spanned<Size>>,
    output_bytes: Option<Spanned<OutputBytes>>,
    ap_ctrl: Option<Spanned<ApCtrl>>,
    auto_restart: Option<Spanned<bool>>,
    flush: Option<Spanned<bool>>,
    #[serde(default)]
    arguments: Named<Entry>,
    argument_bits: Option<Number<usize, 0, { 8 * MAX_BODY_BYTES as u64 }>>,
    pub error_bits: Option<Number<usize, 0, 8>>,
    pub address_bits: Bits,
    #[serde(default)]
    registers: Named<U32>,
    instances: Option<Spanned<Number<usize, 1, { Limits::MAX_INSTANCES as u64 }>>>,
    pub memory_bytes: Option<Spanned<BinarySize<{ PAGE_BYTES as u32 }, { 1 << 31 }>>>,
    max_input: Option<Size>,
    timeout_us: Option<Number<u32, 1, { MAX_TIMEOUT_US as u64 }>>,
    #[serde(default)]
    shared: bool,
}

#[derive(Clone, Copy, Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
pub enum Level {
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
        if cores.iter().map(|it| it.layout.to_string().len()).sum::<usize>() > MAX_LAYOUT_BYTES {
            let limit = format!("a node tells clients of them in at most {MAX_LAYOUT_BYTES} bytes");
            return Err(Fault::new(
                &keys.name,
                format!("the arguments' names are too long: {limit}"),
            ));
        }
    }
    Ok(cores)
}

impl Keys {
    fn core(&self, table: usize, sources: &Sources, folder: &Path) -> Result<VerilogCore, Fault> {
        let (name, module) = (self.name.get_ref().clone(), sources.module(folder)?);
        let mut wiring = Wiring::new(self, &module)?;
        let warnings = wiring.clocking();
        let word_bytes @ [input_bytes, output_bytes] = wiring.streams()?;
        let arguments = Arguments::read(self, &mut wiring, input_bytes)?;
        let is_started_by_register =
            self.ap_ctrl.as_ref().is_some_and(|it| *it.get_ref() == ApCtrl::Registers);
        let has_writes = !self.registers.is_empty() || !arguments.registers.is_empty();
        let address_bits = wiring.lite(has_writes || is_started_by_register)?;
        let presets = self.presets(address_bits)?;
        let control = presets.iter().find(|it| it.0 == 0).map(|it| it.1);
        let masters = wiring.masters()?;
        let runs =
            Runs::read(self, &mut wiring, word_bytes, &arguments, control, !masters.is_empty())?;
        wiring.ended()?;
        let black_box = module.wrap(&format!("dpu_{name}_box"), wiring.pins()).map_err(|error| {
            let hint = "\n`ports` gives the core's own names, and `tie` or `arguments` the values of \
                        further inputs";
            let message = format!("{error}{}", if error.place.is_some() { hint } else { "" });
            Fault::new(self.ports.as_ref().map_or(table, |it| it.at()), message)
        })?;
        if runs.framing.result == ResultLength::Marked && !wiring.is_wired("m_axis_tlast") {
            let message = "without `m_axis_tlast`, nothing ends the core's result: name that port in \
                           `ports`, or give `output_bytes`, as a number or as \"input\"";
            return Err(Fault::new(self.ports.as_ref().map_or(table, |it| it.at()), message));
        }
        let has_start_bit = wiring.is_from_hls() && wiring.has_interrupt();
        self.check_writes(&presets, &arguments, runs.start, has_start_bit, address_bits)?;

        let max_input = [self.max_input.map(|it| it.0), arguments.max_input(), runs.max_input()];
        let (clock, default) = (self.clock()?, Limits::DEFAULT);
        let limits = Limits {
            instances: self.instances()?,
            argument_bits: arguments.body_bits,
            input_bytes,
            output_bytes: output_bytes.min(BEAT_BYTES),
            max_input: max_input.into_iter().flatten().min().unwrap_or(default.max_input),
            takes_empty_input: wiring.is_wired("s_axis_tkeep") && self.input_bytes.is_none(),
            timeout_cycles: self.timeout_us.map_or(default.timeout_cycles, |it| it.0 * NODE_MHZ),
            // The crossing counts the cycles of a core's own clock.
            reset_cycles: if clock.is_some() { default.reset_cycles } else { self.reset_cycles() },
            always_resets: self.is_always_reset(),
            keeps_state: self.keep_state,
            hears_of_ends: wiring.is_wired("ended_tvalid"),
            needs_length: arguments.max_input().is_some(),
        };
        let Runs { framing, start, restart, flush } = runs;
        let axis = AxisCore {
            black_box,
            ports: wiring.ports,
            address_bits,
            masters,
            input_bytes,
            output_bytes,
            framing,
            flush,
            arguments: arguments.all,
            start,
            restart,
            is_always_reset: self.is_always_reset(),
            clock,
        };
        let (layout, is_shared) = (arguments.layout, self.shared);
        Ok(VerilogCore { name, axis, limits, presets, layout, is_shared, warnings })
    }

    fn is_always_reset(&self) -> bool {
        let is_alone = self.instances.as_ref().is_none_or(|it| it.get_ref().0 == 1);
        !self.keep_state && (!is_alone || self.always_reset.as_ref().is_none_or(|it| *it.get_ref()))
    }

    fn instances(&self) -> Result<usize, Fault> {
        match (&self.instances, &self.always_reset) {
            (Some(key), _) if self.keep_state && key.get_ref().0 > 1 => Err(Fault::must_be(
                key,
                "1 with `keep_state`, as each would have a state of its own",
            )),
            (_, Some(key)) if self.keep_state && *key.get_ref() => Err(Fault::must_be(
                key,
                "left out with `keep_state`, which spares the core its resets",
            )),
            (key, _) => Ok(key.as_ref().map_or(1, |it| it.get_ref().0)),
        }
    }

    fn reset_cycles(&self) -> u32 {
        self.reset_cycles.map_or(Limits::DEFAULT.reset_cycles, |it| it.0)
    }

    fn clock(&self) -> Result<Option<Clock>, Fault> {
        let mhz = match &self.clock_mhz {
            Some(key) if self.half_rate && 2 * key.get_ref().0 != NODE_MHZ => {
                return Err(Fault::new(key, "`half_rate` means 125 MHz: give only `clock_mhz`"));
            }
            Some(key) => key.get_ref().0,
            None => NODE_MHZ >> u32::from(self.half_rate),
        };
        Ok((mhz < NODE_MHZ).then(|| Clock { mhz, reset_cycles: self.reset_cycles() }))
    }

    /// Refuses a register that is written for each request, if it does not fit or has another use.
    fn check_writes(
        &self,
        presets: &[(u32, u32)],
        arguments: &Arguments,
        start: Start,
        has_start_bit: bool,
        address_bits: AddressBits,
    ) -> Result<(), Fault> {
        let is_started_too_soon = has_start_bit && !arguments.registers.is_empty();
        let control = presets.iter().position(|it| it.0 == 0);
        if let Some(index) = control.filter(|_| start == Start::ByRegister || is_started_too_soon) {
            let message = "leave register 0 out of `registers`: the node starts the core for each \
                           request, once it has written the arguments";
            return Err(Fault::new(&self.registers[index].1, message));
        }
        let mut seen = BTreeSet::from_iter(presets.iter().map(|it| it.0));
        seen.extend((start == Start::ByRegister).then_some(0));
        let check = |&(address, place)| check_register(address, address_bits, &mut seen, place);
        arguments.registers.iter().try_for_each(check)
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
            check_register(address, address_bits, &mut seen, value.at())?;
            Ok((address, value.get_ref().0))
        };
        self.registers.iter().map(preset).collect()
    }
}

/// Adds `address` to those that have been `seen`, unless it is there or lies beyond the core's port.
fn check_register(
    address: u32,
    address_bits: AddressBits,
    seen: &mut BTreeSet<u32>,
    place: usize,
) -> Result<(), Fault> {
    let write = Access { address, data: 0, instance: 0, is_write: true };
    let problem = match address_bits.too_few_for(write) {
        Some(bits) => format!("does not fit the core's {bits} address bits"),
        None if seen.insert(address) => return Ok(()),
        None => "is set twice".into(),
    };
    Err(Fault::new(place, format!("the register {address:#x} {problem}")))
}
