//! The elements of a keyed merge.

use dpu_reduce_host::abi::{KEY_BYTES, Pair};
use hdl_gen::Bundle;

use crate::RequestError;

/// A key and its count, which [`Request::merge`](crate::Request::merge) sums by key.
///
/// ```
/// # use dpu_host_driver::KeyCount;
/// let input = KeyCount::encode([KeyCount::new("to", 2)?, KeyCount::new("be", 1)?]);
/// let last = KeyCount::decode(&input).last().unwrap();
/// assert_eq!((last.key(), last.count()), (&b"be"[..], 1));
/// # Ok::<(), dpu_host_driver::RequestError>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KeyCount(Pair);

impl KeyCount {
    /// The room that one takes in a buffer.
    pub const BYTES: usize = Pair::BYTES;
    /// The longest key.
    pub const MAX_KEY_BYTES: usize = KEY_BYTES;

    /// The key is padded with zeros, so zeros at its end do not tell it from another.
    pub fn new(key: impl AsRef<[u8]>, count: u64) -> Result<Self, RequestError> {
        let key = key.as_ref();
        Pair::new(key, count).map(Self).ok_or_else(|| {
            let problem = format!("a merge's key has at most {KEY_BYTES} bytes, not {}", key.len());
            RequestError::BadCollective(problem)
        })
    }

    /// The key, without zeros at its end.
    pub fn key(&self) -> &[u8] {
        let last = self.0.key.iter().rposition(|&byte| byte != 0);
        &self.0.key[..last.map_or(0, |last| last + 1)]
    }

    /// The count. Sums wrap around.
    pub fn count(&self) -> u64 {
        self.0.count
    }

    /// Makes the input of a merge.
    pub fn encode(pairs: impl IntoIterator<Item = Self>) -> Vec<u8> {
        Pair::encode(pairs.into_iter().map(|pair| pair.0))
    }

    /// Reads the result of a merge: the output, up to the result's length.
    pub fn decode(result: &[u8]) -> impl Iterator<Item = Self> {
        Pair::decode(result).map(Self)
    }
}
