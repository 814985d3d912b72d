//! Names that others rely on are checked; internal ones are repaired.

use rustc_hash::{FxHashMap, FxHashSet};

use super::keywords::{Language, reserved_by};
use crate::error::{Error, ErrorKind, Site};

/// Refuses a name that the outside would see, unless every tool takes it as it is.
pub fn check_external(what: &str, name: &str, site: Site) -> Result<(), Error> {
    let is_plain = name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || letter == '_');
    let problem = match reserved_by(name) {
        Some(Language::SystemVerilog) => "it is reserved in SystemVerilog",
        // Only ports keep their bare names in Verilator's C++.
        Some(Language::Cpp) if what == "port" => "it is reserved in C++",
        _ if !is_plain => "use ASCII letters, digits and `_`, and start with a letter",
        _ => return Ok(()),
    };
    Err(Error::new(ErrorKind::Name, site, format!("`{name}` cannot name a {what}: {problem}")))
}

/// Whether `name` is `start`, or a field within it.
pub fn starts_with_words(name: &str, start: &str) -> bool {
    name.strip_prefix(start).is_some_and(|rest| rest.is_empty() || rest.starts_with('_'))
}

/// `name` after `prefix`, unless it starts with that already.
pub fn prefixed(prefix: &str, name: &str) -> String {
    if starts_with_words(name, prefix) { name.to_owned() } else { [prefix, name].join("_") }
}

/// The names taken in one scope.
#[derive(Default)]
pub struct Namespace {
    taken: FxHashSet<String>,
    last_suffix: FxHashMap<String, usize>,
}

impl Namespace {
    /// Takes `name` as it is, and tells whether it was free.
    pub fn reserve(&mut self, name: &str) -> bool {
        self.taken.insert(name.to_owned())
    }

    /// Takes a legal name as close to `wanted` as is free.
    pub fn claim(&mut self, wanted: &str) -> String {
        self.try_claim(wanted).unwrap_or_else(|| self.claim_numbered(wanted))
    }

    /// Takes the legal form of `wanted`, if that is free.
    pub fn try_claim(&mut self, wanted: &str) -> Option<String> {
        let name = legal(wanted);
        (reserved_by(&name).is_none() && self.reserve(&name)).then_some(name)
    }

    /// Takes `stem` with each index below `count`, if all those are free.
    pub fn try_claim_indexed(&mut self, stem: &str, count: usize) -> Option<Vec<String>> {
        let stem = legal(stem);
        let names = (0..count).map(|index| format!("{stem}_{index}"));
        let free = names.map(|name| (!self.taken.contains(&name)).then_some(name));
        let names: Vec<_> = free.collect::<Option<_>>()?;
        self.taken.extend(names.iter().cloned());
        Some(names)
    }

    /// Takes `stem` with the next free number after it.
    pub fn claim_numbered(&mut self, stem: &str) -> String {
        let stem = legal(stem);
        let suffix = self.last_suffix.entry(stem.clone()).or_default();
        loop {
            *suffix += 1;
            let name = format!("{stem}_{suffix}");
            if self.taken.insert(name.clone()) {
                return name;
            }
        }
    }
}

fn legal(name: &str) -> String {
    let words = name.split(|letter: char| !letter.is_ascii_alphanumeric());
    let mut name = String::with_capacity(name.len());
    for word in words.filter(|word| !word.is_empty()) {
        name.extend([if name.is_empty() { "" } else { "_" }, word]);
    }
    if name.starts_with(|first: char| first.is_ascii_alphabetic()) {
        name
    } else {
        format!("n{name}")
    }
}
