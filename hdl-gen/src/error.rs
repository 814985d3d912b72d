//! Mistakes in a hardware description.

use std::fmt;
use std::panic::{self, Location};

/// A place in the user's source.
pub(crate) type Site = &'static Location<'static>;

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
    /// A value is used in another stage of its pipeline than its own.
    Stage,
    /// A port, module or domain has a name that SystemVerilog or Verilator cannot take.
    Name,
    /// Something is declared or used where it cannot be, or with impossible parameters.
    Misuse,
}

/// A mistake in a hardware description, with the line that made it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Error {
    /// The kind of mistake.
    pub kind: ErrorKind,
    /// What is wrong.
    pub message: String,
    /// The line at fault.
    pub location: &'static Location<'static>,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, location: Site, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), location }
    }

    /// Abandons elaboration. Operators cannot return a `Result`, so this unwinds to `Design::new`.
    pub(crate) fn raise(self) -> ! {
        panic::resume_unwind(Box::new(self))
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}", self.location.file(), self.location.line(), self.message)
    }
}

impl std::error::Error for Error {}

/// Abandons elaboration, blaming the caller.
#[track_caller]
pub(crate) fn fail(kind: ErrorKind, message: impl Into<String>) -> ! {
    Error::new(kind, Location::caller(), message).raise()
}
