//! The keys of a program's file.

use dpu_toml::values::{Dotted, Named, OneOrMany, Word};
use dpu_toml::{Fault, Spanned, excerpt};
use serde::Deserialize;

const MAX_NAME_BYTES: usize = 32;

pub type Words = OneOrMany<Spanned<Word>>;
/// The values of a header's fields, and the `next` header that they choose.
pub type Rules = OneOrMany<Spanned<Named<Words>>>;
/// The values of keys, and what to `do` to a frame that has them.
pub type Entry = Spanned<Dotted<Words>>;

/// In the order in which they are read, each needing only those before it.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Sections {
    pub constants: Named<Word>,
    pub header: Named<HeaderKeys>,
    pub metadata: Named<Word>,
    pub parser: Named<Rules>,
    pub action: Named<ActionKeys>,
    pub ingress: Named<TableKeys>,
    pub egress: Named<TableKeys>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct HeaderKeys {
    pub fields: Option<Spanned<Named<Word>>>,
    pub like: Option<Spanned<Word>>,
    pub length: Option<Spanned<Word>>,
    pub defaults: Named<Word>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ActionKeys {
    #[serde(default)]
    pub parameters: Words,
    pub r#do: Words,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct TableKeys {
    pub entries: OneOrMany<Entry>,
    pub default: Option<Spanned<Words>>,
}

/// Gives `read` the text of `word`, and a complaint its place.
pub fn read<T>(
    word: &Spanned<Word>,
    read: impl FnOnce(&str) -> Result<T, String>,
) -> Result<T, Fault> {
    read(&word.get_ref().0).map_err(|cause| Fault::because(word, cause))
}

pub fn texts(words: &Words) -> Vec<String> {
    words.0.iter().map(|word| word.get_ref().0.clone()).collect()
}

/// The `key` of `value`, as the name of something that the program defines.
pub fn name<T>(key: &str, value: &Spanned<T>) -> Result<String, Fault> {
    check_name(key).map(|()| key.into()).map_err(|cause| Fault::because(value, cause))
}

pub fn check_name(name: &str) -> Result<(), String> {
    let is_plain = name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_');
    match is_plain && name.len() <= MAX_NAME_BYTES && name.starts_with(char::is_alphabetic) {
        true => Ok(()),
        false => Err(format!(
            "a name is a letter and then letters, digits and `_`, at most {MAX_NAME_BYTES} in all"
        )),
    }
}

/// Says that there is no such `kind` of thing, and which there are.
pub fn unknown<'a>(kind: &str, name: &str, known: impl Iterator<Item = &'a String>) -> String {
    let (name, known) = (excerpt(name), Vec::from_iter(known.map(String::as_str)).join("`, `"));
    match known.is_empty() {
        true => format!("there is no {kind} `{name}`"),
        false => format!("there is no {kind} `{name}`, only `{known}`"),
    }
}
