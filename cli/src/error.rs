//! Tells wrong usage from failure.

/// A mistake on the command line. It ends the program with status 2; any other error, with 1.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

/// The status of a command that `dpu` has run, with which it ends too. That has said all there is.
#[derive(Debug, thiserror::Error)]
#[error("the command ended with status {0}")]
pub struct Exit(pub u8);

/// Makes an [`anyhow::Error`] that holds a [`Usage`].
pub fn usage(message: impl ToString) -> anyhow::Error {
    Usage(message.to_string()).into()
}
