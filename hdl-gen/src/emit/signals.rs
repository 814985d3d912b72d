//! Decides which nodes get a name and which are written where they are used.

use rustc_hash::FxHashMap;

use super::expression::Expression;
use super::gating::reads_ram;
use super::netlist::Netlist;
use super::usage::Usage;
use crate::ir::graph::{Binary, Graph, NodeId, Op};
use crate::ir::names::Namespace;

/// The longest expression that is written inside another.
const MAX_INLINE: usize = 72;
/// The most arms in one `?:` chain. Parsers recurse once for each.
const MAX_ARMS: usize = 64;

pub struct Signals<'a> {
    graph: &'a Graph,
    usage: &'a Usage<'a>,
    pub namespace: Namespace,
    /// How the text refers to each node.
    uses: Vec<Expression>,
    is_named: Vec<bool>,
    is_port: Vec<bool>,
    /// Selections that are written as part of the chain that they end.
    is_chained: Vec<bool>,
    /// The named logic, each after what it reads.
    pub definitions: Vec<(NodeId, Expression)>,
    /// The name of each child's instance.
    pub instances: Vec<String>,
}

impl<'a> Signals<'a> {
    /// `namespace` holds the ports' names already. The source's names come next, then invented ones.
    pub fn new(netlist: &'a Netlist<'a>, usage: &'a Usage<'a>, namespace: Namespace) -> Self {
        let (graph, count) = (&netlist.graph, netlist.graph.nodes.len());
        let mut signals = Self {
            graph,
            usage,
            namespace,
            uses: vec![Expression::default(); count],
            is_named: vec![false; count],
            is_port: vec![false; count],
            is_chained: vec![false; count],
            definitions: Vec::new(),
            instances: Vec::new(),
        };
        signals.name_ports(netlist);
        for id in usage.nodes() {
            if let Some(name) = &graph.nodes[id].name {
                signals.claim(id, name);
            }
        }
        for handle in usage.memories().map(|memory| graph.memories[memory].handle) {
            let node = &graph.nodes[handle];
            let stem = node.purpose.map_or("memory".to_owned(), |stem| format!("{stem}_memory"));
            signals.claim(handle, node.name.as_ref().unwrap_or(&stem));
        }
        signals.name_children(netlist);
        signals.find_chains();
        usage.nodes().for_each(|id| signals.express(id));
        signals
    }

    /// How to refer to a node.
    pub fn text(&self, id: NodeId) -> &str {
        &self.uses[id].text
    }

    pub fn is_port(&self, id: NodeId) -> bool {
        self.is_port[id]
    }

    fn name(&mut self, id: NodeId, name: &str) {
        (self.uses[id], self.is_named[id]) = (Expression::name(name), true);
    }

    fn claim(&mut self, id: NodeId, wanted: &str) {
        if !self.is_named[id] {
            let name = self.namespace.claim(wanted);
            self.name(id, &name);
        }
    }

    /// An output takes over its source, unless that is a constant, a port or declared apart.
    fn name_ports(&mut self, netlist: &Netlist<'_>) {
        let inputs = netlist.ports.iter().filter(|port| port.is_input);
        for port in inputs.chain(netlist.ports.iter().filter(|port| !port.is_input)) {
            let is_free = match &self.graph.nodes[port.node].op {
                Op::Constant(..) => false,
                Op::Register(register) if register.starts_at_zero => false,
                _ => !self.is_port[port.node],
            };
            if is_free {
                self.name(port.node, port.name);
                self.is_port[port.node] = true;
            }
        }
    }

    fn name_children(&mut self, netlist: &Netlist<'_>) {
        let instances = netlist.children.iter().map(|child| &netlist.design.instances[child.id]);
        let modules = tally(instances.clone().map(|child| child.module.clone()));
        let stems = instances.map(|child| match child.binding {
            Some(binding) if modules[&child.module] > 1 => format!("{binding}_{}", child.module),
            _ => child.module.clone(),
        });
        let counts = tally(stems.clone());
        for (child, stem) in netlist.children.iter().zip(stems) {
            let name = match counts[&stem] {
                1 => self.namespace.claim(&format!("u_{stem}")),
                _ => self.namespace.claim_numbered(&format!("u_{stem}")),
            };
            for port in child.ports.iter().filter(|port| !port.is_input) {
                let invented = format!("{}_{}", &name["u_".len()..], port.name);
                self.claim(
                    port.node,
                    self.graph.nodes[port.node].name.as_ref().unwrap_or(&invented),
                );
            }
            self.instances.push(name);
        }
    }

    fn find_chains(&mut self) {
        let mut arms = vec![0; self.graph.nodes.len()];
        for id in self.usage.nodes() {
            let Op::Select(_, _, rest) = self.graph.nodes[id].op else { continue };
            self.is_chained[rest] = (1..MAX_ARMS).contains(&arms[rest])
                && self.usage.count(rest) == 1
                && !self.is_named[rest];
            arms[id] = if self.is_chained[rest] { arms[rest] + 1 } else { 1 };
        }
    }

    fn express(&mut self, id: NodeId) {
        match &self.graph.nodes[id].op {
            Op::Constant(bits, Some(label)) if bits.width() > 0 => self.claim(id, label),
            Op::Constant(bits, _) => self.uses[id] = Expression::literal(bits),
            Op::Register(_) => self.claim(id, &format!("{}_q", self.usage.stem(id))),
            Op::Pin(_) => {}
            _ if self.is_chained[id] => {}
            _ => {
                let value = self.logic(id);
                if !self.is_named[id] && self.is_worth_inlining(id, &value) {
                    self.uses[id] = value;
                    return;
                }
                if !self.is_named[id] {
                    let name = self.namespace.claim_numbered(self.usage.stem(id));
                    self.name(id, &name);
                }
                self.definitions.push((id, value));
            }
        }
    }

    fn is_worth_inlining(&self, id: NodeId, value: &Expression) -> bool {
        let is_plain = |id: NodeId| self.is_named[id] || matches!(self.op(id), Op::Slice(..));
        match *self.op(id) {
            // Only a name can be sliced.
            _ if self.usage.is_sliced(id) => false,
            Op::Slice(..) => true,
            Op::Not(operand) if is_plain(operand) => true,
            // `valid & ready` says more than an invented name would.
            Op::Binary(Binary::And, a, b)
                if self.graph.width(id) == 1 && is_plain(a) && is_plain(b) =>
            {
                true
            }
            _ if self.usage.count(id) > 1 => false,
            _ => value.weight <= MAX_INLINE || reads_ram(self.graph, id),
        }
    }

    fn op(&self, id: NodeId) -> &'a Op {
        &self.graph.nodes[id].op
    }

    fn logic(&self, id: NodeId) -> Expression {
        let (uses, width) = (&self.uses, self.graph.width(id));
        match *self.op(id) {
            Op::Not(operand) => match *self.op(operand) {
                Op::Binary(op @ (Binary::Equal | Binary::Less), a, b)
                    if !self.is_named[operand] =>
                {
                    self.comparison(op, true, a, b)
                }
                _ => Expression::not(&uses[operand]),
            },
            Op::Binary(op @ (Binary::Equal | Binary::Less), a, b) => {
                self.comparison(op, false, a, b)
            }
            Op::Binary(op, a, b) => Expression::binary(op, &uses[a], &uses[b]),
            Op::Reduction(op, a) => Expression::reduction(op, &uses[a]),
            Op::Select(..) => self.chain(id),
            Op::Slice(a, low) => Expression::slice(&uses[a], low, width),
            Op::Concat(ref parts) => {
                Expression::concat(&parts.iter().map(|&part| &uses[part]).collect::<Vec<_>>())
            }
            Op::Repeat(a) => Expression::repeat(&uses[a], width / self.graph.width(a)),
            Op::Read(memory, address) => {
                Expression::index(&uses[self.graph.memories[memory].handle], &uses[address])
            }
            _ => unreachable!("a netlist has no other logic"),
        }
    }

    /// Written as a person would: with no `~`, and a constant on the right.
    fn comparison(&self, op: Binary, is_negated: bool, a: NodeId, b: NodeId) -> Expression {
        let is_swapped = self.graph.constant_of(a).is_some();
        let symbol = match (op, is_negated, is_swapped) {
            (Binary::Equal, false, _) => "==",
            (Binary::Equal, true, _) => "!=",
            (_, false, false) => "<",
            (_, false, true) => ">",
            (_, true, false) => ">=",
            (_, true, true) => "<=",
        };
        let (a, b) = if is_swapped { (b, a) } else { (a, b) };
        Expression::spelled(op, symbol, &self.uses[a], &self.uses[b])
    }

    fn chain(&self, head: NodeId) -> Expression {
        let (mut arms, mut rest) = (Vec::new(), head);
        while let Op::Select(condition, chosen, otherwise) = *self.op(rest)
            && (rest == head || self.is_chained[rest])
        {
            arms.push((&self.uses[condition], &self.uses[chosen]));
            rest = otherwise;
        }
        Expression::choice(&arms, &self.uses[rest])
    }
}

fn tally(names: impl Iterator<Item = String>) -> FxHashMap<String, usize> {
    let mut counts = FxHashMap::default();
    names.for_each(|name| *counts.entry(name).or_default() += 1);
    counts
}
