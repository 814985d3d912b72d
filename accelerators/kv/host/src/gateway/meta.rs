//! The meta commands, whose flags are single letters, some with a token.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;

use super::operations::{Counting, Mode, Outcome, Store};
use super::rounds::Cache;
use super::task::{Parsed, Reply, Scope, Task, line};
use super::words::{self, BAD_FORMAT, Complaint, Key, Lifetime, UNKNOWN, seconds_left};
use crate::abi::Operation;
use crate::client::Item;

const MAX_FLAGS: usize = 17;
const MAX_OPAQUE_BYTES: usize = 31;
/// Every flag of the protocol. A command passes over those that are not its own.
const KNOWN: &[u8] = b"bcfhklqstuvCDEFIJLMNOPRTx";

const BAD_TOKEN: Complaint = "CLIENT_ERROR bad token in command line format";
const BAD_FLAG: Complaint = "CLIENT_ERROR invalid flag";
const TWICE: Complaint = "CLIENT_ERROR duplicate flag";
const BAD_KEY: Complaint = "CLIENT_ERROR error decoding key";
/// They need bits or times that the node does not keep with an item.
const LEFT_OUT: Complaint =
    "CLIENT_ERROR the gateway does not have the flags h, l, x, E, I and R, nor N but for ma";

/// A command's key and flags.
struct Meta {
    key: Key,
    /// The key as it was sent.
    name: Vec<u8>,
    flags: Vec<(u8, Vec<u8>)>,
}

pub fn parse(cache: Cache, name: &[u8], words: &[&[u8]]) -> Parsed {
    match (name, words) {
        (b"mn", _) => Task::saying("MN").into(),
        (_, []) => Err(if name == b"me" { BAD_FORMAT } else { UNKNOWN }).into(),
        (b"ms", [key, rest @ ..]) => match rest.first().and_then(|it| words::length(it)) {
            _ if key.len() > words::MAX_NAME_BYTES => Err(BAD_FORMAT).into(),
            None => Err(BAD_FORMAT).into(),
            // Once its length is known, the value is passed over even if the rest is wrong.
            Some(length) => Meta::new(name, key, &rest[1..])
                .and_then(|meta| store(cache, meta, length))
                .unwrap_or_else(|it| Parsed::Storing(length, Box::new(move |_| Task::saying(it)))),
        },
        (_, [key, flags @ ..]) => {
            let task = Meta::new(name, key, flags).and_then(|meta| match name {
                b"mg" => get(cache, meta),
                b"md" => delete(cache, meta),
                b"ma" => count(cache, meta),
                _ => Ok(describe(cache, meta)),
            });
            // These two do not say what is wrong with a flag.
            let is_terse = |it: &Complaint| {
                matches!(name, b"md" | b"ma") && [BAD_TOKEN, BAD_FLAG, TWICE, BAD_KEY].contains(it)
            };
            let terse = "CLIENT_ERROR invalid or duplicate flag";
            task.map_err(|it| if is_terse(&it) { terse } else { it }).into()
        }
    }
}

impl Meta {
    fn new(command: &[u8], name: &[u8], words: &[&[u8]]) -> Result<Self, Complaint> {
        let (key, mut flags) = (Key::new(name)?, Vec::<(u8, Vec<u8>)>::new());
        if words.len() > MAX_FLAGS {
            return Err("CLIENT_ERROR options flags are too long");
        }
        for (&letter, token) in words.iter().filter_map(|word| word.split_first()) {
            match letter {
                _ if flags.iter().any(|it| it.0 == letter) => {
                    return Err(TWICE);
                }
                _ if !KNOWN.contains(&letter) => return Err(BAD_FLAG),
                b'h' | b'l' | b'x' | b'E' | b'I' | b'R' => return Err(LEFT_OUT),
                b'N' if command != b"ma" => return Err(LEFT_OUT),
                b'O' if token.len() > MAX_OPAQUE_BYTES => {
                    return Err("CLIENT_ERROR opaque token too long");
                }
                _ => flags.push((letter, token.into())),
            }
        }
        let mut meta = Self { key, name: name.into(), flags };
        if meta.has(b'b') {
            meta.key = Key::new(&BASE64.decode(name).or(Err(BAD_KEY))?)?;
        }
        Ok(meta)
    }

    fn place(&self, letter: u8) -> Option<usize> {
        self.flags.iter().position(|it| it.0 == letter)
    }

    fn has(&self, letter: u8) -> bool {
        self.place(letter).is_some()
    }

    /// The token of a flag, if it was given.
    fn token<T>(&self, letter: u8, read: fn(&[u8]) -> Option<T>) -> Result<Option<T>, Complaint> {
        self.place(letter).map(|at| read(&self.flags[at].1).ok_or(BAD_TOKEN)).transpose()
    }

    /// What `t` shows if it comes before `T`, as flags act in their order.
    async fn former_lifetime(&self, cache: &Cache) -> Option<Lifetime> {
        self.place(b't').filter(|&at| Some(at) < self.place(b'T'))?;
        Some(cache.look_up(&self.key).await.ok()??.lifetime)
    }

    /// A reply's line: `code`, and the flags that were asked for. Of those that tell of the item, the
    /// command has the ones in `offered`.
    fn reply(&self, code: &str, item: Option<&Item>, offered: &[u8]) -> Reply {
        let mut reply = Vec::from(code);
        for (letter, token) in &self.flags {
            let _ = match (letter, item.filter(|_| offered.contains(letter))) {
                (b'O', _) => reply.write_all(&[b" O", &token[..]].concat()),
                (b'k', _) if self.has(b'b') => {
                    reply.write_all(&[b" k", &self.name[..], b" b"].concat())
                }
                (b'k', _) => reply.write_all(&[b" k", &self.name[..]].concat()),
                (b'c', Some(item)) => write!(reply, " c{}", item.version),
                (b'c', None) if offered.contains(letter) => write!(reply, " c0"),
                (b'f', Some(item)) => write!(reply, " f{}", item.flags),
                (b's', Some(item)) => write!(reply, " s{}", item.length),
                (b't', Some(item)) => write!(reply, " t{}", seconds_left(item.lifetime)),
                _ => Ok(()),
            };
        }
        line(reply)
    }

    /// The reply for an item, with its value if `v` asks for that.
    fn found(&self, item: &Item, offered: &[u8]) -> Reply {
        if !self.has(b'v') {
            return self.reply("HD", Some(item), offered);
        }
        let head = self.reply(&format!("VA {}", item.value.len()), Some(item), offered);
        [head, line(&item.value)].concat()
    }

    /// The reply to a change. `q` holds back that of a success.
    fn changed(&self, outcome: &Outcome, offered: &[u8]) -> Reply {
        match outcome {
            Outcome::Done(_) if self.has(b'q') => Reply::new(),
            Outcome::Done(item) => self.reply("HD", item.as_ref(), offered),
            Outcome::Created(item) => self.found(item, offered),
            Outcome::NotStored => self.reply("NS", None, offered),
            Outcome::Exists => self.reply("EX", None, offered),
            Outcome::NotFound => self.reply("NF", None, offered),
        }
    }
}

fn get(cache: Cache, meta: Meta) -> Result<Task, Complaint> {
    let (renewal, keys) = (meta.token(b'T', words::lifetime)?, vec![meta.key.clone()]);
    let scope = if renewal.is_some() { Scope::Changes } else { Scope::Reads };
    Ok(Task::new(scope(keys.clone()), async move {
        let former = meta.former_lifetime(&cache).await;
        Ok(match cache.get(&keys, renewal).await.remove(0)? {
            Some(mut item) => {
                item.lifetime = former.unwrap_or(item.lifetime);
                meta.found(&item, b"cfst")
            }
            None if meta.has(b'q') => Reply::new(),
            None => meta.reply("EN", None, b""),
        })
    }))
}

fn store(cache: Cache, meta: Meta, length: usize) -> Result<Parsed, Complaint> {
    let mode = match meta.token(b'M', letter)? {
        None | Some(b'S') => Mode::Set,
        Some(b'E') => Mode::Add,
        Some(b'R') => Mode::Replace,
        Some(b'A') => Mode::Append,
        Some(b'P') => Mode::Prepend,
        Some(_) => return Err("CLIENT_ERROR invalid mode for ms M token"),
    };
    let store = Store {
        key: meta.key.clone(),
        mode,
        flags: meta.token(b'F', words::number).or(Err(BAD_FORMAT))?.unwrap_or(0),
        lifetime: meta.token(b'T', words::lifetime)?.flatten(),
        version: meta.token(b'C', words::number)?,
        wants_version: meta.has(b'c'),
    };
    let task = move |value| store.task(cache, value, move |it| meta.changed(&it, b"c"));
    Ok(Parsed::Storing(length, Box::new(task)))
}

fn delete(cache: Cache, meta: Meta) -> Result<Task, Complaint> {
    let version = meta.token(b'C', words::number)?;
    Ok(Task::changing(&meta.key.clone(), async move {
        Ok(meta.changed(&cache.delete(&meta.key, version).await?, b""))
    }))
}

fn count(cache: Cache, meta: Meta) -> Result<Task, Complaint> {
    let operation = match meta.token(b'M', letter)? {
        None | Some(b'I' | b'+') => Operation::Increment,
        Some(b'D' | b'-') => Operation::Decrement,
        Some(_) => return Err("CLIENT_ERROR invalid mode for ma M token"),
    };
    let initial = meta.token(b'J', words::number)?.unwrap_or(0);
    let counting = Counting {
        key: meta.key.clone(),
        operation,
        amount: meta.token(b'D', words::number)?.unwrap_or(1),
        version: meta.token(b'C', words::number)?.filter(|&it| it != 0),
        renewal: meta.token(b'T', words::lifetime)?,
        initial: meta.token(b'N', words::lifetime)?.map(|it: Lifetime| (initial, it)),
    };
    Ok(Task::changing(&meta.key.clone(), async move {
        let former = meta.former_lifetime(&cache).await;
        Ok(match cache.add_up(&counting).await? {
            Outcome::Done(Some(mut item)) if !meta.has(b'q') => {
                item.lifetime = former.unwrap_or(item.lifetime);
                meta.found(&item, b"ct")
            }
            // Not even `q` holds this back.
            Outcome::Created(mut item) => {
                let is_set = |letter| meta.has(letter) && meta.place(letter) < meta.place(b't');
                item.lifetime.take_if(|_| !is_set(b'N') && !is_set(b'T'));
                meta.found(&item, b"ct")
            }
            outcome => meta.changed(&outcome, b""),
        })
    }))
}

fn describe(cache: Cache, meta: Meta) -> Task {
    Task::new(Scope::Reads(vec![meta.key.clone()]), async move {
        let Some(item) = cache.look_up(&meta.key).await? else { return Ok(line("EN")) };
        let (left, version, size) = (seconds_left(item.lifetime), item.version, item.length);
        let facts = format!(" exp={left} cas={version} size={size}");
        Ok(line([b"ME ", &meta.name[..], facts.as_bytes()].concat()))
    })
}

fn letter(token: &[u8]) -> Option<u8> {
    if let &[letter] = token { Some(letter) } else { None }
}
