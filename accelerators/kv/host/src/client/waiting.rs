//! The calls that wait for the cache's answer.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use dpu_client_core::{Ack, CallError, Connection, PendingCall, Request, Status};

use super::{Item, LengthError, if_version, with_flags, with_lifetime, with_record};
use crate::abi::{self, MAX_BATCH_BYTES, MAX_VALUE_BYTES, Operation, Unmet};

/// What is stored beside a value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Attributes {
    /// Any number, which comes back with the value.
    pub flags: u32,
    /// How long the item lasts. `None` is for ever.
    pub lifetime: Option<Duration>,
}

/// The batches of one call that are in flight together. Each has an output of its own.
const BATCHES_AT_ONCE: usize = 32;

/// The cache's operations, for whatever can make a request and wait for it.
pub trait Calls {
    /// Makes all of `requests` at once, and gives their acks in the same order.
    fn call_all(&self, requests: Vec<Request>) -> Vec<Ack>;

    fn result_of(&self, request: Request) -> Result<Vec<u8>, CallError> {
        bytes_of(self.call_all(vec![request]).remove(0))
    }

    fn fetch(&self, key: &[u8]) -> Result<Option<Vec<u8>>, CallError> {
        found(self.result_of(super::get(key).output(vec![0; MAX_VALUE_BYTES])))
    }

    /// The item, as `request` leaves it.
    fn describe(&self, request: Request) -> Result<Option<Item>, CallError> {
        let room = vec![0; Item::RECORD_BYTES + MAX_VALUE_BYTES];
        let result = found(self.result_of(with_record(request).output(room)))?;
        Ok(result.and_then(|result| Item::decode(&result).next().flatten()))
    }

    /// Any number of keys, in as few batches as hold them.
    fn fetch_many(&self, keys: &[&[u8]]) -> Result<Vec<Option<Item>>, CallError> {
        fetch_each(self, keys, |_| 0).into_iter().collect()
    }

    /// Tells whether the operation's condition held, and so whether it stored the value.
    fn store(
        &self,
        (operation, version): (Operation, Option<u64>),
        key: &[u8],
        value: &[u8],
        Attributes { flags, lifetime }: Attributes,
    ) -> Result<bool, CallError> {
        if value.len() > MAX_VALUE_BYTES {
            return Err(CallError::own(LengthError::Value(value.len())));
        }
        let mut request = super::store(operation, key, value.to_vec());
        if let Some(version) = version {
            request = if_version(request, version);
        }
        if flags != 0 || lifetime.is_some() {
            request = with_lifetime(with_flags(request, flags), lifetime);
        }
        match found(self.result_of(request)) {
            Err(CallError::Own(error)) if error.is::<Unmet>() => Ok(false),
            other => Ok(other?.is_some()),
        }
    }

    /// Gives the new number, unless the key has no value.
    fn count(
        &self,
        operation: Operation,
        key: &[u8],
        amount: u64,
    ) -> Result<Option<u64>, CallError> {
        let digits = found(self.result_of(super::count(operation, key, amount)))?;
        let number = |digits: Vec<u8>| String::from_utf8(digits).ok()?.parse().ok();
        digits.map(|digits| number(digits).ok_or(Status::AcceleratorFault.into())).transpose()
    }

    /// Tells whether the key has a value.
    fn renew(&self, key: &[u8], lifetime: Option<Duration>) -> Result<bool, CallError> {
        Ok(found(self.result_of(with_lifetime(super::touch(key), lifetime)))?.is_some())
    }

    /// Tells whether the key had a value.
    fn remove(&self, key: &[u8]) -> Result<bool, CallError> {
        Ok(found(self.result_of(super::delete(key)))?.is_some())
    }

    fn flush(&self) -> Result<(), CallError> {
        self.result_of(super::flush()).map(drop)
    }
}

/// Looks up keys, each of which can fail by itself. Only those with one `home` share a batch.
pub(crate) fn fetch_each(
    calls: &(impl Calls + ?Sized),
    keys: &[&[u8]],
    home: impl Fn(&[u8]) -> usize,
) -> Vec<Result<Option<Item>, CallError>> {
    let (mut found, mut homes) = (vec![Ok(None); keys.len()], BTreeMap::<_, Vec<_>>::new());
    for (at, key) in keys.iter().enumerate() {
        match super::check_key(key.len()) {
            Ok(()) => homes.entry(home(key)).or_default().push(at),
            Err(error) => found[at] = Err(CallError::own(error)),
        }
    }
    let mut waiting = VecDeque::new();
    for mut left in homes.into_values() {
        while !left.is_empty() {
            let fit = abi::batch_length(left.iter().rev().map(|&at| keys[at].len()));
            waiting.push_back(left.split_off(left.len() - fit));
        }
    }
    while !waiting.is_empty() {
        let batches = Vec::from_iter(waiting.drain(..waiting.len().min(BATCHES_AT_ONCE)));
        let requests = batches.iter().map(|batch| {
            let keys = Vec::from_iter(batch.iter().map(|&at| keys[at]));
            let room = keys.len() * (Item::RECORD_BYTES + MAX_VALUE_BYTES);
            super::get_many(&keys).output(vec![0; room.min(MAX_BATCH_BYTES)])
        });
        for (batch, ack) in batches.iter().zip(calls.call_all(requests.collect())) {
            let output = ack.output.as_deref().unwrap_or_default();
            let mut items = ack.result.map(|length| Item::decode(&output[..length]));
            for &at in batch {
                match items.as_mut().map(|items| items.next().flatten()) {
                    // In a batch of its own it has room, whatever it is by then.
                    Ok(Some(item)) if item.value.len() < item.length => waiting.push_back(vec![at]),
                    outcome => found[at] = outcome.map_err(|error| error.clone()),
                }
            }
        }
    }
    found
}

impl Calls for Connection {
    fn call_all(&self, requests: Vec<Request>) -> Vec<Ack> {
        let calls = Vec::from_iter(requests.into_iter().map(|request| self.begin_call(request)));
        let ack = |call: PendingCall| call.wait(Duration::MAX).expect("it has waited to the end");
        calls.into_iter().map(ack).collect()
    }
}

fn bytes_of(ack: Ack) -> Result<Vec<u8>, CallError> {
    let length = ack.result?;
    Ok(ack.output.map_or(Vec::new(), |output| output[..length].to_vec()))
}

fn found<T>(result: Result<T, CallError>) -> Result<Option<T>, CallError> {
    match result {
        Err(CallError::Status(Status::NotFound)) => Ok(None),
        other => other.map(Some),
    }
}
