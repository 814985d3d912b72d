//! A node's program and its changes, in the agent's folder, from which the next agent takes them.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use dpu_agent::service::Store;
use dpu_cli::console;
use dpu_rmt_program::{Amendment, Program};
use serde::{Deserialize, Serialize};
use serde_json::Value;

const VERSION: u64 = 1;
/// Two of the longest programs with every byte escaped, and more entries than any node holds.
const MAX_BYTES: u64 = 64 << 20;
const REMEDY: &str = "--forget-rmt starts without what is kept there";

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Record {
    version: u64,
    /// The text of `--rmt`, as the agent last saw it.
    file: Option<String>,
    /// That of the running program, which `load` or `unload` may have made another.
    text: String,
    entries: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct Entry(#[serde(with = "Fields")] Amendment);

#[derive(Serialize, Deserialize)]
#[serde(remote = "Amendment", deny_unknown_fields)]
struct Fields {
    table: String,
    #[serde(rename = "match")]
    keys: Vec<String>,
    #[serde(rename = "do")]
    action: String,
    #[serde(rename = "added_at")]
    place: Option<usize>,
}

/// Where one node's program is kept.
pub struct Kept {
    folder: PathBuf,
    name: String,
    /// The file of `--rmt`.
    source: Option<PathBuf>,
    /// As in the record.
    file: Option<String>,
    /// Whether the record at the start is to be passed over.
    forgets: bool,
}

impl Kept {
    /// `node` tells it from the other nodes that share `folder`.
    pub fn new(folder: PathBuf, node: &str, source: Option<&Path>, forgets: bool) -> Self {
        let (name, source) = (format!("rmt-{node}.json"), source.map(Path::to_owned));
        Self { folder, name, source, file: None, forgets }
    }

    pub fn path(&self) -> PathBuf {
        self.folder.join(&self.name)
    }

    /// The program to start with, of which `given` is that of `--rmt`. It refuses rather than lose
    /// anything that `dpu rmt` has done.
    pub fn resume(&mut self, given: Option<Program>) -> Result<Program> {
        self.file = given.as_ref().map(|it| it.text().to_owned());
        let place = self.path().display().to_string();
        let resumed = self.read().and_then(|record| match record {
            Some(record) => self.combine(record, given),
            None => Ok(given.unwrap_or_default()),
        });
        resumed.with_context(|| format!("cannot resume the RMT program in {place} ({REMEDY})"))
    }

    /// Whether `dpu rmt` had no part in `program`, or none that lasts.
    pub fn is_plain(&self, program: &Program) -> bool {
        self.file.as_deref().unwrap_or_default() == program.text()
            && program.amendments().is_empty()
    }

    /// Makes `program` the one that the next agent finds.
    pub fn keep(&mut self, program: &Program) -> Result<()> {
        // Whoever loads the edited file of `--rmt` has made no other choice than that file.
        let text = program.text();
        if self.file.as_deref() != Some(text) && self.is_in_source(text) {
            self.file = Some(text.into());
        }
        let entries = Vec::from_iter(program.amendments().into_iter().map(Entry));
        let record =
            Record { version: VERSION, file: self.file.clone(), text: text.into(), entries };
        let write = || {
            ensure!(self.folder.exists(), "{} is missing", self.folder.display());
            Ok(Store::open(&self.folder, Vec::new())?
                .keep(&self.name, &serde_json::to_vec_pretty(&record)?)?)
        };
        write().context("cannot keep the RMT program for the next agent")
    }

    fn is_in_source(&self, text: &str) -> bool {
        // A pipe cannot be read twice.
        let source = self.source.as_deref().filter(|it| it.is_file());
        source.and_then(|it| super::read_tables(it).ok()).is_some_and(|it| it.text() == text)
    }

    fn combine(&mut self, record: Record, given: Option<Program>) -> Result<Program> {
        let Record { file, text, entries, .. } = record;
        let entries = Vec::from_iter(entries.into_iter().map(|it| it.0));
        let (former, place) = (Program::from_text(&text)?, self.path());
        let is_unloaded = former.tables().is_empty();
        let is_news = |new: &str| is_unloaded || (new != text && Some(new) != file.as_deref());
        let Some(given) = given.filter(|it| is_news(it.text())) else {
            self.file = self.file.take().or(file);
            let program = former.restored(&entries)?;
            if !is_unloaded && !self.is_plain(&program) {
                let (place, count) = (place.display(), entries.len());
                console::note(format!(
                    "resuming the RMT program in {place}; changed entries: {count}"
                ));
            }
            return Ok(program);
        };
        ensure!(
            is_unloaded || file.as_ref() == Some(&text),
            "it came from `dpu rmt load`, and the file of --rmt is new too; leave --rmt out to run it"
        );
        let program = given.inheriting(&entries).context("the file of --rmt has changed")?;
        let inherited = program.amendments();
        for old in &entries {
            let Amendment { table, keys, action, place } = old;
            let is_same = |new: &Amendment| Amendment { place: *place, ..new.clone() } == *old;
            let fate = match (place, inherited.iter().any(is_same)) {
                (Some(_), true) => "stays added",
                (None, true) => "stays removed",
                (Some(_), false) => "is in the file now",
                (None, false) => "was removed, and the file no longer has it in that form",
            };
            console::note(format!(
                "--rmt has changed: `{table} {}: {action}` {fate}",
                keys.join(" ")
            ));
        }
        Ok(program)
    }

    fn read(&self) -> Result<Option<Record>> {
        let text = match hdl_files::read_text(&self.path(), MAX_BYTES) {
            _ if self.forgets => return Ok(None),
            Err(it) if matches!(it.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                return Ok(None);
            }
            read => read?,
        };
        // Nobody else may have chosen the program.
        Store::open(&self.folder, Vec::new())?;
        let record: Value = serde_json::from_slice(&text)?;
        let version = &record["version"];
        ensure!(*version == VERSION, "it has version {version}, and this program knows {VERSION}");
        Ok(Some(Record::deserialize(record)?))
    }
}
