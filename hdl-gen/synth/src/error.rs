//! What can go wrong between source text and a report.

use std::{fmt::Display, io, path::Path};

/// The result of synthesis or analysis.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure of synthesis or analysis, in words for the user.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

impl Error {
    /// A file cannot be read or written.
    pub(crate) fn file(path: impl AsRef<Path>) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self(format!("{}: {cause}", path.as_ref().display()))
    }

    /// The JSON is not a netlist.
    pub(crate) fn netlist(cause: impl Display) -> Self {
        Self(format!("cannot read the netlist: {cause}"))
    }
}
