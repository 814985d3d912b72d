//! What can go wrong between source text and a running model.

use std::{io, path::PathBuf};

/// The result of building or running a model.
pub type Result<T> = std::result::Result<T, Error>;

/// A failure to build or run a model.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A program is absent or unfit.
    #[error("cannot use `{program}`: {cause}; install {tool} (Debian package `{package}`)")]
    MissingTool { tool: &'static str, package: &'static str, program: String, cause: String },
    /// A program ran and reported errors.
    #[error("{tool} failed:\n{output}")]
    ToolFailed { tool: &'static str, output: String },
    /// The sources are inconsistent.
    #[error("{0}")]
    Sources(String),
    /// The cache folder cannot be used.
    #[error("cannot keep models in {}: {cause}; set HDL_CACHE_DIR to a writable folder", path.display())]
    Cache { path: PathBuf, cause: io::Error },
    /// A file cannot be read or written.
    #[error("{}: {cause}", path.display())]
    File { path: PathBuf, cause: io::Error },
    /// A model cannot be brought into memory.
    #[error("cannot load the model: {0}")]
    Load(String),
    /// An assertion in the design failed.
    #[error("assertion failed in {scope} ({location}): {message}")]
    Assertion { message: String, scope: String, location: String },
    /// The simulation ended for another reason, such as logic that never settles.
    #[error("the simulation stopped: {0}")]
    Stopped(String),
    /// A waveform cannot be written.
    #[error("cannot write the waveform {}: {cause}", path.display())]
    Wave { path: PathBuf, cause: String },
}

impl Error {
    pub(super) fn file(path: impl Into<PathBuf>) -> impl FnOnce(io::Error) -> Self {
        move |cause| Self::File { path: path.into(), cause }
    }

    /// Finds the first failed assertion in what a model printed before it stopped.
    pub(super) fn from_model_output(output: &str) -> Self {
        let assertion = output.lines().find_map(|line| {
            let (before, after) = line.split_once(": Assertion failed in ")?;
            let (scope, message) = after.split_once(": ").unwrap_or((after, "no message"));
            let location = before.rsplit(": ").next()?;
            Some(Self::Assertion {
                message: message.to_owned(),
                scope: scope.to_owned(),
                location: location.to_owned(),
            })
        });
        assertion.unwrap_or_else(|| Self::Stopped(output.trim().to_owned()))
    }
}
