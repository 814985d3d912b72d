//! What passes between the cache's blocks. Numbers are as wide as the largest cache needs, and each
//! memory keeps only the bits that its size does.

use dpu_abi::hverb::Handle;
use dpu_abi::memory::WORD_BYTES;
use dpu_abi::raap::Status;
use dpu_kv_host::abi::{MAX_KEY_BYTES, MAX_VALUE_BYTES, PAGE_BYTES};
use hdl_gen::prelude::*;

/// The bits that number a word within its page.
pub const WORD_BITS: usize = index_width(PAGE_BYTES / WORD_BYTES);

pub type Page = U<20>;
/// How many pages, up to all.
pub type PageCount = U<21>;
/// Where a key is kept: a way of the index, and the entry that belongs to it.
pub type Place = U<18>;
/// How many keys, up to one in every place.
pub type KeyCount = U<19>;
pub type Namespace = U<8>;
/// The length of a value.
pub type Length = U<13>;
/// The index of a word of a value.
pub type LastWord = U<{ index_width(MAX_VALUE_BYTES / WORD_BYTES) }>;
pub type KeyLength = U<{ index_width(MAX_KEY_BYTES + 1) }>;

/// Zeros follow its bytes, so keys are equal if all their bits are.
#[derive(Bundle, Clone, Copy)]
pub struct Key {
    pub bytes: [u8; MAX_KEY_BYTES],
    pub length: KeyLength,
}

/// A chain of pages.
#[derive(Bundle, Clone, Copy)]
pub struct Value {
    pub first_page: Page,
    pub length: Length,
    /// The index of its last word; zero if it is empty.
    pub last_word: LastWord,
}

impl ValueSig {
    /// The index of its last page.
    pub fn last_page(self) -> UInt {
        self.last_word.bits(WORD_BITS..)
    }

    pub fn pages(self) -> UInt {
        self.last_page().widen(5) + 1
    }
}

/// That page `to` follows page `from` in a value.
#[derive(Bundle, Clone, Copy)]
pub struct Link {
    pub from: Page,
    pub to: Page,
}

/// Whom to answer.
#[derive(Bundle, Clone, Copy)]
pub struct Caller {
    pub handle: Handle,
    /// The cache has no use for a standing handle, and ends it.
    pub is_standing: bool,
}

#[derive(Bundle, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Get,
    Store,
    Delete,
    /// Changes nothing, and answers with the order's status.
    Refuse,
    Evict,
}

#[derive(Bundle, Clone, Copy)]
pub struct Victim {
    pub place: Place,
    pub namespace: Namespace,
    pub is_wiped: bool,
}

/// Work for the lookup pipeline.
#[derive(Bundle, Clone, Copy)]
pub struct Order {
    pub action: Action,
    pub caller: Caller,
    pub connection: u16,
    pub status: Status,
    pub key: Key,
    /// A SET brings pages, which are freed if it is refused.
    pub has_value: bool,
    pub value: Value,
    pub victim: Victim,
}

/// What is left to do with the pages of a value.
#[derive(Bundle, Clone, Copy, PartialEq, Eq)]
pub enum Chore {
    Nothing,
    Send,
    Free,
}

/// What comes of an [`Order`].
#[derive(Bundle, Clone, Copy)]
pub struct Outcome {
    pub has_caller: bool,
    pub caller: Caller,
    pub status: Status,
    pub chore: Chore,
    pub value: Value,
}

/// What an [`Order`] did, for those who count.
#[derive(Bundle, Clone, Copy)]
pub struct Effect {
    pub is_hit: bool,
    pub is_miss: bool,
    pub is_store: bool,
    pub is_eviction: bool,
    pub adds_key: bool,
    pub removes_key: bool,
    pub freed_pages: U<5>,
}
