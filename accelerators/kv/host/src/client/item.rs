//! A key's value, with all that the cache knows of it.

use std::time::Duration;

use dpu_abi::sizes::TICK_CYCLES;
use hdl_gen::Bundle;

use crate::abi::{self, FOREVER, Record};

/// At 250 MHz.
const TICK_NANOS: u128 = 4 * TICK_CYCLES as u128;

/// A key's value, with all that the cache knows of it.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Item {
    /// The value. It is empty if the operation gives none.
    pub value: Vec<u8>,
    /// The length of the value in the cache. In the result of a batch it is more than `value` has if
    /// the output had no room left.
    pub length: usize,
    /// What was stored with the value. The cache does not look at them.
    pub flags: u32,
    /// It changes whenever the value is stored or counted, and is what a compare-and-swap compares.
    pub version: u64,
    /// How long it had left, unless it lasts for ever.
    pub lifetime: Option<Duration>,
}

impl Item {
    /// The room that one takes in a result, besides its value.
    pub const RECORD_BYTES: usize = Record::BYTES;

    /// Reads a result that has records: the output, up to the result's length. It gives one item for
    /// each key of the request, and `None` for a key of a batch that has no value.
    pub fn decode(result: &[u8]) -> impl Iterator<Item = Option<Self>> {
        abi::records(result).map(|(record, value)| {
            let Record { version, lifetime, flags, length, is_found, .. } = record;
            let lifetime = (lifetime < FOREVER)
                .then(|| Duration::from_nanos_u128(u128::from(lifetime) * TICK_NANOS));
            is_found.then(|| Self {
                value: value.into(),
                length: length.into(),
                flags,
                version,
                lifetime,
            })
        })
    }
}
