//! How a key and its value are kept.
//!
//! An item's first page is its [`Head`]. The key fills that from the front, and the value from the
//! back, a lane at a time, so neither has to be shifted. A value that does not fit has pages of its
//! own, and their list takes its place.

use dpu_abi::memory::WORD_BYTES;
use dpu_kv_host::abi::{Capacity, LANE_BYTES, MAX_INLINE_BYTES, MAX_KEY_BYTES, MAX_VALUE_BYTES};
use hdl_gen::packet::{keep_mask, low_bytes_mask, whole_beats};
use hdl_gen::prelude::*;

use crate::rtl::messages::{ItemPages, KeyLength, Length, Page};

pub const LANE_BITS: usize = 8 * LANE_BYTES;
/// The longest value that fits a head beside any key.
pub const SHORT_BYTES: usize = MAX_INLINE_BYTES - MAX_KEY_BYTES;

/// The bits that number a word within its page.
pub fn word_bits(capacity: &Capacity) -> usize {
    index_width(capacity.page_bytes() / WORD_BYTES)
}

pub fn most_value_pages(capacity: &Capacity) -> usize {
    MAX_VALUE_BYTES / capacity.page_bytes()
}

/// How many of a value's pages its head lists. On chip each page has a link to the next, but
/// external memory is too slow to follow links.
pub fn listed_pages(capacity: &Capacity) -> usize {
    if capacity.is_in_memory { most_value_pages(capacity) } else { 1 }
}

#[derive(Clone, Copy, Signal)]
pub struct Value {
    /// The value, or the list of its pages. It is whole lanes, and what follows either means nothing.
    pub bytes: UInt,
    pub length: UInt,
    pub is_paged: Bool,
}

impl Value {
    pub fn inline(bytes: UInt, length: UInt) -> Self {
        Self {
            bytes: in_lanes(bytes),
            length: length.widen(Length::WIDTH),
            is_paged: false.constant(),
        }
    }

    pub fn none() -> Self {
        Self::inline(uint(0, 0), Length::zeros())
    }

    /// The index of its last word, unless it is empty.
    pub fn last_word(self) -> UInt {
        whole_beats(self.length - 1).resize(index_width(MAX_VALUE_BYTES / WORD_BYTES))
    }

    /// The pages of an item that has it.
    pub fn item_pages(self, capacity: &Capacity) -> UInt {
        let last_page = self.last_word().bits(word_bits(capacity)..).widen(ItemPages::WIDTH);
        self.is_paged.select(last_page + 2, 1)
    }

    pub fn list(self, capacity: &Capacity) -> UInt {
        self.bytes.bits(..listed_pages(capacity) * Page::WIDTH)
    }
}

/// A key and its value.
#[derive(Clone, Copy, Signal)]
pub struct Item {
    bytes: UInt,
    key_length: UInt,
    length: UInt,
    is_paged: Bool,
}

impl Item {
    pub fn zeros(capacity: &Capacity) -> Self {
        Self::new(capacity, uint(8 * MAX_KEY_BYTES, 0), KeyLength::zeros(), Value::none())
    }

    /// The value must fit beside the key, after which `key` may hold anything.
    pub fn new(capacity: &Capacity, key: UInt, key_length: UInt, value: Value) -> Self {
        let (front, back) = (key.chunks(LANE_BITS), value.bytes.chunks(LANE_BITS));
        let count = capacity.head_bytes() / LANE_BYTES;
        let lanes = (0..count).map(|lane| match (front.get(lane), back.get(count - 1 - lane)) {
            (Some(&key), Some(&value)) => key_length.gt(lane * LANE_BYTES).select(key, value),
            (key, value) => key.or(value).copied().unwrap_or(uint(LANE_BITS, 0)),
        });
        let Value { length, is_paged, .. } = value;
        Self { bytes: concat(lanes), key_length, length, is_paged }
    }

    /// A bit for each byte of the key.
    pub fn key_mask(self) -> UInt {
        keep_mask(self.key_length)
    }

    /// The key with zeros after it, and its length. `mask` is its [own](Self::key_mask), from a register.
    pub fn key(self, mask: UInt) -> (UInt, UInt) {
        let mask = concat(mask.chunks(1).into_iter().map(|it| it.repeat(8)));
        (self.bytes.bytes(..MAX_KEY_BYTES) & mask, self.key_length)
    }

    pub fn has_key_of(self, other: Self) -> Bool {
        let differences = self.bytes.bytes(..MAX_KEY_BYTES) ^ other.bytes.bytes(..MAX_KEY_BYTES);
        self.key_length.eq(other.key_length)
            & !(differences & low_bytes_mask(other.key_length)).any()
    }

    pub fn value(self) -> Value {
        let lanes = self.bytes.chunks(LANE_BITS).into_iter().rev();
        let bytes = concat(lanes.take(MAX_INLINE_BYTES / LANE_BYTES));
        Value { bytes, length: self.length, is_paged: self.is_paged }
    }

    /// The same key with a value of at most [`SHORT_BYTES`].
    pub fn with_value(self, Value { bytes, length, is_paged }: Value) -> Self {
        let front = self.bytes.bits(..self.bytes.width() - bytes.width());
        let bytes = concat([front].into_iter().chain(bytes.chunks(LANE_BITS).into_iter().rev()));
        Self { bytes, length, is_paged, ..self }
    }
}

/// All that an item's first page holds.
#[derive(Clone, Copy, Signal)]
pub struct Head {
    pub item: Item,
    pub flags: UInt,
    /// Zero once a conditional DELETE has emptied it.
    pub version: UInt,
    /// The tick from which on it is gone.
    pub expiry: UInt,
}

impl Head {
    pub fn zeros(capacity: &Capacity) -> Self {
        let (flags, version, expiry) = (u32::zeros(), u64::zeros(), u64::zeros());
        Self { item: Item::zeros(capacity), flags, version, expiry }
    }

    /// The words that it takes in its page.
    pub fn words(self) -> Vec<UInt> {
        let bits = self.pack();
        bits.widen(bits.width().next_multiple_of(8 * WORD_BYTES)).chunks(8 * WORD_BYTES)
    }

    pub fn of_words(capacity: &Capacity, words: impl IntoIterator<Item = UInt>) -> Self {
        let shape = Self::zeros(capacity);
        shape.with_bits(concat(words).bits(..shape.width()))
    }
}

pub fn in_lanes(bits: UInt) -> UInt {
    bits.widen(bits.width().next_multiple_of(LANE_BITS))
}
