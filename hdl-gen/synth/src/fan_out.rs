//! The nets with the most loads, which logic levels cannot see.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::graph::Graph;

/// The most loaded net of each kind. Those of the top module's inputs are left out.
#[derive(Clone, Debug, Default, Serialize)]
pub struct FanOut {
    /// Of those that logic or a RAM drives.
    pub logic: Net,
    /// Of those that a flip-flop drives, which a placer can copy.
    pub register: Net,
    /// Of those that reach a port called `rst`, or one whose name ends in `_rst`.
    pub reset: Net,
}

/// A net, through all the modules that it reaches.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Net {
    /// The inputs of primitives that it drives.
    pub loads: u32,
    /// Its full name, which ends in `(unnamed)` if synthesis made the net up.
    pub name: String,
}

impl FanOut {
    pub(crate) fn of(graph: &Graph) -> Self {
        let resets = graph.instances.iter().flat_map(|instance| {
            let nets = graph.templates[instance.module].reset_ports();
            nets.filter_map(|net| source_of(graph, instance.base + net as usize))
        });
        let resets = BTreeSet::from_iter(resets.map(|node| before_inverters(graph, node)));
        let mut totals = vec![0; graph.arrivals.len()];
        for instance in &graph.instances {
            let loads = graph.templates[instance.module].loads.iter().enumerate();
            for (net, &loads) in loads.filter(|(_, loads)| **loads > 0) {
                if let Some(source) = source_of(graph, instance.base + net) {
                    // A flip-flop can invert its own reset, which Yosys does not let it.
                    let plain = before_inverters(graph, source);
                    totals[if resets.contains(&plain) { plain } else { source }] += loads;
                }
            }
        }
        let driven_by = |wants_register: bool| {
            (0..totals.len()).filter(move |&node| {
                let driver = graph.arrivals[node].and_then(|arrival| arrival.cell);
                driver.is_some_and(|cell| cell.kind.starts_with("FD") == wants_register)
            })
        };
        Self {
            logic: widest(graph, &totals, driven_by(false)),
            register: widest(graph, &totals, driven_by(true)),
            reset: widest(graph, &totals, resets.into_iter()),
        }
    }
}

/// The one of `nodes` that has the most `loads`.
fn widest(graph: &Graph, loads: &[u32], nodes: impl Iterator<Item = usize>) -> Net {
    let Some(node) = nodes.max_by_key(|&node| loads[node]) else { return Net::default() };
    let unnamed = || format!("{}(unnamed)", graph.instance_of(node).path);
    Net { loads: loads[node], name: graph.name(node).unwrap_or_else(unnamed) }
}

/// The source of what `node` is an inverse of, or else `node`.
fn before_inverters(graph: &Graph, node: usize) -> usize {
    let input = |&node: &usize| {
        let arrival =
            graph.arrivals[node].filter(|it| it.cell.is_some_and(|it| it.kind == "INV"))?;
        source_of(graph, arrival.previous?)
    };
    std::iter::successors(Some(node), input).last().unwrap_or(node)
}

/// Where a primitive drives `node`, which may be several modules' ports away.
fn source_of(graph: &Graph, mut node: usize) -> Option<usize> {
    loop {
        let arrival = graph.arrivals[node]?;
        if arrival.cell.is_some() {
            return Some(node);
        }
        node = arrival.previous?;
    }
}
