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
        let name = legal(wanted);
        if reserved_by(&name).is_none() && self.reserve(&name) {
            return name;
        }
        self.claim_numbered(wanted)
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
    let name = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_");
    if name.starts_with(|first: char| first.is_ascii_alphabetic()) {
        name
    } else {
        format!("n{name}")
    }
}
