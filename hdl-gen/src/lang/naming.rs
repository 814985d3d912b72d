//! A binding names its value, and prefixes whatever else was built to produce it.

use std::fmt::{self, Debug, Write};

use rustc_hash::FxHashSet;

use super::enums::snake_case;
use super::interface::{Interface, join};
use super::uint::UInt;
use crate::ir::context::if_building;
use crate::ir::graph::{Graph, InstanceId, Node, NodeId, Op};
use crate::ir::names::prefixed;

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

    /// Notes the portable path of a Rust file: see [`Sources`](crate::ir::sources::Sources).
    pub fn note_source(file: &'static str, folder: &'static str, within: &str) {
        if_building(|graph| graph.sources.add(file, folder, within));
    }

    /// Puts `prefix` before the names of all that this module gained since the `let` began.
    pub fn prefix(&self, prefix: &'static str) {
        self.for_each_new(|node| {
            node.purpose.get_or_insert(prefix);
            node.name.iter_mut().for_each(|name| *name = prefixed(prefix, name));
        });
        self.bind_children(prefix);
    }

    /// As [`Binding::prefix`], for one field or element within a larger expression.
    pub fn part<T>(self, prefix: &'static str, value: T) -> T {
        self.prefix(prefix);
        value
    }

    /// For a `let` of several names. What was built may be for any of them, so the first is put
    /// before a name only where that would clash.
    pub fn qualify(&self, first: &'static str) {
        self.for_each_new(|node| node.qualifier = Some(first));
        self.bind_children(first);
    }

    fn for_each_new(&self, act: impl FnMut(&mut Node)) {
        if_building(|graph| {
            let (here, new) = (graph.instance, graph.nodes[self.first_node..].iter_mut());
            new.filter(|node| node.instance == here && !node.name_is_final).for_each(act);
        });
    }

    fn bind_children(&self, name: &'static str) {
        if_building(|graph| {
            let (here, new) = (graph.instance, graph.instances[self.first_instance..].iter_mut());
            new.filter(|child| child.parent == here).for_each(|child| child.binding = Some(name));
        });
    }

    /// Names the leaves of `value`. Those from before the `let` keep a name that they have.
    pub(crate) fn name(&self, value: &impl Interface, name: &str, doc: &'static str) {
        let mut named = FxHashSet::default();
        for_each_leaf(value, name, |graph, id, path| {
            let node = &mut graph.nodes[id];
            let is_new = id >= self.first_node && !node.name_is_final && !named.contains(&id);
            // Older logic may read an inverse too, and `~done` says more there than a later name.
            if is_new || node.name.is_none() && !matches!(node.op, Op::Not(_)) {
                node.name = Some(path.to_owned());
                named.insert(id);
                if !doc.is_empty() {
                    node.doc = doc;
                }
            }
        });
    }
}

/// Names the leaves of `value` that have no name yet.
pub(crate) fn hint(value: &impl Interface, name: &str) {
    Binding { first_node: NodeId::MAX, first_instance: 0 }.name(value, name, "");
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

impl<T: Debug> Bound<'_, T> {
    /// Its name, if it is a variant without fields.
    pub fn word(&self) -> Option<String> {
        /// Gives up at the first sign of anything longer.
        struct Word(String);
        impl Write for Word {
            fn write_str(&mut self, text: &str) -> fmt::Result {
                self.0 += text;
                text.chars().all(char::is_alphanumeric).then_some(()).ok_or(fmt::Error)
            }
        }
        let mut word = Word(String::new());
        write!(word, "{:?}", self.0).ok()?;
        word.0.starts_with(char::is_uppercase).then(|| snake_case(&word.0))
    }
}

pub trait NameHardware {
    fn name(&self, binding: &Binding, name: &str, doc: &'static str);
}

impl<T: Interface> NameHardware for Bound<'_, T> {
    fn name(&self, binding: &Binding, name: &str, doc: &'static str) {
        binding.name(self.0, name, doc);
    }
}

pub trait NameNothing {
    fn name(&self, _: &Binding, _: &str, _: &'static str) {}

    fn word(&self) -> Option<String> {
        None
    }
}

impl<T> NameNothing for &Bound<'_, T> {}
