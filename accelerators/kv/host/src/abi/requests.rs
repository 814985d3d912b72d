//! What a client sends to the cache, and what it gets back.
//!
//! A body is a [`Header`] and the key, and then [`Terms`] and a short value if it has those. A longer
//! value is the request's input. A result is a [`Record`] if one was asked for, and then the value if
//! the operation [gives one](Operation::READING).

use dpu_abi::raap::MAX_BODY_BYTES;
use hdl_gen::prelude::*;

/// The longest key. The shortest has one byte.
pub const MAX_KEY_BYTES: usize = 64;
/// The longest value. The shortest is empty.
pub const MAX_VALUE_BYTES: usize = 4096;
/// The longest value that can ride in the body, which it can beside any key.
pub const MAX_INLINE_BYTES: usize = 104;
/// What the offset of an inline value is a multiple of.
pub const INLINE_ALIGNMENT: usize = 32;
/// Where [`Terms`] start in a body. They end where an inline value follows the longest key.
pub const TERMS_OFFSET: usize = inline_offset(MAX_KEY_BYTES) - Terms::BYTES;
/// The decimal digits of the largest counter, and of every amount that is added to one.
pub const DIGITS: usize = u64::MAX.ilog10() as usize + 1;
/// A lifetime of this many ticks or more never ends.
pub const FOREVER: u64 = 1 << 63;

/// In a batch, each key and each record starts at a multiple of this.
pub const LANE_BYTES: usize = 8;
/// The most keys of a batch, which it has room for if each fits a lane.
pub const MAX_BATCH_KEYS: usize = (MAX_BODY_BYTES - Header::BYTES) / (1 + LANE_BYTES);
/// The longest result of a batch.
pub const MAX_BATCH_BYTES: usize = 16 * 1024;

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
#[bundle(width = 8)]
pub enum Operation {
    Get,
    Set,
    Delete,
    /// Stores only if the key has no value.
    Add,
    /// Stores only if it has one.
    Replace,
    /// A GET that gives no value.
    Touch,
    /// The inline value is the amount, in [`DIGITS`] digits.
    Increment,
    Decrement,
    /// Removes every key of the namespace. It has no key itself.
    Flush,
    /// See [`batch_body`].
    GetMany,
}

impl Operation {
    /// Those that bring a value.
    pub const STORING: &[Self] = &[Self::Set, Self::Add, Self::Replace];
    /// Those that bring an amount.
    pub const COUNTING: &[Self] = &[Self::Increment, Self::Decrement];
    /// Those whose result has the value.
    pub const READING: &[Self] = &[Self::Get, Self::Increment, Self::Decrement, Self::GetMany];
}

/// The start of a request's body.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub operation: Operation,
    /// For a batch, the number of its keys.
    pub key_length: u8,
    /// The length of a value that rides in the body. A request that has one has no input.
    pub inline_length: u8,
    pub options: Options,
    /// Must be zero.
    pub reserved: U<4>,
}

/// With any of the first three, the body has [`Terms`].
#[derive(Bundle, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Options {
    /// The operation fails unless the item has the terms' version.
    pub if_version: bool,
    /// The item gets the terms' lifetime. Otherwise a stored one lasts for ever, and any other keeps
    /// its own.
    pub has_lifetime: bool,
    /// A stored item gets the terms' flags, and otherwise zero.
    pub has_flags: bool,
    /// The result starts with the item's [`Record`].
    pub wants_record: bool,
}

impl Options {
    pub fn has_terms(self) -> bool {
        self.if_version || self.has_lifetime || self.has_flags
    }
}

#[derive(Bundle, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Terms {
    pub flags: u32,
    pub version: u64,
    /// In ticks of the node's time base. With none, the item has expired at once.
    pub lifetime: u64,
}

/// What the cache knows of an item besides its value, once the operation is done.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Record {
    /// Every store and every count gives the item a new one.
    pub version: u64,
    /// The ticks that it has left, or at least [`FOREVER`].
    pub lifetime: u64,
    pub flags: u32,
    /// That of its value.
    pub length: u16,
    /// False only in a batch, and then all other fields are zero.
    pub is_found: bool,
    /// Whether the value follows. In a batch it does unless the output has no room left for it.
    pub has_value: bool,
    pub reserved: U<14>,
}

/// The cache's own errors. Each leaves the item as it was.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{}", self.message())]
pub enum Unmet {
    Exists = 1,
    Changed,
    NotANumber,
}

impl Unmet {
    pub const fn message(self) -> &'static str {
        match self {
            Self::Exists => "the key has a value already",
            Self::Changed => "the key's value has another version",
            Self::NotANumber => "the key's value is not a decimal number below 2^64",
        }
    }
}

/// Where in a body without terms an inline value starts. The bytes between the key and it are ignored.
pub const fn inline_offset(key_length: usize) -> usize {
    (Header::BYTES + key_length).next_multiple_of(INLINE_ALIGNMENT)
}

/// A request on one key, or on none.
#[derive(Clone, Copy, Debug)]
pub struct Body<'a> {
    pub operation: Operation,
    pub key: &'a [u8],
    /// Empty unless a value or an amount rides along.
    pub inline_value: &'a [u8],
    pub options: Options,
    pub terms: Terms,
}

impl<'a> Body<'a> {
    pub fn new(operation: Operation, key: &'a [u8], inline_value: &'a [u8]) -> Self {
        Self { operation, key, inline_value, options: Options::default(), terms: Terms::default() }
    }

    /// # Panics
    /// If the key or the value has more than 255 bytes. The node refuses what is over its own limits.
    pub fn to_bytes(self) -> Vec<u8> {
        let Self { operation, key, inline_value, options, terms } = self;
        let (key_length, inline_length) = (length_of(key), length_of(inline_value));
        let header = Header { operation, key_length, inline_length, options, reserved: U::ZERO };
        let mut body = [&header.to_bytes(), key].concat();
        if options.has_terms() {
            body.resize(TERMS_OFFSET, 0);
            body.extend(terms.to_bytes());
        } else if !inline_value.is_empty() {
            body.resize(inline_offset(key.len()), 0);
        }
        body.extend(inline_value);
        body
    }

    /// The opposite, for any body but a batch's.
    pub fn from_bytes(body: &'a [u8]) -> Option<Self> {
        let header = Header::from_bytes(body).filter(|it| it.operation != Operation::GetMany)?;
        let Header { operation, key_length, inline_length, options, .. } = header;
        let key = body[Header::BYTES..].get(..key_length.into())?;
        let inline_value = &body[body.len().checked_sub(inline_length.into())?..];
        let terms = match options.has_terms() {
            true => Terms::from_bytes(body.get(TERMS_OFFSET..)?)?,
            false => Terms::default(),
        };
        Some(Self { operation, key, inline_value, options, terms })
    }
}

/// The body of a batch: a header, a byte for each key's length, and the keys. Its result has a
/// [`Record`] for each key, in their order.
///
/// # Panics
/// If there are more than 255 keys, or one has more than 255 bytes.
pub fn batch_body(keys: &[impl AsRef<[u8]>]) -> Vec<u8> {
    let mut body = Header {
        operation: Operation::GetMany,
        key_length: length_of(keys),
        inline_length: 0,
        options: Options::default(),
        reserved: U::ZERO,
    }
    .to_bytes();
    body.extend(keys.iter().map(|key| length_of(key.as_ref())));
    for key in keys {
        body.resize(in_lanes(body.len()), 0);
        body.extend(key.as_ref());
    }
    body.resize(in_lanes(body.len()), 0);
    body
}

/// The keys that a body names, be it a batch's or not, as far as it holds them.
pub fn keys_of(body: &[u8]) -> Vec<&[u8]> {
    let Some(header) = Header::from_bytes(body) else { return Vec::new() };
    let Some(named) = body[Header::BYTES..].get(..header.key_length.into()) else {
        return Vec::new();
    };
    match header.operation {
        Operation::Flush => Vec::new(),
        Operation::GetMany => {
            let next_key = |end: &mut usize, &length: &u8| {
                let start = in_lanes(*end);
                *end = start + usize::from(length);
                body.get(start..*end)
            };
            named.iter().scan(Header::BYTES + named.len(), next_key).collect()
        }
        _ => vec![named],
    }
}

/// How many keys of these lengths, from the first on, one batch has room for.
pub fn batch_length(key_lengths: impl IntoIterator<Item = usize>) -> usize {
    let mut key_bytes = 0;
    let fits = |&(length, count): &(usize, usize)| {
        key_bytes += in_lanes(length);
        in_lanes(Header::BYTES + count) + key_bytes <= MAX_BODY_BYTES
    };
    key_lengths.into_iter().zip(1..).take_while(fits).count()
}

/// The records of a result, each with the value that follows it.
pub fn records(mut result: &[u8]) -> impl Iterator<Item = (Record, &[u8])> {
    std::iter::from_fn(move || {
        let record = Record::from_bytes(result.get(..Record::BYTES)?)?;
        let end = Record::BYTES + if record.has_value { record.length.into() } else { 0 };
        let value = result.get(Record::BYTES..end)?;
        result = result.get(in_lanes(end)..).unwrap_or_default();
        Some((record, value))
    })
}

/// `bytes`, rounded up to whole lanes.
pub const fn in_lanes(bytes: usize) -> usize {
    bytes.next_multiple_of(LANE_BYTES)
}

fn length_of<T>(items: &[T]) -> u8 {
    u8::try_from(items.len()).expect("a length fits a byte")
}
