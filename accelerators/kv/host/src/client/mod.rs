//! Requests to the cache.

mod access;
mod item;
mod waiting;

use std::ops::Range;
use std::time::Duration;

use dpu_abi::time::ticks;
use dpu_client_core::{Buffer, CallError, Request};

pub use item::Item;
pub(crate) use waiting::fetch_each;
pub use waiting::{Attributes, Calls};

use crate::abi::{
    self, Body, DIGITS, FOREVER, MAX_INLINE_BYTES, MAX_KEY_BYTES, MAX_VALUE_BYTES, Operation,
};
use access::Access;

/// A length that the cache does not take.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum LengthError {
    #[error("a key has 1 to {MAX_KEY_BYTES} bytes, not {0}")]
    Key(usize),
    #[error("a value has at most {MAX_VALUE_BYTES} bytes, not {0}")]
    Value(usize),
    #[error("a batch has at least one key, and has room for {fit} of these, not for {given}")]
    Batch { given: usize, fit: usize },
}

/// A request without a body. Whichever it is given, it keeps the order of its keys.
pub fn request() -> Request {
    Request::new(abi::NAME).procedure(Access::default())
}

pub fn get(key: impl AsRef<[u8]>) -> Request {
    on_key(Operation::Get, key.as_ref(), &[])
}

/// One batch, so at most [`abi::batch_length`] keys.
pub fn get_many(keys: &[impl AsRef<[u8]>]) -> Request {
    let lengths = keys.iter().map(|key| key.as_ref().len());
    let (given, fit) = (keys.len(), abi::batch_length(lengths.clone()));
    match lengths.map(check_key).find_map(Result::err) {
        Some(error) => refused(error),
        None if given == 0 || given > fit => refused(LengthError::Batch { given, fit }),
        None => request().body(abi::batch_body(keys)),
    }
}

/// Finds a key without giving its value.
pub fn touch(key: impl AsRef<[u8]>) -> Request {
    on_key(Operation::Touch, key.as_ref(), &[])
}

pub fn set(key: impl AsRef<[u8]>, value: impl Into<Buffer>) -> Request {
    store(Operation::Set, key, value)
}

/// `operation` is one of [`Operation::STORING`].
pub fn store(operation: Operation, key: impl AsRef<[u8]>, value: impl Into<Buffer>) -> Request {
    let value = value.into();
    let all = 0..value.len();
    store_range(operation, key, value, all)
}

pub fn store_range(
    operation: Operation,
    key: impl AsRef<[u8]>,
    buffer: Buffer,
    range: Range<usize>,
) -> Request {
    match buffer.get(range.clone()) {
        Some(value) if value.len() <= MAX_INLINE_BYTES => {
            on_key(operation, key.as_ref(), value).input_range(buffer, 0..0)
        }
        Some(value) if value.len() > MAX_VALUE_BYTES => {
            refused(LengthError::Value(value.len())).input(buffer)
        }
        // The node fetches even a short value from a dma-buf, which shows no bytes here. A range that
        // is not in the buffer is refused like any other.
        _ => on_key(operation, key.as_ref(), &[]).input_range(buffer, range),
    }
}

/// `operation` is one of [`Operation::COUNTING`]. It comes with an output that has room for any result.
pub fn count(operation: Operation, key: impl AsRef<[u8]>, amount: u64) -> Request {
    let request = on_key(operation, key.as_ref(), format!("{amount:0DIGITS$}").as_bytes());
    request.output(vec![0; Item::RECORD_BYTES + DIGITS])
}

pub fn delete(key: impl AsRef<[u8]>) -> Request {
    on_key(Operation::Delete, key.as_ref(), &[])
}

pub fn flush() -> Request {
    request().body(Body::new(Operation::Flush, &[], &[]).to_bytes())
}

/// Takes a request to the cache out of the order of its keys.
pub fn unordered(request: Request) -> Request {
    request.amend(|access: &mut Access| access.is_unordered = true)
}

pub fn with_flags(request: Request, flags: u32) -> Request {
    request.amend(|it: &mut Access| (it.options.has_flags, it.terms.flags) = (true, flags))
}

/// `None` lasts for ever.
pub fn with_lifetime(request: Request, lifetime: Option<Duration>) -> Request {
    let lifetime = lifetime.map_or(FOREVER, |it| ticks(it).min(FOREVER.into()) as u64);
    request.amend(|it: &mut Access| (it.options.has_lifetime, it.terms.lifetime) = (true, lifetime))
}

/// Tells whether [`with_lifetime`] has been applied to it.
pub(crate) fn renews(request: Request) -> (Request, bool) {
    let mut renews = false;
    (request.amend(|it: &mut Access| renews = it.options.has_lifetime), renews)
}

pub fn if_version(request: Request, version: u64) -> Request {
    request.amend(|it: &mut Access| (it.options.if_version, it.terms.version) = (true, version))
}

/// Makes the result one that [`Item::decode`] reads.
pub fn with_record(request: Request) -> Request {
    request.amend(|access: &mut Access| access.options.wants_record = true)
}

fn on_key(operation: Operation, key: &[u8], inline_value: &[u8]) -> Request {
    match check_key(key.len()) {
        Ok(()) => request().body(Body::new(operation, key, inline_value).to_bytes()),
        Err(error) => refused(error),
    }
}

pub fn check_key(length: usize) -> Result<(), LengthError> {
    if (1..=MAX_KEY_BYTES).contains(&length) { Ok(()) } else { Err(LengthError::Key(length)) }
}

fn refused(error: LengthError) -> Request {
    request().flawed(CallError::own(error))
}
