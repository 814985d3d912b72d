//! Runs of neighbouring blocks, which travel in one READ or WRITE.

use dpu_reduce_host::abi::{BLOCK_BYTES, SLOT_BYTES};
use hdl_gen::prelude::*;

use crate::rtl::messages::Length;

/// The blocks in a slot.
pub const BLOCKS: usize = SLOT_BYTES / BLOCK_BYTES;
pub type Block = U<{ index_width(BLOCKS) }>;
const BLOCK_BITS: usize = index_width(BLOCK_BYTES);

#[derive(Clone, Copy, Signal)]
pub struct Run {
    pub exists: Bool,
    /// Where in the slot it lies, in bytes.
    pub start: UInt,
    pub length: UInt,
    /// Whether another follows, and the block from which to look for that; or else block 0.
    pub has_more: Bool,
    pub resume: UInt,
}

#[derive(Bundle, Clone, Copy)]
struct Shape {
    first: Block,
    last: Block,
    has_more: bool,
}

/// The first run among the `blocks` from `from` on, in a slot that holds `length` bytes.
#[named]
pub fn first_run(blocks: UInt, from: UInt, length: UInt) -> Run {
    let is_inside = |block: usize| from.le(block) & length.gt(block * BLOCK_BYTES);
    let wanted = blocks & concat((0..BLOCKS).map(|block| is_inside(block).pack()));
    let ShapeSig { first, last, has_more } = Rom::new((0..1 << BLOCKS).map(shape)).at(wanted);
    let in_bytes = |block: UInt| concat([uint(BLOCK_BITS, 0), block]);
    let is_cut_short = length.bits(BLOCK_BITS..).eq(last.widen(Block::WIDTH + 1));
    let whole_blocks = (last - first).widen(Block::WIDTH + 1).increment_if(!is_cut_short);
    let tail = is_cut_short.select(length.bits(..BLOCK_BITS), 0);
    Run {
        exists: wanted.any(),
        start: in_bytes(first),
        length: concat([tail, whole_blocks]).resize(Length::WIDTH),
        has_more,
        resume: has_more.select(last + 1, 0),
    }
}

fn shape(blocks: u128) -> Shape {
    let first = blocks.trailing_zeros() % BLOCKS as u32;
    let end = first + (blocks >> first).trailing_ones().max(1);
    let block = |index: u32| Block::new(index.into());
    Shape { first: block(first), last: block(end - 1), has_more: blocks >> end != 0 }
}
