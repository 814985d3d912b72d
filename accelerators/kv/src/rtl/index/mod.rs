//! The index: which place, if any, holds a key, and where its head is.
//!
//! It has two tables of rows of ways. A key has a row in each, and enters the emptier. A way shows
//! a tag, which is more of the hash, and the namespace.
//!
//! The two rows differ by bits of the tag, so keys that share a tag and one row share both. A key
//! whose tag is there takes that way, whoever had it. So at most one way ever matches, and the index
//! can change before any key has been compared.

pub mod external;
pub mod on_chip;

use hdl_gen::prelude::*;

use crate::rtl::messages::{FindingSig, Intent, Page, Place, ProbeSig};

/// The low bits of a place: its way, and then its table. Its row follows.
const SEAT_BITS: usize = 4;
const WAY_BITS: usize = SEAT_BITS - 1;
const TAG_BITS: usize = 31;

#[derive(Clone, Copy, Signal)]
pub struct Way {
    /// When its key was last used. It has no bits on chip.
    pub stamp: UInt,
    pub is_used: Bool,
    pub namespace: UInt,
    tag: UInt,
    head: UInt,
}

/// A probe, as the rows see it.
#[derive(Clone, Copy, Signal)]
struct Sought {
    intent: Enum<Intent>,
    rows: [UInt; 2],
    /// The way that it would insert.
    own: Way,
    /// It looks at this seat, whatever its tag.
    is_direct: Bool,
    seat: UInt,
}

/// What a probe makes of its rows.
#[derive(Clone, Copy, Signal)]
struct Examined {
    finding: FindingSig,
    rows: [UInt; 2],
    seat: UInt,
    /// Whether `way` is to replace the one in that seat.
    changes: Bool,
    way: Way,
}

impl Sought {
    /// `shape` gives the widths of a way.
    #[named]
    fn new(probe: ProbeSig, row_bits: usize, shape: Way) -> Self {
        let (tag, namespace) =
            (probe.hash.bits(..TAG_BITS), probe.namespace.resize(shape.namespace.width()));
        let head = probe.spare.resize(shape.head.width());
        let own = Way { is_used: true.constant(), namespace, tag, head, ..shape };
        let left = probe.hash.bits(TAG_BITS..).resize(row_bits) ^ namespace.resize(row_bits);
        let named = probe.place.bits(SEAT_BITS..).resize(row_bits);
        let ProbeSig { intent, is_direct, .. } = probe;
        let rows = is_direct.select([named; 2], [left, left ^ tag.resize(row_bits)]);
        Self { intent, rows, own, is_direct, seat: probe.place.bits(..SEAT_BITS) }
    }
}

/// Takes one stage of `pipe`, after which `contents` are those of that stage.
///
/// A key that finds both its rows full takes a way of its own namespace. If there is none, it is not
/// inserted: a namespace never takes another's place.
#[named]
fn examine<const WAYS: usize>(
    pipe: &mut Pipeline,
    sought: Sought,
    contents: [[Way; WAYS]; 2],
) -> Examined {
    let Sought { intent, rows, own, is_direct, seat } = sought;
    let seats =
        Vec::from_iter((0..2).flat_map(|side| (0..WAYS).map(move |way| side << WAY_BITS | way)));
    let encode = |conditions: &[Bool]| {
        concat((0..SEAT_BITS).map(|bit| {
            let with_bit = seats.iter().zip(conditions).filter(|(seat, _)| *seat >> bit & 1 == 1);
            any(with_bit.map(|(_, &condition)| condition)).pack()
        }))
    };
    let ways = contents.concat();
    let are_own =
        Vec::from_iter(ways.iter().map(|way| way.is_used & way.namespace.eq(own.namespace)));
    let matches =
        Vec::from_iter(ways.iter().zip(&seats).zip(&are_own).map(|((way, &at), &is_own)| {
            is_own & is_direct.select(seat.eq(at), way.tag.eq(own.tag))
        }));
    let is_found = any(matches.iter().copied()) & intent.ne(Intent::Nothing);
    let is_full = all(ways.iter().map(|way| way.is_used));
    let other_seat = is_full.select(encode(&first_of(&are_own)), encode(&vacancy(contents)));
    let seat = is_found.select(encode(&matches), other_seat);
    step!(pipe, intent, rows, own, contents, is_found, is_full, seat, has_own = any(are_own));

    let is_new = intent.eq(Intent::Insert) & !is_found;
    let (is_inserted, is_crowded) = (is_new & !is_full, is_new & is_full & has_own);
    let is_removed = is_found & intent.eq(Intent::Remove);
    let side = seat.top_bit().pack();
    let heads = contents.map(|row| seat.bits(..WAY_BITS).choose(&row.map(|way| way.head)));
    let head = is_inserted.select(own.head, side.choose(&heads));
    let finding = FindingSig {
        is_occupied: is_found | is_crowded,
        may_write: is_inserted
            | is_crowded
            | (is_found & intent.is_any(&[Intent::Change, Intent::Insert])),
        is_inserted,
        is_removed,
        is_crowded,
        failed: false.constant(),
        place: concat([seat, side.choose(&rows)]).widen(Place::WIDTH),
        head: head.widen(Page::WIDTH),
    };
    let way = Way { is_used: !is_removed, head, ..own };
    Examined { finding, rows, seat, changes: is_inserted | is_crowded | is_removed, way }
}

/// For each way, whether it is the first free one of the emptier row; the left one if they are level.
#[named]
fn vacancy<const WAYS: usize>(rows: [[Way; WAYS]; 2]) -> Vec<Bool> {
    let free = rows.map(|row| row.map(|way| !way.is_used));
    let [left, right] = free.map(|ways| at_least(&ways));
    let goes_right = any(right.into_iter().zip(left).map(|(right, left)| right & !left));
    let sides = free.iter().zip([!goes_right, goes_right]);
    sides
        .flat_map(|(ways, is_chosen)| first_of(ways).into_iter().map(move |it| it & is_chosen))
        .collect()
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
