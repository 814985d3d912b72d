//! Groups the wires that are set together, so that each group is one block of statements.
//!
//! A simulator runs a block as a whole. So no group may feed itself, not even through other modules:
//! that would be a loop to the simulator, though the hardware has none.

use std::collections::BTreeSet;

use rustc_hash::FxHashSet;

use super::gating::{Gating, clusters};
use super::netlist::Netlist;
use super::statements::{self, Statement};
use super::usage::Usage;
use crate::ir::graph::{NodeId, Op};

pub struct Block {
    pub wires: Vec<NodeId>,
    pub body: Vec<Statement>,
}

pub struct Wires {
    pub blocks: Vec<Block>,
    /// The most wires on any path to each node. A block reads nothing of a higher level than its own.
    pub levels: Vec<usize>,
}

impl Wires {
    pub fn new(netlist: &Netlist<'_>, usage: &Usage<'_>, gating: &Gating) -> Self {
        let nodes = &netlist.graph.nodes;
        let is_wire = |id: NodeId| nodes[id].op == Op::Wire;
        let wires: Vec<_> = usage.nodes().filter(|&id| is_wire(id)).collect();
        let mut levels = vec![0; nodes.len()];
        if wires.is_empty() {
            return Self { blocks: Vec::new(), levels };
        }
        for id in usage.nodes() {
            let inputs = netlist.inputs(id).into_iter();
            levels[id] = inputs.map(|it| levels[it] + usize::from(is_wire(it))).max().unwrap_or(0);
        }
        // Wires that lead out of the module may share a block only if they follow the same inputs.
        let leaving = sources(netlist, usage.roots.clone());
        let pins = |id: NodeId| -> BTreeSet<_> {
            let sources = sources(netlist, vec![id]).into_iter();
            sources.filter(|&it| matches!(nodes[it].op, Op::Pin(_))).collect()
        };
        let bonds = |id: NodeId| {
            let kind = (levels[id], gating.home(id), leaving.contains(&id).then(|| pins(id)));
            let steps = nodes[id].assignments.iter();
            let guards = steps.filter_map(|step| netlist.guards_of(step.scope).next());
            guards.map(move |guard| (kind.clone(), guard.root))
        };
        let block = |wires: Vec<NodeId>| Block { body: statements::of(netlist, &wires), wires };
        Self { blocks: clusters(&wires, bonds).into_iter().map(block).collect(), levels }
    }
}

/// `pending`, and all on which they depend within a cycle.
fn sources(netlist: &Netlist<'_>, mut pending: Vec<NodeId>) -> FxHashSet<NodeId> {
    let mut found = FxHashSet::default();
    while let Some(id) = pending.pop() {
        if found.insert(id) {
            pending.extend(netlist.inputs(id));
        }
    }
    found
}
