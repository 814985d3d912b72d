//! Deep UltraRAMs, and the registers around them. Yosys builds no cascades, so levels cannot tell.

use std::collections::{BTreeMap, HashMap, HashSet};

use serde::Serialize;

use crate::Netlist;
use crate::netlist::{Cell, Direction, Module, memory_name};

/// A memory of several rows of UltraRAMs.
#[derive(Clone, Debug, Serialize)]
pub struct Cascade {
    /// Its module and its name.
    pub name: String,
    /// Its rows of 4,096 words.
    pub rows: u64,
    /// Whether its source forbids a cascade, so that a multiplexer joins the rows, as Yosys has it.
    pub is_banked: bool,
    /// Whether registers of its module drive its addresses.
    pub has_registered_addresses: bool,
    /// The registers in a row that a word passes after it has been read.
    pub stages: u64,
}

/// What drives each net of one module, and what it drives.
struct Nets<'a> {
    netlist: &'a Netlist,
    drivers: HashMap<u32, &'a Cell>,
    loads: HashMap<u32, Vec<(&'a Cell, &'a str)>>,
    ports: HashSet<u32>,
}

impl Netlist {
    pub(crate) fn cascades(&self) -> Vec<Cascade> {
        self.modules.iter().flat_map(|(name, module)| self.cascades_in(name, module)).collect()
    }

    fn cascades_in(&self, module_name: &str, module: &Module) -> Vec<Cascade> {
        let mut memories = BTreeMap::<_, Vec<_>>::new();
        for (name, cell) in module.cells.iter().filter(|(_, cell)| cell.kind.starts_with("URAM")) {
            memories.entry(memory_name(name)).or_default().push(cell);
        }
        memories.retain(|name, _| module.rows_of(name) > 1);
        if memories.is_empty() {
            return Vec::new();
        }
        let nets = Nets::new(self, module);
        let describe = |(name, cells): (&str, Vec<&Cell>)| {
            let pins = |direction| cells.iter().flat_map(move |cell| self.pins(cell, direction));
            let mut addresses = pins(Direction::Input).filter(|pin| pin.port.starts_with("ADDR"));
            Cascade {
                name: format!("{module_name}.{name}"),
                rows: module.rows_of(name),
                is_banked: module.banked_memories.iter().any(|it| it == name),
                has_registered_addresses: addresses
                    .all(|pin| nets.drivers.get(&pin.net).is_some_and(|it| is_register(it))),
                stages: pins(Direction::Output)
                    .filter_map(|pin| nets.stages(pin.net, true))
                    .min()
                    .unwrap_or(0),
            }
        };
        memories.into_iter().map(describe).collect()
    }
}

impl<'a> Nets<'a> {
    fn new(netlist: &'a Netlist, module: &'a Module) -> Self {
        let ports = module.ports.values().flat_map(|port| &port.bits).filter_map(|bit| bit.0);
        let mut nets = Self {
            netlist,
            drivers: HashMap::new(),
            loads: HashMap::new(),
            ports: ports.collect(),
        };
        for (_, cell) in module.cells.iter() {
            nets.drivers
                .extend(netlist.pins(cell, Direction::Output).iter().map(|pin| (pin.net, cell)));
            for pin in netlist.pins(cell, Direction::Input) {
                nets.loads.entry(pin.net).or_default().push((cell, pin.port));
            }
        }
        nets
    }

    /// The registers in a row after `net`, unless nothing reads it. Logic may come before the first,
    /// where Yosys chooses between the rows, and in it, where it folds an enable in.
    fn stages(&self, net: u32, is_first: bool) -> Option<u64> {
        let onward = |cell: &Cell, is_first| {
            let outputs = self.netlist.pins(cell, Direction::Output).into_iter();
            outputs.filter_map(|pin| self.stages(pin.net, is_first)).min().unwrap_or(0)
        };
        let after = |&(cell, port): &(&Cell, &str)| match &cell.kind[..] {
            _ if is_register(cell) && port == "D" => 1 + onward(cell, false),
            kind if is_first && (kind.starts_with("LUT") || kind.starts_with("MUXF")) => {
                onward(cell, true)
            }
            _ => 0,
        };
        let loads = self.loads.get(&net).into_iter().flatten();
        // A register whose enable is folded into logic reads itself.
        let loads = loads.filter(|(cell, _)| is_first || !self.feeds(cell, net));
        loads.map(after).chain(self.ports.contains(&net).then_some(0)).min()
    }

    /// Whether `cell` is the logic before the register that drives `net`.
    fn feeds(&self, cell: &Cell, net: u32) -> bool {
        let data = self.drivers.get(&net).and_then(|register| register.connections.find("D"));
        let before = data.and_then(|bits| self.drivers.get(&bits.first()?.0?));
        before.is_some_and(|it| std::ptr::eq(*it, cell))
    }
}

fn is_register(cell: &Cell) -> bool {
    cell.kind.starts_with("FD")
}
