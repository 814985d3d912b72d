//! Mistakes in a file, and their words.

use std::fmt::{self, Display};

use serde::de::{Expected, Unexpected};
use toml::Spanned;

use crate::excerpt;
use crate::item::{Item, Value};

/// Something that stands at an offset in a file's text.
pub trait Place {
    fn at(&self) -> usize;
}

impl Place for usize {
    fn at(&self) -> usize {
        *self
    }
}

impl<T> Place for &Spanned<T> {
    fn at(&self) -> usize {
        self.span().start
    }
}

/// A mistake and its place. [`TomlFile`](crate::TomlFile) adds the key and the value that are there.
#[derive(Debug)]
pub struct Fault {
    at: Option<usize>,
    complaint: Complaint,
}

#[derive(Debug)]
enum Complaint {
    Whole(String),
    Because(String),
    MustBe(String),
    /// With the keys that are known.
    UnknownKey(Vec<String>),
}

impl Fault {
    /// With a message that is complete.
    pub fn new(place: impl Place, message: impl Display) -> Self {
        Self { at: Some(place.at()), complaint: Complaint::Whole(message.to_string()) }
    }

    /// Says "\`KEY.KEY\`: `cause`".
    pub fn because(place: impl Place, cause: impl Display) -> Self {
        Self { at: Some(place.at()), complaint: Complaint::Because(cause.to_string()) }
    }

    /// Says "\`KEY\` must be `allowed`, not VALUE".
    pub fn must_be(place: impl Place, allowed: impl Display) -> Self {
        Self { at: Some(place.at()), complaint: Complaint::MustBe(allowed.to_string()) }
    }

    pub fn lacks(table: impl Place, key: &'static str) -> Self {
        <Self as serde::de::Error>::missing_field(key).or_at(table.at())
    }

    pub(crate) fn or_at(self, at: usize) -> Self {
        Self { at: self.at.or(Some(at)), ..self }
    }

    /// Adds `keys` to the known ones, if it is about an unknown key of `table` itself.
    pub(crate) fn knowing(mut self, table: &Item, keys: &[&str]) -> Self {
        if let Complaint::UnknownKey(known) = &mut self.complaint
            && table.members().iter().any(|it| Some(it.at) == self.at)
        {
            known.splice(..0, keys.iter().map(|&key| key.into()));
        }
        self
    }

    /// Says where an unknown key belongs, if it has only landed on the wrong side of a header.
    pub(crate) fn with_hint<T>(self, root: &Item, read: impl Fn(&Item) -> Result<T, Self>) -> Self {
        let found = self.at.and_then(|at| root.find(at));
        let (Complaint::UnknownKey(known), Some((item, path))) = (&self.complaint, found) else {
            return self;
        };
        // A reader lists a table's keys when it meets one that no table has.
        let has_key = |table: &&String| {
            let trial = Item::EMPTY.inside(table).inside("");
            let complaint = read(&trial).err().map(|fault| fault.complaint);
            matches!(complaint, Some(Complaint::UnknownKey(keys)) if keys.contains(&item.key))
        };
        let homes = known.iter().filter(has_key).map(|table| format!("`[{table}]`"));
        let home = match Vec::from_iter(homes).join(" or ") {
            homes if path == item.key && !homes.is_empty() => format!("under {homes}"),
            _ if read(&item.clone().inside("")).is_ok() => "above the first table".into(),
            _ => return self,
        };
        Self::new(item.at, format!("`{}` belongs {home}", item.key))
    }

    /// Its offset and its message.
    pub(crate) fn describe(self, root: &Item) -> (usize, String) {
        let at = self.at.unwrap_or(0);
        let (item, path) = root.find(at).unwrap_or((root, String::new()));
        let key = excerpt(&item.key);
        let message = match self.complaint {
            Complaint::Whole(message) => message,
            Complaint::Because(cause) => format!("`{path}`: {cause}"),
            Complaint::MustBe(allowed) => match (allowed.as_str(), &item.value) {
                ("a list", Value::Table(_)) if path == key => {
                    format!("each `{key}` must be written as `[[{key}]]`")
                }
                ("a table", Value::List(_)) if path == key => {
                    format!("`{key}` must be written as `[{key}]`")
                }
                _ => format!("`{key}` must be {allowed}, not {}", excerpt(&item.written)),
            },
            Complaint::UnknownKey(known) => {
                format!("unknown key `{key}`: the keys here are `{}`", known.join("`, `"))
            }
        };
        (at, message)
    }
}

impl serde::de::Error for Fault {
    /// A type's own error says what its values must be.
    fn custom<T: Display>(allowed: T) -> Self {
        Self { at: None, complaint: Complaint::MustBe(allowed.to_string()) }
    }

    fn invalid_type(_: Unexpected<'_>, expected: &dyn Expected) -> Self {
        Self::custom(match expected.to_string().as_str() {
            "a boolean" => "true or false",
            "a sequence" => "a list",
            other => other,
        })
    }

    fn unknown_field(_: &str, known: &'static [&'static str]) -> Self {
        let known = known.iter().map(|&key| key.into()).collect();
        Self { at: None, complaint: Complaint::UnknownKey(known) }
    }

    fn missing_field(key: &'static str) -> Self {
        Self { at: None, complaint: Complaint::Whole(format!("this table lacks `{key}`")) }
    }
}

/// `serde` demands this. Users see what [`TomlFile::locate`](crate::TomlFile::locate) makes.
impl Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}", self.complaint)
    }
}

impl std::error::Error for Fault {}
