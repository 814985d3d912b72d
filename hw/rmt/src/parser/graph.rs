//! The parse graph, as each step of the walk holds it.
//!
//! A step has its own copy, in RAM, of both directions of both programs. A *context* chooses among
//! them: its low bit is the direction, and its high bit the program's bank.

use dpu_abi::rmt::*;
use hdl_gen::prelude::*;

use crate::choose::contains;
use crate::control::{Writes, side_of};
use crate::ternary::{Change, accepted_by, change_pattern, walk_through};
use crate::vector::SLOT_COUNT;

const HEADER_BITS: usize = index_width(HEADERS);
/// Of a table with a row for each header or rule of each context.
const ROWS: usize = 64;

/// What a header means to a slot.
#[derive(Bundle, Clone, Copy)]
pub struct Claim {
    pub is_taken: bool,
    /// In words from the header's start.
    pub at: U<5>,
}

/// Where a rule leads.
#[derive(Bundle, Clone, Copy)]
pub struct Lead {
    pub next: U<4>,
    pub is_refused: bool,
}

/// The writes to every copy of what a step knows about headers. Each has its row's address.
#[derive(Clone, Copy, Signal)]
pub struct HeaderWrites {
    header: Flow<(UInt, HeaderSig)>,
    /// With a bit for each slot, set for the one that is written.
    claim: Flow<(UInt, ClaimSig, UInt)>,
}

#[derive(Clone, Copy, Signal)]
pub struct GraphWrites {
    pub headers: HeaderWrites,
    /// A rule's pattern, over a header's key and then its number.
    pub pattern: Flow<Change>,
    pub lead: Flow<(UInt, LeadSig)>,
    pub is_busy: Bool,
}

/// Turns software's writes into those of the spare program's rows.
#[module]
pub fn graph_writes(writes: Writes, running_bank: Bool) -> GraphWrites {
    let context = |place: PlaceSig| concat([side_of(place), (!running_bank).pack()]);
    let row = |place: PlaceSig| concat([place.index.bits(..HEADER_BITS), context(place)]);
    let header = writes.header.filter(writes.header.payload.place.index.lt(HEADERS));
    let header = header.map(|put| (row(put.place), put.value)).stage();

    // A slot names its headers, but the walk asks which slots a header has.
    let PutSig { place, value: SlotSig { first, second } } = writes.slot.payload;
    let claim = walk_through(HEADER_BITS, writes.slot.valid).map(|header| {
        let is_first = contains(first.headers, header);
        let is_taken = is_first | contains(second.headers, header);
        let claim = ClaimSig { is_taken, at: is_first.select(first.at, second.at) };
        (concat([header, context(place)]), claim, uint(SLOT_COUNT, 1) << place.index)
    });
    let claim = claim.stage();

    let PutSig { place, value: rule } = writes.rule.payload;
    let starts = writes.rule.valid & place.index.lt(RULES);
    let column = uint(RULES, 1) << place.index.bits(..index_width(RULES));
    let pattern = change_pattern(starts, context(place), column, |row| {
        let applies = contains(rule.from, row.bits(..HEADER_BITS));
        concat([accepted_by(rule.value, rule.mask, row), applies.pack()])
    });
    let lead = LeadSig { next: rule.next, is_refused: rule.next.eq(MALFORMED) };
    let lead = Flow::new(starts, (row(place), lead)).stage();

    let is_busy = claim.valid | pattern.valid;
    GraphWrites { headers: HeaderWrites { header, claim }, pattern, lead, is_busy }
}

impl HeaderWrites {
    /// One step's copy of the tables: what they say of `header`, within the cycle.
    #[named]
    pub fn look_up(self, context: UInt, header: UInt) -> (HeaderSig, [ClaimSig; SLOT_COUNT]) {
        let (row, headers) = (concat([header, context]), Ram::<Header>::distributed(ROWS));
        headers.write(self.header.valid, self.header.payload.0, self.header.payload.1);
        let (written_at, claim, slots) = self.claim.payload;
        let claims = std::array::from_fn(|slot| {
            let claims = Ram::<Claim>::distributed(ROWS);
            claims.write(self.claim.valid & slots.bit(slot), written_at, claim);
            claims.at(row)
        });
        (headers.at(row), claims)
    }
}

/// One step's copy of where the rules lead: where the first of the `matching` does, within the
/// cycle.
#[module]
pub fn first_lead(
    in_context: UInt,
    matching: UInt,
    writes: Flow<(UInt, LeadSig)>,
) -> Flow<LeadSig> {
    let leads = Ram::<Lead>::distributed(ROWS);
    leads.write(writes.valid, writes.payload.0, writes.payload.1);
    let candidate = |rule| Flow::new(matching.bit(rule), uint(index_width(RULES), rule as u128));
    let first = Flow::first_valid(&Vec::from_iter((0..RULES).map(candidate)));
    first.map(|rule| leads.at(concat([rule, in_context])))
}
