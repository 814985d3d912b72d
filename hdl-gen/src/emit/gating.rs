//! Groups registers by enable, and finds the logic that feeds one group alone.
//!
//! Such logic is computed inside the group's `if`, so a simulator skips it while the group idles.
//! The hardware is the same either way.

use rustc_hash::FxHashMap;

use super::usage::Usage;
use crate::ir::graph::{DomainId, Graph, NodeId, Op};

/// Registers without reset that all take a new value under one condition, or in every cycle.
pub struct Group {
    pub domain: DomainId,
    pub enable: Option<NodeId>,
    pub registers: Vec<NodeId>,
}

/// Who needs a node's value.
#[derive(Clone, Copy, PartialEq)]
enum Readers {
    None,
    Group(usize),
    Module,
}

pub struct Gating {
    pub groups: Vec<Group>,
    /// The registers that each need a process of their own.
    pub others: Vec<NodeId>,
    readers: Vec<Readers>,
}

impl Gating {
    pub fn new(graph: &Graph, usage: &Usage<'_>) -> Self {
        let readers = vec![Readers::None; graph.nodes.len()];
        let mut gating = Self { groups: Vec::new(), others: Vec::new(), readers };
        gating.group_registers(graph, usage);
        let writes = usage.memories().flat_map(|memory| &graph.memories[memory].write);
        let written = writes.flat_map(|write| write.inputs());
        for id in written.chain(usage.roots.iter().copied()) {
            gating.add_reader(id, Readers::Module);
        }
        for id in usage.nodes().rev() {
            if matches!(graph.nodes[id].op, Op::Pin(_) | Op::Register(_)) {
                gating.readers[id] = Readers::Module;
            }
            for operand in graph.nodes[id].operands() {
                gating.add_reader(operand, gating.readers[id]);
            }
        }
        gating
    }

    fn group_registers(&mut self, graph: &Graph, usage: &Usage<'_>) {
        let mut by_enable = FxHashMap::default();
        for id in usage.nodes() {
            let node = &graph.nodes[id];
            let Op::Register(register) = &node.op else { continue };
            match node.assignments[..] {
                [step] if register.reset_value.is_none() && !reads_ram(graph, step.value) => {
                    let (domain, enable) = (register.domain, step.condition);
                    let group = *by_enable.entry((domain, enable)).or_insert_with(|| {
                        self.groups.push(Group { domain, enable, registers: Vec::new() });
                        self.groups.len() - 1
                    });
                    self.groups[group].registers.push(id);
                    let reader = enable.map_or(Readers::Module, |_| Readers::Group(group));
                    self.add_reader(step.value, reader);
                    enable.into_iter().for_each(|enable| self.add_reader(enable, Readers::Module));
                }
                _ => {
                    self.others.push(id);
                    node.assigned().for_each(|input| self.add_reader(input, Readers::Module));
                }
            }
        }
    }

    fn add_reader(&mut self, id: NodeId, reader: Readers) {
        let readers = &mut self.readers[id];
        let is_only = *readers == Readers::None || *readers == reader;
        *readers = if is_only { reader } else { Readers::Module };
    }

    /// The group inside which a node is computed, if any.
    pub fn home(&self, id: NodeId) -> Option<usize> {
        match self.readers[id] {
            Readers::Group(group) => Some(group),
            _ => None,
        }
    }
}

/// Synthesis recognises a RAM's read port only if it is written plainly.
pub fn reads_ram(graph: &Graph, id: NodeId) -> bool {
    matches!(graph.nodes[id].op, Op::Read(memory, _) if graph.memories[memory].write.is_some())
}
