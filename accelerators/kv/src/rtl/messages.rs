//! What passes between the cache's blocks. Numbers are as wide as the largest cache needs, and each
//! memory keeps only the bits that its size does.

use dpu_abi::hverb::Handle;
use dpu_abi::raap::Status;
use dpu_kv_host::abi::{Capacity, MAX_KEY_BYTES, Operation, Options, Terms};
use hdl_gen::prelude::*;

use crate::rtl::item::Item;

pub type Page = U<24>;
/// How many pages or keys, up to all.
pub type Count = U<25>;
/// A way of the index.
pub type Place = U<26>;
pub type Namespace = U<8>;
/// The length of a value.
pub type Length = U<13>;
pub type KeyLength = U<{ index_width(MAX_KEY_BYTES + 1) }>;
/// How many pages one item has.
pub type ItemPages = U<6>;
/// How many lanes of a batch's result are left for values.
pub type Room = U<12>;

/// The orders that may be between admission and the judge.
pub fn orders_in_flight(capacity: &Capacity) -> usize {
    if capacity.is_in_memory { 64 } else { 32 }
}

/// Of those, the ones that may be changing a row of the index, or a head.
pub fn changes_in_flight(capacity: &Capacity) -> usize {
    if capacity.is_in_memory { 32 } else { 8 }
}

#[derive(Bundle, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// Changes nothing, and answers with the order's status.
    Refuse,
    Get,
    Touch,
    Set,
    Add,
    Replace,
    Delete,
    Increment,
    Decrement,
    Flush,
    /// A [`Chore`].
    Evict,
    /// A [`Chore`].
    Open,
}

impl Action {
    pub const STORING: &[Self] = &[Self::Set, Self::Add, Self::Replace];
    pub const COUNTING: &[Self] = &[Self::Increment, Self::Decrement];
    pub const CHORES: &[Self] = &[Self::Evict, Self::Open];

    /// That of an operation on one key, or on none.
    pub fn of(operation: Enum<Operation>) -> Enum<Self> {
        let actions = [
            (Operation::Get, Self::Get),
            (Operation::Touch, Self::Touch),
            (Operation::Set, Self::Set),
            (Operation::Add, Self::Add),
            (Operation::Replace, Self::Replace),
            (Operation::Delete, Self::Delete),
            (Operation::Increment, Self::Increment),
            (Operation::Decrement, Self::Decrement),
            (Operation::Flush, Self::Flush),
        ];
        one_hot_select(actions.map(|(asked, action)| (operation.eq(asked), action.constant())))
    }
}

/// Whom to answer.
#[derive(Bundle, Clone, Copy)]
pub struct Caller {
    pub handle: Handle,
    /// The answer must claim its own room.
    pub is_reply: bool,
}

/// All of an order but its key and its value.
#[derive(Bundle, Clone, Copy)]
pub struct Errand {
    pub action: Action,
    pub status: Status,
    pub caller: Caller,
    pub connection: u16,
    pub options: Options,
    pub terms: Terms,
    /// It makes its key if that is not there, and so needs a page for the head.
    pub may_insert: bool,
}

/// Where a key stands in its batch.
#[derive(Bundle, Clone, Copy)]
pub struct Batching {
    pub is_batched: bool,
    /// Another key follows.
    pub goes_on: bool,
    /// What the whole batch has.
    pub room: Room,
}

/// What the cache does of its own accord, or for the agent.
#[derive(Bundle, Clone, Copy)]
pub struct Chore {
    /// It opens the namespace, and otherwise it evicts the key at `place`.
    pub opens: bool,
    pub namespace: Namespace,
    pub place: Place,
    pub is_wipe: bool,
    pub version: u64,
}

/// Work on one key. The pages of its item are freed if that is not stored.
#[derive(Clone, Copy, Signal)]
pub struct Order {
    pub errand: ErrandSig,
    pub item: Item,
    pub batching: BatchingSig,
}

impl Order {
    pub fn single(errand: ErrandSig, item: Item) -> Self {
        Self { errand, item, batching: Batching::zeros() }
    }
}

/// What an order asks of the index.
#[derive(Bundle, Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    Nothing,
    Read,
    /// It may change the item that it finds.
    Change,
    /// The same, and if it finds none it takes a place.
    Insert,
    Remove,
}

#[derive(Bundle, Clone, Copy)]
pub struct Probe {
    pub intent: Intent,
    pub hash: u64,
    pub namespace: Namespace,
    /// Looks at `place`, whatever its tag, and not for the hash.
    pub is_direct: bool,
    pub place: Place,
    /// The head of a key that is inserted.
    pub spare: Page,
}

/// What the index has found for an order, and done.
#[derive(Bundle, Clone, Copy)]
pub struct Finding {
    /// The place held an item, which may have another key.
    pub is_occupied: bool,
    /// It holds the order's item from now on, so its head may be written.
    pub may_write: bool,
    /// The place was free, and the probe's spare is now its head.
    pub is_inserted: bool,
    pub is_removed: bool,
    /// The place was another key's, which had to make room.
    pub is_crowded: bool,
    /// The memory did not give the rows, so nothing was done.
    pub failed: bool,
    pub place: Place,
    pub head: Page,
}

/// What admission has decided of an order.
#[derive(Bundle, Clone, Copy)]
pub struct Ruling {
    pub action: Action,
    pub status: Status,
    pub namespace: Namespace,
    pub is_wipe: bool,
    pub has_spare: bool,
    pub spare: Page,
    /// That of the item, if the order gives it a value.
    pub version: u64,
    /// Items up to this version have been flushed.
    pub flushed: u64,
}

/// An item, as its namespace's account sees it. It has no pages if there is none.
#[derive(Bundle, Clone, Copy)]
pub struct Holding {
    pub pages: ItemPages,
    /// It has not been flushed or deleted.
    pub is_counted: bool,
}

/// What an order did, for those who count and those who evict.
#[derive(Bundle, Clone, Copy)]
pub struct Effect {
    pub namespace: Namespace,
    pub place: Place,
    pub before: Holding,
    pub after: Holding,
    pub freed_pages: ItemPages,
    /// The item is now the most recently used.
    pub is_used: bool,
    pub is_hit: bool,
    pub is_miss: bool,
    pub is_store: bool,
    pub is_eviction: bool,
    pub flushes: bool,
    pub opens: bool,
    /// It is all that comes of the evictor's chore.
    pub ends_eviction: bool,
}
