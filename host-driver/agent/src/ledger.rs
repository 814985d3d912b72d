//! The file in which an agent writes down what it has put in its node, for its successor.
//!
//! It has one entry a line. The first holds every fact, and each later one those that have changed.
//! An entry counts from the moment at which the node's `LEDGER` register names it. So the node itself
//! vouches for the file: after a reset, another agent's start, a lost write or a restored backup, the
//! register names no entry of it. That is also why an entry need not wait for the disk.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use dpu_abi::registers::{Bookmark, LEDGER};
use dpu_driver::{BusError, RegisterBus, Registers};
use hdl_files::Draft;
use rand_core::CryptoRng;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const VERSION: u64 = 1;
/// The file is written anew once it has grown by this much, and to twice its size.
const LEAST_GROWTH: usize = 1 << 20;
const MAX_BYTES: u64 = 256 << 20;

/// By their names. In a change, `null` removes one.
pub(super) type Facts = BTreeMap<String, Value>;

#[derive(Serialize, Deserialize)]
struct Entry<F> {
    entry: u32,
    facts: F,
}

pub(super) struct Ledger {
    path: PathBuf,
    /// What the node shows.
    bookmark: Bookmark,
    facts: Facts,
    /// `None` if it must be written anew.
    file: Option<File>,
    is_failing: bool,
    /// How many more bytes it takes before it is written anew.
    room: usize,
    /// For the log.
    pub news: Vec<String>,
}

impl Ledger {
    /// A new one, which has no entry until the first [`enter`](Self::enter).
    pub fn begin(
        path: &Path,
        bus: &mut (impl RegisterBus + ?Sized),
        random: &mut dyn CryptoRng,
    ) -> Result<Self, BusError> {
        let bookmark = Bookmark { entry: 0, ledger: random.next_u64().max(1) };
        bus.set(LEDGER, bookmark)?;
        Ok(Self::at(path, bookmark, Facts::new()))
    }

    /// Reads up to the entry that the node names, or says why it cannot. Nothing is written.
    pub fn read(path: &Path, bookmark: Bookmark) -> Result<Self, String> {
        if bookmark.entry == 0 {
            return Err("the agent before has left no ledger".into());
        }
        let place = path.display();
        let text = hdl_files::read_text(path, MAX_BYTES).map_err(|cause| match cause.kind() {
            ErrorKind::NotFound => format!("there is no {place}"),
            _ => format!("{place}: {cause}"),
        })?;
        let mut lines = text.split(|&byte| byte == b'\n');
        let head: Value = lines.next().and_then(parse).unwrap_or_default();
        if head["version"] != VERSION {
            return Err(format!("{place} is no ledger of version {VERSION}"));
        }
        if head["ledger"] != format!("{:016x}", bookmark.ledger) {
            return Err(format!("another agent has had the node since {place} was written"));
        }
        let mut facts = Facts::new();
        for entry in lines.map_while(parse::<Entry<Facts>>) {
            apply(&mut facts, entry.facts);
            if entry.entry == bookmark.entry {
                return Ok(Self::at(path, bookmark, facts));
            }
        }
        Err(format!("{place} is damaged, or older than the node's state"))
    }

    fn at(path: &Path, bookmark: Bookmark, facts: Facts) -> Self {
        let (file, is_failing, room, news) = Default::default();
        Self { path: path.into(), bookmark, facts, file, is_failing, room, news }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn facts(&self) -> &Facts {
        &self.facts
    }

    /// Makes all of `changes` count at once. If the file cannot be written, none of it counts until
    /// it can: the tenants are served on, and only a successor would have to start afresh.
    pub fn enter(
        &mut self,
        mut changes: Facts,
        bus: &mut (impl RegisterBus + ?Sized),
        random: &mut dyn CryptoRng,
    ) -> Result<(), BusError> {
        changes.retain(|name, value| self.facts.get(name).unwrap_or(&Value::Null) != value);
        if changes.is_empty() && self.file.is_some() {
            return Ok(());
        }
        let entry = random.next_u32().max(1);
        let written = self.write(&line(&Entry { entry, facts: &changes }));
        apply(&mut self.facts, changes);
        if let Err(cause) = &written {
            self.file = None;
            let place = self.path.display();
            let line = format!("cannot write {place}, so no agent could take over: {cause}");
            self.news.extend((!self.is_failing).then_some(line));
        }
        self.is_failing = written.is_err();
        self.bookmark.entry = written.map_or(0, |()| entry);
        bus.write(LEDGER.offset, self.bookmark.entry)
    }

    fn write(&mut self, line: &[u8]) -> io::Result<()> {
        if self.file.is_none() || line.len() > self.room {
            let renewed = self.renew();
            // A file that is open serves on, even while its folder is away.
            if self.file.is_none() {
                renewed?;
            }
        }
        self.room = self.room.saturating_sub(line.len());
        self.file.as_mut().map_or(Ok(()), |file| file.write_all(line))
    }

    /// Replaces the file by one whose only entry is the present one.
    fn renew(&mut self) -> io::Result<()> {
        let Bookmark { entry, ledger } = self.bookmark;
        let mut text = line(&json!({ "version": VERSION, "ledger": format!("{ledger:016x}") }));
        text.extend(line(&Entry { entry, facts: &self.facts }));
        self.room = text.len().max(LEAST_GROWTH);
        let (draft, mut file) = Draft::new(&self.path)?;
        file.write_all(&text)?;
        draft.commit()?;
        self.file = Some(file);
        Ok(())
    }
}

fn apply(facts: &mut Facts, changes: Facts) {
    for (name, value) in changes {
        match value {
            Value::Null => facts.remove(&name),
            value => facts.insert(name, value),
        };
    }
}

fn parse<T: for<'a> Deserialize<'a>>(line: &[u8]) -> Option<T> {
    serde_json::from_slice(line).ok()
}

fn line(value: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(value).expect("facts have a JSON form");
    line.push(b'\n');
    line
}
