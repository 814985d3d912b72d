//! Spreads a design's reset over a tree of registers.
//!
//! ```text
//! rst ─► root ─► a trunk in each region ─► leaves ─► every register that has a reset
//! ```
//!
//! All leaves are equally far from the port, so the whole design still resets in one cycle. A module
//! with too many loads for one leaf gets the trunk as its `rst`, and has leaves of its own.

use std::collections::BTreeMap;
use std::mem::replace;

use rustc_hash::FxHashMap;

use super::domain::reset_flag;
use crate::error::{ErrorKind, fail};
use crate::ir::context::build;
use crate::ir::graph::{Domain, DomainId, Graph, InstanceId, MAIN_DOMAIN, NodeId, Op, TOP};
use crate::ir::regions::Regions;
use crate::prelude::*;

/// The cycles by which a [`reset_tree`] delays both the start and the end of a reset.
pub const RESET_TREE_CYCLES: usize = 3;
/// The most flip-flops that one leaf resets, unless a single register has more.
const LEAF_LOADS: usize = 800;

/// Takes `rst` to all that has been described through a tree of registers, none of which drives
/// more than a few hundred flip-flops. Call it last in the top module.
///
/// A reset then starts and ends [`RESET_TREE_CYCLES`] later, and also holds from power-on.
#[track_caller]
pub fn reset_tree() {
    if build(|graph| graph.instance != TOP || graph.domain != MAIN_DOMAIN) {
        fail(ErrorKind::Misuse, "a reset tree is made at the top level, in the first clock domain");
    }
    let mut tree = build(|graph| Tree::new(graph));
    let root = tree.register("root", TOP, tree.regions.of[TOP], MAIN_DOMAIN);
    tree.spread(TOP, root);
    build(|graph| tree.rewire(graph));
}

/// The reset of its domain, a cycle later.
#[module]
fn reset_register() -> Late {
    let late = reset_flag();
    late.set(false);
    Late { rst: late }
}

/// Names its port as a reset, which is how reports know one.
#[derive(Interface)]
struct Late {
    rst: Bool,
}

/// What needs the reset within one module.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Load {
    Child(InstanceId),
    Register(NodeId),
    /// The assertions and the `reset_when`s of this instance.
    Rest(InstanceId),
}

struct Tree {
    regions: Regions,
    /// For each instance, its loads with their flip-flops.
    loads: Vec<Vec<(Load, usize)>>,
    /// The domain that takes the first one's place.
    domains: FxHashMap<Load, DomainId>,
    /// The nodes and the domains that the design had before the tree.
    nodes: usize,
    first_domain: DomainId,
}

impl Tree {
    fn new(graph: &Graph) -> Self {
        let mut loads = vec![Vec::new(); graph.instances.len()];
        let local_resets =
            graph.domains.iter().filter_map(|domain| domain.within.and(domain.reset));
        let with_local_resets = Vec::from_iter(local_resets.map(|it| graph.nodes[it].instance));
        for (id, instance) in graph.instances.iter().enumerate() {
            if !instance.assertions.is_empty() || with_local_resets.contains(&id) {
                loads[id].push((Load::Rest(id), 0));
            }
        }
        for (id, node) in graph.nodes.iter().enumerate() {
            if let Op::Register(register) = &node.op
                && register.domain == MAIN_DOMAIN
                && register.reset_value.is_some()
            {
                loads[node.instance].push((Load::Register(id), node.width));
            }
        }
        // An instance comes after its parent.
        for (id, instance) in graph.instances.iter().enumerate().rev() {
            for &child in
                instance.children.iter().filter(|&&it| graph.instances[it].domain == MAIN_DOMAIN)
            {
                let flip_flops = loads[child].iter().map(|load| load.1).sum();
                loads[id].push((Load::Child(child), flip_flops));
            }
        }
        let (regions, nodes, first_domain) =
            (Regions::new(graph), graph.nodes.len(), graph.domains.len());
        Self { regions, loads, domains: FxHashMap::default(), nodes, first_domain }
    }

    /// Gives each region within `instance` a trunk.
    fn spread(&mut self, instance: InstanceId, root: DomainId) {
        let mut by_region = BTreeMap::<_, Vec<_>>::new();
        for (load, flip_flops) in self.loads[instance].clone() {
            let owner = if let Load::Child(child) = load { child } else { instance };
            if owner != instance && self.regions.is_mixed[owner] {
                self.domains.insert(load, root);
                self.spread(owner, root);
            } else {
                by_region.entry(self.regions.of[owner]).or_default().push((load, flip_flops));
            }
        }
        for (region, loads) in by_region {
            let trunk = self.register("trunk", instance, region, root);
            self.branch(instance, region, trunk, loads);
        }
    }

    /// Shares `loads` of `instance` out among leaves. Neighbours in the description share one.
    fn branch(
        &mut self,
        instance: InstanceId,
        region: &'static str,
        trunk: DomainId,
        loads: Vec<(Load, usize)>,
    ) {
        let (mut leaf, mut taken) = (None, 0);
        for (load, flip_flops) in loads {
            if let (Load::Child(child), true) = (load, flip_flops > LEAF_LOADS) {
                self.domains.insert(load, trunk);
                self.branch(child, region, trunk, self.loads[child].clone());
                continue;
            }
            if taken > 0 && taken + flip_flops > LEAF_LOADS {
                (leaf, taken) = (None, 0);
            }
            let leaf = *leaf.get_or_insert_with(|| self.register("leaf", instance, region, trunk));
            taken += flip_flops;
            self.cover(load, leaf);
        }
    }

    /// Gives `leaf` to `load`, and to all within it.
    fn cover(&mut self, load: Load, leaf: DomainId) {
        self.domains.insert(load, leaf);
        if let Load::Child(child) = load {
            self.loads[child].clone().into_iter().for_each(|(inner, _)| self.cover(inner, leaf));
        }
    }

    /// Adds a register to `instance` that follows the reset of `source`, and gives the domain that
    /// it resets.
    fn register(
        &self,
        role: &'static str,
        instance: InstanceId,
        region: &'static str,
        source: DomainId,
    ) -> DomainId {
        let enter = |(instance, domain)| {
            build(|graph| {
                (replace(&mut graph.instance, instance), replace(&mut graph.domain, domain))
            })
        };
        let (outer, id) = (enter((instance, source)), build(|graph| graph.instances.len()));
        let late = reset_register().rst;
        enter(outer);
        build(|graph| {
            (graph.instances[id].binding, graph.instances[id].region) = (Some(role), Some(region));
            let reset = late.0.peek(graph);
            graph.nodes[reset].name = Some(format!("{role}_rst"));
            let plain = Domain::new(&format!("{role}_{id}"), MAIN_DOMAIN);
            graph.domains.push(Domain {
                reset: Some(reset),
                within: Some(source),
                follows: true,
                ..plain
            });
            graph.domains.len() - 1
        })
    }

    /// Moves all that was in the first domain to its place in the tree.
    fn rewire(&self, graph: &mut Graph) {
        let relink = |domain: &mut DomainId, load: Load| {
            if let (MAIN_DOMAIN, Some(&new)) = (*domain, self.domains.get(&load)) {
                *domain = new;
            }
        };
        for (id, node) in graph.nodes.iter_mut().enumerate().take(self.nodes) {
            if let Op::Register(register) = &mut node.op {
                relink(&mut register.domain, Load::Register(id));
                // One without a reset needs only its module's clock.
                relink(&mut register.domain, Load::Child(node.instance));
            }
        }
        for memory in &mut graph.memories {
            let owner = Load::Child(graph.nodes[memory.handle].instance);
            memory.write.iter_mut().for_each(|write| relink(&mut write.domain, owner));
        }
        for (id, instance) in graph.instances.iter_mut().enumerate() {
            relink(&mut instance.domain, Load::Child(id));
            instance.assertions.iter_mut().for_each(|it| relink(&mut it.domain, Load::Rest(id)));
        }
        for domain in graph.domains.iter_mut().take(self.first_domain) {
            if let (Some(outer), Some(reset)) = (&mut domain.within, domain.reset) {
                relink(outer, Load::Rest(graph.nodes[reset].instance));
            }
        }
    }
}
