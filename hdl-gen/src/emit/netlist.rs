//! One instance, copied into a graph of its own.
//!
//! A wire becomes its driver, or a chain of selections, and constants fold through it. Only one that
//! is set in a `switch`, or together with others, stays a wire, to be written as statements.
//! Logic comes after its operands, in an order that the rest of the design cannot
//! affect, so equal instances give equal copies.

use std::collections::BTreeMap;
use std::iter::successors;

use rustc_hash::FxHashMap;

use crate::ir::graph::{
    ALWAYS, Assignment, DomainId, Graph, Instance, InstanceId, Lane, MAIN_DOMAIN, Memory, MemoryId,
    NodeId, Op, Register, ScopeId, Write,
};

pub struct Netlist<'a> {
    /// The whole design.
    pub design: &'a Graph,
    pub id: InstanceId,
    /// The copy, in which inputs and children's outputs are all [`Op::Pin`].
    pub graph: Graph,
    /// What the scopes of the copy's assignments stand for.
    pub guards: Vec<Guard>,
    pub ports: Vec<Connection<'a>>,
    pub children: Vec<Child<'a>>,
    pub checks: Vec<Check<'a>>,
    /// The resets that it makes.
    pub resets: BTreeMap<DomainId, NodeId>,
    /// The clocks that it makes.
    pub clocks: BTreeMap<DomainId, NodeId>,
}

/// An arm of a `when` chain or of a `switch`, without what is constant in its condition.
#[derive(Default)]
pub struct Guard {
    pub parent: ScopeId,
    /// The chain or the `switch` that it is, or is within, outside all others.
    pub root: usize,
    /// What a `switch` is on.
    pub subject: Option<NodeId>,
    /// The conditions of the earlier arms of its chain.
    pub unless: Vec<NodeId>,
    /// Its own condition, or its variant.
    pub test: Option<NodeId>,
}

/// A port, and the node on this module's side of it.
pub struct Connection<'a> {
    pub name: &'a str,
    pub is_input: bool,
    pub node: NodeId,
}

pub struct Child<'a> {
    pub id: InstanceId,
    pub ports: Vec<Connection<'a>>,
}

pub struct Check<'a> {
    pub holds: NodeId,
    pub is_assumed: bool,
    pub message: &'a str,
    pub domain: DomainId,
}

impl<'a> Netlist<'a> {
    pub fn new(design: &'a Graph, id: InstanceId, nodes: &[NodeId]) -> Self {
        let instance = &design.instances[id];
        let mut copier = Copier {
            design,
            graph: Graph::new(&instance.module, instance.site),
            copies: FxHashMap::default(),
            memories: Vec::new(),
            memory_copies: FxHashMap::default(),
            guards: vec![Guard::default()],
            guard_copies: FxHashMap::from_iter([(ALWAYS, ALWAYS)]),
            wires_set: wires_set(design, nodes),
        };
        nodes.iter().for_each(|&node| copier.declare(node));
        nodes.iter().for_each(|&node| copier.copy_logic(node));
        nodes.iter().for_each(|&node| copier.copy_register_inputs(node));
        copier.copy_writes();

        let ports = copier.connections(instance, true);
        let children = instance
            .children
            .iter()
            .map(|&id| Child { id, ports: copier.connections(&design.instances[id], false) });
        let children = children.collect();
        let checks = copier.checks(instance);
        let domains =
            design.domains.iter().enumerate().filter_map(|(id, it)| Some((id, it.reset?)));
        let own = domains.filter(|&(_, reset)| design.nodes[reset].instance == id);
        let resets: BTreeMap<_, _> =
            own.map(|(domain, reset)| (domain, copier.copy_of(reset))).collect();
        let derived = resets.keys().filter_map(|&id| Some((id, design.domains[id].clock_signal?)));
        let clocks = derived.map(|(domain, clock)| (domain, copier.copy_of(clock))).collect();
        Self {
            design,
            id,
            graph: copier.graph,
            guards: copier.guards,
            ports,
            children,
            checks,
            resets,
            clocks,
        }
    }

    pub fn instance(&self) -> &'a Instance {
        &self.design.instances[self.id]
    }

    /// The guards around an assignment in `scope`, the innermost first.
    pub fn guards_of(&self, scope: ScopeId) -> impl Iterator<Item = &Guard> {
        let scopes = successors(Some(scope), |&scope| Some(self.guards[scope].parent));
        scopes.take_while(|&scope| scope != ALWAYS).map(|scope| &self.guards[scope])
    }

    /// What decides which assignment of a wire or a register applies.
    pub fn tests(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        let guards =
            self.graph.nodes[id].assignments.iter().flat_map(|it| self.guards_of(it.scope));
        guards.flat_map(|it| it.subject.iter().chain(&it.unless).chain(&it.test).copied())
    }

    /// The nodes on which a node's value depends within one cycle.
    pub fn inputs(&self, id: NodeId) -> Vec<NodeId> {
        let node = &self.graph.nodes[id];
        match node.op {
            Op::Wire => node.assignments.iter().map(|it| it.value).chain(self.tests(id)).collect(),
            _ => node.operands(),
        }
    }
}

/// The choices around `scope`, the innermost first.
fn choices_around(design: &Graph, scope: ScopeId) -> impl Iterator<Item = usize> {
    let scopes = successors(Some(scope), |&scope| Some(design.scopes[scope].parent));
    scopes.take_while(|&scope| scope != ALWAYS).map(|scope| design.scopes[scope].choice)
}

/// For each outermost choice, the wire that it sets; `None` if it sets several.
fn wires_set(design: &Graph, nodes: &[NodeId]) -> FxHashMap<usize, Option<NodeId>> {
    let mut wires = FxHashMap::default();
    for &id in nodes.iter().filter(|&&id| design.nodes[id].op == Op::Wire) {
        let steps = design.nodes[id].assignments.iter();
        for root in steps.filter_map(|step| choices_around(design, step.scope).last()) {
            wires.entry(root).or_insert(Some(id)).take_if(|only| *only != id);
        }
    }
    wires
}

struct Copier<'a> {
    design: &'a Graph,
    graph: Graph,
    copies: FxHashMap<NodeId, NodeId>,
    /// The original of each copied memory.
    memories: Vec<MemoryId>,
    memory_copies: FxHashMap<MemoryId, MemoryId>,
    guards: Vec<Guard>,
    guard_copies: FxHashMap<ScopeId, ScopeId>,
    wires_set: FxHashMap<usize, Option<NodeId>>,
}

impl<'a> Copier<'a> {
    fn copy_of(&mut self, id: NodeId) -> NodeId {
        let node = &self.design.nodes[id];
        match node.op {
            Op::Constant(..) => self.graph.intern(node.op.clone(), node.width),
            _ => self.copies[&id],
        }
    }

    fn is_copied(&self, id: NodeId) -> bool {
        self.design.constant_of(id).is_some() || self.copies.contains_key(&id)
    }

    /// Of several names for one signal, the first stays.
    fn record(&mut self, id: NodeId, copy: NodeId) {
        self.copies.insert(id, copy);
        let (original, copy) = (&self.design.nodes[id], &mut self.graph.nodes[copy]);
        if matches!(copy.op, Op::Constant(..)) {
            return;
        }
        let is_state =
            matches!(copy.op, Op::Register(_)) && !matches!(original.op, Op::Register(_));
        let is_first = copy.site == self.graph.site;
        if !is_state && (is_first || copy.name.is_none() && original.name.is_some()) {
            copy.site = original.site;
        }
        if copy.name.is_none() {
            (copy.name, copy.doc) = (original.name.clone(), original.doc);
        }
        copy.purpose = copy.purpose.or(original.purpose);
        copy.qualifier = copy.qualifier.or(original.qualifier);
    }

    /// Copies a node that depends on nothing else in this module within a cycle.
    fn declare(&mut self, id: NodeId) {
        let node = &self.design.nodes[id];
        let op = match &node.op {
            Op::Pin(_) | Op::Import(_) => Op::Pin(MAIN_DOMAIN),
            Op::Register(register) => {
                let reset_value = register.reset_value.map(|value| self.copy_of(value));
                Op::Register(Register { reset_value, ..*register })
            }
            _ => return,
        };
        let copy = self.graph.push(op, node.width);
        self.record(id, copy);
    }

    fn copy_logic(&mut self, root: NodeId) {
        let mut pending = vec![(root, false)];
        while let Some((id, has_operands)) = pending.pop() {
            if self.is_copied(id) {
                continue;
            }
            if has_operands {
                let copy = self.rebuild(id);
                self.record(id, copy);
            } else {
                pending.push((id, true));
                let inputs = self.design.nodes[id].combinational_inputs();
                pending.extend(inputs.into_iter().rev().map(|input| (input, false)));
            }
        }
    }

    fn rebuild(&mut self, id: NodeId) -> NodeId {
        let node = &self.design.nodes[id];
        let operands: Vec<_> = node.operands().into_iter().map(|id| self.copy_of(id)).collect();
        match node.op {
            Op::Wire => self.wire(id),
            Op::Not(_) => self.graph.not(operands[0]),
            Op::Binary(op, ..) => self.graph.binary(op, operands[0], operands[1]),
            Op::Reduction(op, _) => self.graph.reduction(op, operands[0]),
            Op::Select(..) => self.graph.select(operands[0], operands[1], operands[2]),
            Op::Slice(_, low) => self.graph.slice(operands[0], low, node.width),
            Op::Concat(_) => self.graph.concat(&operands),
            Op::Repeat(part) => {
                self.graph.repeat(operands[0], node.width / self.design.width(part))
            }
            Op::Read(memory, _) => {
                let memory = self.memory(memory);
                self.graph.push(Op::Read(memory, operands[0]), node.width)
            }
            Op::Constant(..) | Op::Pin(_) | Op::Import(_) | Op::Register(_) => self.copy_of(id),
        }
    }

    fn wire(&mut self, id: NodeId) -> NodeId {
        let (design, node) = (self.design, &self.design.nodes[id]);
        let value = self.wire_value(&node.assignments);
        let is_statement = |step: &Assignment| {
            choices_around(design, step.scope).any(|choice| {
                design.choices[choice].subject.is_some()
                    || self.wires_set.get(&choice) == Some(&None)
            })
        };
        if !node.assignments[1..].iter().any(is_statement) {
            return value;
        }
        let first = Assignment { scope: ALWAYS, condition: None, ..node.assignments[0] };
        let mut steps = self.steps([&first].into_iter().chain(&node.assignments[1..]));
        // Until something else is set, to set the default again does nothing.
        let idle = steps.iter().take_while(|step| step.value == steps[0].value).count();
        steps.drain(1..idle);
        if self.graph.constant_of(value).is_some() || steps.iter().any(|it| it.value == value) {
            return value;
        }
        let wire = self.graph.push(Op::Wire, node.width);
        self.graph.nodes[wire].assignments = steps;
        wire
    }

    /// Some assignment always applies, so the first needs no condition.
    fn wire_value(&mut self, assignments: &[Assignment]) -> NodeId {
        let default = self.copy_of(assignments[0].value);
        assignments[1..].iter().fold(default, |otherwise, step| {
            let value = self.copy_of(step.value);
            match step.condition.map(|condition| self.copy_of(condition)) {
                Some(condition) => self.graph.select(condition, value, otherwise),
                None => value,
            }
        })
    }

    fn memory(&mut self, id: MemoryId) -> MemoryId {
        *self.memory_copies.entry(id).or_insert_with(|| {
            let original = &self.design.memories[id];
            let (storage, handle) = (original.storage.clone(), self.copies[&original.handle]);
            self.graph.memories.push(Memory { storage, write: None, handle, ..*original });
            self.memories.push(id);
            self.memories.len() - 1
        })
    }

    fn copy_writes(&mut self) {
        for (copy, original) in std::mem::take(&mut self.memories).into_iter().enumerate() {
            let Some(write) = &self.design.memories[original].write else { continue };
            let [enable, address] = [write.enable, write.address].map(|id| self.copy_of(id));
            let lanes = write.lanes.iter().map(|lane| Lane {
                enable: lane.enable.map(|id| self.copy_of(id)),
                data: self.copy_of(lane.data),
            });
            let lanes = lanes.collect();
            self.graph.memories[copy].write = Some(Write { enable, address, lanes, ..*write });
        }
    }

    /// In the copies no condition is constant, and only the first may lack one.
    fn steps<'s>(&mut self, originals: impl Iterator<Item = &'s Assignment>) -> Vec<Assignment> {
        let mut steps = Vec::new();
        for step in originals {
            let (condition, value) =
                (step.condition.map(|id| self.copy_of(id)), self.copy_of(step.value));
            match condition.map(|condition| self.graph.constant_of(condition)) {
                Some(None) => {
                    let scope = self.guard(step.scope);
                    steps.push(Assignment { scope, condition, value, ..*step });
                }
                Some(Some(never)) if never.is_zero() => {}
                _ => steps = vec![Assignment { scope: ALWAYS, condition: None, value, ..*step }],
            }
        }
        steps
    }

    /// The copy of an arm that is sometimes taken, so whatever is constant in its condition holds.
    fn guard(&mut self, id: ScopeId) -> ScopeId {
        if let Some(&copy) = self.guard_copies.get(&id) {
            return copy;
        }
        let scope = &self.design.scopes[id];
        let (choice, parent) = (&self.design.choices[scope.choice], self.guard(scope.parent));
        let root = if parent == ALWAYS { scope.choice } else { self.guards[parent].root };
        let mut guard = Guard { parent, root, ..Guard::default() };
        if let Some(subject) = choice.subject {
            guard.subject = self.varying(subject);
            guard.test = guard.subject.map(|_| self.copy_of(choice.tests[scope.arm]));
        } else {
            let earlier = choice.tests[..scope.arm].iter();
            guard.unless = earlier.filter_map(|&test| self.varying(test)).collect();
            guard.test = choice.tests.get(scope.arm).and_then(|&test| self.varying(test));
        }
        let is_always = guard.test.is_none() && guard.unless.is_empty();
        let copy = if is_always { parent } else { self.guards.len() };
        self.guards.push(guard);
        self.guard_copies.insert(id, copy);
        copy
    }

    /// The copy of a node, unless that is a constant.
    fn varying(&mut self, id: NodeId) -> Option<NodeId> {
        self.copy_logic(id);
        Some(self.copy_of(id)).filter(|&copy| self.graph.constant_of(copy).is_none())
    }

    fn copy_register_inputs(&mut self, id: NodeId) {
        let node = &self.design.nodes[id];
        let Op::Register(register) = &node.op else { return };
        let mut steps = self.steps(node.assignments.iter());
        if steps.is_empty() && register.reset_value.is_none() {
            // It never takes a value, so any will do, and linters want a driver.
            let value = self.graph.number(0, node.width);
            steps.push(Assignment { scope: ALWAYS, condition: None, value, ..node.assignments[0] });
        }
        self.graph.nodes[self.copies[&id]].assignments = steps;
    }

    fn connections(&mut self, instance: &'a Instance, from_inside: bool) -> Vec<Connection<'a>> {
        let connections = instance.ports.iter().map(|port| {
            let node = self.copy_of(port.outer.filter(|_| !from_inside).unwrap_or(port.inner));
            Connection { name: &port.name, is_input: port.is_input, node }
        });
        connections.collect()
    }

    fn checks(&mut self, instance: &'a Instance) -> Vec<Check<'a>> {
        let checks = instance.assertions.iter().filter_map(|assertion| {
            let violated = self.copy_of(assertion.violated);
            let holds = self.graph.not(violated);
            let can_fail = self.graph.constant_of(holds).is_none_or(|bits| bits.is_zero());
            let (message, domain) = (assertion.message.as_str(), assertion.domain);
            can_fail.then_some(Check { holds, is_assumed: assertion.is_assumed, message, domain })
        });
        checks.collect()
    }
}
