//! The requests and registers of the key-value cache.
//!
//! A request's body is a [`Header`] and the key. A SET's value is either the request's input, or
//! rides in the body at [`inline_offset`]. A GET's result is the value; the others have none.
//!
//! To give a tenant a namespace, set its [`QUOTA`] and [`ATTACH`] the tenant's connections. To wipe
//! it, set its quota to zero, and wait until its [`USAGE`] is zero.

use hdl_gen::prelude::*;
use hdl_gen::regmap::{Command, Ro};

/// Its name among a node's accelerators.
pub const NAME: &str = "kv";

/// The longest key. The shortest has one byte.
pub const MAX_KEY_BYTES: usize = 64;
/// The longest value. The shortest is empty.
pub const MAX_VALUE_BYTES: usize = 4096;
/// The longest value that can ride in the body, which it can beside any key.
pub const MAX_INLINE_BYTES: usize = 104;
/// What the offset of an inline value is a multiple of.
pub const INLINE_ALIGNMENT: usize = 32;
/// The unit of space and of quotas.
pub const PAGE_BYTES: usize = 256;

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
#[bundle(width = 8)]
pub enum Operation {
    Get,
    Set,
    Delete,
}

/// The start of a request's body.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub operation: Operation,
    pub key_length: u8,
    /// The length of a value that rides in the body. Only a SET without input may have one.
    pub inline_length: u8,
    /// Must be zero.
    pub reserved: u8,
}

/// Where in the body an inline value starts. The bytes between the key and it are ignored.
pub const fn inline_offset(key_length: usize) -> usize {
    (Header::BYTES + key_length).next_multiple_of(INLINE_ALIGNMENT)
}

/// The body of a request. `inline_value` is empty unless a SET's value rides along.
///
/// # Panics
/// If either has more than 255 bytes. The node refuses what is over its own limits.
pub fn body(operation: Operation, key: &[u8], inline_value: &[u8]) -> Vec<u8> {
    let length = |bytes: &[u8]| u8::try_from(bytes.len()).expect("a length fits a byte");
    let (key_length, inline_length) = (length(key), length(inline_value));
    let mut body = Header { operation, key_length, inline_length, reserved: 0 }.to_bytes();
    body.extend(key);
    if !inline_value.is_empty() {
        body.resize(inline_offset(key.len()), 0);
        body.extend(inline_value);
    }
    body
}

/// The pages that a value takes: an empty one takes a page too.
pub const fn pages_for(value_length: usize) -> usize {
    if value_length == 0 { 1 } else { value_length.div_ceil(PAGE_BYTES) }
}

/// How much a cache holds.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capacity {
    /// Pages for values.
    pub pages: u32,
    /// Places for keys, of [`MAX_KEY_BYTES`] each. At most three quarters are in use at once.
    pub key_places: u32,
    pub namespaces: u32,
    /// Whether the pages lie behind the memory port.
    pub is_in_memory: bool,
}

impl Capacity {
    /// All the memory that it has for keys and values.
    pub const fn bytes(self) -> u64 {
        self.pages as u64 * PAGE_BYTES as u64 + self.key_places as u64 * MAX_KEY_BYTES as u64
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

hdl_gen::registers! {
    /// The sizes that the cache was built with.
    pub const CAPACITY: Ro<Capacity> = Ro::at(0x000);
    /// Seeds the hash. No register shows the seed. Wipe every namespace first: keys that were
    /// stored under another seed are not found.
    pub const SEED: Command<[u8; 16], ()> = Command::at(0x100);
    /// Gives a connection a namespace, or takes it away. Answers 1, and does nothing, if the node
    /// has no such connection or namespace.
    pub const ATTACH: Command<Attachment, bool> = Command::at(0x120);
    /// Sets a namespace's quota, which is zero after reset. What exceeds it is evicted, so zero wipes
    /// the namespace. Answers 1, and does nothing, if there is no such namespace.
    pub const QUOTA: Command<Quota, bool> = Command::at(0x140);
    /// How many pages a namespace holds.
    pub const USAGE: Command<u16, U<31>> = Command::at(0x160);

    /// GETs that found their key. One that is run again, since its reply had to wait, counts again.
    pub const HITS: Ro<u64> = Ro::at(0x200);
    /// GETs that did not find their key.
    pub const MISSES: Ro<u64> = Ro::at(0x208);
    /// SETs that stored their value.
    pub const STORES: Ro<u64> = Ro::at(0x210);
    /// Keys that were dropped for want of room or of quota, but not by a wipe.
    pub const EVICTIONS: Ro<u64> = Ro::at(0x218);
    /// Requests that failed because the memory answered with an error.
    pub const MEMORY_ERRORS: Ro<u64> = Ro::at(0x220);
}
