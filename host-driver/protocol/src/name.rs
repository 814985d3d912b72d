//! The form of the names that users choose.

const MAX_NAME_BYTES: usize = 64;

/// Checks the name of a `kind` of thing. The error does not quote it, and so may be logged.
pub fn check_name(kind: &str, name: &str) -> Result<(), String> {
    let is_plain = name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it));
    match is_plain && name.len() <= MAX_NAME_BYTES {
        true => Ok(()),
        false => Err(format!(
            "a {kind}'s name is up to {MAX_NAME_BYTES} ASCII letters, digits, `-`, `_` and `.`, \
             and begins with a letter or digit"
        )),
    }
}
