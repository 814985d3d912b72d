//! What can go wrong between source text and a report.

use std::{io, path::PathBuf};

/// The result of synthesis or analysis.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure of synthesis or analysis.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Yosys is absent or too old.
    #[error(
        "cannot use `{program}`: {cause}; install Yosys 0.69 (conda-forge package `yosys`; Debian's \
         `yosys` is older and far slower), or set YOSYS to its path"
    )]
    MissingYosys { program: String, cause: String },
    /// Yosys ran and reported errors.
    #[error("Yosys failed on `{module}`:\n{output}")]
    Yosys { module: String, output: String },
    /// A net has no driver, or more than one.
    #[error("module `{module}` has undriven or multiply driven nets:\n{warnings}")]
    Drivers { module: String, warnings: String },
    /// The sources are inconsistent.
    #[error("{0}")]
    Sources(String),
    /// A file cannot be read or written.
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    /// The JSON is not a netlist.
    #[error("cannot read the netlist: {0}")]
    Netlist(String),
    /// A cell's delay is unknown.
    #[error("no timing model for cell type {cell} in module `{module}`")]
    UnknownCell { cell: String, module: String },
    /// The logic has a cycle without a register.
    #[error("combinational loop through {net}")]
    Loop { net: String },
}

impl Error {
    pub(crate) fn file(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::File { path: path.into(), cause }
    }
}

impl From<serde_json::Error> for Error {
    fn from(cause: serde_json::Error) -> Self {
        Self::Netlist(cause.to_string())
    }
}
