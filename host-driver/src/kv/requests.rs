//! The cache's requests.

use std::ops::Range;
use std::time::Duration;

use dpu_kv_host::abi::{self, Operation};
use dpu_kv_host::client;

use crate::{Buffer, Request};

/// The operations of the cache.
///
/// Those that one connection posts on one key take effect in the order of their posting, unless they
/// are [`unordered`](Self::unordered). GETs that follow each other overlap; any other waits in the
/// library for the acks of those before it. A batch takes its turn on all its keys, and a flush on every key.
impl Request {
    /// The longest key of the cache. The shortest has one byte.
    pub const KV_MAX_KEY_BYTES: usize = abi::MAX_KEY_BYTES;
    /// The longest value of the cache. The shortest is empty.
    pub const KV_MAX_VALUE_BYTES: usize = abi::MAX_VALUE_BYTES;
    /// The longest result of a batch. A longer output is of no use.
    pub const KV_MAX_BATCH_BYTES: usize = abi::MAX_BATCH_BYTES;

    /// Looks a key up in the tenant's cache. The result is its value, so lend an
    /// [`output`](Self::output). A miss is [`NotFound`](crate::RequestError::NotFound).
    ///
    /// ```
    /// # use dpu_host_driver::{Connection, Request};
    /// fn count_hits(connection: &Connection, keys: &[&str]) -> usize {
    ///     for key in keys {
    ///         let room = vec![0; Request::KV_MAX_VALUE_BYTES];
    ///         connection.async_post_req(Request::kv_get(key).output(room));
    ///     }
    ///     std::iter::from_fn(|| connection.poll_ack_req()).filter(|ack| ack.result.is_ok()).count()
    /// }
    /// ```
    pub fn kv_get(key: impl AsRef<[u8]>) -> Self {
        Self(client::get(key))
    }

    /// Looks several keys up in one request, which has room for 21 keys of 8 bytes or 7 of 24: see
    /// [`kv_batch_length`](Self::kv_batch_length). [`KvItem::decode`](crate::KvItem::decode) reads the result.
    ///
    /// The [`output`](Self::output) needs [`KvItem::RECORD_BYTES`](crate::KvItem::RECORD_BYTES) for each key. Values
    /// take what is left, in multiples of 8 bytes, and one that does not fit is left out.
    pub fn kv_get_many(keys: &[impl AsRef<[u8]>]) -> Self {
        Self(client::get_many(keys))
    }

    /// How many of `keys`, from the first on, fit one [batch](Self::kv_get_many).
    pub fn kv_batch_length(keys: &[impl AsRef<[u8]>]) -> usize {
        abi::batch_length(keys.iter().map(|key| key.as_ref().len()))
    }

    /// Stores a value under a key. The ack gives the buffer back as its input.
    ///
    /// A value of up to 104 bytes is copied into the request. The node fetches a longer one, which
    /// takes another round trip.
    pub fn kv_set(key: impl AsRef<[u8]>, value: impl Into<Buffer>) -> Self {
        Self(client::set(key, value))
    }

    /// The same for a value that is `range` of a buffer.
    pub fn kv_set_range(
        key: impl AsRef<[u8]>,
        buffer: impl Into<Buffer>,
        range: Range<usize>,
    ) -> Self {
        Self(client::store_range(Operation::Set, key, buffer.into(), range))
    }

    /// A [`kv_set`](Self::kv_set) that fails with [`Exists`](crate::RequestError::Exists) if the key has a value.
    pub fn kv_add(key: impl AsRef<[u8]>, value: impl Into<Buffer>) -> Self {
        Self(client::store(Operation::Add, key, value))
    }

    /// A [`kv_set`](Self::kv_set) that fails with [`NotFound`](crate::RequestError::NotFound) if the key has none.
    pub fn kv_replace(key: impl AsRef<[u8]>, value: impl Into<Buffer>) -> Self {
        Self(client::store(Operation::Replace, key, value))
    }

    /// A [`kv_get`](Self::kv_get) that gives no value. With [`kv_lifetime`](Self::kv_lifetime) it renews the item.
    pub fn kv_touch(key: impl AsRef<[u8]>) -> Self {
        Self(client::touch(key))
    }

    /// Adds to a value that is a decimal number, and wraps around at 2⁶⁴. The result is the new value,
    /// for which the request comes with an output.
    pub fn kv_increment(key: impl AsRef<[u8]>, amount: u64) -> Self {
        Self(client::count(Operation::Increment, key, amount))
    }

    /// The same downwards, but it stops at zero.
    pub fn kv_decrement(key: impl AsRef<[u8]>, amount: u64) -> Self {
        Self(client::count(Operation::Decrement, key, amount))
    }

    /// Removes all of the tenant's keys at once.
    pub fn kv_flush() -> Self {
        Self(client::flush())
    }

    /// Removes a key. If there is none, that is [`NotFound`](crate::RequestError::NotFound).
    pub fn kv_delete(key: impl AsRef<[u8]>) -> Self {
        Self(client::delete(key))
    }

    /// Stores flags with the value, in place of zero.
    pub fn kv_flags(self, flags: u32) -> Self {
        Self(client::with_flags(self.0, flags))
    }

    /// Lets the item expire this long after the operation, or with `None` never. Without this a stored
    /// item never expires, and one that is read, touched or counted keeps its lifetime.
    pub fn kv_lifetime(self, lifetime: Option<Duration>) -> Self {
        Self(client::with_lifetime(self.0, lifetime))
    }

    /// Makes an operation on one key fail with [`Changed`](crate::RequestError::Changed) unless the
    /// item has this version. That makes a SET a compare-and-swap.
    pub fn kv_if_version(self, version: u64) -> Self {
        Self(client::if_version(self.0, version))
    }

    /// Makes the result of an operation on one key the item as that leaves it, for
    /// [`KvItem::decode`](crate::KvItem::decode). The output needs
    /// [`KvItem::RECORD_BYTES`](crate::KvItem::RECORD_BYTES) more.
    pub fn kv_item(self) -> Self {
        Self(client::with_record(self.0))
    }

    /// Takes an operation of the cache out of the order of its key: it waits for no earlier one,
    /// and no later one waits for it. Other requests ignore it.
    pub fn unordered(self) -> Self {
        Self(client::unordered(self.0))
    }
}
