//! What passes between the reducer's blocks.

use dpu_abi::hverb::Handle;
use dpu_reduce_host::abi::{Format, MAX_MEMBERS, Operation, Operator, Pair, SLOT_BYTES};
use hdl_gen::packet::BEAT_BYTES;
use hdl_gen::prelude::*;

use crate::rtl::runs::BLOCKS;

pub type Group = U<6>;
pub type Rank = U<{ index_width(MAX_MEMBERS) }>;
pub type Slot = U<9>;
/// Which beat of a slot.
pub type Word = U<{ index_width(SLOT_BYTES / BEAT_BYTES) }>;
/// Which slot's worth of a vector. It can count past the longest.
pub type Chunk = U<20>;
/// From none to a slot's worth of bytes.
pub type Length = U<{ OFFSET_BITS + 1 }>;
/// A place in a group's line of parts, which so holds 128 KiB: over a round trip at line rate.
pub type Turn = U<4>;
/// A count of the READs for one slot. Each member's blocks may lie in four runs.
pub type Reads = U<9>;
/// From none to a slot's worth of pairs.
pub type Pairs = U<{ index_width(SLOT_BYTES / Pair::BYTES) + 1 }>;
/// Which slot's worth of the table of pairs.
pub type TablePart = U<8>;

/// The width of an offset within a slot.
pub const OFFSET_BITS: usize = index_width(SLOT_BYTES);

/// A collective that all members have asked for.
#[derive(Bundle, Clone, Copy)]
pub struct Job {
    pub group: Group,
    pub operation: Operation,
    pub operator: Operator,
    pub format: Format,
    /// Whether its results have to be rounded, and so each of its parts is half of a chunk.
    pub sums_floats: bool,
    pub root: Rank,
    pub last_rank: Rank,
}

/// A member's request, which stands until its job has ended.
#[derive(Bundle, Clone, Copy)]
pub struct Member {
    pub group: Group,
    pub rank: Rank,
    pub handle: Handle,
    pub length: u32,
}

/// Where in a table of all members one is.
pub fn seat_of(group: UInt, rank: UInt) -> UInt {
    concat([rank, group])
}

/// A job whose READs and WRITEs are all over.
#[derive(Bundle, Clone, Copy)]
pub struct Ended {
    pub group: Group,
    /// The result's, if the operation is one of [`APPENDING`].
    pub length: u32,
}

/// The operations that go through every member's input in turn, and lay the results end to end.
pub const APPENDING: [Operation; 2] = [Operation::AllGather, Operation::Merge];
/// The operations whose result is for the root alone.
pub const FOR_THE_ROOT: [Operation; 2] = [Operation::Reduce, Operation::Merge];

/// A slot that has been taken from the pool.
#[derive(Bundle, Clone, Copy)]
pub struct Opening {
    pub slot: Slot,
    pub group: Group,
    /// If false, what arrives is only stored.
    pub combines: bool,
    pub operator: Operator,
    pub format: Format,
    pub sums_floats: bool,
}

/// Where a READ's data goes.
#[derive(Bundle, Clone, Copy)]
pub struct Label {
    pub slot: Slot,
    /// Added to the word that an offset would have in a slot.
    pub shift: Word,
}

/// What has arrived in a slot.
#[derive(Bundle, Clone, Copy)]
pub struct Progress {
    /// A bit for each 256 bytes, the least MTU.
    pub pages: u32,
    pub reads: Reads,
}

impl ProgressSig {
    /// A bit for each block for which data came.
    pub fn blocks(self) -> UInt {
        concat(self.pages.chunks(self.pages.width() / BLOCKS).into_iter().map(|it| it.any().pack()))
    }
}

#[derive(Bundle, Clone, Copy)]
pub enum PartKind {
    Data,
    /// A slot of maps, which is only to be freed.
    Maps,
    /// A slot's worth of the table of pairs, to be flushed.
    Table,
    /// The job has no more.
    End,
}

/// A piece of a job, whose READs have all been made.
#[derive(Bundle, Clone, Copy)]
pub struct Part {
    pub kind: PartKind,
    pub slot: Slot,
    pub reads: Reads,
    pub chunk: Chunk,
    pub length: Length,
    /// Whose bytes it has, if they are not combined, and whom they are for in a reduce-scatter.
    pub owner: Rank,
}

#[derive(Bundle, Clone, Copy)]
pub struct Lined {
    pub group: Group,
    pub turn: Turn,
    pub part: Part,
}

#[derive(Bundle, Clone, Copy)]
pub enum Action {
    Nothing,
    /// Sends bytes of the slot.
    Write,
    /// Merges the slot's pairs into the table, and sends those that find no place.
    Merge,
    /// Takes the group's pairs out of a part of the table, and sends them.
    Flush,
    /// The same, but drops them.
    Purge,
}

impl Action {
    /// Those that the merger carries out.
    pub const ON_THE_TABLE: [Self; 3] = [Self::Merge, Self::Flush, Self::Purge];
}

/// What becomes of a slot's bytes. The room for any WRITE has been claimed.
#[derive(Bundle, Clone, Copy)]
pub struct Errand {
    pub action: Action,
    pub group: Group,
    pub handle: Handle,
    pub offset: u32,
    /// What is flushed.
    pub table_part: TablePart,
}

#[derive(Bundle, Clone, Copy)]
pub struct Delivery {
    pub errand: Errand,
    pub slot: Slot,
    pub first_word: Word,
    pub length: Length,
    /// Whether it is the slot's last.
    pub frees: bool,
}
