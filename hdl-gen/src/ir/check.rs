//! The checks that need the whole design: drivers, latches, loops, and crossings of clocks and regions.

use rustc_hash::{FxHashMap, FxHashSet};

use super::graph::{ALWAYS, DomainId, Graph, Node, NodeId, Op, Storage};
use crate::error::{Error, ErrorKind, Errors, Site};

pub fn check(graph: &Graph, errors: &mut Errors) {
    (0..graph.nodes.len()).filter_map(|id| driver_error(graph, id)).for_each(|it| errors.add(it));
    let order = combinational_order(graph, errors);
    Domains::trace(graph, &order, errors).check_state();
    super::regions::check_borders(graph, &order, errors);
}

fn driver_error(graph: &Graph, id: NodeId) -> Option<Error> {
    let node = &graph.nodes[id];
    let is_ready = node.name.as_deref().is_some_and(|name| name.ends_with("ready"));
    let (kind, id, problem) = match node.op {
        Op::Register(_) if node.assignments.is_empty() => {
            (ErrorKind::Undriven, id, "is a register that is never set")
        }
        Op::Wire if node.assignments.is_empty() && is_ready => {
            (ErrorKind::Undriven, id, "is never driven: its stream has no consumer")
        }
        Op::Wire if node.assignments.is_empty() => (ErrorKind::Undriven, id, "is never driven"),
        Op::Wire if !is_always_assigned(graph, node) => {
            (ErrorKind::Latch, id, "would be a latch: give it a default, or set it in every arm")
        }
        Op::Read(memory, _) => match &graph.memories[memory] {
            memory if memory.write.is_some() || matches!(memory.storage, Storage::Rom { .. }) => {
                return None;
            }
            memory => (ErrorKind::Undriven, memory.handle, "is a memory that is never written"),
        },
        _ => return None,
    };
    Some(Error::new(kind, graph.nodes[id].site, format!("{} {problem}", graph.describe(id))))
}

/// A scope is covered by an assignment in it, or by a choice in it whose arms all are.
fn is_always_assigned(graph: &Graph, wire: &Node) -> bool {
    let mut covered = FxHashSet::default();
    let mut covered_arms = FxHashMap::<usize, usize>::default();
    let mut pending: Vec<_> = wire.assignments.iter().map(|step| step.scope).collect();
    while let Some(scope) = pending.pop() {
        if scope == ALWAYS {
            return true;
        }
        if covered.insert(scope) {
            let choice = &graph.choices[graph.scopes[scope].choice];
            let arms = covered_arms.entry(graph.scopes[scope].choice).or_default();
            *arms += 1;
            if choice.is_exhaustive && *arms == choice.arms {
                pending.push(choice.parent);
            }
        }
    }
    false
}

/// Every node, after those that it depends on within a cycle.
///
/// A depth-first search with its own stack, as chains of logic can be very long.
fn combinational_order(graph: &Graph, errors: &mut Errors) -> Vec<NodeId> {
    #[derive(Clone, Copy, PartialEq)]
    enum Mark {
        New,
        OnPath,
        Done,
    }
    let mut marks = vec![Mark::New; graph.nodes.len()];
    let mut order = Vec::with_capacity(graph.nodes.len());
    let mut path: Vec<(NodeId, std::vec::IntoIter<NodeId>)> = Vec::new();
    for root in 0..graph.nodes.len() {
        let mut next = Some(root);
        loop {
            match next.map(|id| (id, marks[id])) {
                Some((id, Mark::New)) => {
                    marks[id] = Mark::OnPath;
                    path.push((id, graph.nodes[id].combinational_inputs().into_iter()));
                }
                Some((id, Mark::OnPath)) => {
                    let members = path.iter().map(|step| step.0).skip_while(|&other| other != id);
                    let members: Vec<_> = members.collect();
                    // Other ways round the same signals are the same mistake.
                    members.iter().for_each(|&member| marks[member] = Mark::Done);
                    errors.add(loop_error(graph, members));
                }
                Some((_, Mark::Done)) => {}
                None => {
                    let (id, _) = path.pop().expect("the last step ran out of inputs");
                    marks[id] = Mark::Done;
                    order.push(id);
                }
            }
            let Some((_, inputs)) = path.last_mut() else { break };
            next = inputs.next();
        }
    }
    order
}

fn loop_error(graph: &Graph, members: Vec<NodeId>) -> Error {
    // Only a wire can close a loop, so there is always something to list.
    let is_listed =
        |&&id: &&NodeId| graph.nodes[id].name.is_some() || graph.nodes[id].op == Op::Wire;
    let mut names: Vec<_> =
        members.iter().rev().filter(is_listed).map(|&id| graph.describe(id)).collect();
    if let [only] = &mut names[..] {
        *only += " depends on itself";
    }
    let closing = members.iter().find_map(|&id| graph.nodes[id].assignments.last());
    let site = closing.map_or(graph.nodes[members[0]].site, |assignment| assignment.site);
    Error::new(ErrorKind::Loop, site, format!("combinational loop: {}", names.join(" -> ")))
}

/// The clock domain of every node. Logic on constants alone has none.
struct Domains<'a> {
    graph: &'a Graph,
    of: Vec<Option<DomainId>>,
    errors: &'a mut Errors,
}

impl<'a> Domains<'a> {
    fn trace(graph: &'a Graph, order: &[NodeId], errors: &'a mut Errors) -> Self {
        let mut domains = Self { graph, of: vec![None; graph.nodes.len()], errors };
        for &id in order {
            let node = &graph.nodes[id];
            let mut domain = match &node.op {
                Op::Pin(domain) => Some(*domain),
                Op::Register(register) => Some(register.domain),
                Op::Read(memory, _) if !graph.memories[*memory].is_dual_clock => {
                    graph.memories[*memory].write.as_ref().map(|it| it.domain)
                }
                _ => None,
            };
            let site = node.assignments.last().map_or(node.site, |assignment| assignment.site);
            for input in node.combinational_inputs() {
                match domain {
                    Some(domain) => domains.require(domain, input, site),
                    None => domain = domains.of[input],
                }
            }
            domains.of[id] = domain;
        }
        domains
    }

    /// Registers, memories, resets, embedded designs and assertions sample only their own clock.
    fn check_state(&mut self) {
        let graph = self.graph;
        for node in &graph.nodes {
            let Op::Register(register) = &node.op else { continue };
            for step in node.assignments.iter().filter(|_| !register.synchronizes) {
                for input in step.condition.into_iter().chain([step.value]) {
                    self.require(register.domain, input, step.site);
                }
            }
        }
        for write in graph.memories.iter().flat_map(|memory| &memory.write) {
            write.inputs().for_each(|input| self.require(write.domain, input, write.site));
        }
        for (id, domain) in graph.domains.iter().enumerate() {
            domain.reset.into_iter().for_each(|it| self.require(id, it, graph.nodes[it].site));
        }
        for instance in graph.instances.iter().filter(|it| it.embedded.is_some()) {
            instance.ports.iter().for_each(|it| self.require(instance.domain, it.inner, it.site));
        }
        let assertions = graph.instances.iter().flat_map(|instance| &instance.assertions);
        assertions.for_each(|check| self.require(check.domain, check.violated, check.site));
    }

    fn require(&mut self, domain: DomainId, input: NodeId, site: Site) {
        let domains = &self.graph.domains;
        let is_foreign = |&other: &DomainId| domains[other].clock != domains[domain].clock;
        let Some(other) = self.of[input].filter(is_foreign) else { return };
        let signal = self.graph.describe(input);
        let message = format!(
            "{signal} crosses from clock domain `{}` to `{}` without a synchroniser",
            domains[other].name, domains[domain].name
        );
        self.errors.add(Error::new(ErrorKind::ClockCrossing, site, message));
    }
}
