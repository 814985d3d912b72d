//! A quick guess at a design's size, for decisions that cannot wait for synthesis.

use super::context::build;
use super::graph::{Binary, Graph, Memory, Node, Op, Storage, ULTRA_WIDTH};

/// The words and bits of each shape that a block RAM of 18 Kib can take.
const BLOCK_SHAPES: [(usize, usize); 6] =
    [(512, 36), (1024, 18), (2048, 9), (4096, 4), (8192, 2), (16384, 1)];
/// The share of described logic that synthesis keeps, as measured on a large design.
const KEPT: f64 = 0.82;
/// The words of one bit that a LUT holds.
const LUT_WORDS: usize = 64;

/// What some hardware takes of an UltraScale+ FPGA.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Footprint {
    /// Look-up tables, from a weight for each operator. It may be off by a quarter.
    pub luts: f64,
    /// Block RAMs of 36 Kib.
    pub bram36: f64,
    /// UltraRAMs.
    pub uram: f64,
}

/// That of all that has been described so far. Black boxes count as nothing.
pub fn footprint() -> Footprint {
    build(|graph| {
        let mut total = Footprint::default();
        for node in &graph.nodes {
            total.luts += luts(graph, node);
            // A memory is built again for each read.
            if let Op::Read(memory, _) = node.op {
                total.add_memory(&graph.memories[memory], node.width);
            }
        }
        total
    })
}

fn luts(graph: &Graph, node: &Node) -> f64 {
    let is_variable = |id| graph.constant_of(id).is_none();
    let (bits, per_bit) = match node.op {
        Op::Binary(Binary::And | Binary::Or | Binary::Xor, ..) => (node.width, 0.3),
        Op::Binary(Binary::Add | Binary::Sub, ..) => (node.width, 1.0),
        Op::Binary(Binary::Equal | Binary::Less | Binary::SignedLess, a, _) => {
            (graph.width(a), 0.4)
        }
        Op::Binary(Binary::ShiftLeft | Binary::ShiftRight, a, by) if is_variable(a) => {
            (node.width * graph.width(by), 0.3)
        }
        Op::Reduction(_, a) => (graph.width(a), 0.2),
        Op::Select(..) => (node.width, 0.5),
        Op::Wire | Op::Register(_) => (node.width * node.assignments.len().saturating_sub(1), 0.5),
        _ => (0, 0.0),
    };
    bits as f64 * per_bit * KEPT
}

impl Footprint {
    fn add_memory(&mut self, memory: &Memory, width: usize) {
        let blocks =
            |(words, bits): (usize, usize)| memory.depth.div_ceil(words) * width.div_ceil(bits);
        let halves = BLOCK_SHAPES.map(blocks).into_iter().min().unwrap_or(0) as f64;
        match memory.storage {
            Storage::Ultra => {
                self.uram += (memory.ultra_rows() * width.div_ceil(ULTRA_WIDTH)) as f64
            }
            Storage::Block => self.bram36 += halves / 2.0,
            // Two reads share a copy.
            Storage::Rom { is_block: true, .. } => self.bram36 += halves / 4.0,
            _ => self.luts += (width * memory.depth) as f64 / LUT_WORDS as f64,
        }
    }
}
