//! Measures how many registers lie between two signals.

use crate::error::{ErrorKind, fail};
use crate::ir::context::build;
use crate::ir::graph::{Graph, NodeId, Op};
use crate::lang::interface::leaves;
use crate::prelude::*;

/// The cycles that a change of `from` takes to reach `to`, which is described after it. From a
/// block's `valid` in to its `valid` out, that is the block's latency.
///
/// It counts the registers on the shortest path, which enters a `sample` by its enable if it can. If
/// `to` has several fields, the slowest counts.
#[track_caller]
pub fn latency(from: Bool, to: impl Signal) -> usize {
    let cycles = build(|graph| {
        let from = from.0.node(graph);
        let distances = Distances::measure(graph, from, from);
        leaves(&to).into_iter().filter_map(|leaf| distances.to(leaf.node(graph))).max()
    });
    match cycles {
        Some(cycles) => cycles as usize,
        None => fail(ErrorKind::Misuse, "this latency has no value: no path joins the two signals"),
    }
}

/// The fewest registers from one node to each later one.
pub(super) struct Distances {
    source: NodeId,
    cycles: Vec<Option<u32>>,
}

/// From, to, and the cycles between. Nodes count from the source.
type Edge = (usize, usize, u32);

impl Distances {
    /// Paths through wires and registers count only if those were made from `first_state` on.
    pub fn measure(graph: &Graph, source: NodeId, first_state: NodeId) -> Self {
        let (mut edges, mut samples) = (Vec::new(), Vec::new());
        for (id, node) in graph.nodes.iter().enumerate().skip(source + 1) {
            let delay = u32::from(matches!(node.op, Op::Register(_)));
            let edge = |from: NodeId| Some((from.checked_sub(source)?, id - source, delay));
            match (&node.op, &node.assignments[..]) {
                _ if id < first_state => edges.extend(node.operands().into_iter().filter_map(edge)),
                (Op::Register(register), [only]) if register.reset_value.is_none() => {
                    let enable = graph.cues.get(&id).copied().or(only.condition).and_then(edge);
                    edges.extend(enable);
                    samples.extend(edge(only.value).map(|data| (enable, data)));
                }
                _ => edges.extend(node.assigned().chain(node.operands()).filter_map(edge)),
            }
        }
        // A sample is taken when its enable says so, however early its data is there.
        let mut distances = Self { source, cycles: vec![None; graph.nodes.len() - source] };
        distances.cycles[0] = Some(0);
        loop {
            distances.settle(&edges);
            let is_reached = |edge: &Edge| distances.cycles[edge.0].is_some();
            let untimed = samples.extract_if(.., |(enable, data)| {
                is_reached(data) && !enable.as_ref().is_some_and(is_reached)
            });
            let known = edges.len();
            edges.extend(untimed.map(|(_, data)| data));
            if edges.len() == known {
                return distances;
            }
        }
    }

    /// Most edges lead to a later node, so this takes a few passes.
    fn settle(&mut self, edges: &[Edge]) {
        let mut is_settled = false;
        while !std::mem::replace(&mut is_settled, true) {
            for &(from, to, delay) in edges {
                let Some(so_far) = self.cycles[from] else { continue };
                if self.cycles[to].is_none_or(|known| so_far + delay < known) {
                    (self.cycles[to], is_settled) = (Some(so_far + delay), false);
                }
            }
        }
    }

    pub fn to(&self, node: NodeId) -> Option<u32> {
        self.cycles[node.checked_sub(self.source)?]
    }
}
