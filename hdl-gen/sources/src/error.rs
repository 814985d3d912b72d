//! What is wrong with a core, and where.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};

pub type Result<T> = std::result::Result<T, Error>;

/// A user's file, and a line of it from 1.
pub type Place = (PathBuf, usize);

/// Why an outside module cannot be used.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Error {
    /// The file at fault, and its line from 1, if one is.
    pub place: Option<Place>,
    /// What is wrong.
    pub message: String,
}

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { place: None, message: message.into() }
    }

    #[doc(hidden)]
    pub fn at(place: &Place, message: impl Into<String>) -> Self {
        Self { place: Some(place.clone()), message: message.into() }
    }

    pub(crate) fn unreadable(path: &Path, cause: impl Display) -> Self {
        Self::new(format!("cannot read {}: {cause}", path.display()))
    }

    pub(crate) fn or_at(self, place: &Place) -> Self {
        Self { place: self.place.or_else(|| Some(place.clone())), ..self }
    }

    /// The same, with a further line.
    pub(crate) fn and(self, line: impl Display) -> Self {
        Self { message: format!("{}\n{line}", self.message), ..self }
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some((path, line)) = &self.place {
            write!(f, "{}:{line}: ", path.display())?;
        }
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Whether `name` is a simple identifier.
pub fn is_identifier(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

pub fn require_identifier(what: &str, name: &str) -> Result<()> {
    let rule = "ASCII letters, digits and `_`, not starting with a digit";
    let refusal = || Error::new(format!("{name:?} cannot name a {what}: use {rule}"));
    is_identifier(name).then_some(()).ok_or_else(refusal)
}

/// `names` for a message, each in backticks, and not too many.
pub fn listed<T: Display>(names: impl IntoIterator<Item = T>) -> String {
    const MOST: usize = 40;
    let mut names = Vec::from_iter(names.into_iter().map(|name| format!("`{name}`")));
    if names.len() > MOST {
        names[MOST] = format!("and {} more", names.len() - MOST);
        names.truncate(MOST + 1);
    }
    names.join(", ")
}
