//! The index: which place, if any, holds a key.
//!
//! It has two tables whose rows have eight ways. A key has a row in each, and enters the emptier. A
//! way shows a tag, which is more of the hash, and the namespace.
//!
//! The two rows differ by bits of the tag, so keys that share a tag and one row share both. A key
//! whose tag is there takes that way, whoever had it. So at most one way ever matches, and the index
//! can change before any key has been compared.

use dpu_kv_host::abi::Capacity;
use hdl_gen::prelude::*;

use crate::rtl::messages::{Namespace, Place};

const WAYS: usize = 8;
/// The low bits of a place: its way, and then its table.
const SEAT_BITS: usize = index_width(2 * WAYS);
/// With six bits of namespace and one for use, a way fills a block RAM's 36.
const TAG_BITS: usize = 29;

#[derive(Bundle, Clone, Copy)]
pub struct Probe {
    pub hash: u64,
    pub namespace: Namespace,
    /// Looks at `place`, whatever its tag, and not for the hash.
    pub is_direct: bool,
    pub place: Place,
}

#[derive(Bundle, Clone, Copy)]
pub struct Finding {
    /// A way of the namespace matches.
    pub is_found: bool,
    /// None does, and both rows are full.
    pub is_crowded: bool,
    /// The way that matches, or else the one that must make room; and whose it is.
    pub occupied: Place,
    pub occupant: Namespace,
    /// Where a change goes: that way, or else a free one.
    pub target: Place,
}

#[derive(Clone, Copy, Signal)]
struct Way {
    is_used: Bool,
    namespace: UInt,
    tag: UInt,
}

/// Gives a finding three cycles after each probe. In that cycle `inserts` puts the key at the
/// finding's target, or `removes` takes away what was found; the next probe sees it.
///
/// Takes a probe every second cycle, once the second result holds.
#[module]
pub fn kv_index(
    capacity: &Capacity,
    probes: Flow<ProbeSig>,
    inserts: Bool,
    removes: Bool,
) -> (FindingSig, Bool) {
    let depth = capacity.key_places as usize / (2 * WAYS);
    let (row_bits, namespace_bits) =
        (index_width(depth), index_width(capacity.namespaces as usize));
    let (mut pipe, probe) = Pipeline::from_flow(probes);
    let (tag, namespace) = (probe.hash.bits(..TAG_BITS), probe.namespace.resize(namespace_bits));
    let own = Way { is_used: true.constant(), namespace, tag };
    let tables = [(); 2].map(|()| Table::new([own.zeroed(); WAYS], depth));

    let left = probe.hash.bits(TAG_BITS..).resize(row_bits) ^ namespace.resize(row_bits);
    let direct = probe.place.bits(SEAT_BITS..).resize(row_bits);
    let rows = probe.is_direct.select([direct; 2], [left, left ^ tag.resize(row_bits)]);
    let contents = [0, 1].map(|side| pipe.read(tables[side], rows[side]));
    let seat = probe.place.bits(..SEAT_BITS);
    meet!(pipe, contents, own, rows, seat, is_direct = probe.is_direct);

    let ways = contents.concat();
    let matches = ways.iter().enumerate().map(|(at, way)| {
        way.is_used
            & way.namespace.eq(own.namespace)
            & is_direct.select(seat.eq(at), way.tag.eq(own.tag))
    });
    let matches: Vec<_> = matches.collect();
    let is_found = any(matches.iter().copied());
    let is_full = all(ways.iter().map(|way| way.is_used));
    // Where both rows are full, the ways take turns to make room.
    let turn = wrapping_count(2 * WAYS, inserts);
    let unlucky = turn.choose(&ways.iter().map(|way| way.namespace).collect::<Vec<_>>());
    let (seat, occupant) = is_found.select((encode(&matches), own.namespace), (turn, unlucky));
    step!(
        pipe,
        own,
        rows,
        contents,
        is_found,
        is_full,
        seat,
        occupant,
        vacancy = vacancy(contents)
    );

    let target = (is_found | is_full).select(seat, vacancy);
    let (changes, changed) = (inserts | (removes & is_found), Way { is_used: inserts, ..own });
    for (side, table) in tables.into_iter().enumerate() {
        let is_target = |way: usize| target.bits(..SEAT_BITS - 1).eq(way);
        let row: [Way; WAYS] =
            std::array::from_fn(|way| is_target(way).select(changed, contents[side][way]));
        table.write(changes & target.top_bit().pack().eq(side), rows[side], row);
    }
    let place =
        |seat: UInt| concat([seat, seat.top_bit().pack().choose(&rows)]).widen(Place::WIDTH);
    let finding = FindingSig {
        is_found,
        is_crowded: is_full & !is_found,
        occupied: place(seat),
        occupant: occupant.widen(Namespace::WIDTH),
        target: place(target),
    };
    let is_ready = tables[0].ready();
    (finding, is_ready)
}

/// The first free way of the emptier row, or of the left one if they are level.
#[named]
fn vacancy(rows: [[Way; WAYS]; 2]) -> UInt {
    let free = rows.map(|row| row.map(|way| !way.is_used));
    let [left, right] = free.map(|ways| at_least(&ways));
    let goes_right = any(right.into_iter().zip(left).map(|(right, left)| right & !left));
    let [left, right] = free.map(|ways| encode(&first_of(&ways)));
    concat([goes_right.select(right, left), goes_right.pack()])
}

/// Whether at least one of `conditions` holds, at least two, and so on.
fn at_least(conditions: &[Bool]) -> Vec<Bool> {
    let mut counts = vec![false.constant(); conditions.len()];
    for &condition in conditions {
        let fewer = [true.constant()].into_iter().chain(counts.iter().copied());
        counts = counts.iter().zip(fewer).map(|(&had, fewer)| had | (fewer & condition)).collect();
    }
    counts
}

/// The index of the one of `conditions` that holds.
fn encode(conditions: &[Bool]) -> UInt {
    concat((0..index_width(conditions.len())).map(|bit| {
        let with_bit = conditions.iter().enumerate().filter(|(index, _)| (index >> bit) & 1 == 1);
        any(with_bit.map(|(_, &condition)| condition)).pack()
    }))
}
