//! The table `arguments` of a core: what it is given for each request, and where.

use dpu_abi::arguments::{Field, Layout};
use dpu_abi::raap::MAX_BODY_BYTES;
use dpu_cores::{Argument, Source, Target};
use dpu_toml::values::checked;
use dpu_toml::{Fault, Spanned, excerpt};
use serde::{Deserialize, Deserializer};

use super::Keys;
use crate::config::wiring::Wiring;

const REGISTER_BITS: usize = 32;
const MAX_BITS: usize = 8 * MAX_BODY_BYTES;

/// One entry. A string is short for `{ port = … }`, and a number for `{ register = … }`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Table {
    port: Option<String>,
    register: Option<u32>,
    bits: Option<usize>,
    float: bool,
    from: Option<Given>,
}

pub struct Entry(Table);

/// What the node gives in the caller's place.
#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Given {
    InputBytes,
    InputWords,
    InputFrames,
    Connection,
}

impl<'de> Deserialize<'de> for Entry {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        #[derive(Deserialize)]
        #[serde(untagged)]
        enum Written {
            Port(String),
            Register(u32),
            Table(Table),
        }
        let allowed = "a port's name, a register's offset, or a table with `port` or `register`, and \
                       perhaps `bits`, `float` and `from`, which is \"input_bytes\", \"input_words\", \
                       \"input_frames\" or \"connection\"";
        checked(value, allowed, |written| {
            let table = match written {
                Written::Port(name) => Table { port: Some(name), ..Table::default() },
                Written::Register(offset) => Table { register: Some(offset), ..Table::default() },
                Written::Table(table) => table,
            };
            (table.port.is_some() != table.register.is_some()).then_some(Self(table))
        })
    }
}

/// All that a core is given for each request.
#[derive(Default)]
pub struct Arguments {
    pub all: Vec<Argument>,
    /// Where those that have a name are in a request's body.
    pub layout: Layout,
    /// How much of a body the core takes.
    pub body_bits: usize,
    /// The offset of each register that they are written to, with its entry's place in the file.
    pub registers: Vec<(u32, usize)>,
}

impl Arguments {
    /// `s_axis_tuser` gets the start of a body, and each named argument the whole bytes that follow.
    pub fn read(keys: &Keys, wiring: &mut Wiring, word_bytes: usize) -> Result<Self, Fault> {
        let mut arguments = Self::default();
        if let Some(bits) = keys.argument_bits.map(|it| it.0).filter(|&bits| bits > 0) {
            let target = Target::Port(wiring.name("s_axis_tuser"));
            arguments.add(wiring, Argument { source: Source::Body(0), bits, target });
            arguments.body_bits = bits;
        }
        for (name, entry) in keys.arguments.iter() {
            let fault =
                |problem| Fault::new(entry, format!("the argument `{}` {problem}", excerpt(name)));
            let argument = arguments.entry(keys, wiring, word_bytes, name, entry).map_err(fault)?;
            arguments.add(wiring, argument);
        }
        if wiring.has("connection") {
            let name = wiring.name("connection");
            let (bits, target) = (wiring.connection_bits(&name)?, Target::Port(name));
            arguments.add(wiring, Argument { source: Source::Connection, bits, target });
        }
        Ok(arguments)
    }

    /// The longest input whose length fits every argument that gets it, if one does.
    pub fn max_input(&self) -> Option<u32> {
        let longest = |argument: &Argument| match argument.source {
            Source::Length(unit) => {
                Some((u32::MAX >> 32_usize.saturating_sub(argument.bits)).saturating_mul(unit))
            }
            _ => None,
        };
        self.all.iter().filter_map(longest).min()
    }

    fn add(&mut self, wiring: &mut Wiring, argument: Argument) {
        if let Target::Port(name) = &argument.target {
            wiring.argument(name, argument.bits);
        }
        self.all.push(argument);
    }

    /// Fails with what is wrong with it.
    fn entry(
        &mut self,
        keys: &Keys,
        wiring: &Wiring,
        word_bytes: usize,
        name: &str,
        entry: &Spanned<Entry>,
    ) -> Result<Argument, String> {
        let Table { port, register, bits, float, from } = &entry.get_ref().0;
        let declared = port.as_ref().and_then(|name| wiring.width(name));
        let bits = bits.or(declared).unwrap_or(REGISTER_BITS);
        if !(1..=MAX_BITS).contains(&bits) {
            return Err(format!("has {bits} bits, and may have 1 to {MAX_BITS}"));
        } else if *float && (from.is_some() || !matches!(bits, 32 | 64)) {
            return Err("is a `float`, so it must have 32 or 64 bits, and no `from`".into());
        }
        let source = match from {
            None => self.place(name, bits, *float)?,
            Some(Given::InputBytes) => Source::Length(1),
            Some(Given::InputWords) => Source::Length(word_bytes as u32),
            Some(Given::InputFrames) => {
                let frame =
                    keys.input_bytes.as_ref().ok_or("counts frames, which need `input_bytes`")?;
                Source::Length(frame.get_ref().0)
            }
            Some(Given::Connection) if bits < u16::BITS as usize => {
                return Err(format!(
                    "has {bits} bits, and a connection's number has {}",
                    u16::BITS
                ));
            }
            Some(Given::Connection) => Source::Connection,
        };
        let Some(first) = *register else {
            return Ok(Argument {
                source,
                bits,
                target: Target::Port(port.clone().unwrap_or_default()),
            });
        };
        for word in 0..bits.div_ceil(REGISTER_BITS) as u32 {
            let offset = first.checked_add(4 * word).filter(|it| it.is_multiple_of(4));
            let offset =
                offset.ok_or("is at no register's address: a multiple of 4, such as 0x10")?;
            self.registers.push((offset, entry.span().start));
        }
        Ok(Argument { source, bits, target: Target::Register(first) })
    }

    /// Gives it the next bytes of a request's body.
    fn place(&mut self, name: &str, bits: usize, is_float: bool) -> Result<Source, String> {
        let offset = self.body_bits.div_ceil(8);
        self.body_bits = 8 * offset + bits;
        if !Field::is_name(name) {
            return Err("must be named with ASCII letters, digits and `_`".into());
        } else if self.body_bits > MAX_BITS {
            return Err(format!("ends beyond the {MAX_BODY_BYTES} bytes of a request's arguments"));
        }
        self.layout.fields.push(Field { name: name.to_owned(), offset, bits, is_float });
        Ok(Source::Body(offset))
    }
}
