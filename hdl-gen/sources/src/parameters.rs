//! The values of parameters. Verilog takes text for a number in silence, so that `"1"` is 49, and
//! drops the bits that do not fit.

use std::fmt;

use crate::outline::{Unit, Word};
use crate::verilator::tree::{Constant, Shape};

/// How many parameters a default is followed through.
const MAX_STEPS: usize = 8;

/// The value of a parameter.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Value {
    /// A signed number of 32 bits, or of 64 if it needs them.
    Integer(i64),
    /// A number as Verilog writes it, such as `128'h1f`.
    Literal(String),
    /// A string, if the parameter is for text or it names a file. Otherwise an expression.
    Text(String),
    /// SystemVerilog, such as `0.5`, `2**10`, `modes::FAST` or a type.
    Expression(String),
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Self::Integer(number)
    }
}

impl Value {
    /// A real number.
    pub fn real(number: f64) -> Self {
        Self::Expression(format!("{number:?}"))
    }
}

/// A [`Value::Literal`] if it is one, and otherwise [`Value::Text`].
impl From<&str> for Value {
    fn from(text: &str) -> Self {
        let is_literal = text.split_once('\'').is_some_and(|(width, rest)| {
            let mut rest = rest.trim_start_matches(['s', 'S']).chars();
            let radix = match rest.next().map(|base| base.to_ascii_lowercase()) {
                Some('b') => 2,
                Some('o') => 8,
                Some('d') => 10,
                Some('h') => 16,
                _ => return false,
            };
            width.bytes().all(|byte| byte.is_ascii_digit())
                && rest.as_str().starts_with(|first: char| first.is_digit(radix))
                && rest.all(|digit| digit.is_digit(radix) || digit == '_')
        });
        if is_literal { Self::Literal(text.to_owned()) } else { Self::Text(text.to_owned()) }
    }
}

/// As SystemVerilog.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(number) if i32::try_from(*number).is_ok() => write!(f, "{number}"),
            Self::Integer(number) => write!(f, "64'sh{number:x}"),
            Self::Expression(text) => f.write_str(&text.replace(['\n', '\r'], " ")),
            Self::Literal(text) if Self::from(text.as_str()) == *self => f.write_str(text),
            Self::Literal(text) | Self::Text(text) => {
                f.write_str("\"")?;
                for byte in text.bytes() {
                    match byte {
                        b' '..=b'~' if !b"\"\\`".contains(&byte) => write!(f, "{}", byte as char)?,
                        _ => write!(f, "\\{byte:03o}")?,
                    }
                }
                f.write_str("\"")
            }
        }
    }
}

/// What a parameter is for. Verilator's tree does not tell a string from a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Number,
    /// Its default is a string of one character, which is as good as a number.
    Character,
    Text,
    Type,
}

impl Kind {
    /// The kind of the parameter `name` of `unit`, and its name where it is declared. `all` has
    /// every word of the sources.
    pub fn of<'a>(name: &str, unit: &Unit<'a>, all: &[Word]) -> Option<(Self, Word<'a>)> {
        let at = declaration(unit.words, name)?;
        Some((kind(unit.words, at, all, MAX_STEPS), unit.words[at]))
    }

    /// What `value` means for such a parameter, or what is wrong with it.
    pub fn take(self, value: &Value, is_file: impl Fn(&str) -> bool) -> Result<Value, String> {
        match (self, value) {
            (Self::Text, Value::Integer(_)) => {
                Err(format!("is text, but is given the number {value}"))
            }
            (Self::Number, Value::Text(text))
                if text.trim().bytes().all(|it| it.is_ascii_digit()) =>
            {
                Err(format!("is a number, but is given the string {value}: leave the quotes out"))
            }
            (Self::Number | Self::Type, Value::Text(text)) if !is_file(text) => {
                Ok(Value::Expression(text.clone()))
            }
            _ => Ok(value.clone()),
        }
    }
}

/// Why `given`, which is what `value` comes to, does not suit a parameter of this `shape`.
pub fn misfit(value: &Value, given: &Constant, shape: &Shape) -> Option<String> {
    let width = shape.width()?;
    let shown = match value {
        Value::Literal(_) => "its value".to_owned(),
        Value::Integer(number) => number.to_string(),
        _ => value.to_string(),
    };
    match given {
        Constant::Real(number) if number.fract() != 0.0 => {
            Some(format!("{shown} is no whole number, so it does not fit"))
        }
        Constant::Bits { bits, is_signed } => {
            let is_negative = *is_signed && bits.first() == Some(&true);
            let padding = bits.iter().take_while(|&&bit| bit == is_negative).count();
            (bits.len() - padding + usize::from(is_negative) > width)
                .then(|| format!("{shown} does not fit the {width} bits of"))
        }
        _ => None,
    }
}

/// Where `name` is declared. That comes before any use, though not before the naming of a port.
fn declaration(words: &[Word], name: &str) -> Option<usize> {
    let declares = |it: &[Word]| {
        !matches!(it[0].text, "." | ":") && matches!(it[2].text, "=" | "," | ")" | "[")
    };
    words.windows(3).position(|it| it[1].text == name && declares(it)).map(|at| at + 1)
}

/// The kind of the parameter that is declared `at` this place in `scope`.
fn kind(scope: &[Word], at: usize, all: &[Word], steps: usize) -> Kind {
    // A name after a comma has the type of the one before.
    let mut heads = scope[..at].windows(3).rev().filter(|it| it[2].text == "=");
    let inherited = (scope[at - 1].text == ",").then(|| heads.find(|it| it[0].text != ","));
    match inherited.flatten().map_or(scope[at - 1].text, |it| it[0].text) {
        "string" => return Kind::Text,
        "type" => return Kind::Type,
        _ => {}
    }
    let mut depth = 0;
    let rest = scope[at + 1..].iter().take_while(|it| {
        depth += it.nesting();
        depth > 0 || (depth == 0 && !matches!(it.text, "," | ";"))
    });
    let default = Vec::from_iter(rest.map(|it| it.text).skip_while(|it| *it != "=").skip(1));
    kind_of_value(scope, &default, all, steps)
}

fn kind_of_value(scope: &[Word], value: &[&str], all: &[Word], steps: usize) -> Kind {
    let Some(steps) = steps.checked_sub(1) else { return Kind::Number };
    let named = |scope: &[Word], name| Some(kind(scope, declaration(scope, name)?, all, steps));
    let of = |value: &[&str]| kind_of_value(scope, value, all, steps);
    let kind = match *value {
        [word] if word.starts_with('"') => {
            Some(if word.len() == 3 { Kind::Character } else { Kind::Text })
        }
        [name] if crate::error::is_identifier(name) => {
            named(scope, name).or_else(|| named(all, name))
        }
        [_, ":", ":", name] => named(all, name),
        ["$sformatf", ..] => Some(Kind::Text),
        ["{", ref parts @ .., "}"] => {
            parts.chunks(1).any(|part| of(part) != Kind::Number).then_some(Kind::Text)
        }
        // A choice is of the kind of its last value.
        [.., ":", last] => Some(of(&[last])),
        ["(", ref inner @ .., ")"] => Some(of(inner)),
        _ => None,
    };
    kind.unwrap_or(Kind::Number)
}
