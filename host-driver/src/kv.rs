//! The calls of the key-value cache.

use std::ops::Range;

use dpu_kv_host::{abi, client};

use crate::{Buffer, Connection, Request, RequestError};

impl Connection {
    /// The value of a key in the tenant's cache, unless it was never set, or was deleted or evicted.
    ///
    /// ```
    /// # use dpu_host_driver::{Connection, RequestError};
    /// fn greeting(connection: &Connection) -> Result<Vec<u8>, RequestError> {
    ///     if let Some(cached) = connection.kv_get("greeting")? {
    ///         return Ok(cached);
    ///     }
    ///     connection.kv_set("greeting", "hello")?;
    ///     Ok(b"hello".to_vec())
    /// }
    /// ```
    ///
    /// It registers a buffer each time. For speed, give [`Request::kv_get`] one that is
    /// [registered once](Self::register_output).
    pub fn kv_get(&self, key: impl AsRef<[u8]>) -> Result<Option<Vec<u8>>, RequestError> {
        Ok(client::fetch(&self.0, key.as_ref())?)
    }

    /// Stores a value of up to 4,096 bytes under a key of 1 to 64. If that is refused, the old
    /// value stays.
    pub fn kv_set(
        &self,
        key: impl AsRef<[u8]>,
        value: impl AsRef<[u8]>,
    ) -> Result<(), RequestError> {
        Ok(client::store(&self.0, key.as_ref(), value.as_ref())?)
    }

    /// Removes a key, and tells whether it was there.
    pub fn kv_delete(&self, key: impl AsRef<[u8]>) -> Result<bool, RequestError> {
        Ok(client::remove(&self.0, key.as_ref())?)
    }
}

/// The operations of the cache.
///
/// Those that one connection posts on one key take effect in the order of their posting, unless they
/// are [`unordered`](Self::unordered). GETs that follow each other overlap; any other waits in the
/// library for the acks of those before it.
impl Request {
    /// The longest key of the cache. The shortest has one byte.
    pub const KV_MAX_KEY_BYTES: usize = abi::MAX_KEY_BYTES;
    /// The longest value of the cache. The shortest is empty.
    pub const KV_MAX_VALUE_BYTES: usize = abi::MAX_VALUE_BYTES;

    /// Looks a key up in the tenant's cache. The result is its value, so lend an
    /// [`output`](Self::output). A miss is [`RequestError::NotFound`].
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
        Self(client::set_range(key, buffer.into(), range))
    }

    /// Removes a key. If there is none, that is [`RequestError::NotFound`].
    pub fn kv_delete(key: impl AsRef<[u8]>) -> Self {
        Self(client::delete(key))
    }

    /// Takes an operation of the cache out of the order of its key: it waits for no earlier one,
    /// and no later one waits for it. Other requests ignore it.
    pub fn unordered(self) -> Self {
        Self(client::unordered(self.0))
    }
}
