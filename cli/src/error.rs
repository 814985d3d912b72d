//! Tells wrong usage from failure.

/// A mistake on the command line. It ends the program with status 2; any other error, with 1.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

/// Makes an [`anyhow::Error`] that holds a [`Usage`].
pub fn usage(message: impl ToString) -> anyhow::Error {
    Usage(message.to_string()).into()
}
