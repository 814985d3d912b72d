//! The index, when it lies behind the memory port. A row is a word, and the two tables' rows alternate.

use dpu_abi::memory::{MemoryReplies, MemoryRequests, PartialWriteSig, WORD_BYTES};
use dpu_kv_host::abi::Capacity;
use hdl_gen::packet::BeatSig;
use hdl_gen::prelude::*;

use super::{Examined, Sought, TAG_BITS, WAY_BITS, Way, examine};
use crate::rtl::guard::guarded;
use crate::rtl::memory::{Layout, gathered, read_of};
use crate::rtl::messages::{
    Finding, FindingSig, Intent, Namespace, Page, Place, ProbeSig, changes_in_flight,
    orders_in_flight,
};

const STAMP_BYTES: usize = 4;
const WAY_BYTES: usize = STAMP_BYTES + (1 + Namespace::WIDTH + TAG_BITS + Page::WIDTH) / 8;
const WAYS: usize = WORD_BYTES / WAY_BYTES;

#[derive(Interface)]
pub struct ExternalIndex {
    pub findings: Flow<FindingSig>,
    pub accesses: MemoryRequests,
    /// No key has a later stamp.
    pub clock: UInt,
    /// Whether it has been cleared since reset.
    pub is_ready: Bool,
    pub loses_books: Bool,
}

/// What is left to do once a probe has its finding.
#[derive(Clone, Copy, Signal)]
struct Update {
    /// Later probes of its rows wait for it.
    is_guarded: Bool,
    writes_way: Bool,
    /// It writes at least the stamp.
    writes: Bool,
    ends_clearing: Bool,
    word: UInt,
    /// A bit for each way of the word: whether it is written.
    ways: UInt,
    way: Way,
}

fn free_way() -> Way {
    Way {
        stamp: uint(8 * STAMP_BYTES, 0),
        is_used: false.constant(),
        namespace: Namespace::zeros(),
        tag: uint(TAG_BITS, 0),
        head: Page::zeros(),
    }
}

pub fn ways_in(word: UInt) -> [Way; WAYS] {
    std::array::from_fn(|at| free_way().with_bits(word.bytes(at * WAY_BYTES..(at + 1) * WAY_BYTES)))
}

/// The place of a way in one of the index's words.
pub fn place_in(word: UInt, way: usize) -> UInt {
    concat([uint(WAY_BITS, way as u128), word]).widen(Place::WIDTH)
}

/// A probe waits until no earlier one may still change its rows. Two cycles for each.
///
/// A key that is found gets a new stamp. Nothing waits for that, and it is left out if writes fall
/// behind: a stale stamp only makes for a worse eviction.
#[module]
pub fn kv_external_index(
    capacity: &Capacity,
    probes: Flow<ProbeSig>,
    memory: MemoryReplies,
) -> ExternalIndex {
    let (layout, depth, changes) =
        (Layout::of(capacity), orders_in_flight(capacity), changes_in_flight(capacity));
    let row_bits = index_width(layout.index_words / 2);
    let sought = probes.map(|probe| Sought::new(probe, row_bits, free_way())).queue(depth);
    let (Sought { rows, intent, .. }, retires) = (sought.payload, back_edge::<bool>());
    let sought = guarded(sought, rows.into(), may_change(intent), changes, retires);

    let (reading, waiting) = sought.cut().fork();
    let (reads, is_right, _) = reading.twice_if(true.constant());
    let reads = reads.map(|it| {
        read_of(layout.index(concat([is_right.pack(), is_right.pack().choose(&it.rows)])), 1)
    });
    let words = memory.data.into_flow();
    let rows = gathered(words.map(|word| (word.data, word.head)), 2);
    let (_, sought) = waiting.queue(depth).accept_when(rows.valid);

    let (mut pipe, (sought, (words, failed))) =
        Pipeline::from_flow(rows.map(|rows| (sought, rows)));
    let is_guarded = may_change(sought.intent);
    let sought = Sought { intent: failed.select(Intent::Nothing, sought.intent), ..sought };
    let contents =
        [0, 1].map(|side| ways_in(words.bytes(side * WORD_BYTES..(side + 1) * WORD_BYTES)));
    let Examined { finding, rows, seat, changes: writes_way, way } =
        examine(&mut pipe, sought, contents);
    meet!(pipe, finding, failed, is_guarded);

    // A change is later than the reads since the change before it.
    let (changes_so_far, keeps_up) = (reg(uint(8 * STAMP_BYTES - 1, 0)), back_edge::<bool>());
    changes_so_far.set_when(pipe.fire() & finding.may_write, changes_so_far + 1);
    let side = seat.top_bit().pack();
    let update = Update {
        is_guarded,
        writes_way,
        writes: writes_way | (finding.is_occupied & keeps_up),
        ends_clearing: false.constant(),
        word: concat([side, side.choose(&rows)]),
        ways: uint(WAYS, 1) << seat.bits(..WAY_BITS),
        way: Way { stamp: concat([finding.may_write.pack(), changes_so_far]), ..way },
    };
    let updates = pipe.flow(update).filter(is_guarded | update.writes);
    let updates = updates.or(clearing(layout, keeps_up)).stage();
    let updates = updates.queue_granting(keeps_up, 2 * changes, changes + 2);
    let findings = pipe.flow(FindingSig { failed, ..failed.select(Finding::zeros(), finding) });

    let (update, (writing, retiring)) = (updates.payload, updates.fork());
    let retiring =
        retiring.with((update.writes, update.is_guarded, update.ends_clearing)).queue(2 * changes);
    let has_written = retiring.payload.0;
    let retired = retiring.join_if(has_written, memory.written).into_flow().stage();
    let ((has_written, is_guarded, ends_clearing), write_failed) = retired.payload;
    let is_ready = reg(false);
    is_ready.set_when(retired.valid & ends_clearing, true);
    retires.set((retired.valid & is_guarded).delayed());
    ExternalIndex {
        findings,
        accesses: MemoryRequests {
            reads,
            writes: writing.filter(update.writes).with(write(layout, update)),
        },
        clock: concat([uint(1, 1), changes_so_far]),
        is_ready,
        loses_books: retired.valid & has_written & write_failed,
    }
}

/// Frees all ways once after reset, a word in each cycle in which there `is_room`.
#[named]
fn clearing(layout: Layout, is_room: Bool) -> Flow<Update> {
    let (word, is_over, yes) = (counter(layout.index_words), reg(false), true.constant());
    let update = Update {
        is_guarded: !yes,
        writes_way: yes,
        writes: yes,
        ends_clearing: word.all(),
        word,
        ways: !uint(WAYS, 0),
        way: free_way(),
    };
    let updates = Flow::new(is_room & !is_over, update);
    (word, is_over).set_when(updates.valid, (word + 1, word.all()));
    updates
}

fn may_change(intent: Enum<Intent>) -> Bool {
    intent.is_any(&[Intent::Insert, Intent::Remove])
}

#[named]
fn write(layout: Layout, update: Update) -> BeatSig<UInt> {
    let of_way =
        concat([!uint(STAMP_BYTES, 0), update.writes_way.pack().repeat(WAY_BYTES - STAMP_BYTES)]);
    let bytes = concat((0..WAYS).map(|at| update.ways.bit(at).select(of_way, 0))).widen(WORD_BYTES);
    let head = PartialWriteSig { address: layout.index(update.word), bytes };
    BeatSig::full(
        head.pack(),
        update.way.pack().repeat(WAYS).widen(8 * WORD_BYTES),
        true.constant(),
    )
}
