//! Ternary matching in block RAM.
//!
//! A key is cut into *slices* of about a byte, and each addresses a RAM. A row has a bit for each
//! pattern, set if that pattern accepts the row's number in this slice. So a pattern matches if its bit
//! is set in all the rows that a key reads, and to change a pattern is to rewrite its bit in every row.
//!
//! The highest bits of an address are a *context*, which chooses among several sets of patterns.

use hdl_gen::prelude::*;

/// The smallest block RAM has 1,024 rows of 18 bits.
const ADDRESS_BITS: usize = 10;

/// One step in the change of a pattern. Each row is read in one cycle, and written in the next.
#[derive(Clone, Copy, Signal)]
pub struct Change {
    pub context: UInt,
    /// A bit for each pattern, set for the one that changes.
    pub column: UInt,
    row: UInt,
    writes: Bool,
    /// For each slice, whether the pattern accepts this row.
    accepts: UInt,
}

/// The bits of a slice, in RAMs that `context` also addresses.
pub fn slice_bits(context: UInt) -> usize {
    ADDRESS_BITS - context.width()
}

/// For each slice, whether `row` agrees with `value` in the bits of `mask`.
pub fn accepted_by(value: UInt, mask: UInt, row: UInt) -> UInt {
    let slices = slices_of(value, row.width()).into_iter().zip(slices_of(mask, row.width()));
    concat(slices.map(|(value, mask)| ((row.bits(..value.width()) ^ value) & mask).eq(0).pack()))
}

fn slices_of(key: UInt, bits: usize) -> Vec<UInt> {
    (0..key.width()).step_by(bits).map(|low| key.bits(low..key.width().min(low + bits))).collect()
}

/// Counts through the values of `bits` bits, from the cycle after it `starts`.
#[named]
pub fn walk_through(bits: usize, starts: Bool) -> Flow<UInt> {
    let (is_going, step) = (reg(false), reg(uint(bits, 0)));
    step.set_when(is_going, step + 1);
    is_going.set(starts | (is_going & !step.all()));
    Flow::new(is_going, step)
}

/// The steps that change one pattern, from two cycles after it `starts`. The operands must stay
/// until the last step.
#[named]
pub fn change_pattern(
    starts: Bool,
    context: UInt,
    column: UInt,
    accepts: impl FnOnce(UInt) -> UInt,
) -> Flow<Change> {
    let steps = walk_through(slice_bits(context) + 1, starts).map(|step| {
        let (writes, row) = (step.bit(0), step.bits(1..));
        Change { context, column, row, writes, accepts: accepts(row) }
    });
    steps.stage()
}

/// Looks up a context and a key. A cycle later, gives the row that each slice has read.
///
/// A pattern that is being changed has no meaningful bit. The others are not disturbed.
#[module]
pub fn ternary_ram(lookup: Flow<(UInt, UInt)>, change: Flow<Change>) -> Vec<UInt> {
    let ((context, key), step) = (lookup.payload, change.payload);
    let slice = |(index, slice): (usize, UInt)| {
        let rows = Ram::like(step.column, 1 << (slice.width() + context.width()));
        // With one address and one enable, reading and writing back share a port.
        let changed_at = concat([step.row.bits(..slice.width()), step.context]);
        let old = rows.read(change.valid, changed_at);
        let new = step.accepts.bit(index).select(old | step.column, old & !step.column);
        rows.write(change.valid & step.writes, changed_at, new);
        rows.read(lookup.valid, concat([slice, context]))
    };
    slices_of(key, step.row.width()).into_iter().enumerate().map(slice).collect()
}

/// The patterns that all of some `rows` have. Up to six fill one LUT for each pattern.
#[module]
pub fn in_all(rows: Vec<UInt>) -> UInt {
    rows.iter().fold(!rows[0].zeroed(), |common, &row| common & row)
}
