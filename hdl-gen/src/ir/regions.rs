//! Which region each instance is in, and the rule for the paths between regions.

use super::graph::{DomainId, Graph, InstanceId, NodeId, Op, TOP};
use crate::error::{Error, ErrorKind, Errors, Site};

/// The region of all that has been given no other.
pub const MAIN: &str = "main";

pub struct Regions {
    /// That of each instance's own logic.
    pub of: Vec<&'static str>,
    /// Whether anything within an instance lies in another.
    pub is_mixed: Vec<bool>,
}

impl Regions {
    pub fn new(graph: &Graph) -> Self {
        // An instance comes after its parent.
        let mut of = vec![MAIN; graph.instances.len()];
        for (id, instance) in graph.instances.iter().enumerate() {
            of[id] = instance.region.unwrap_or(of[instance.parent]);
        }
        let mut is_mixed = vec![false; of.len()];
        for (id, instance) in graph.instances.iter().enumerate().skip(TOP + 1).rev() {
            is_mixed[id] |= instance.embedded.as_ref().is_some_and(|it| it.placements.len() > 1);
            is_mixed[instance.parent] |= is_mixed[id] || of[id] != of[instance.parent];
        }
        Self { of, is_mixed }
    }
}

/// What drives a signal, through any wiring.
#[derive(Clone, Copy)]
struct Driver {
    node: NodeId,
    region: &'static str,
    is_register: bool,
}

/// Reports each path into another region that does not run straight from a register to a register.
/// `order` has every node after those that it depends on within a cycle.
pub fn check_borders(graph: &Graph, order: &[NodeId], errors: &mut Errors) {
    if graph.instances.iter().all(|instance| instance.region.is_none()) {
        return;
    }
    let regions = Regions::new(graph).of;
    let drivers = drivers(graph, order, &regions);
    let mut require = |reader: InstanceId, input: NodeId, is_plain_register: bool, site: Site| {
        let here = regions[reader];
        let is_at_fault =
            |it: &&Driver| it.region != here && !(it.is_register && is_plain_register);
        if let Some(driver) = drivers[input].iter().find(is_at_fault) {
            let message = format!(
                "{} passes from region `{}` to `{}` in `{here}`, but not straight from a register to \
                 a register: carry it over a `Border`",
                graph.describe(driver.node),
                driver.region,
                graph.instances[reader].module,
            );
            errors.add(Error::new(ErrorKind::Border, site, message));
        }
    };
    for node in graph.nodes.iter().filter(|node| !node.is_wiring()) {
        let register = if let Op::Register(register) = &node.op { Some(register) } else { None };
        let is_plain_register = register.is_some()
            && matches!(node.assignments[..], [only] if only.condition.is_none_or(|it| graph.constant_of(it).is_some()));
        for input in node.operands().into_iter().chain(node.assigned()) {
            require(node.instance, input, is_plain_register, node.site);
        }
        if let Some(register) = register.filter(|it| it.reset_value.is_some()) {
            for reset in resets_of(graph, register.domain) {
                require(node.instance, reset, register.carries_reset, node.site);
            }
        }
    }
    for memory in &graph.memories {
        let Some(write) = &memory.write else { continue };
        let reader = graph.nodes[memory.handle].instance;
        write.inputs().for_each(|input| require(reader, input, false, write.site));
    }
    for (id, instance) in graph.instances.iter().enumerate().filter(|it| it.1.embedded.is_some()) {
        let inputs = instance.ports.iter().filter(|port| port.is_input).map(|port| port.inner);
        for input in inputs.chain(resets_of(graph, instance.domain)) {
            require(id, input, false, instance.site);
        }
    }
}

/// For each node, one driver of each region and kind. Constants and the top's inputs have none.
fn drivers(graph: &Graph, order: &[NodeId], regions: &[&'static str]) -> Vec<Vec<Driver>> {
    let mut drivers = vec![Vec::<Driver>::new(); graph.nodes.len()];
    for &id in order {
        let node = &graph.nodes[id];
        drivers[id] = match node.op {
            Op::Constant(..) => continue,
            Op::Pin(_) if node.instance == TOP => continue,
            _ if node.is_wiring() => {
                let inputs = node.combinational_inputs().into_iter();
                let mut all = Vec::from_iter(inputs.flat_map(|it| drivers[it].iter().copied()));
                all.sort_by_key(|it| (it.region, it.is_register));
                all.dedup_by_key(|it| (it.region, it.is_register));
                all
            }
            _ => {
                let is_register = matches!(node.op, Op::Register(_));
                vec![Driver { node: id, region: regions[node.instance], is_register }]
            }
        };
    }
    drivers
}

/// The signals within the design that reset `domain`.
fn resets_of(graph: &Graph, domain: DomainId) -> impl Iterator<Item = NodeId> {
    let outer = |&id: &DomainId| graph.domains[id].within.filter(|_| !graph.domains[id].follows);
    std::iter::successors(Some(domain), outer).filter_map(|id| graph.domains[id].reset)
}
