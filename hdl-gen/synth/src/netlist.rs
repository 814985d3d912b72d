//! The parts of a Yosys JSON netlist that area and depth depend on.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
    fs::File,
    io::{BufReader, Read},
    marker::PhantomData,
    ops::Deref,
    path::Path,
};

use compact_str::CompactString;
use serde::{
    Deserialize, Deserializer,
    de::{self, IgnoredAny, MapAccess, Visitor},
};

use crate::{Error, Result};

/// A design mapped to UltraScale+ cells, flat or hierarchical.
#[derive(Debug, Deserialize)]
pub struct Netlist {
    pub(crate) modules: BTreeMap<CompactString, Module>,
}

impl Netlist {
    /// Reads a file in the form of Yosys's `write_json`.
    pub fn read(path: &Path) -> Result<Self> {
        Self::from_reader(File::open(path).map_err(Error::file(path))?)
    }

    /// Reads JSON as it streams by, keeping only what is needed.
    pub fn from_reader(reader: impl Read) -> Result<Self> {
        serde_json::from_reader(BufReader::with_capacity(1 << 16, reader)).map_err(Error::netlist)
    }

    pub(crate) fn top(&self) -> Result<&str> {
        let top = self.modules.iter().find(|(_, module)| module.attributes.top.is_some());
        Ok(top.ok_or_else(|| Error::netlist("it has no top module"))?.0)
    }

    /// The module that a cell instantiates, unless the cell is a primitive.
    pub(crate) fn child(&self, cell: &Cell) -> Option<&Module> {
        let module = self.modules.get(&cell.kind)?;
        let Attributes { blackbox, whitebox, .. } = &module.attributes;
        (blackbox.is_none() && whitebox.is_none()).then_some(module)
    }

    /// A primitive's connected pins in one direction.
    pub(crate) fn pins<'a>(&self, cell: &'a Cell, direction: Direction) -> Vec<Pin<'a>> {
        let direction_of = |port| match cell.port_directions.is_empty() {
            false => cell.port_directions.find(port).copied(),
            true => Some(self.modules.get(&cell.kind)?.ports.get(port)?.direction),
        };
        let ports =
            cell.connections.iter().filter(|(port, _)| direction_of(port) == Some(direction));
        let pins = ports.flat_map(|(port, bits)| {
            bits.iter()
                .enumerate()
                .filter_map(|(index, bit)| Some(Pin { port, index, net: bit.0? }))
        });
        pins.collect()
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct Module {
    attributes: Attributes,
    pub ports: BTreeMap<CompactString, Port>,
    pub cells: Entries<Cell>,
    netnames: Entries<NetName>,
    /// The words of each memory in the source. It is no part of what Yosys writes.
    memory_depths: Entries<u64>,
    /// Those whose `cascade_height` is 1. It is none either.
    pub banked_memories: Vec<CompactString>,
}

/// Yosys calls the pieces of a memory `name.0.1` and so on.
pub(crate) fn memory_name(mut cell_name: &str) -> &str {
    while let Some((stem, number)) = cell_name.rsplit_once('.')
        && number.parse::<u32>().is_ok()
    {
        cell_name = stem;
    }
    cell_name
}

impl Module {
    /// Its UltraRAMs, if each memory is a matrix of them as in AMD's UG949. Yosys needs fewer, since
    /// it packs the leftover bits of several rows into one.
    pub fn urams_in_columns(&self) -> u64 {
        let mut packed = HashMap::<_, u64>::new();
        for (name, _) in self.cells.iter().filter(|(_, cell)| cell.kind.starts_with("URAM")) {
            *packed.entry(memory_name(name)).or_default() += 1;
        }
        packed.into_iter().map(|(name, count)| count.next_multiple_of(self.rows_of(name))).sum()
    }

    /// The rows of UltraRAMs that `memory` takes.
    pub fn rows_of(&self, memory: &str) -> u64 {
        const ROW_WORDS: u64 = 4096;
        self.memory_depths.find(memory).map_or(1, |depth| depth.div_ceil(ROW_WORDS).max(1))
    }

    /// One more than the highest net number.
    pub fn net_count(&self) -> usize {
        let connections = self.cells.iter().flat_map(|(_, cell)| cell.connections.iter());
        let vectors = connections.map(|it| &it.1).chain(self.ports.values().map(|it| &it.bits));
        vectors.flatten().filter_map(|bit| bit.0).max().map_or(0, |net| net as usize + 1)
    }

    /// For each net that the source named, its shortest name and its index in that vector.
    pub fn names(&self) -> HashMap<u32, (&str, i64)> {
        let mut named: Vec<_> = self.netnames.iter().filter(|it| it.1.hide_name == 0).collect();
        named.sort_by_key(|(name, _)| (name.len(), name));
        let mut names = HashMap::new();
        for (name, vector) in named {
            for (index, net) in (vector.offset..).zip(&vector.bits) {
                if let Some(net) = net.0 {
                    names.entry(net).or_insert((name.as_str(), index));
                }
            }
        }
        names
    }
}

#[derive(Debug, Default, Deserialize)]
struct Attributes {
    top: Option<IgnoredAny>,
    blackbox: Option<IgnoredAny>,
    whitebox: Option<IgnoredAny>,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Port {
    pub direction: Direction,
    pub bits: Box<[Bit]>,
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Direction {
    Input,
    Output,
    Inout,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Cell {
    #[serde(rename = "type")]
    pub kind: CompactString,
    #[serde(default)]
    pub parameters: Parameters,
    #[serde(default)]
    port_directions: Entries<Direction>,
    pub connections: Entries<Box<[Bit]>>,
}

#[derive(Debug, Default, Deserialize)]
pub(crate) struct Parameters {
    /// Whether a DSP's output is registered, in binary digits.
    #[serde(rename = "PREG")]
    pub preg: Option<CompactString>,
}

#[derive(Debug, Deserialize)]
struct NetName {
    hide_name: u8,
    bits: Box<[Bit]>,
    #[serde(default)]
    offset: i64,
}

/// One bit of a primitive's port, and the net on it.
#[derive(Clone, Copy)]
pub(crate) struct Pin<'a> {
    pub port: &'a str,
    pub index: usize,
    pub net: u32,
}

/// A net's number within its module, or `None` for a constant.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bit(pub Option<u32>);

impl<'de> Deserialize<'de> for Bit {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        struct BitVisitor;
        impl Visitor<'_> for BitVisitor {
            type Value = Bit;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("a net number or a constant")
            }

            fn visit_u64<E: de::Error>(self, net: u64) -> std::result::Result<Bit, E> {
                Ok(Bit(Some(net.try_into().map_err(E::custom)?)))
            }

            fn visit_str<E: de::Error>(self, _: &str) -> std::result::Result<Bit, E> {
                Ok(Bit(None))
            }
        }
        deserializer.deserialize_any(BitVisitor)
    }
}

/// A JSON object as a list, which is far smaller than a map when every cell has two of them.
#[derive(Debug)]
pub(crate) struct Entries<T>(Box<[(CompactString, T)]>);

impl<T> Entries<T> {
    pub fn find(&self, key: &str) -> Option<&T> {
        self.iter().find(|entry| entry.0 == key).map(|entry| &entry.1)
    }
}

impl<T> Default for Entries<T> {
    fn default() -> Self {
        Self(Box::default())
    }
}

impl<T> Deref for Entries<T> {
    type Target = [(CompactString, T)];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Entries<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        struct EntriesVisitor<T>(PhantomData<T>);
        impl<'de, T: Deserialize<'de>> Visitor<'de> for EntriesVisitor<T> {
            type Value = Entries<T>;

            fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
                formatter.write_str("an object")
            }

            fn visit_map<A: MapAccess<'de>>(
                self,
                mut map: A,
            ) -> std::result::Result<Entries<T>, A::Error> {
                let entries = std::iter::from_fn(|| map.next_entry().transpose());
                entries.collect::<std::result::Result<_, _>>().map(Entries)
            }
        }
        deserializer.deserialize_map(EntriesVisitor(PhantomData))
    }
}
