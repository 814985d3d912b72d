//! The nets with the most loads, which logic levels cannot see.

use serde::Serialize;

use crate::graph::Graph;

/// The most loaded net of each kind. Those of the top module's inputs are left out.
#[derive(Clone, Debug, Default, Serialize)]
pub struct FanOut {
    /// Of those that logic or a RAM drives.
    pub logic: Net,
    /// Of those that a flip-flop drives, which a placer can copy.
    pub register: Net,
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
        let mut totals = vec![0; graph.arrivals.len()];
        for instance in &graph.instances {
            for (net, &loads) in graph.templates[instance.module].loads.iter().enumerate() {
                if let Some(source) = source_of(graph, instance.base + net) {
                    totals[source] += loads;
                }
            }
        }
        let widest = |wants_register: bool| {
            let is_wanted = |&node: &usize| {
                let driver = graph.arrivals[node].and_then(|arrival| arrival.cell);
                driver.is_some_and(|cell| cell.kind.starts_with("FD") == wants_register)
            };
            let node = (0..totals.len()).filter(is_wanted).max_by_key(|&node| totals[node])?;
            let unnamed = || format!("{}(unnamed)", graph.instance_of(node).path);
            let name = graph.name(node).unwrap_or_else(unnamed);
            Some(Net { loads: totals[node], name })
        };
        let [logic, register] = [false, true].map(|it| widest(it).unwrap_or_default());
        Self { logic, register }
    }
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
