//! The types of keys' values, each of which checks its range and says what it allows.

use std::fmt::{self, Display};
use std::iter;
use std::ops::Deref;

use serde::de::{Error, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use toml::Spanned;

use crate::{KIB, MIB, size};

/// What `check` makes of a value of the type `Raw`, or else an error that says what is `allowed`.
pub fn checked<'de, D: Deserializer<'de>, Raw: Deserialize<'de>, T>(
    value: D,
    allowed: impl Display,
    check: impl FnOnce(Raw) -> Option<T>,
) -> Result<T, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged)]
    enum Found<Raw> {
        Fit(Raw),
        Unfit(IgnoredAny),
    }
    // This fails only if the key is missing.
    let checked = if let Found::Fit(raw) = Found::deserialize(value)? { check(raw) } else { None };
    checked.ok_or_else(|| Error::custom(allowed))
}

#[derive(Clone, Copy, Default)]
pub struct Number<T, const LEAST: u64, const MOST: u64>(pub T);
pub type U32 = Number<u32, 0, { u32::MAX as u64 }>;
pub type U64 = Number<u64, 0, { u64::MAX }>;

impl<'de, T: TryFrom<u64>, const LEAST: u64, const MOST: u64> Deserialize<'de>
    for Number<T, LEAST, MOST>
{
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        // Such a limit is the width of a field.
        let most =
            if MOST & 0xff_fff0 == 0xff_fff0 { format!("{MOST:#x}") } else { MOST.to_string() };
        checked(value, format_args!("a number from {LEAST} to {most}"), |number: u64| {
            T::try_from(number).ok().filter(|_| (LEAST..=MOST).contains(&number)).map(Self)
        })
    }
}

#[derive(Clone, Copy)]
pub struct PowerOfTwo<const LEAST: u32, const MOST: u32>(pub u32);

impl<const LEAST: u32, const MOST: u32> PowerOfTwo<LEAST, MOST> {
    fn new(number: u32) -> Option<Self> {
        (number.is_power_of_two() && (LEAST..=MOST).contains(&number)).then_some(Self(number))
    }
}

impl<'de, const LEAST: u32, const MOST: u32> Deserialize<'de> for PowerOfTwo<LEAST, MOST> {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        checked(value, format_args!("a power of two from {LEAST} to {MOST}"), Self::new)
    }
}

/// A plain number of bytes, or a [`size`] such as `"64 KiB"`.
#[derive(Clone, Copy)]
pub struct Size(pub u32);

impl<'de> Deserialize<'de> for Size {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        checked(value, "a size from 1 byte to below 4 GiB, such as 65536 or \"64 KiB\"", |raw| {
            let bytes = match raw {
                Scalar::Integer(bytes) => bytes.try_into().ok()?,
                // TOML lets any number have a sign.
                Scalar::Text(text) => size(text.trim().trim_start_matches('+')).ok()?,
                Scalar::Flag(_) => return None,
            };
            u32::try_from(bytes).ok().filter(|&bytes| bytes > 0).map(Self)
        })
    }
}

/// A [`Size`] that is a power of two.
#[derive(Clone, Copy)]
pub struct BinarySize<const LEAST: u32, const MOST: u32>(pub u32);

impl<'de, const LEAST: u32, const MOST: u32> Deserialize<'de> for BinarySize<LEAST, MOST> {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        let allowed = format!("a power of two from {} to {}", quote_size(LEAST), quote_size(MOST));
        checked(value, allowed, |Size(it)| PowerOfTwo::<LEAST, MOST>::new(it).and(Some(Self(it))))
    }
}

/// A whole number of KiB, as one writes it in a file.
pub fn quote_size(bytes: u32) -> String {
    match bytes.is_multiple_of(MIB) {
        true => format!("\"{} MiB\"", bytes / MIB),
        false => format!("\"{} KiB\"", bytes / KIB),
    }
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "an integer, true, false or a string")]
pub enum Scalar {
    Integer(i64),
    Flag(bool),
    Text(String),
}

/// A string, or a whole number of any width or a boolean as it is written, in lower case.
#[derive(Deserialize)]
pub struct Word(pub String);

/// A list, or one value without the brackets.
#[derive(Clone, Deserialize)]
pub struct OneOrMany<T>(pub Vec<T>);

impl<T> Default for OneOrMany<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

/// A table whose keys the user chooses, in the order of the file.
pub struct Named<T>(Vec<(String, Spanned<T>)>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Named<T> {
    fn deserialize<D: Deserializer<'de>>(value: D) -> Result<Self, D::Error> {
        value.deserialize_map(Self::default())
    }
}

impl<'de, T: Deserialize<'de>> Visitor<'de> for Named<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a table")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut table: A) -> Result<Self, A::Error> {
        iter::from_fn(|| table.next_entry().transpose()).collect::<Result<_, _>>().map(Self)
    }
}

impl<T> Default for Named<T> {
    fn default() -> Self {
        Self(Vec::new())
    }
}

impl<T> Deref for Named<T> {
    type Target = [(String, Spanned<T>)];

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

/// The same, where `ipv4.dst` is one key, though to TOML it is a key of the table `ipv4`.
#[derive(Deserialize)]
pub struct Dotted<T>(pub Named<T>);
