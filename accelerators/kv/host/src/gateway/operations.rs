//! memcached's operations in terms of the node's, for both protocols.

use dpu_client_core::{Ack, CallError, Request, Status};

use super::rounds::{Cache, Found};
use super::stats::Count;
use super::task::{Reply, Task, Value, line};
use super::words::{Key, Lifetime};
use crate::abi::{DIGITS, MAX_VALUE_BYTES, Operation, Unmet};
use crate::client::{self, Item};
use crate::pool::is_outage;

/// Each attempt that fails means that another client's has succeeded.
const MAX_ATTEMPTS: usize = 1000;

#[derive(Debug, thiserror::Error)]
#[error("other clients change the key too often")]
struct Contended;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Set,
    Add,
    Replace,
    Append,
    Prepend,
}

/// A command that brings a value.
pub struct Store {
    pub key: Key,
    pub mode: Mode,
    pub flags: u32,
    pub lifetime: Lifetime,
    /// The one that the item must have.
    pub version: Option<u64>,
    pub wants_version: bool,
}

/// An increment or a decrement.
pub struct Counting {
    pub key: Key,
    pub operation: Operation,
    pub amount: u64,
    pub version: Option<u64>,
    pub renewal: Option<Lifetime>,
    /// The number and the lifetime that a key without a value gets instead.
    pub initial: Option<(u64, Lifetime)>,
}

pub enum Outcome {
    /// With the item, if that was asked for.
    Done(Option<Item>),
    /// A counter that was not there has been made.
    Created(Item),
    NotStored,
    /// It has another version.
    Exists,
    NotFound,
}

impl Store {
    /// The task of a command whose `value` has come. `reply` words its outcome.
    pub fn task(
        self,
        cache: Cache,
        value: Value,
        reply: impl FnOnce(Outcome) -> Reply + 'static,
    ) -> Task {
        Task::changing(&self.key.clone(), async move {
            match value {
                Value::Whole(value) => cache.store(&self, value).await.map(reply),
                Value::Unterminated => Ok(line("CLIENT_ERROR bad data chunk")),
                Value::TooLarge => {
                    cache.count(Count::TooLarge);
                    cache.drop_outdated(&self).await;
                    Ok(line("SERVER_ERROR object too large for cache"))
                }
            }
        })
    }
}

impl Cache {
    pub fn count(&self, count: Count) {
        self.gateway.stats.add(count);
    }

    /// Reads keys, and gives each a `renewal` if there is one. A node that is down makes misses.
    pub async fn get(&self, keys: &[Key], renewal: Option<Lifetime>) -> Vec<Found> {
        let mut found = Vec::new();
        if let Some(lifetime) = renewal {
            let renew =
                |key| described(client::with_lifetime(client::get(key), lifetime), MAX_VALUE_BYTES);
            for call in Vec::from_iter(keys.iter().map(|key| self.call(renew(key)))) {
                found.push(outcome_of(call.await).map(Outcome::into_item));
            }
        } else {
            for lookup in Vec::from_iter(keys.iter().map(|key| self.look_up(key))) {
                found.push(lookup.await);
            }
        }
        let counts = match renewal {
            Some(_) => [Count::Touches, Count::TouchHits, Count::TouchMisses],
            None => [Count::Gets, Count::GetHits, Count::GetMisses],
        };
        for found in &mut found {
            if found.as_ref().is_err_and(is_outage) {
                *found = Ok(None);
            }
            self.count(counts[0]);
            self.count(if matches!(found, Ok(Some(_))) { counts[1] } else { counts[2] });
        }
        found
    }

    pub async fn touch(&self, key: &Key, lifetime: Lifetime) -> Result<Outcome, CallError> {
        self.count(Count::Touches);
        let outcome = self.ask(client::with_lifetime(client::touch(key), lifetime)).await?;
        Ok(self.tally(outcome, Count::TouchHits, Count::TouchMisses))
    }

    pub async fn delete(&self, key: &Key, version: Option<u64>) -> Result<Outcome, CallError> {
        let outcome = self.ask(version.into_iter().fold(client::delete(key), client::if_version));
        Ok(self.tally(outcome.await?, Count::DeleteHits, Count::DeleteMisses))
    }

    pub async fn flush(&self) -> Result<(), CallError> {
        self.ask(client::flush()).await.map(drop)
    }

    pub async fn add_up(&self, counting: &Counting) -> Result<Outcome, CallError> {
        let &Counting { ref key, operation, amount, version, renewal, initial } = counting;
        let (hit, miss) = match operation {
            Operation::Increment => (Count::IncrementHits, Count::IncrementMisses),
            _ => (Count::DecrementHits, Count::DecrementMisses),
        };
        for _ in 0..MAX_ATTEMPTS {
            let request =
                version.into_iter().fold(client::count(operation, key, amount), client::if_version);
            let request = renewal.into_iter().fold(request, client::with_lifetime);
            let outcome = self.ask(described(request, DIGITS)).await?;
            let (Outcome::NotFound, Some((number, lifetime))) = (&outcome, initial) else {
                return Ok(self.tally(outcome, hit, miss));
            };
            let digits = number.to_string().into_bytes();
            let add = client::store(Operation::Add, key, digits.clone());
            let add = client::with_lifetime(add, renewal.unwrap_or(lifetime));
            if let Outcome::Done(Some(item)) = self.ask(described(add, 0)).await? {
                return Ok(Outcome::Created(Item { value: digits, ..item }));
            }
        }
        Err(CallError::own(Contended))
    }

    async fn store(&self, store: &Store, value: Vec<u8>) -> Result<Outcome, CallError> {
        self.count(Count::Sets);
        let operation = match store.mode {
            Mode::Append | Mode::Prepend => return self.join(store, &value).await,
            Mode::Add => Operation::Add,
            Mode::Replace if store.version.is_none() => Operation::Replace,
            Mode::Set | Mode::Replace => Operation::Set,
        };
        let version = store.version.filter(|_| operation == Operation::Set);
        let request = version
            .into_iter()
            .fold(client::store(operation, &store.key, value), client::if_version);
        match self.ask(store.finish(request, store.flags, store.lifetime)).await {
            Ok(Outcome::Exists) => {
                self.count(Count::SwapConflicts);
                Ok(Outcome::Exists)
            }
            Ok(outcome) if version.is_some() => {
                Ok(self.tally(outcome, Count::SwapHits, Count::SwapMisses))
            }
            Ok(Outcome::NotFound) => Ok(Outcome::NotStored),
            Err(error @ CallError::Status(Status::NoRoom)) => {
                self.drop_outdated(store).await;
                Err(error)
            }
            other => other,
        }
    }

    /// Appends or prepends, by reading the item and swapping a longer one in.
    async fn join(&self, store: &Store, part: &[u8]) -> Result<Outcome, CallError> {
        for _ in 0..MAX_ATTEMPTS {
            let old = match self.look_up(&store.key).await {
                Ok(None) => return Ok(Outcome::NotStored),
                Ok(Some(old)) if store.version.is_some_and(|it| it != 0 && it != old.version) => {
                    return Ok(Outcome::Exists);
                }
                Ok(Some(old)) if old.value.len() + part.len() > MAX_VALUE_BYTES => {
                    return Ok(Outcome::NotStored);
                }
                Ok(Some(old)) => old,
                Err(error) => {
                    // Only a change that fails tells the pool that the old value must go.
                    self.call(client::delete(&store.key)).await;
                    return Err(error);
                }
            };
            let parts =
                if store.mode == Mode::Append { [&old.value, part] } else { [part, &old.value] };
            let swap = client::if_version(client::set(&store.key, parts.concat()), old.version);
            if let done @ Outcome::Done(_) =
                self.ask(store.finish(swap, old.flags, old.lifetime)).await?
            {
                return Ok(done);
            }
        }
        Err(CallError::own(Contended))
    }

    /// A plain `set` that is refused must not leave the value that it was to replace.
    async fn drop_outdated(&self, store: &Store) {
        if store.mode == Mode::Set && store.version.is_none() {
            self.call(client::delete(&store.key)).await;
        }
    }

    async fn ask(&self, request: Request) -> Result<Outcome, CallError> {
        outcome_of(self.call(request).await)
    }

    fn tally(&self, outcome: Outcome, hit: Count, miss: Count) -> Outcome {
        self.count(if matches!(outcome, Outcome::Done(_)) { hit } else { miss });
        outcome
    }
}

impl Store {
    fn finish(&self, request: Request, flags: u32, lifetime: Lifetime) -> Request {
        let request = client::with_lifetime(client::with_flags(request, flags), lifetime);
        if self.wants_version { described(request, 0) } else { request }
    }
}

impl Outcome {
    pub fn into_item(self) -> Option<Item> {
        if let Self::Done(item) = self { item } else { None }
    }
}

/// Asks for the item too, with room for a value of this length.
fn described(request: Request, length: usize) -> Request {
    client::with_record(request).output(vec![0; Item::RECORD_BYTES + length])
}

fn outcome_of(ack: Ack) -> Result<Outcome, CallError> {
    let output = ack.output.as_deref().unwrap_or_default();
    match ack.result {
        Ok(length) => Ok(Outcome::Done(Item::decode(&output[..length]).next().flatten())),
        Err(CallError::Status(Status::NotFound)) => Ok(Outcome::NotFound),
        Err(CallError::Own(own)) if own.downcast_ref() == Some(&Unmet::Exists) => {
            Ok(Outcome::NotStored)
        }
        Err(CallError::Own(own)) if own.downcast_ref() == Some(&Unmet::Changed) => {
            Ok(Outcome::Exists)
        }
        Err(error) => Err(error),
    }
}
