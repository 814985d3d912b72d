//! What a floorplan and a judge of timing need to know of a design.

use crate::design::{BankedMemory, Placement};
use crate::ir::graph::{DeepAccess, Graph, TOP};
use crate::ir::regions::{MAIN, Regions};

/// `child_names` has, for each instance, the names that its children have in SystemVerilog.
pub fn placements(graph: &Graph, child_names: &[Vec<String>]) -> Vec<Placement> {
    let (regions, mut found) = (Regions::new(graph), Vec::new());
    let within = |path: &str, name: &str| [path, name].join("/").trim_matches('/').to_owned();
    let mut pending = vec![(TOP, String::new())];
    while let Some((id, path)) = pending.pop() {
        let (instance, region) = (&graph.instances[id], regions.of[id]);
        if !regions.is_mixed[id] {
            found.push(Placement { path, region: region.to_owned() });
        } else if let Some(design) = &instance.embedded {
            found.extend(design.placements.iter().map(|inner| Placement {
                path: within(&path, &inner.path),
                region: match (region, &inner.region[..]) {
                    (MAIN, only) | (only, MAIN) => only.to_owned(),
                    (outer, inner) => format!("{outer}_{inner}"),
                },
            }));
        } else {
            let children = instance.children.iter().zip(&child_names[id]).rev();
            pending.extend(children.map(|(&child, name)| (child, within(&path, name))));
        }
    }
    found
}

pub fn banked_memories(graph: &Graph) -> Vec<BankedMemory> {
    let own = graph
        .memories
        .iter()
        .filter(|it| it.access == Some(DeepAccess::Banked) && it.ultra_rows() > 1);
    let own = own.map(|it| BankedMemory { name: graph.describe(it.handle), rows: it.ultra_rows() });
    let embedded = graph.instances.iter().flat_map(|instance| &instance.embedded);
    own.chain(embedded.flat_map(|design| design.banked_memories.clone())).collect()
}
