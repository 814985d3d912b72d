//! Reads TOML files into `serde` types, with errors that give the file, the line and the key.
//!
//! A [`TomlFile`] is parsed into a tree of [`Item`]s, whose keys are in lower case. A reader
//! describes its tables as structs of the types in [`values`], and checks the rest afterwards:
//! a [`Fault`] at any [`Spanned`] value becomes a [`ConfigError`].

mod deserializer;
mod fault;
mod item;
pub mod values;

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::{fmt, str};

pub use fault::{Fault, Place};
pub use item::Item;
pub use toml::Spanned;
use toml::de::{DeTable, DeValue};

pub const KIB: u32 = 1 << 10;
pub const MIB: u32 = 1 << 20;

/// A kind of file.
#[derive(Clone, Copy)]
pub struct Format {
    /// What messages call it.
    pub noun: &'static str,
    /// The latest value of its optional key `version`. They start at 1.
    pub version: u64,
    pub max_mib: u64,
    /// The tables whose keys are the user's own names, and so keep their letter case.
    pub verbatim: &'static [&'static str],
}

impl Format {
    fn max_bytes(self) -> u64 {
        self.max_mib * u64::from(MIB)
    }

    fn parse(self, text: &str) -> Result<Item, Fault> {
        let document = DeTable::parse(text).map_err(|error| {
            let at = error.span().unwrap_or_default().start;
            Fault::new(at, syntax_message(text, at, error.message()))
        })?;
        let document = Spanned::new(0..0, DeValue::Table(document.into_inner()));
        Item::new(text, self.verbatim, String::new(), 0, document)
    }

    fn too_long(self) -> ConfigError {
        ConfigError::new(format!("a {} is at most {} MiB long", self.noun, self.max_mib))
    }
}

/// The text of a file.
pub struct TomlFile {
    format: Format,
    path: Option<PathBuf>,
    text: String,
}

impl TomlFile {
    pub fn read(format: Format, path: &Path) -> Result<Self, ConfigError> {
        let read = || {
            let bytes = hdl_files::read_text(path, format.max_bytes());
            let bytes = bytes.map_err(|error| match error.kind() {
                ErrorKind::FileTooLarge => format.too_long(),
                _ => ConfigError::new(format!("cannot read the {}: {error}", format.noun)),
            })?;
            let text = str::from_utf8(&bytes).map_err(|error| {
                ConfigError::at(&bytes, error.valid_up_to(), "the file is not UTF-8 text".into())
            })?;
            Self::from_text(format, text)
        };
        let path = Some(path.to_owned());
        match read() {
            Ok(file) => Ok(Self { path, ..file }),
            Err(error) => Err(ConfigError { path, ..error }),
        }
    }

    pub fn from_text(format: Format, text: &str) -> Result<Self, ConfigError> {
        if text.len() as u64 > format.max_bytes() {
            return Err(format.too_long());
        }
        Ok(Self { format, path: None, text: text.into() })
    }

    pub fn text(&self) -> &str {
        &self.text
    }

    /// Checks the syntax and the version, and gives `read` the outermost table.
    pub fn parse<T>(&self, read: impl Fn(&Item) -> Result<T, Fault>) -> Result<T, ConfigError> {
        let outcome = self.format.parse(&self.text).and_then(|root| {
            // A later version's keys would only be reported as unknown, so the version comes first.
            let known = 1..=self.format.version;
            let is_known = |item: &Item| item.read().is_ok_and(|it| known.contains(&it));
            if let Some(item) = root.get("version").filter(|it| !is_known(it)) {
                let known = Vec::from_iter(known.map(|it| it.to_string()));
                return Err(Fault::must_be(item.at, known.join(" or ")));
            }
            read(&root).map_err(|fault| fault.with_hint(&root, &read))
        });
        outcome.map_err(|fault| self.locate(fault))
    }

    /// Gives a fault its file, its line and its key.
    pub fn locate(&self, fault: Fault) -> ConfigError {
        let (at, message) = fault.describe(&self.root());
        let path = self.path.clone();
        ConfigError { path, ..ConfigError::at(self.text.as_bytes(), at, message) }
    }

    /// Blames `key` in the table `name`, or in the one at `index` if there is a list of them.
    pub fn blame(&self, name: &str, index: usize, key: &str, cause: &str) -> ConfigError {
        let root = self.root();
        let table = root.table(name).elements().get(index).unwrap_or(&root);
        self.locate(Fault::new(table.get(key).unwrap_or(table).at, format!("`{key}`: {cause}")))
    }

    /// Only an error needs the tree again, so it is not kept.
    fn root(&self) -> Item {
        self.format.parse(&self.text).unwrap_or(Item::EMPTY)
    }
}

/// Why a configuration or a set-up was refused.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ConfigError {
    /// The file, if it came from one.
    pub path: Option<PathBuf>,
    /// The line at fault, from 1.
    pub line: Option<usize>,
    /// What is wrong.
    pub message: String,
}

impl ConfigError {
    fn new(message: String) -> Self {
        Self { path: None, line: None, message }
    }

    fn at(text: &[u8], offset: usize, message: String) -> Self {
        let line = 1 + text.iter().take(offset).filter(|&&byte| byte == b'\n').count();
        Self { line: Some(line), ..Self::new(message) }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.path, self.line) {
            (Some(path), Some(line)) => write!(f, "{}:{line}: ", path.display())?,
            (Some(path), None) => write!(f, "{}: ", path.display())?,
            (None, Some(line)) => write!(f, "line {line}: ")?,
            (None, None) => {}
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for ConfigError {}

/// The parser's complaint, and the line that it is about, which shows the key.
fn syntax_message(text: &str, at: usize, complaint: &str) -> String {
    let start = text.get(..at).and_then(|before| before.rfind('\n')).map_or(0, |end| end + 1);
    let line = text[start..].lines().next().unwrap_or_default();
    // Web pages put these in, and they look just like the spaces that TOML allows.
    let odd_space = line.chars().find(|letter| letter.is_whitespace() && !letter.is_ascii());
    let complaint = odd_space.map_or(complaint.into(), |space| {
        format!("{complaint}; it has the special space U+{:04X}, so type that again", space as u32)
    });
    match line.trim() {
        "" => format!("not valid TOML: {complaint}"),
        line => format!("not valid TOML: {complaint}, in `{}`", excerpt(&line.replace('\t', " "))),
    }
}

/// A number of bytes. As in `dd`, `K` and `KiB` are 1,024, and `KB` is 1,000.
pub fn size(text: &str) -> Result<u64, String> {
    let text = text.trim().to_ascii_lowercase();
    let (digits, suffix) =
        text.split_at(text.find(|it: char| !it.is_ascii_digit()).unwrap_or(text.len()));
    let unit: u64 = match suffix.trim_start() {
        _ if digits.is_empty() => 0,
        "" | "b" => 1,
        "k" | "kib" => 1 << 10,
        "m" | "mib" => 1 << 20,
        "g" | "gib" => 1 << 30,
        "kb" => 1_000,
        "mb" => 1_000_000,
        "gb" => 1_000_000_000,
        _ => 0,
    };
    if unit == 0 {
        return Err("expected a whole number of bytes, such as 512, 4KiB or 8MiB".into());
    }
    let bytes = digits.parse().ok().and_then(|count| unit.checked_mul(count));
    bytes.ok_or_else(|| "the size is too large".into())
}

/// As much of `text` as suits a message of one line.
pub fn excerpt(text: &str) -> String {
    let start: String = text.chars().take_while(|letter| !letter.is_control()).take(40).collect();
    if start.len() < text.len() { start + "…" } else { start }
}
