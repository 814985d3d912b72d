//! The cache's sizes and registers.
//!
//! To give a tenant a namespace, [`OPEN`] it, set its [`QUOTA`] and [`ATTACH`] the tenant's
//! connections. To wipe it, set its quota to zero, and wait until its [`USAGE`] is zero.

use hdl_gen::prelude::*;
use hdl_gen::regmap::{Command, Ro};

use super::{MAX_INLINE_BYTES, MAX_KEY_BYTES, in_lanes};

/// How much a cache holds.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capacity {
    /// The pages, which hold keys and values.
    pub pages: u32,
    /// The size of the index, a power of two.
    pub key_places: u32,
    pub namespaces: u32,
    /// Whether the pages and the index lie behind the memory port.
    pub is_in_memory: bool,
}

impl Capacity {
    /// The unit of space and of quotas.
    pub const fn page_bytes(self) -> usize {
        if self.is_in_memory { 256 } else { 128 }
    }

    /// All the memory that it has for keys and values.
    pub const fn bytes(self) -> u64 {
        self.pages as u64 * self.page_bytes() as u64
    }

    /// The room that an item's first page has for its key and a short value.
    pub const fn head_bytes(self) -> usize {
        MAX_INLINE_BYTES + if self.is_in_memory { MAX_KEY_BYTES } else { 0 }
    }

    /// The pages that an item takes.
    pub const fn pages_for(self, key_length: usize, value_length: usize) -> usize {
        let fits = in_lanes(key_length) + value_length <= self.head_bytes();
        match fits && value_length <= MAX_INLINE_BYTES {
            true => 1,
            false => 1 + value_length.div_ceil(self.page_bytes()),
        }
    }
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attachment {
    pub connection: u16,
    pub namespace: u16,
    /// If false, the connection has no namespace, as after reset.
    pub is_attached: bool,
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Quota {
    /// More than the cache has counts as all of it, so quotas may add up to more too.
    pub pages: u32,
    pub namespace: u16,
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Opening {
    /// Versions count up from here. A random one keeps them apart from those before a reset.
    pub version: u64,
    pub namespace: u16,
}

/// What a namespace has seen since it was opened, and what it holds.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tally {
    pub hits: u64,
    pub misses: u64,
    pub evictions: u64,
    /// Flushed items do not count. Expired ones do, until they are replaced or evicted.
    pub items: u32,
    /// The pages of those items.
    pub pages: u32,
}

hdl_gen::registers! {
    /// The sizes that the cache was built with.
    pub const CAPACITY: Ro<Capacity> = Ro::at(0x000);
    /// Whether the index has been cleared since reset, which takes up to a cycle for every four
    /// places. Commands and requests wait for that.
    pub const READY: Ro<bool> = Ro::at(0x010);
    /// Whether the memory has lost some of the cache's own books. Every request then fails, until reset.
    pub const BROKEN: Ro<bool> = Ro::at(0x014);
    /// Seeds the hash. No register shows the seed. Wipe every namespace first: keys that were
    /// stored under another seed are not found.
    pub const SEED: Command<[u8; 16], ()> = Command::at(0x100);
    /// Gives a connection a namespace, or takes it away. Answers 1, and does nothing, if the node
    /// has no such connection or namespace.
    pub const ATTACH: Command<Attachment, bool> = Command::at(0x120);
    /// Sets a namespace's quota, which is zero after reset. What exceeds it is evicted, so zero wipes
    /// the namespace. Answers 1, and does nothing, if there is no such namespace.
    pub const QUOTA: Command<Quota, bool> = Command::at(0x140);
    /// How many pages a namespace holds, those of flushed items too. It also fills `TALLY`.
    pub const USAGE: Command<u16, U<31>> = Command::at(0x160);
    /// Readies an empty namespace for a new tenant, whose tally starts at zero. Answers 1, and does
    /// nothing, if there is no such namespace.
    pub const OPEN: Command<Opening, bool> = Command::at(0x180);

    /// The keys that GETs have found. One that is run again, since its reply had to wait, counts again.
    pub const HITS: Ro<u64> = Ro::at(0x200);
    /// The keys that GETs have not found.
    pub const MISSES: Ro<u64> = Ro::at(0x208);
    /// Requests that stored their value.
    pub const STORES: Ro<u64> = Ro::at(0x210);
    /// Keys that were dropped for want of room or of quota, before their time and not by a wipe.
    pub const EVICTIONS: Ro<u64> = Ro::at(0x218);
    /// Requests that failed because the memory answered with an error.
    pub const MEMORY_ERRORS: Ro<u64> = Ro::at(0x220);
    /// The tally of the namespace that `USAGE` was last asked about.
    pub const TALLY: Ro<Tally> = Ro::at(0x240);
}
