//! Which nodes of a module are alive, how often they are read, and which of their bits.

use super::netlist::Netlist;
use crate::ir::graph::{Graph, MemoryId, NodeId, Op};

#[derive(Clone, Default)]
struct Reads<'a> {
    is_live: bool,
    count: usize,
    is_whole: bool,
    /// The lowest bit and the end of each slice taken from it.
    slices: Vec<(usize, usize)>,
    /// The nearest name among what it feeds.
    feeds: &'a str,
}

pub struct Usage<'a> {
    netlist: &'a Netlist<'a>,
    graph: &'a Graph,
    reads: Vec<Reads<'a>>,
    is_memory_read: Vec<bool>,
    /// What the module exists to compute: outputs, children's inputs, assertions and resets.
    pub roots: Vec<NodeId>,
}

impl<'a> Usage<'a> {
    pub fn new(netlist: &'a Netlist<'a>) -> Self {
        let graph = &netlist.graph;
        let outputs = netlist.ports.iter().filter(|port| !port.is_input);
        let passed = netlist.children.iter().flat_map(|child| &child.ports);
        let ports = outputs.chain(passed.filter(|port| port.is_input));
        let checks = netlist.checks.iter().map(|check| (check.holds, "check"));
        let resets = netlist.resets.values().map(|&reset| (reset, "reset"));
        let resets = resets.chain(netlist.clocks.values().map(|&clock| (clock, "clock")));
        let mut pending: Vec<_> =
            ports.map(|port| (port.node, port.name)).chain(checks).chain(resets).collect();
        let mut usage = Self {
            netlist,
            graph,
            reads: vec![Reads::default(); graph.nodes.len()],
            is_memory_read: vec![false; graph.memories.len()],
            roots: pending.iter().map(|&(id, _)| id).collect(),
        };
        usage.roots.iter().for_each(|&id| usage.reads[id].is_whole = true);
        pending.iter().for_each(|&(id, _)| usage.reads[id].count += 1);
        pending.reverse();
        while let Some((id, feeds)) = pending.pop() {
            if !std::mem::replace(&mut usage.reads[id].is_live, true) {
                usage.reads[id].feeds = feeds;
                let name = graph.nodes[id].name.as_deref().unwrap_or(feeds);
                pending.extend(usage.visit(id).into_iter().map(|input| (input, name)));
            }
        }
        usage
    }

    /// Counts one more place that reads a condition. How many do depends on how statements nest.
    pub fn count_test(&mut self, id: NodeId) {
        self.reads[id].count += 1;
    }

    /// Notes which bits a live node reads, and returns the nodes that they belong to.
    fn visit(&mut self, id: NodeId) -> Vec<NodeId> {
        let node = &self.graph.nodes[id];
        let mut inputs = node.operands();
        match &node.op {
            &Op::Slice(whole, low) => {
                self.reads[whole].slices.push((low, low + node.width));
                self.reads[whole].count += 1;
                return inputs;
            }
            Op::Register(register) => inputs.extend(register.reset_value),
            &Op::Read(memory, _) if !self.is_memory_read[memory] => {
                self.is_memory_read[memory] = true;
                let write = self.graph.memories[memory].write.iter();
                inputs.extend(write.flat_map(|write| write.inputs()));
            }
            _ => {}
        }
        inputs.extend(node.assignments.iter().map(|step| step.value));
        inputs.iter().for_each(|&input| self.reads[input].count += 1);
        inputs.extend(self.netlist.tests(id));
        inputs.iter().for_each(|&input| self.reads[input].is_whole = true);
        inputs
    }

    /// The live nodes, logic after its operands.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = NodeId> {
        (0..self.reads.len()).filter(|&id| self.reads[id].is_live)
    }

    pub fn memories(&self) -> impl Iterator<Item = MemoryId> {
        (0..self.is_memory_read.len()).filter(|&id| self.is_memory_read[id])
    }

    pub fn count(&self, id: NodeId) -> usize {
        self.reads[id].count
    }

    pub fn is_sliced(&self, id: NodeId) -> bool {
        !self.reads[id].slices.is_empty()
    }

    /// The name of what a node is a part of: its one reader, or else what it was built for.
    pub fn stem(&self, id: NodeId) -> &'a str {
        let purpose = self.graph.nodes[id].purpose.filter(|_| self.count(id) > 1);
        purpose.unwrap_or(self.reads[id].feeds)
    }

    pub fn has_unused_bits(&self, id: NodeId) -> bool {
        if self.reads[id].is_whole {
            return false;
        }
        let mut slices = self.reads[id].slices.clone();
        slices.sort_unstable();
        let extend = |covered: usize, (low, end)| (low <= covered).then(|| covered.max(end));
        slices.into_iter().try_fold(0, extend) != Some(self.graph.width(id))
    }
}
