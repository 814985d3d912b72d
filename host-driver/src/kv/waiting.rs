//! The cache's calls that wait.

use std::time::Duration;

use dpu_kv_host::abi::Operation;
use dpu_kv_host::client::{self, Calls};

use crate::{Connection, KvAttributes, KvItem, Pool, RequestError};

/// Gives a type the calls. They are its own, so that a program needs no import for them.
macro_rules! cache_calls {
    ($owner:ty) => {
        /// The tenant's key-value cache. Each call takes effect at one moment, and exactly once.
        impl $owner {
            /// The value of a key, unless it was never set, has expired, or was deleted or evicted.
            ///
            /// It registers a buffer each time. For speed, give [`Request::kv_get`](crate::Request::kv_get)
            /// one that is [registered once](Connection::register_output).
            pub fn kv_get(&self, key: impl AsRef<[u8]>) -> Result<Option<Vec<u8>>, RequestError> {
                Ok(self.0.fetch(key.as_ref())?)
            }

            /// The same with its flags, its version and its lifetime.
            pub fn kv_get_item(
                &self,
                key: impl AsRef<[u8]>,
            ) -> Result<Option<KvItem>, RequestError> {
                Ok(self.0.describe(client::get(key))?)
            }

            /// The same for any number of keys, in as few requests as hold them. Each key is read at a
            /// moment of its own.
            pub fn kv_get_many(
                &self,
                keys: &[impl AsRef<[u8]>],
            ) -> Result<Vec<Option<KvItem>>, RequestError> {
                Ok(self.0.fetch_many(&Vec::from_iter(keys.iter().map(AsRef::as_ref)))?)
            }

            /// Stores a value of up to 4,096 bytes under a key of 1 to 64. If that is refused, the old
            /// value stays.
            pub fn kv_set(
                &self,
                key: impl AsRef<[u8]>,
                value: impl AsRef<[u8]>,
            ) -> Result<(), RequestError> {
                self.kv_set_with(key, value, KvAttributes::default())
            }

            /// The same with flags or a lifetime.
            pub fn kv_set_with(
                &self,
                key: impl AsRef<[u8]>,
                value: impl AsRef<[u8]>,
                attributes: KvAttributes,
            ) -> Result<(), RequestError> {
                let operation = (Operation::Set, None);
                Ok(self.0.store(operation, key.as_ref(), value.as_ref(), attributes).map(drop)?)
            }

            /// Stores a value unless the key has one, and tells whether it did.
            pub fn kv_add(
                &self,
                key: impl AsRef<[u8]>,
                value: impl AsRef<[u8]>,
                attributes: KvAttributes,
            ) -> Result<bool, RequestError> {
                Ok(self.0.store(
                    (Operation::Add, None),
                    key.as_ref(),
                    value.as_ref(),
                    attributes,
                )?)
            }

            /// Stores a value if the key has one, and tells whether it did.
            pub fn kv_replace(
                &self,
                key: impl AsRef<[u8]>,
                value: impl AsRef<[u8]>,
                attributes: KvAttributes,
            ) -> Result<bool, RequestError> {
                let operation = (Operation::Replace, None);
                Ok(self.0.store(operation, key.as_ref(), value.as_ref(), attributes)?)
            }

            /// Stores a value if the key's item still has `version`, and tells whether it did.
            pub fn kv_compare_and_swap(
                &self,
                key: impl AsRef<[u8]>,
                version: u64,
                value: impl AsRef<[u8]>,
                attributes: KvAttributes,
            ) -> Result<bool, RequestError> {
                let operation = (Operation::Set, Some(version));
                Ok(self.0.store(operation, key.as_ref(), value.as_ref(), attributes)?)
            }

            /// Gives a key a new lifetime, and tells whether it has a value. `None` is for ever.
            pub fn kv_touch(
                &self,
                key: impl AsRef<[u8]>,
                lifetime: Option<Duration>,
            ) -> Result<bool, RequestError> {
                Ok(self.0.renew(key.as_ref(), lifetime)?)
            }

            /// Adds to a value that is a decimal number, and gives the sum, unless the key has no
            /// value. It wraps around at 2⁶⁴.
            pub fn kv_increment(
                &self,
                key: impl AsRef<[u8]>,
                amount: u64,
            ) -> Result<Option<u64>, RequestError> {
                Ok(self.0.count(Operation::Increment, key.as_ref(), amount)?)
            }

            /// The same downwards, but it stops at zero.
            pub fn kv_decrement(
                &self,
                key: impl AsRef<[u8]>,
                amount: u64,
            ) -> Result<Option<u64>, RequestError> {
                Ok(self.0.count(Operation::Decrement, key.as_ref(), amount)?)
            }

            /// Removes a key, and tells whether it was there.
            pub fn kv_delete(&self, key: impl AsRef<[u8]>) -> Result<bool, RequestError> {
                Ok(self.0.remove(key.as_ref())?)
            }

            /// Removes all of the tenant's keys.
            pub fn kv_flush(&self) -> Result<(), RequestError> {
                Ok(self.0.flush()?)
            }
        }
    };
}

cache_calls!(Connection);
cache_calls!(Pool);
