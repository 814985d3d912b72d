//! Mistakes in a hardware description.

use std::panic::{self, Location};
use std::path::PathBuf;
use std::{env, fmt, fs};

/// A place in the user's source.
pub(crate) type Site = &'static Location<'static>;

/// The most mistakes that are reported at once.
const MAX_ERRORS: usize = 20;

/// The kind of mistake that an [`Error`] reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Widths differ, a literal does not fit, or a selection is out of range.
    Width,
    /// A wire has no value under some condition.
    Latch,
    /// A signal depends on itself with no register between.
    Loop,
    /// A wire, register, memory or stream is never given a value.
    Undriven,
    /// A signal has two drivers.
    DrivenTwice,
    /// A signal is used in another clock domain without a synchroniser.
    ClockCrossing,
    /// A path from one [`Region`](crate::Region) to another does not run straight between registers.
    Border,
    /// A value is used in another stage of its pipeline than its own.
    Stage,
    /// A port, module or domain has a name that SystemVerilog or Verilator cannot take.
    Name,
    /// Something is declared or used where it cannot be, or with impossible parameters.
    Misuse,
}

/// A mistake in a hardware description, with the line that made it, and those found after it.
///
/// It prints them all. Each comes with the text of its line, if the source is at hand.
#[derive(Clone)]
#[non_exhaustive]
pub struct Error {
    /// The kind of mistake.
    pub kind: ErrorKind,
    /// What is wrong.
    pub message: String,
    /// The line at fault.
    pub location: &'static Location<'static>,
    /// The further mistakes, in the order in which they were found.
    pub others: Vec<Error>,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, location: Site, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), location, others: Vec::new() }
    }

    /// Abandons elaboration. Operators cannot return a `Result`, so this unwinds to `Design::new`.
    pub(crate) fn raise(self) -> ! {
        panic::resume_unwind(Box::new(self))
    }
}

/// The mistakes found so far.
#[derive(Default)]
pub(crate) struct Errors(Vec<Error>);

impl Errors {
    /// One of each kind is kept for a place, which may stand for a loop or for all fields of a bundle.
    pub fn add(&mut self, error: Error) {
        let is_same = |it: &Error| it.kind == error.kind && it.location == error.location;
        if self.0.len() < MAX_ERRORS && !self.0.iter().any(is_same) {
            self.0.push(error);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The first, with the others in it.
    pub fn take(&mut self) -> Result<(), Error> {
        let mut all = std::mem::take(&mut self.0).into_iter();
        all.next().map_or(Ok(()), |first| Err(Error { others: all.collect(), ..first }))
    }
}

/// The line of `site`, cut at its column. A relative path starts at the root of the workspace, which
/// lies above the package that Cargo runs, and above the program that it has built.
pub(crate) fn source_line(site: Site) -> Option<(String, String)> {
    let package = env::var_os("CARGO_MANIFEST_DIR").map(PathBuf::from);
    let starts: Vec<_> = package.into_iter().chain(env::current_exe().ok()).collect();
    let mut roots = starts.iter().flat_map(|start| start.ancestors());
    let text = roots.find_map(|root| fs::read_to_string(root.join(site.file())).ok())?;
    let line = text.lines().nth((site.line() as usize).checked_sub(1)?)?;
    let (column, _) = line.char_indices().nth((site.column() as usize).checked_sub(1)?)?;
    Some((line[..column].to_owned(), line[column..].to_owned()))
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let number = self.location.line().to_string();
        write!(f, "{}:{number}: {}", self.location.file(), self.message)?;
        if let Some((before, rest)) = source_line(self.location) {
            let (before, margin) = (before.trim_start(), " ".repeat(number.len()));
            let indent = " ".repeat(before.chars().count());
            write!(f, "\n  {number} | {before}{rest}\n  {margin} | {indent}^")?;
        }
        self.others.iter().try_for_each(|other| write!(f, "\n{other}"))
    }
}

/// The same as [`Display`](fmt::Display), since that is what `unwrap` and a failed test print.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Error {}

/// Abandons elaboration, blaming the caller.
#[track_caller]
pub(crate) fn fail(kind: ErrorKind, message: impl Into<String>) -> ! {
    Error::new(kind, Location::caller(), message).raise()
}
