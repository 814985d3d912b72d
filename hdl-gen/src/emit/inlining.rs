//! Decides which nodes get a name and which are written where they are used.

use super::gating::reads_ram;
use super::usage::Usage;
use crate::ir::graph::{Binary, Graph, NodeId, Op};

/// The most operands in an expression that is written inside another.
const MAX_OPERANDS: usize = 8;
/// The same for one that only continues a list: `a ^ b ^ c`, or a `?:` chain. Parsers recurse once
/// for each member.
const MAX_LISTED: usize = 96;
/// The widest test that is repeated in place of a name.
const MAX_REPEATED_WIDTH: usize = 32;

/// Whether each node has a name. `is_named` says which the source or a port has given one.
pub fn choose(graph: &Graph, usage: &Usage<'_>, mut is_named: Vec<bool>) -> Vec<bool> {
    let is_listed = listed(graph, usage);
    let mut sizes = vec![1; graph.nodes.len()];
    for id in usage.nodes() {
        let node = &graph.nodes[id];
        let size: usize = node.operands().into_iter().map(|operand| sizes[operand]).sum();
        let is_plain = |id: NodeId| is_named[id] || matches!(graph.nodes[id].op, Op::Slice(..));
        let is_narrow = |id: NodeId| is_plain(id) && graph.width(id) <= MAX_REPEATED_WIDTH;
        let is_bit = |id: NodeId| match graph.nodes[id].op {
            Op::Not(a) if is_plain(a) => graph.width(id) == 1,
            _ => is_plain(id) && graph.width(id) == 1,
        };
        // A comparison with a variant has a good name, such as `state_is_idle`.
        let is_simple = |id: NodeId| match &graph.nodes[id].op {
            Op::Constant(_, label) => label.is_none(),
            _ => is_plain(id),
        };
        let is_inline = match node.op {
            Op::Constant(ref bits, ref label) => label.is_none() || bits.width() == 0,
            Op::Pin(_) | Op::Register(_) | Op::Wire => false,
            // Only a name can be sliced.
            _ if is_named[id] || usage.is_sliced(id) => false,
            Op::Slice(..) => true,
            // `valid & ready` and `count == 4'd7` say more than an invented name would.
            Op::Not(a) if is_plain(a) => true,
            Op::Not(a)
                if let Op::Binary(Binary::Equal, b, c) = graph.nodes[a].op
                    && is_narrow(b)
                    && graph.constant_of(c).is_some() =>
            {
                true
            }
            Op::Reduction(_, a) if is_narrow(a) => true,
            Op::Binary(Binary::And | Binary::Or, a, b) if is_bit(a) && is_bit(b) => true,
            Op::Binary(Binary::Equal, a, b) if is_narrow(a) && is_simple(b) => true,
            _ if usage.count(id) > 1 => false,
            _ if reads_ram(graph, id) => true,
            _ => size <= if is_listed[id] { MAX_LISTED } else { MAX_OPERANDS },
        };
        is_named[id] = !is_inline;
        sizes[id] = if is_inline { size.max(1) } else { 1 };
    }
    is_named
}

/// The nodes that a reader takes as its whole value, or as the start or the rest of its own list.
fn listed(graph: &Graph, usage: &Usage<'_>) -> Vec<bool> {
    let mut is_listed = vec![false; graph.nodes.len()];
    for node in usage.nodes().map(|id| &graph.nodes[id]) {
        node.assignments.iter().for_each(|step| is_listed[step.value] = true);
        match node.op {
            Op::Select(_, _, rest) => {
                is_listed[rest] |= matches!(graph.nodes[rest].op, Op::Select(..));
            }
            Op::Binary(op @ (Binary::And | Binary::Or | Binary::Xor), first, _) => {
                is_listed[first] |= matches!(graph.nodes[first].op, Op::Binary(it, ..) if it == op);
            }
            _ => {}
        }
    }
    let writes = usage.memories().flat_map(|memory| &graph.memories[memory].write);
    writes.flat_map(|write| &write.lanes).for_each(|lane| is_listed[lane.data] = true);
    is_listed
}
