//! A binding names its value, and prefixes whatever else was built to produce it.

use rustc_hash::FxHashSet;

use super::interface::{Interface, join};
use super::uint::UInt;
use crate::ir::context::if_building;
use crate::ir::graph::{Graph, InstanceId, NodeId, Op};

/// Where the graph stood before a `let` began.
pub struct Binding {
    first_node: NodeId,
    first_instance: InstanceId,
}

impl Binding {
    pub fn begin() -> Self {
        let sizes = if_building(|graph| (graph.nodes.len(), graph.instances.len()));
        let (first_node, first_instance) = sizes.unwrap_or_default();
        Self { first_node, first_instance }
    }

    /// Puts `prefix` before the names of all that this module gained since the `let` began.
    pub fn prefix(&self, prefix: &'static str) {
        if_building(|graph| {
            let here = graph.instance;
            for node in &mut graph.nodes[self.first_node..] {
                if node.instance == here && !node.name_is_final {
                    node.purpose.get_or_insert(prefix);
                    node.name = node.name.take().map(|name| join(prefix, &name));
                }
            }
            let children = graph.instances[self.first_instance..].iter_mut();
            for child in children.filter(|child| child.parent == here) {
                child.binding = Some(prefix);
            }
        });
    }

    /// Names the leaves of `value`. Those from before the `let` keep a name that they have.
    pub(crate) fn name(&self, value: &impl Interface, name: &str) {
        let mut named = FxHashSet::default();
        for_each_leaf(value, name, |graph, id, path| {
            let node = &mut graph.nodes[id];
            let is_new = id >= self.first_node && !node.name_is_final && !named.contains(&id);
            if is_new || node.name.is_none() {
                node.name = Some(path.to_owned());
                named.insert(id);
            }
        });
    }
}

/// Names the leaves of `value` that have no name yet.
pub(crate) fn hint(value: &impl Interface, name: &str) {
    Binding { first_node: NodeId::MAX, first_instance: 0 }.name(value, name);
}

/// Names `copy` after `original`, with `suffix`, for good.
pub(crate) fn name_after(copy: UInt, original: UInt, suffix: &str) {
    for_each_leaf(&copy, "", |graph, id, _| {
        let original = &graph.nodes[original.peek(graph)];
        let stem = original.name.as_deref().or(original.purpose).unwrap_or("held");
        graph.nodes[id].name = Some(join(stem, suffix));
        graph.nodes[id].name_is_final = true;
    });
}

/// Gives `leaf` a name that no binding changes.
pub(crate) fn name_for_good(leaf: UInt, name: &str) {
    for_each_leaf(&leaf, name, |graph, id, name| {
        graph.nodes[id].name = Some(name.to_owned());
        graph.nodes[id].name_is_final = true;
    });
}

fn for_each_leaf(
    value: &impl Interface,
    name: &str,
    mut act: impl FnMut(&mut Graph, NodeId, &str),
) {
    value.map_leaves(name, &mut |path, _, leaf| {
        if_building(|graph| {
            let id = leaf.peek(graph);
            let node = &graph.nodes[id];
            if node.instance == graph.instance && !matches!(node.op, Op::Constant(..)) {
                act(graph, id, path);
            }
        });
        leaf
    });
}

/// A bound value of any type. Method resolution picks [`NameHardware`] where it applies, and
/// [`NameNothing`] otherwise.
pub struct Bound<'a, T>(pub &'a T);

pub trait NameHardware {
    fn name(&self, binding: &Binding, name: &str);
}

impl<T: Interface> NameHardware for Bound<'_, T> {
    fn name(&self, binding: &Binding, name: &str) {
        binding.name(self.0, name);
    }
}

pub trait NameNothing {
    fn name(&self, _: &Binding, _: &str) {}
}

impl<T> NameNothing for &Bound<'_, T> {}
