//! Requests to the cache.

use std::ops::Range;

use dpu_client_core::procedure::{Procedure, Round, Subject, Use};
use dpu_client_core::{Buffer, CallError, Connection, Request, Status};
use hdl_gen::Bundle;

use crate::abi::{self, Header, MAX_INLINE_BYTES, MAX_KEY_BYTES, MAX_VALUE_BYTES, Operation};

/// A length that the cache does not take.
#[derive(Clone, Copy, Debug, thiserror::Error)]
pub enum LengthError {
    #[error("a key has 1 to {MAX_KEY_BYTES} bytes, not {0}")]
    Key(usize),
    #[error("a value has at most {MAX_VALUE_BYTES} bytes, not {0}")]
    Value(usize),
}

/// A request without a body. Whichever it is given, it keeps the order of its key.
pub fn request() -> Request {
    Request::new(abi::NAME).procedure(Access::default())
}

pub fn get(key: impl AsRef<[u8]>) -> Request {
    operation(Operation::Get, key.as_ref(), &[])
}

pub fn set(key: impl AsRef<[u8]>, value: impl Into<Buffer>) -> Request {
    let value = value.into();
    let all = 0..value.len();
    set_range(key, value, all)
}

pub fn set_range(key: impl AsRef<[u8]>, buffer: Buffer, range: Range<usize>) -> Request {
    match buffer.get(range.clone()) {
        Some(value) if value.len() <= MAX_INLINE_BYTES => {
            operation(Operation::Set, key.as_ref(), value).input_range(buffer, 0..0)
        }
        Some(value) if value.len() > MAX_VALUE_BYTES => {
            request().flawed(CallError::own(LengthError::Value(value.len()))).input(buffer)
        }
        // The node fetches even a short value from a dma-buf, which shows no bytes here. A range that
        // is not in the buffer is refused like any other.
        _ => operation(Operation::Set, key.as_ref(), &[]).input_range(buffer, range),
    }
}

pub fn delete(key: impl AsRef<[u8]>) -> Request {
    operation(Operation::Delete, key.as_ref(), &[])
}

/// Takes a request to the cache out of the order of its key.
pub fn unordered(request: Request) -> Request {
    request.amend(|access: &mut Access| access.is_unordered = true)
}

/// Waits for the value of a key, if it has one.
pub fn fetch(connection: &Connection, key: &[u8]) -> Result<Option<Vec<u8>>, CallError> {
    let ack = connection.call(get(key).output(vec![0; MAX_VALUE_BYTES]));
    Ok(found(ack.result)?.zip(ack.output).map(|(length, output)| output[..length].to_vec()))
}

/// Waits until a value is stored.
pub fn store(connection: &Connection, key: &[u8], value: &[u8]) -> Result<(), CallError> {
    match value.len() {
        0..=MAX_VALUE_BYTES => connection.call(set(key, value.to_vec())).result.map(drop),
        length => Err(CallError::own(LengthError::Value(length))),
    }
}

/// Waits until a key is gone, and tells whether it was there.
pub fn remove(connection: &Connection, key: &[u8]) -> Result<bool, CallError> {
    Ok(found(connection.call(delete(key)).result)?.is_some())
}

fn found(result: Result<usize, CallError>) -> Result<Option<usize>, CallError> {
    match result {
        Err(CallError::Status(Status::NotFound)) => Ok(None),
        other => other.map(Some),
    }
}

fn operation(operation: Operation, key: &[u8], inline_value: &[u8]) -> Request {
    match key.len() {
        1..=MAX_KEY_BYTES => request().body(abi::body(operation, key, inline_value)),
        length => request().flawed(CallError::own(LengthError::Key(length))),
    }
}

/// It reads all from the body, so that it holds for a body that the caller made too.
#[derive(Default)]
struct Access {
    is_unordered: bool,
    key_length: usize,
    value_length: usize,
}

impl Procedure for Access {
    fn claim(&self, body: &[u8]) -> Option<(Subject, Use)> {
        let header = Header::from_bytes(body).filter(|_| !self.is_unordered)?;
        let key = body[Header::BYTES..].get(..header.key_length.into())?.to_vec();
        let usage = if header.operation == Operation::Get { Use::Shared } else { Use::Exclusive };
        Some((Subject { accelerator: abi::NAME, key }, usage))
    }

    fn begin(&mut self, round: &mut Round) -> Result<(), CallError> {
        if let Some(header) = Header::from_bytes(round.body) {
            self.key_length = header.key_length.into();
            self.value_length = round.input.length()?.max(header.inline_length.into());
        }
        Ok(())
    }

    fn end(self: Box<Self>, result: &mut Result<usize, CallError>, _: &mut [Option<Buffer>; 2]) {
        let error = match result {
            Err(CallError::Status(Status::KeyTooLong)) => LengthError::Key(self.key_length),
            Err(CallError::Status(Status::ValueTooLong)) => LengthError::Value(self.value_length),
            _ => return,
        };
        *result = Err(CallError::own(error));
    }
}
