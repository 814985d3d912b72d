//! How the text refers to each node: by a name, or by an expression.

use super::expression::Expression;
use super::naming::{self, Names};
use super::netlist::Netlist;
use super::usage::Usage;
use crate::ir::graph::{Binary, Graph, NodeId, Op};
use crate::ir::names::Namespace;

pub struct Signals<'a> {
    graph: &'a Graph,
    names: Names,
    uses: Vec<Expression>,
    /// The named logic but for wires, each after what it reads.
    pub definitions: Vec<(NodeId, Expression)>,
}

impl<'a> Signals<'a> {
    pub fn new(netlist: &'a Netlist<'a>, usage: &Usage<'_>, namespace: &mut Namespace) -> Self {
        let names = naming::choose(netlist, usage, namespace);
        let uses = names.of_nodes.iter().map(|name| name.as_deref().map(Expression::name));
        let uses = uses.map(Option::unwrap_or_default).collect();
        let mut signals = Self { graph: &netlist.graph, names, uses, definitions: Vec::new() };
        usage.nodes().for_each(|id| signals.express(id));
        signals
    }

    /// How to refer to a node.
    pub fn text(&self, id: NodeId) -> &str {
        &self.uses[id].text
    }

    /// That none of `unless` holds and all of `tests` do, if there are any.
    pub fn condition(&self, unless: &[NodeId], tests: &[NodeId]) -> Option<String> {
        let failing = unless.iter().map(|&id| self.negation(id));
        let terms = failing.chain(tests.iter().map(|&id| self.uses[id].clone()));
        terms.reduce(|a, b| Expression::binary(Binary::And, &a, &b)).map(|all| all.text)
    }

    pub fn is_port(&self, id: NodeId) -> bool {
        self.names.is_port[id]
    }

    /// The name of each child's instance.
    pub fn instances(&self) -> &[String] {
        &self.names.instances
    }

    fn is_named(&self, id: NodeId) -> bool {
        self.names.of_nodes[id].is_some()
    }

    fn express(&mut self, id: NodeId) {
        match self.op(id) {
            Op::Constant(bits, _) if !self.is_named(id) => {
                self.uses[id] = Expression::literal(bits)
            }
            Op::Constant(..) | Op::Register(_) | Op::Pin(_) | Op::Wire => {}
            _ if self.is_named(id) => self.definitions.push((id, self.logic(id))),
            _ => self.uses[id] = self.logic(id),
        }
    }

    fn op(&self, id: NodeId) -> &'a Op {
        &self.graph.nodes[id].op
    }

    fn logic(&self, id: NodeId) -> Expression {
        let (uses, width) = (&self.uses, self.graph.width(id));
        match *self.op(id) {
            Op::Not(operand) => self.negation(operand),
            Op::Binary(op @ (Binary::Equal | Binary::Less), a, b) => {
                self.comparison(op, false, a, b)
            }
            Op::Binary(op, a, b) => Expression::binary(op, &uses[a], &uses[b]),
            Op::Reduction(op, a) => Expression::reduction(op, &uses[a]),
            Op::Select(condition, a, b) => Expression::choice(&uses[condition], &uses[a], &uses[b]),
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

    fn negation(&self, id: NodeId) -> Expression {
        match *self.op(id) {
            _ if self.is_named(id) => Expression::not(&self.uses[id]),
            Op::Binary(op @ (Binary::Equal | Binary::Less), a, b) => {
                self.comparison(op, true, a, b)
            }
            Op::Not(operand) => self.uses[operand].clone(),
            _ => Expression::not(&self.uses[id]),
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
}
