//! The classic commands.

use std::io::Write;
use std::time::Instant;

use super::meta;
use super::operations::{Counting, Mode, Outcome, Store};
use super::rounds::Cache;
use super::stats::{Count, VERSION};
use super::task::{Parsed, Reply, Scope, Task, line};
use super::words::{self, BAD_FORMAT, Complaint, Key, Lifetime, UNKNOWN};
use crate::abi::Operation;

/// A `get` of more keys is several tasks, so that its reply need not be in memory at once.
const KEYS_A_TASK: usize = 64;
/// More than any command has but those that get.
const MAX_WORDS: usize = 32;

const BAD_TIME: Complaint = "CLIENT_ERROR invalid exptime argument";
const LEFT_OUT: Complaint = "CLIENT_ERROR the gateway does not have this command";

/// `text` is a line without its end.
pub fn parse(cache: &Cache, text: &[u8]) -> Parsed {
    let words = Vec::from_iter(words::split(text).take(MAX_WORDS));
    let Some((&name, rest)) = words.split_first() else { return Err(UNKNOWN).into() };
    let cache = cache.clone();
    // A command with the wrong number of words is refused aloud, whatever its last word is.
    let is_silent = rest.last() == Some(&&b"noreply"[..]);
    let task = match (name, rest.len()) {
        (b"get" | b"gets", 1..) => return get(cache, name, text, None),
        (b"gat" | b"gats", 1..) => match words::lifetime(rest[0]) {
            None => return Err(BAD_TIME).into(),
            renewal => return get(cache, name, text, renewal),
        },
        (b"set" | b"add" | b"replace" | b"append" | b"prepend", 4 | 5) | (b"cas", 5 | 6) => {
            match store(cache, name, rest, is_silent) {
                Ok(storing) => return storing,
                Err(complaint) => Err(complaint),
            }
        }
        (b"mg" | b"ms" | b"md" | b"ma" | b"me" | b"mn", _) => {
            return meta::parse(cache, name, rest);
        }
        (b"delete", 1..=3) => return delete(cache, rest).into(),
        (b"incr", 2 | 3) => count(cache, Operation::Increment, rest),
        (b"decr", 2 | 3) => count(cache, Operation::Decrement, rest),
        (b"touch", 2 | 3) => touch(cache, rest),
        (b"flush_all", 0..=2) => flush(cache, &rest[..rest.len() - usize::from(is_silent)]),
        (b"verbosity", 1 | 2) => {
            words::number::<u32>(rest[0]).map(|_| Task::saying("OK")).ok_or(BAD_FORMAT)
        }
        (b"version", _) => return Task::saying(format!("VERSION {VERSION}")).into(),
        (b"stats", _) => return stats(cache, rest.first().map(|it| it.to_vec())).into(),
        (b"quit", _) => return Parsed::Quit,
        (b"shutdown" | b"cache_memlimit" | b"slabs" | b"lru" | b"lru_crawler" | b"watch", _) => {
            return Err(LEFT_OUT).into();
        }
        _ => return Err(UNKNOWN).into(),
    };
    task.unwrap_or_else(Task::saying).silenced(is_silent).into()
}

fn get(cache: Cache, name: &[u8], text: &[u8], renewal: Option<Lifetime>) -> Parsed {
    let (mut parts, shows_version) = (vec![Vec::new()], name.ends_with(b"s"));
    for (place, name) in words::split(text).skip(1 + usize::from(renewal.is_some())).enumerate() {
        if name.len() > words::MAX_NAME_BYTES {
            return Err(BAD_FORMAT).into();
        }
        parts.resize(place / KEYS_A_TASK + 1, Vec::new());
        parts[place / KEYS_A_TASK].extend([name, b" "].concat());
    }
    let tasks = parts.into_iter().map(move |names| {
        let keys = Vec::from_iter(words::split(&names).flat_map(Key::new));
        let scope = if renewal.is_some() { Scope::Changes } else { Scope::Reads };
        let cache = cache.clone();
        Task::new(scope(keys.clone()), async move {
            let mut reply = Reply::new();
            for (name, found) in words::split(&names).zip(cache.get(&keys, renewal).await) {
                // An error among the values would put the client out of step.
                let Ok(Some(item)) = found else { continue };
                reply.extend([b"VALUE ", name].concat());
                let _ = write!(reply, " {} {}", item.flags, item.value.len());
                if shows_version {
                    let _ = write!(reply, " {}", item.version);
                }
                reply.extend([b"\r\n", &item.value[..], b"\r\n"].concat());
            }
            Ok(reply)
        })
    });
    Parsed::Tasks(Box::new(tasks.chain([Task::saying("END")])))
}

fn store(cache: Cache, name: &[u8], words: &[&[u8]], is_silent: bool) -> Result<Parsed, Complaint> {
    let mode = match name {
        b"add" => Mode::Add,
        b"replace" => Mode::Replace,
        b"append" => Mode::Append,
        b"prepend" => Mode::Prepend,
        _ => Mode::Set,
    };
    let store = Store {
        key: Key::new(words[0])?,
        mode,
        flags: words::number(words[1]).ok_or(BAD_FORMAT)?,
        lifetime: words::lifetime(words[2]).ok_or(BAD_FORMAT)?,
        version: (name == b"cas").then(|| words::number(words[4]).ok_or(BAD_FORMAT)).transpose()?,
        wants_version: false,
    };
    let length = words::length(words[3]).ok_or(BAD_FORMAT)?;
    let task = move |value| store.task(cache, value, |it| say(&it, "STORED")).silenced(is_silent);
    Ok(Parsed::Storing(length, Box::new(task)))
}

/// Old clients give a time of zero.
fn delete(cache: Cache, words: &[&[u8]]) -> Task {
    let is_silent = words[1..].last() == Some(&&b"noreply"[..]);
    let key = match &words[1..words.len() - usize::from(is_silent)] {
        [] | [b"0"] => Key::new(words[0]),
        _ => Err("CLIENT_ERROR bad command line format.  Usage: delete <key> [noreply]"),
    };
    let task = key.map_or_else(Task::saying, |key| {
        Task::changing(
            &key.clone(),
            async move { Ok(say(&cache.delete(&key, None).await?, "DELETED")) },
        )
    });
    task.silenced(is_silent)
}

fn count(cache: Cache, operation: Operation, words: &[&[u8]]) -> Result<Task, Complaint> {
    let key = Key::new(words[0])?;
    let amount = words::number(words[1]).ok_or("CLIENT_ERROR invalid numeric delta argument")?;
    let counting = Counting { key, operation, amount, version: None, renewal: None, initial: None };
    Ok(Task::changing(&counting.key.clone(), async move {
        let item = cache.add_up(&counting).await?.into_item();
        Ok(item.map_or(line("NOT_FOUND"), |item| line(item.value)))
    }))
}

fn touch(cache: Cache, words: &[&[u8]]) -> Result<Task, Complaint> {
    let (key, lifetime) = (Key::new(words[0])?, words::lifetime(words[1]).ok_or(BAD_TIME)?);
    Ok(Task::changing(&key.clone(), async move {
        Ok(say(&cache.touch(&key, lifetime).await?, "TOUCHED"))
    }))
}

fn flush(cache: Cache, words: &[&[u8]]) -> Result<Task, Complaint> {
    let delay = words.first().map_or(Some(None), |word| words::lifetime(word)).ok_or(BAD_TIME)?;
    let delay = delay.filter(|it| !it.is_zero());
    Ok(Task::new(Scope::Everything, async move {
        cache.count(Count::Flushes);
        cache.gateway.flush_later(delay.and_then(|it| Instant::now().checked_add(it)));
        if delay.is_none() {
            cache.flush().await?;
        }
        Ok(line("OK"))
    }))
}

fn stats(cache: Cache, subject: Option<Vec<u8>>) -> Task {
    Task::new(Scope::Everything, async move { Ok(line(cache.gateway.report(subject.as_deref()))) })
}

fn say(outcome: &Outcome, done: &str) -> Reply {
    line(match outcome {
        Outcome::Done(_) | Outcome::Created(_) => done,
        Outcome::NotStored => "NOT_STORED",
        Outcome::Exists => "EXISTS",
        Outcome::NotFound => "NOT_FOUND",
    })
}
