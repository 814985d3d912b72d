//! Names the signals and the instances of one module.
//!
//! A signal has the name that the source gave it, and else one that says what it computes. Where
//! that is taken, it gets a word that tells it apart. A number is an index, for signals that one
//! line of the source made, or the last resort.

use rustc_hash::FxHashMap;

use super::gating::{clusters, reads_ram};
use super::inlining;
use super::netlist::Netlist;
use super::usage::Usage;
use crate::ir::graph::{Binary, Graph, NodeId, Op, Reduction};
use crate::ir::names::{Namespace, prefixed};

/// The longest name that spells out an operation.
const MAX_PHRASE: usize = 48;

pub struct Names {
    /// `None` for a node that is written where it is used.
    pub of_nodes: Vec<Option<String>>,
    pub is_port: Vec<bool>,
    /// The name of each child's instance.
    pub instances: Vec<String>,
}

struct Namer<'a> {
    netlist: &'a Netlist<'a>,
    graph: &'a Graph,
    usage: &'a Usage<'a>,
    namespace: &'a mut Namespace,
    names: Names,
    /// The latest stage of a pipeline that each node reads.
    stages: Vec<Option<usize>>,
    /// The register that takes each node as its value.
    takers: FxHashMap<NodeId, NodeId>,
}

/// `namespace` holds the ports' names already. The source's names come next, then invented ones.
pub fn choose(netlist: &Netlist<'_>, usage: &Usage<'_>, namespace: &mut Namespace) -> Names {
    let (graph, count) = (&netlist.graph, netlist.graph.nodes.len());
    let names =
        Names { of_nodes: vec![None; count], is_port: vec![false; count], instances: vec![] };
    let registers = usage.nodes().filter(|&id| matches!(graph.nodes[id].op, Op::Register(_)));
    let values = |id: NodeId| graph.nodes[id].assignments.iter().map(move |step| (step.value, id));
    let (stages, takers) = (stages(netlist, usage), registers.flat_map(values).collect());
    let mut namer = Namer { netlist, graph, usage, namespace, names, stages, takers };
    namer.name_ports();
    let handles = usage.memories().map(|memory| graph.memories[memory].handle);
    let (from_source, nameless): (Vec<_>, Vec<_>) =
        usage.nodes().chain(handles).partition(|&id| graph.nodes[id].name.is_some());
    namer.name_all(&from_source, |id| graph.nodes[id].name.as_deref());
    namer.name_children();
    let is_named = namer.names.of_nodes.iter().map(Option::is_some).collect();
    let needs_name = inlining::choose(graph, usage, is_named);
    let is_due = |&id: &NodeId| needs_name[id] || namer.is_memory(id);
    let nameless: Vec<_> = nameless.into_iter().filter(is_due).collect();
    namer.name_all(&nameless, |_| None);
    namer.names
}

/// The stage of a pipeline that each node is in. A register says so in its name, as `valid_s2` does,
/// or follows the stage of its enable. Logic is in the latest stage that it reads.
fn stages(netlist: &Netlist<'_>, usage: &Usage<'_>) -> Vec<Option<usize>> {
    let nodes = &netlist.graph.nodes;
    let own = |id: NodeId| nodes[id].name.as_ref()?.rsplit_once("_s")?.1.parse::<u16>().ok();
    let mut stages: Vec<_> = (0..nodes.len()).map(|id| own(id).map(usize::from)).collect();
    if stages.iter().all(Option::is_none) {
        return stages;
    }
    let enables =
        usage.nodes().filter_map(|id| match (&nodes[id].op, &nodes[id].assignments[..]) {
            (Op::Register(_), [only]) if stages[id].is_none() => Some((id, only.condition?)),
            _ => None,
        });
    for (id, enable) in enables.collect::<Vec<_>>() {
        let terms = nodes[enable].operands().into_iter().chain([enable]);
        stages[id] = terms.filter_map(own).max().map(|stage| usize::from(stage) + 1);
    }
    for id in usage.nodes() {
        stages[id] =
            stages[id].or(netlist.inputs(id).into_iter().filter_map(|it| stages[it]).max());
    }
    stages
}

impl<'a> Namer<'a> {
    fn name(&self, id: NodeId) -> Option<&str> {
        self.names.of_nodes[id].as_deref()
    }

    fn is_memory(&self, id: NodeId) -> bool {
        self.graph.memories.iter().any(|memory| memory.handle == id)
    }

    /// An output takes over its source, unless that is a constant, a port or declared apart, or is
    /// also read inside under a name that means something else.
    fn name_ports(&mut self) {
        let inputs = self.netlist.ports.iter().filter(|port| port.is_input);
        for port in inputs.chain(self.netlist.ports.iter().filter(|port| !port.is_input)) {
            let node = &self.graph.nodes[port.node];
            let is_other = |name: &str| {
                let are_both = |end: &&str| name.ends_with(end) && port.name.ends_with(end);
                ![name, "valid", "ready"].iter().any(are_both)
            };
            let is_free = match &node.op {
                _ if port.is_input => true,
                Op::Constant(..) => false,
                Op::Register(register) if register.starts_at_zero || register.carries_reset => {
                    false
                }
                _ if self.names.is_port[port.node] => false,
                _ => {
                    self.usage.count(port.node) == 1 || !node.name.as_deref().is_some_and(is_other)
                }
            };
            if is_free {
                self.names.of_nodes[port.node] = Some(port.name.to_owned());
                self.names.is_port[port.node] = true;
            }
        }
    }

    fn name_children(&mut self) {
        let Netlist { design, children, .. } = self.netlist;
        let instances = children.iter().map(|child| &design.instances[child.id]);
        let modules = tally(instances.clone().map(|child| child.module.clone()));
        let stems = instances.map(|child| match child.binding {
            Some(binding) if modules[&child.module] > 1 => prefixed(binding, &child.module),
            _ => child.module.clone(),
        });
        let counts = tally(stems.clone());
        for (child, stem) in children.iter().zip(stems) {
            let name = match counts[&stem] {
                1 => self.namespace.claim(&format!("u_{stem}")),
                _ => self.namespace.claim_numbered(&format!("u_{stem}")),
            };
            for port in child.ports.iter().filter(|port| !port.is_input) {
                let invented = format!("{}_{}", &name["u_".len()..], port.name);
                let wanted = self.graph.nodes[port.node].name.as_ref().unwrap_or(&invented);
                self.names.of_nodes[port.node].get_or_insert_with(|| {
                    let own = self.namespace.try_claim(wanted);
                    own.unwrap_or_else(|| self.namespace.claim(&invented))
                });
            }
            self.names.instances.push(name);
        }
    }

    /// Names those of `nodes` that have no name yet. What a loop has made gets one name, and indices.
    fn name_all(&mut self, nodes: &[NodeId], given: impl Fn(NodeId) -> Option<&'a str>) {
        let nodes: Vec<_> = nodes.iter().copied().filter(|&id| self.name(id).is_none()).collect();
        let kin = |id: NodeId| {
            let node = &self.graph.nodes[id];
            let name = given(id).ok_or_else(|| (self.usage.stem(id), self.role(id)));
            let is_constant = self.graph.constant_of(id).is_some();
            (!is_constant).then_some((name, node.site, node.qualifier, self.stages[id]))
        };
        for family in clusters(&nodes, kin) {
            let (first, mut rest) = (family[0], family);
            if given(first).is_none() {
                rest.retain(|&id| {
                    let phrase = self.phrase(id, 0).filter(|it| it.len() <= MAX_PHRASE);
                    self.names.of_nodes[id] = phrase.and_then(|it| self.namespace.try_claim(&it));
                    self.name(id).is_none()
                });
            }
            if let Some(&first) = rest.first() {
                let names = self.claim(first, given(first), rest.len());
                rest.into_iter().zip(names).for_each(|(id, it)| self.names.of_nodes[id] = Some(it));
            }
        }
    }

    /// Names for `count` nodes that are like `id`.
    fn claim(&mut self, id: NodeId, given: Option<&str>, count: usize) -> Vec<String> {
        let node = &self.graph.nodes[id];
        let best = match (given, &node.op) {
            (Some(name), _) => name.to_owned(),
            (_, Op::Constant(_, Some(label))) => label.clone(),
            _ if self.is_memory(id) => prefixed(node.purpose.unwrap_or("memory"), "memory"),
            _ => format!("{}_{}", self.usage.stem(id), self.role(id)),
        };
        if let Some(names) = self.try_claim(&best, count) {
            return names;
        }
        let is_next = self.takers.get(&id).is_some_and(|&it| self.name(it) == Some(&best));
        // Constraints find registers by the words that the source gave them.
        let may_rename = count == 1 && (given.is_none() || !matches!(node.op, Op::Register(_)));
        let others = [
            is_next.then(|| format!("{best}_next")),
            self.stages[id]
                .map(|stage| format!("_s{stage}"))
                .filter(|it| !best.ends_with(it))
                .map(|it| best.clone() + &it),
            node.qualifier.map(|it| prefixed(it, &best)),
            given.map(|_| format!("{best}_{}", self.role(id))),
            self.phrase(id, 0).filter(|it| may_rename && it.len() <= MAX_PHRASE),
            node.purpose.map(|it| prefixed(it, &best)),
        ];
        let found = others.iter().flatten().find_map(|name| self.try_claim(name, count));
        found.unwrap_or_else(|| (0..count).map(|_| self.namespace.claim_numbered(&best)).collect())
    }

    fn try_claim(&mut self, name: &str, count: usize) -> Option<Vec<String>> {
        match count {
            1 => self.namespace.try_claim(name).map(|name| vec![name]),
            _ => self.namespace.try_claim_indexed(name, count),
        }
    }

    /// What a node computes, in words, such as `state_is_data`. Of its operands, only a condition
    /// may be a phrase itself.
    fn phrase(&self, id: NodeId, depth: usize) -> Option<String> {
        let (node, word) = (&self.graph.nodes[id], |id: NodeId| self.phrase(id, depth + 1));
        if let Some(name) = self.name(id) {
            return Some(name.to_owned()).filter(|_| self.graph.constant_of(id).is_none());
        }
        let operand = |id: NodeId| self.constant_word(id).or_else(|| word(id));
        Some(match node.op {
            _ if depth > 2 || depth > 0 && node.width > 1 => return None,
            // Words have no brackets, so `a_or_b_and_c` would leave a doubt.
            Op::Binary(Binary::And | Binary::Or | Binary::Xor, ..) if depth > 0 => return None,
            Op::Binary(Binary::And | Binary::Or | Binary::Xor, a, _)
                if self.graph.nodes[a].name.is_none() && self.name(a).is_some() =>
            {
                return None;
            }
            Op::Not(a) if self.name(a).is_none() => match self.graph.nodes[a].op {
                Op::Binary(Binary::Equal, a, b) => format!("{}_is_not_{}", word(a)?, operand(b)?),
                _ => return None,
            },
            Op::Not(a) => format!("not_{}", word(a)?),
            Op::Reduction(_, a) => format!("{}_{}", word(a)?, self.role(id)),
            Op::Binary(op, a, b) => {
                format!("{}_{}_{}", word(a)?, conjunction(op), operand(b)?)
            }
            Op::Read(memory, _) => format!("{}_word", word(self.graph.memories[memory].handle)?),
            Op::Register(_) if let [only] = node.assignments[..] => match only.value {
                read if reads_ram(self.graph, read) => self.phrase(read, 0)?,
                value => format!("{}_q", self.name(value).filter(|_| !self.is_constant(value))?),
            },
            _ => return None,
        })
    }

    fn is_constant(&self, id: NodeId) -> bool {
        self.graph.constant_of(id).is_some()
    }

    fn constant_word(&self, id: NodeId) -> Option<String> {
        let Op::Constant(bits, label) = &self.graph.nodes[id].op else { return None };
        Some(match (label, bits.value()) {
            (Some(label), _) => self.netlist.design.variants[label].name.clone(),
            (_, Some(0)) => "zero".to_owned(),
            (_, Some(1)) => "one".to_owned(),
            _ => return None,
        })
    }

    /// One word for what a node is to its reader.
    fn role(&self, id: NodeId) -> &'static str {
        let node = &self.graph.nodes[id];
        match node.op {
            Op::Pin(_) if self.is_memory(id) => "memory",
            Op::Register(_) => "q",
            Op::Binary(Binary::Add, ..) => "sum",
            Op::Binary(Binary::Sub, ..) => "difference",
            Op::Binary(Binary::Mul | Binary::SignedMul, ..) => "product",
            Op::Binary(Binary::Equal, ..) => "match",
            Op::Binary(Binary::Less | Binary::SignedLess, ..) => "is_less",
            Op::Binary(Binary::ShiftLeft | Binary::ShiftRight, ..) => "shifted",
            Op::Binary(Binary::Xor, ..) => "xor",
            Op::Binary(Binary::And, ..) if node.width > 1 => "masked",
            Op::Binary(Binary::Or, ..) if node.width > 1 => "merged",
            Op::Binary(Binary::And, ..) => "condition",
            Op::Binary(Binary::Or, ..) => "either",
            Op::Reduction(Reduction::And, _) => "all",
            Op::Reduction(Reduction::Or, _) => "any",
            Op::Reduction(Reduction::Xor, _) => "parity",
            Op::Not(_) => "inverted",
            Op::Select(..) => "choice",
            Op::Slice(..) => "part",
            Op::Concat(_) => "bits",
            Op::Repeat(_) => "mask",
            Op::Read(..) => "word",
            Op::Constant(..) | Op::Pin(_) | Op::Import(_) | Op::Wire => "value",
        }
    }
}

fn conjunction(op: Binary) -> &'static str {
    match op {
        Binary::And => "and",
        Binary::Or => "or",
        Binary::Xor => "xor",
        Binary::Add => "plus",
        Binary::Sub => "minus",
        Binary::Mul | Binary::SignedMul => "times",
        Binary::Equal => "is",
        Binary::Less | Binary::SignedLess => "below",
        Binary::ShiftLeft => "up_by",
        Binary::ShiftRight => "down_by",
    }
}

fn tally(names: impl Iterator<Item = String>) -> FxHashMap<String, usize> {
    let mut counts = FxHashMap::default();
    names.for_each(|name| *counts.entry(name).or_default() += 1);
    counts
}
