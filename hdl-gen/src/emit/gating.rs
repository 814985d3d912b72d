//! Groups state into processes, and finds the logic that is needed under one condition alone.
//!
//! Such logic is computed inside that `if`, so a simulator skips it while the condition is false.
//! The hardware is the same either way.

use std::hash::Hash;

use rustc_hash::FxHashMap;

use super::netlist::Netlist;
use super::statements::{self, Statement};
use super::usage::Usage;
use crate::ir::bits::Bits;
use crate::ir::graph::{DomainId, Graph, Lane, MemoryId, NodeId, Op};

/// One `always_ff`.
pub struct Process {
    pub domain: DomainId,
    /// What happens in reset, in place of `body`. All its registers have a reset, or none.
    pub resets: Vec<Statement>,
    pub body: Vec<Statement>,
}

/// The body of an arm, in which logic can be computed. One within another has a higher number.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Home(usize);

pub struct Gating {
    /// Those that write memories, and then those of the registers.
    pub processes: Vec<Process>,
    /// The memories with byte enables. Synthesis recognises them by their template.
    pub masked: Vec<MemoryId>,
    /// The home around each.
    parents: Vec<Option<Home>>,
    /// For each node that has a reader so far, the innermost home around them all.
    homes: Vec<Option<Option<Home>>>,
}

/// Why two registers share a process.
#[derive(PartialEq, Eq, Hash)]
enum Bond {
    /// They are set in one `when` or `switch`.
    Choice(usize),
    /// Each is set once, under the same condition or under none.
    Enable(Option<NodeId>),
}

impl Gating {
    pub fn new(netlist: &Netlist<'_>, usage: &Usage<'_>) -> Self {
        let graph = &netlist.graph;
        let homes = vec![None; graph.nodes.len()];
        let mut gating = Self { processes: vec![], masked: vec![], parents: vec![], homes };
        usage.memories().for_each(|memory| gating.add_write(graph, memory));
        gating.add_registers(netlist, usage);
        usage.roots.iter().for_each(|&id| gating.add_reader(id, None));
        for id in usage.nodes().rev() {
            if matches!(graph.nodes[id].op, Op::Pin(_) | Op::Register(_)) {
                gating.homes[id] = Some(None);
            }
            let home = gating.home(id);
            netlist.inputs(id).into_iter().for_each(|input| gating.add_reader(input, home));
        }
        gating
    }

    fn add_registers(&mut self, netlist: &Netlist<'_>, usage: &Usage<'_>) {
        let graph = &netlist.graph;
        let register = |id: NodeId| match &graph.nodes[id].op {
            Op::Register(register) => Some((register.domain, register.reset_value)),
            _ => None,
        };
        let bonds = |id: NodeId| {
            let steps = &graph.nodes[id].assignments;
            let roots = steps.iter().filter_map(|step| netlist.guards_of(step.scope).next());
            let mut bonds: Vec<_> = roots.map(|guard| Bond::Choice(guard.root)).collect();
            match steps[..] {
                [only] if reads_ram(graph, only.value) => bonds.clear(),
                [only] => bonds.push(Bond::Enable(only.condition)),
                _ => {}
            }
            let kind = register(id).map(|(domain, reset)| (domain, reset.is_some()));
            bonds.into_iter().map(move |bond| (kind, bond))
        };
        let registers: Vec<_> = usage.nodes().filter(|&id| register(id).is_some()).collect();
        for group in clusters(&registers, bonds) {
            let reset = |&id: &NodeId| Some(Statement::Set(id, register(id)?.1?));
            let mut body = statements::of(netlist, &group);
            if group.len() == 1 {
                body = statements::by_priority(body);
            }
            let (domain, _) = register(group[0]).expect("a group holds registers");
            self.add(
                graph,
                Process { domain, resets: group.iter().filter_map(reset).collect(), body },
            );
        }
    }

    fn add_write(&mut self, graph: &Graph, memory: MemoryId) {
        let Some(write) = &graph.memories[memory].write else { return };
        let [Lane { enable: None, .. }] = write.lanes[..] else {
            write.inputs().for_each(|id| self.add_reader(id, None));
            return self.masked.push(memory);
        };
        let mut statement = Statement::Write(memory);
        if !graph.constant_of(write.enable).is_some_and(Bits::is_ones) {
            statement = Statement::only_if(write.enable, statement);
        }
        self.add(graph, Process { domain: write.domain, resets: vec![], body: vec![statement] });
    }

    fn add(&mut self, graph: &Graph, mut process: Process) {
        self.settle(graph, &mut process.body, None);
        self.processes.push(process);
    }

    /// Gives each arm among `statements` a home, and notes what is read in which.
    fn settle(&mut self, graph: &Graph, statements: &mut [Statement], home: Option<Home>) {
        for statement in statements {
            match statement {
                Statement::Set(_, value) => self.add_reader(*value, home),
                Statement::Write(memory) => {
                    let write = graph.memories[*memory].write.iter();
                    write
                        .flat_map(|it| it.inputs().skip(1))
                        .for_each(|id| self.add_reader(id, home));
                }
                Statement::Choice(subject, arms) => {
                    for arm in arms {
                        let tests = subject.iter().chain(&arm.unless).chain(&arm.tests);
                        tests.for_each(|&id| self.add_reader(id, home));
                        // A last `else` is taken too often to be worth a block of its own.
                        if !(arm.tests.is_empty() && arm.unless.is_empty()) {
                            arm.home = Some(Home(self.parents.len()));
                            self.parents.push(home);
                        }
                        self.settle(graph, &mut arm.body, arm.home.or(home));
                    }
                }
            }
        }
    }

    fn add_reader(&mut self, id: NodeId, mut reader: Option<Home>) {
        let mut others = self.homes[id].unwrap_or(reader);
        while others != reader {
            let inner = if others > reader { &mut others } else { &mut reader };
            *inner = inner.and_then(|Home(index)| self.parents[index]);
        }
        self.homes[id] = Some(reader);
    }

    /// The arm inside which a node is computed, if any.
    pub fn home(&self, id: NodeId) -> Option<Home> {
        self.homes[id].flatten()
    }
}

/// `nodes` in groups, and in their order. Two that have a bond in common are in one group.
pub fn clusters<B: Eq + Hash, I: IntoIterator<Item = B>>(
    nodes: &[NodeId],
    bonds: impl Fn(NodeId) -> I,
) -> Vec<Vec<NodeId>> {
    fn first_of(links: &mut [usize], mut index: usize) -> usize {
        while links[index] != index {
            links[index] = links[links[index]];
            index = links[index];
        }
        index
    }
    let (mut links, mut holders) = (Vec::from_iter(0..nodes.len()), FxHashMap::default());
    for (index, &id) in nodes.iter().enumerate() {
        for bond in bonds(id) {
            let other = *holders.entry(bond).or_insert(index);
            let [a, b] = [other, index].map(|it| first_of(&mut links, it));
            links[a.max(b)] = a.min(b);
        }
    }
    let mut groups = vec![Vec::new(); nodes.len()];
    for (index, &id) in nodes.iter().enumerate() {
        groups[first_of(&mut links, index)].push(id);
    }
    groups.retain(|group| !group.is_empty());
    groups
}

/// Synthesis recognises a RAM's read port only if it is written plainly, in a process of its own.
pub fn reads_ram(graph: &Graph, id: NodeId) -> bool {
    matches!(graph.nodes[id].op, Op::Read(memory, _) if graph.memories[memory].write.is_some())
}
