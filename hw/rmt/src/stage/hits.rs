//! A counter for each entry of a stage.

use dpu_abi::rmt::{HIT_BITS, RmtSizes};
use hdl_gen::prelude::*;

use super::tables::index_bits;

/// Counts a hit every cycle. In cycles without one it zeroes all counters after a `restart`, or one
/// that `zero` names, or reads one. Gives whether any of that is under way, and what it read last.
#[module]
pub fn hit_counters(
    sizes: &RmtSizes,
    hits: Flow<UInt>,
    restart: Bool,
    zero: Flow<UInt>,
    read: Flow<UInt>,
) -> (Bool, UInt) {
    let width = index_bits(sizes);
    let counts = Table::new(uint(HIT_BITS, 0), 1 << width);
    let (is_asked, is_sweeping, zeroes) = (reg(false), reg(false), reg(false));
    let cursor = reg(uint(width, 0));
    let is_served = is_asked & !hits.valid;
    when(is_served, || {
        cursor.set(cursor + 1);
        is_asked.set(is_sweeping & cursor.ne(sizes.default_index()));
    });

    // Frames that saw the entry before it was written are counted before it is zeroed.
    let zero = Flow::new(zero.valid.delayed_by(3), zero.payload);
    let index = read.valid.select(read.payload, zero.payload);
    when(restart | ((zero.valid | read.valid) & index.le(sizes.default_index())), || {
        (is_asked, is_sweeping, zeroes).set((true.constant(), restart, !read.valid));
        cursor.set(restart.select(0, index.bits(..width)));
    });

    let index = hits.valid.select(hits.payload, cursor);
    let (mut pipe, index) = Pipeline::from_flow(Flow::new(hits.valid | is_asked, index));
    meet!(pipe, count = pipe.read(counts, index), index, is_hit = hits.valid);
    counts.write(pipe.fire() & (is_hit | zeroes), index, is_hit.select(count + 1, 0));
    let latest = reg(count.zeroed());
    latest.set_when(pipe.fire() & !is_hit & !zeroes, count);

    let is_busy = !counts.ready() | is_asked | is_asked.delayed_by(2) | is_asked.delayed();
    (is_busy, latest)
}
