//! The requests and registers of the reducer, which runs collectives among groups of connections.
//!
//! Each member makes one request for a collective, whose body is a [`Header`]. The collective starts
//! once all have, and ends for all together, with one status. A group runs one at a time.
//!
//! To make a group, [`Change::Form`] it and give each member a [`SEAT`]. To end it,
//! [`Change::Break`] it; it may be formed again once no seat names it.

use dpu_abi::time::Waiting;
use hdl_gen::prelude::*;
use hdl_gen::regmap::{Command, Ro};

/// Its name among a node's accelerators.
pub const NAME: &str = "reduce";

/// The control call that gives a connection a `rank` in the tenant's group of a `name` and a `size`,
/// and the one that takes it out.
pub const JOIN: &str = "join_group";
pub const LEAVE: &str = "leave_group";

/// The most members that a group can have. The least is two.
pub const MAX_MEMBERS: usize = 64;
/// The part of a vector that one slot holds. With half of it, READ requests and ACKs would take a
/// further 1% of the wire; with twice as much, the first result would leave 0.7 µs later.
pub const SLOT_BYTES: usize = 8192;
/// The part of a sparse vector that one bit of its map stands for.
pub const BLOCK_BYTES: usize = 1024;
/// The width of the bins in which floats are summed. A sum keeps the bin that has the leading bit of
/// its largest term, and the one below. A bin starts at each biased exponent that this divides.
pub const BIN_BITS: usize = 32;
/// The size of a [`Pair`]'s key.
pub const KEY_BYTES: usize = 24;
/// The longest [`Header::deadline`], about 18 minutes.
pub const MAX_DEADLINE_TICKS: u32 = (1 << 30) - 1;

/// What a collective does with each member's `length` bytes of input. A member that gets no result
/// needs no output buffer, and its result's length is zero.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
#[bundle(width = 8)]
pub enum Operation {
    /// All get the inputs, combined element by element.
    AllReduce,
    /// The same, for sums. The input is followed by its map, of [`map_bytes`]: bit `n % 8` of byte
    /// `n / 8` is clear if block `n` is zero, which is then not fetched. A block that no member has
    /// is not written, so the output must be zero beforehand.
    SparseAllReduce,
    /// The root alone gets the combined inputs.
    Reduce,
    /// All but the root get the root's input. They need none themselves, but state its length.
    Broadcast,
    /// All get the inputs end to end, by rank. A member's own is not written.
    AllGather,
    /// The inputs are [`Pair`]s, and may differ in length. The root gets pairs in any order, among
    /// which each key's counts have the same sum.
    Merge,
    /// Each input has a piece of `length` bytes for every member, by rank. Each member gets its own
    /// pieces, combined. All state the highest rank as the root.
    ReduceScatter,
    /// Nothing moves, and the length is zero.
    Barrier,
}

impl Operation {
    /// Those that have an [`Operator`] and a [`Format`].
    pub const COMBINING: [Self; 4] =
        [Self::AllReduce, Self::SparseAllReduce, Self::Reduce, Self::ReduceScatter];
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
#[bundle(width = 8)]
pub enum Operator {
    /// Integers wrap around. Also what an operation without an operator states.
    Sum,
    Min,
    Max,
    /// The sum divided by the number of members, and rounded once. Only for floats.
    Average,
}

/// The elements that the node combines, which are little-endian.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
#[bundle(width = 4)]
pub enum Format {
    /// Also what an operation without a format states.
    I32,
    I64,
    F32,
    Bf16,
    F16,
}

impl Format {
    pub const FLOATS: [Self; 3] = [Self::F32, Self::Bf16, Self::F16];

    pub const fn bytes(self) -> usize {
        match self {
            Self::Bf16 | Self::F16 => 2,
            Self::I32 | Self::F32 => 4,
            Self::I64 => 8,
        }
    }
}

/// What the members of a collective must agree on.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Terms {
    pub operation: Operation,
    pub operator: Operator,
    /// What the clients take the elements for, if not for their format. The node only compares it.
    pub variety: U<4>,
    pub format: Format,
    /// A member's rank; zero for an operation without a root.
    pub root: u8,
    /// The input's length in bytes, without a map.
    pub length: u32,
}

/// A request's whole body.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub terms: Terms,
    /// How many collectives the member has asked for since the group was formed, failed ones too. A
    /// request for a round that is over gets the status of the group's latest failure. One for a
    /// later round, or a second for this one, gets `BadArguments`, and does not count.
    pub round: u32,
    /// How many ticks the others have to follow. The earliest of the round's deadlines counts.
    pub deadline: u32,
    /// What the clients will make of the result, if it is not their own. The node only compares it.
    pub purpose: u16,
    /// Must be zero.
    pub reserved: u16,
}

/// The size of the map of a sparse vector of `length` bytes.
pub const fn map_bytes(length: usize) -> usize {
    length.div_ceil(8 * BLOCK_BYTES)
}

/// An element of a keyed merge.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pair {
    pub key: [u8; KEY_BYTES],
    /// Sums wrap around.
    pub count: u64,
}

impl Pair {
    /// Pads the key with zeros; `None` if it is too long.
    pub fn new(key: &[u8], count: u64) -> Option<Self> {
        let mut padded = [0; KEY_BYTES];
        padded.get_mut(..key.len())?.copy_from_slice(key);
        Some(Self { key: padded, count })
    }

    pub fn encode(pairs: impl IntoIterator<Item = Self>) -> Vec<u8> {
        pairs.into_iter().flat_map(|pair| pair.to_bytes()).collect()
    }

    pub fn decode(result: &[u8]) -> impl Iterator<Item = Self> {
        result.chunks_exact(Self::BYTES).filter_map(Self::from_bytes)
    }
}

/// How much a reducer holds. All are powers of two.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capacity {
    pub groups: u32,
    /// Slots of [`SLOT_BYTES`], which all groups share.
    pub slots: u32,
    /// Places in the table of keyed merges, which all groups share.
    pub pairs: u32,
}

/// A connection's place in a group. It has one at most.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seat {
    pub connection: u16,
    pub group: u8,
    /// Below the group's size, and no other member's.
    pub rank: U<6>,
    /// If false, the connection is in no group, as after reset.
    pub is_member: bool,
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
#[bundle(width = 2)]
pub enum Change {
    /// Fails the group's collective, and every later one, with `MemberLost`.
    Break,
    /// Starts the group afresh, at round 0.
    Form,
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct GroupCommand {
    pub group: u8,
    /// The number of members, less one.
    pub last_rank: U<6>,
    pub change: Change,
}

hdl_gen::registers! {
    /// The sizes that the reducer was built with.
    pub const CAPACITY: Ro<Capacity> = Ro::at(0x000);
    /// The slots that no collective holds.
    pub const FREE_SLOTS: Ro<u32> = Ro::at(0x010);
    /// The requests that wait for the rest of their group. It is up to 1,024 cycles old.
    pub const WAITING: Ro<Waiting> = Ro::at(0x018);
    /// Puts a connection in a group, or takes it out. Answers 1, and does nothing, if the node has
    /// no such connection or group.
    pub const SEAT: Command<Seat, bool> = Command::at(0x100);
    /// Forms or breaks a group. Answers 1, and does nothing, if there is no such group, or if one
    /// that is to be formed still holds requests.
    pub const GROUP: Command<GroupCommand, bool> = Command::at(0x120);

    /// Collectives that succeeded.
    pub const COLLECTIVES: Ro<u64> = Ro::at(0x200);
    /// Collectives that failed.
    pub const FAILURES: Ro<u64> = Ro::at(0x208);
    /// Pairs that found no place in the table, and passed through unmerged.
    pub const PASSED_PAIRS: Ro<u64> = Ro::at(0x210);
}
