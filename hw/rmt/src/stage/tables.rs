//! A stage's entries. An update keeps step with the frames, so that none sees half of it.
//!
//! A *context* names a set of entries: its highest bit is the bank, and any other the direction.

use std::ops::Range;

use dpu_abi::crc32;
use dpu_abi::rmt::{EntrySig, Key, RmtSizes, WAYS};
use hdl_gen::prelude::*;

use crate::choose::{agrees, equals, firsts};
use crate::ternary::{accepted_by, change_pattern, in_all, ternary_ram};

#[derive(Clone, Copy, Signal)]
pub struct EntryWrite {
    pub index: UInt,
    pub context: UInt,
    pub entry: EntrySig,
}

/// An entry that matches.
#[derive(Clone, Copy, Signal)]
pub struct Found {
    pub index: UInt,
    pub action: UInt,
}

/// The bits that tell a stage's entries apart. The highest is clear for an exact entry.
pub const fn index_bits(sizes: &RmtSizes) -> usize {
    index_width(sizes.exact_entries as usize) + 1
}

#[derive(Bundle, Clone, Copy)]
struct Row {
    data: u64,
    key: Key,
    action: U<4>,
    valid: bool,
}

/// [`Key::hash`] in hardware.
fn hash_of(key: UInt) -> UInt {
    crc32::of_data(key.widen(8 * Key::BYTES))
}

/// The hash of `key`, in part from the rows at which the `ways` have looked for it.
pub fn whole_hash(sizes: &RmtSizes, key: UInt, ways: [Found; WAYS]) -> UInt {
    let row_bits = index_width(sizes.rows());
    let halves = hash_of(key).chunks(16).into_iter().zip(ways);
    concat(halves.flat_map(|(half, way)| [way.index.bits(..row_bits), half.bits(row_bits..)]))
}

/// Where each way looks for `key`. A module of its own, so that synthesis keeps it shallow.
#[module]
fn row_numbers(key: UInt, row_bits: usize) -> [UInt; WAYS] {
    let hash = hash_of(key);
    std::array::from_fn(|way| hash.bits(16 * way..16 * way + row_bits))
}

/// Looks for a key in one context of each way of block RAM. A cycle later, gives each way's entry and
/// its data.
#[named]
pub fn exact_table(
    sizes: &RmtSizes,
    lookup: Flow<(UInt, UInt)>,
    write: Flow<EntryWrite>,
) -> [Flow<(Found, UInt)>; WAYS] {
    let row_bits = index_width(sizes.rows());
    let (context, key) = lookup.payload;
    let numbers = row_numbers(key, row_bits);
    let EntryWrite { index, context: written_context, entry } = write.payload;
    let written_at = concat([index.bits(..row_bits), written_context]);
    let written =
        RowSig { data: entry.data, key: entry.key, action: entry.action, valid: entry.valid };

    let key = key.sample(lookup.valid);
    std::array::from_fn(|way| {
        let rows = Ram::<Row>::block(sizes.rows() << context.width());
        rows.write(write.valid & index.bits(row_bits..).eq(way), written_at, written);
        let number = numbers[way];
        let row = rows.read(lookup.valid, concat([number, context]));
        let index = concat([number.sample(lookup.valid), uint(2, way as u128)]);
        let found = Found { index, action: row.action };
        Flow::new(row.valid & equals(key, row.key.pack()), (found, row.data))
    })
}

/// What [`ternary_table`] finds, a cycle after it is asked.
#[derive(Interface)]
pub struct Ternary {
    /// The first of these that is valid is the entry that matches.
    pub candidates: Vec<Flow<Found>>,
    /// Whether that is more than the default.
    pub is_matched: Bool,
    /// Whether an entry is being written.
    pub is_busy: Bool,
}

/// The directions that a context can name, and the one that it does.
fn sides_of(context: UInt) -> Range<usize> {
    0..1 << (context.width() - 1)
}

fn side_in(context: UInt) -> UInt {
    context.bits(..context.width() - 1).widen(1)
}

/// The ternary entries and the default, and the bits of their ranks.
fn ranks(sizes: &RmtSizes) -> (usize, usize) {
    let count = usize::from(sizes.ternary_entries) + 1;
    (count, index_width(count))
}

/// Only the writes of ternary entries and of the default, with a rank for an index.
fn by_rank(sizes: &RmtSizes, write: Flow<EntryWrite>) -> Flow<EntryWrite> {
    let (index, (_, rank_bits)) = (write.payload.index, ranks(sizes));
    let is_ranked = index.bits(rank_bits..).eq(sizes.ternary_index(0) >> rank_bits);
    write.filter(is_ranked).map(|write| EntryWrite { index: index.bits(..rank_bits), ..write })
}

/// Matches a key against all ternary entries and the default.
///
/// Patterns are in RAM, and take hundreds of cycles to write. Meanwhile the one that changes is
/// compared straight from the write, so a frame finds it whole from the start.
///
/// Whether an entry is valid, and its action, are in registers. Every write goes to the spare's. From
/// there the running program copies all entries when it `switches`, and a single one after a write that
/// was meant for it.
#[named]
pub fn ternary_table(
    sizes: &RmtSizes,
    lookup: Flow<(UInt, UInt)>,
    switches: Bool,
    write: Flow<EntryWrite>,
) -> Ternary {
    let ((count, _), write) = (ranks(sizes), by_rank(sizes, write));
    let ((context, key), EntryWrite { index: rank, entry, .. }) = (lookup.payload, write.payload);
    let (value, mask, chosen) = (entry.key.pack(), entry.mask.pack(), uint(count, 1) << rank);
    let column = chosen.bits(..count - 1);
    let starts = write.valid & entry.valid & column.any();
    let change =
        change_pattern(starts, write.payload.context, column, |row| accepted_by(value, mask, row));
    let rows = ternary_ram(lookup, change);

    let sides = sides_of(context).map(|side| {
        let is_written = write.valid & side_in(write.payload.context).eq(side);
        held_entries(is_written.select(chosen, 0), entry, switches)
    });
    let (valid, actions): (Vec<_>, Vec<_>) = sides.unzip();
    let valid = side_in(context).choose(&valid);
    let is_changing = change.valid & change.payload.context.eq(context);
    let changing = is_changing.select(change.payload.column, 0);
    let (patterns, has_default) = (valid.bits(..count - 1), valid.top_bit());
    let direct = agrees(key, value, mask).select(patterns & changing, 0);
    let (settled, direct, has_default, side) =
        (patterns & !changing, direct, has_default, side_in(context)).sample(lookup.valid);

    let parts = [rows, vec![settled]].concat().chunks(5).map(|it| in_all(it.to_vec())).collect();
    let matches = ternary_matches(parts, direct);
    let (hits, actions) = (concat([matches, has_default.pack()]), side.choose(&actions));
    let candidate = |(rank, action): (usize, UInt)| {
        let index = uint(index_bits(sizes), sizes.ternary_index(rank) as u128);
        Flow::new(hits.bit(rank), Found { index, action })
    };
    let actions = actions.chunks(entry.action.width()).into_iter();
    let candidates = firsts(&Vec::from_iter(actions.enumerate().map(candidate)));
    Ternary { candidates, is_matched: matches.any(), is_busy: change.valid }
}

/// A module of its own, so that synthesis keeps it shallow.
#[module]
fn ternary_matches(parts: Vec<UInt>, direct: UInt) -> UInt {
    parts.into_iter().fold(!direct.zeroed(), |common, part| common & part) | direct
}

/// Whether each entry of one direction's running program is valid, and their actions. `written` has a
/// bit for each.
#[named]
fn held_entries(written: UInt, entry: EntrySig, switches: Bool) -> (UInt, UInt) {
    let (updated, copied_before) = (reg(written.zeroed()), reg(written.zeroed()));
    updated.set(entry.is_live.select(written, 0));
    let copied = updated | switches.pack().repeat(written.width());
    // An entry's action and data are read a cycle after its pattern, and so change a cycle after it.
    copied_before.set(copied);
    let held = |value: UInt, copied: UInt| {
        concat((0..written.width()).map(|it| value.sample(written.bit(it)).sample(copied.bit(it))))
    };
    (held(entry.valid.pack(), copied), held(entry.action, copied_before))
}

/// The data of the ternary entry or default of some context and index, a cycle later. Each direction
/// has a RAM of its own, since the index comes too late for a deeper one.
#[named]
pub fn ternary_data(sizes: &RmtSizes, wanted: Flow<(UInt, UInt)>, write: Flow<EntryWrite>) -> UInt {
    let ((context, index), (_, rank_bits)) = (wanted.payload, ranks(sizes));
    let row =
        |index: UInt, context: UInt| concat([index.bits(..rank_bits), context.top_bit().pack()]);
    let late = by_rank(sizes, write).map(|it| (row(it.index, it.context), side_in(it.context)));
    let Flow { valid: is_written, payload: (written_at, written_side) } = late.delayed_by(2);
    let by_side = sides_of(context).map(|side| {
        let arguments = Ram::<u64>::new(2 << rank_bits);
        arguments.write(is_written & written_side.eq(side), written_at, write.payload.entry.data);
        arguments.read(wanted.valid, row(index, context))
    });
    let by_side: Vec<_> = by_side.collect();
    side_in(context).sample(wanted.valid).choose(&by_side)
}
