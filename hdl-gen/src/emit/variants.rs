//! Names the modules that one function gives with different arguments.
//!
//! Each is named for what it is: by the width of its data and by its parameters, where those differ,
//! as in `queue_w57_depth512`. If that is not enough, it is also named for where it is used, as in
//! `planner_for_inward`.

use std::collections::BTreeMap;
use std::iter::successors;

use super::gating::clusters;
use crate::design::SourceFile;
use crate::ir::graph::{Graph, InstanceId, TOP};
use crate::ir::names::Namespace;

/// A module, before it has its final name.
pub struct Variant<'a> {
    pub name: &'a str,
    pub instances: &'a [InstanceId],
}

/// What an instance may be told apart by.
#[derive(Clone, Copy)]
enum Trait {
    Width,
    Parameter(usize),
    /// The binding of the instance, or of the one so many levels above it.
    Binding(usize),
    /// The module so many levels above it.
    Module(usize),
    /// All parameters of the instance so many levels above it.
    Parameters(usize),
}

/// How many levels up the place of an instance is looked for.
const LEVELS: usize = 8;

/// The name of each of `variants`. The last is the top, which keeps its own, as do `embedded`.
pub fn names(graph: &Graph, variants: &[Variant<'_>], embedded: &[SourceFile]) -> Vec<String> {
    let mut names: Vec<_> = variants.iter().map(|it| it.name.to_owned()).collect();
    let (top, mut namespace) = (variants.len() - 1, Namespace::default());
    for name in embedded.iter().flat_map(SourceFile::names).chain([variants[top].name]) {
        namespace.reserve(name);
    }
    let mut families = BTreeMap::<_, Vec<_>>::new();
    (0..top).for_each(|index| families.entry(variants[index].name).or_default().push(index));
    // One that has its name to itself keeps it, before any other can be given the same.
    families.retain(|name, family| family.len() > 1 || !namespace.reserve(name));
    let suffix = |it: Trait, index: usize| it.shared_by(graph, variants[index].instances);
    for family in families.into_values() {
        let count = graph.instances[variants[family[0]].instances[0]].parameters.len();
        for it in [Trait::Width].into_iter().chain((0..count).map(Trait::Parameter)) {
            tell_apart(&family, |index| suffix(it, index), &mut names);
        }
        let places = (0..LEVELS).flat_map(|up| [Trait::Binding(up), Trait::Module(up + 1)]);
        for it in places.chain((1..LEVELS).map(Trait::Parameters)) {
            for namesakes in clusters(&family, |index| [names[index].clone()]) {
                tell_apart(&namesakes, |index| suffix(it, index), &mut names);
            }
        }
        for index in family {
            let name = namespace.try_claim(&names[index]);
            let placed = || match suffix(Trait::Module(1), index) {
                // It is used all over this design, and an embedded one may have its name.
                none if none.is_empty() && !embedded.is_empty() => {
                    format!("{}_in_{}", names[index], graph.instances[TOP].module)
                }
                parent => names[index].clone() + &parent,
            };
            names[index] = name.unwrap_or_else(|| namespace.claim(&placed()));
        }
    }
    names
}

/// Adds its `suffix` to the name of each of `some`, unless all have the same.
fn tell_apart(some: &[usize], suffix: impl Fn(usize) -> String, names: &mut [String]) {
    let [_, _, ..] = some else { return };
    let suffixes: Vec<_> = some.iter().map(|&index| suffix(index)).collect();
    if suffixes.iter().any(|it| *it != suffixes[0]) {
        some.iter().zip(suffixes).for_each(|(&index, suffix)| names[index] += &suffix);
    }
}

impl Trait {
    /// The end of a name that says it. That is empty unless it is the same for all `instances`.
    fn shared_by(self, graph: &Graph, instances: &[InstanceId]) -> String {
        let is_shared =
            |it: &String| instances.iter().all(|&id| self.of(graph, id).as_ref() == Some(it));
        self.of(graph, instances[0]).filter(is_shared).map_or(String::new(), |it| format!("_{it}"))
    }

    fn of(self, graph: &Graph, id: InstanceId) -> Option<String> {
        let instance = &graph.instances[id];
        let parent = |&id: &InstanceId| (id != TOP).then_some(graph.instances[id].parent);
        let above = |up: usize| successors(Some(id), parent).nth(up).map(|id| &graph.instances[id]);
        let widths = instance.ports.iter().map(|port| graph.width(port.inner));
        Some(match self {
            Self::Width => format!("w{}", widths.max()?),
            Self::Parameter(index) => {
                instance.parameters.get(index).filter(|it| !it.is_empty())?.clone()
            }
            Self::Binding(up) => format!("for_{}", above(up)?.binding?),
            Self::Module(up) => format!("in_{}", above(up)?.module),
            Self::Parameters(up) => above(up)?.parameters.join("_"),
        })
    }
}
