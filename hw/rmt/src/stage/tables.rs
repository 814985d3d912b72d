//! A stage's entries. An update keeps step with the frames, so that none sees half of it.

use dpu_abi::crc32;
use dpu_abi::rmt::{EntrySig, Key, RmtSizes, WAYS};
use hdl_gen::prelude::*;

use crate::choose::{agrees, equals};

#[derive(Clone, Copy, Signal)]
pub struct EntryWrite {
    pub index: UInt,
    pub bank: Bool,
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

/// Looks for a key in one bank of each way of block RAM. A cycle later, gives each way's entry and
/// its data.
#[named]
pub fn exact_table(
    sizes: &RmtSizes,
    lookup: Flow<(Bool, UInt)>,
    write: Flow<EntryWrite>,
) -> [Flow<(Found, UInt)>; WAYS] {
    let row_bits = index_width(sizes.rows());
    let (bank, key) = lookup.payload;
    let numbers = row_numbers(key, row_bits);
    let EntryWrite { index, bank: written_bank, entry } = write.payload;
    let written_at = concat([index.bits(..row_bits), written_bank.pack()]);
    let written =
        RowSig { data: entry.data, key: entry.key, action: entry.action, valid: entry.valid };

    let key = key.sample(lookup.valid);
    std::array::from_fn(|way| {
        let rows = Ram::<Row>::block(2 * sizes.rows());
        rows.write(write.valid & index.bits(row_bits..).eq(way), written_at, written);
        let number = numbers[way];
        let row = rows.read(lookup.valid, concat([number, bank.pack()]));
        let index = concat([number.sample(lookup.valid), uint(2, way as u128)]);
        let found = Found { index, action: row.action };
        Flow::new(row.valid & equals(key, row.key.pack()), (found, row.data))
    })
}

/// What [`ternary_table`] finds, a cycle after it is asked.
#[derive(Interface)]
pub struct Ternary {
    pub found: Flow<Found>,
    /// Whether that is more than the default.
    pub is_matched: Bool,
    /// Its data, another cycle later.
    pub data: UInt,
}

#[derive(Clone, Copy, Signal)]
struct Pattern {
    key: UInt,
    mask: UInt,
    valid: Bool,
}

/// Matches a key against all ternary entries and the default.
///
/// Every write goes to the spare's registers. From there the running program copies all entries when
/// it `switches`, and a single one after a write that was meant for it.
#[named]
pub fn ternary_table(
    sizes: &RmtSizes,
    lookup: Flow<(Bool, UInt)>,
    switches: Bool,
    write: Flow<EntryWrite>,
) -> Ternary {
    let count = usize::from(sizes.ternary_entries) + 1;
    let (rank_bits, low_bits) = (index_width(count), index_bits(sizes) - 1);
    let EntryWrite { index, bank: written_bank, entry } = write.payload;
    let is_written = write.valid & index.bits(rank_bits..).eq(1_usize << (low_bits - rank_bits));
    let written = is_written.pack().widen(count) << index.bits(..rank_bits);
    let updated = reg(uint(count, 0));
    updated.set(entry.is_live.select(written, 0));
    let copied = updated | switches.pack().repeat(count);

    let (bank, key) = lookup.payload;
    let offered = Pattern { key: entry.key.pack(), mask: entry.mask.pack(), valid: entry.valid };
    let matches = concat((0..count).map(|rank| {
        let pattern = offered.sample(written.bit(rank)).sample(copied.bit(rank));
        let is_default = rank + 1 == count;
        let fits = if is_default { pattern.valid } else { agrees(key, pattern.key, pattern.mask) };
        (pattern.valid & fits).pack()
    }));

    // An entry's action and data are read a cycle after its pattern, and so change a cycle after it.
    let Flow { valid: is_asked, payload: (bank, matches) } =
        lookup.map(|_| (bank, matches)).stage();
    let copied_before = reg(uint(count, 0));
    copied_before.set(copied);
    let candidate = |rank: usize| {
        let action = entry.action.sample(written.bit(rank)).sample(copied_before.bit(rank));
        Flow::new(matches.bit(rank), (uint(rank_bits, rank as u128), action))
    };
    let candidates: Vec<_> = (0..count).map(candidate).collect();
    let (first, default) = (Flow::first_valid(&candidates[..count - 1]), candidates[count - 1]);
    let winner = Flow::first_valid(&[first, default]);
    let (rank, action) = winner.payload;

    let arguments = Ram::<u64>::new(2 << rank_bits);
    let address = concat([index.bits(..rank_bits), written_bank.pack()]);
    let late = Flow::new(is_written, address).stage().stage();
    arguments.write(late.valid, late.payload, entry.data);
    let data = arguments.read(is_asked, concat([rank, bank.pack()]));

    let index = concat([rank.widen(low_bits), uint(1, 1)]);
    Ternary { found: winner.map(|_| Found { index, action }), is_matched: first.valid, data }
}
