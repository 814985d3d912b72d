//! The named arguments of a plain core: where each lies in a request's body, and how a value gets there.
//!
//! The node shows a core's [`Layout`] as text in its registers, and the agent passes that on to clients.

use std::fmt;
use std::str::FromStr;

use hdl_gen::regmap::Ro;

use crate::raap::MAX_BODY_BYTES;

/// The most text that the layouts of all a node's cores have together. It must fit into a grant.
pub const MAX_LAYOUT_BYTES: usize = 1536;

hdl_gen::registers! {
    /// The names of the core's arguments, as text: `NAME:OFFSET:BITS` for each, with spaces between, and
    /// with `f` before a float's bits. It goes on in the words that follow this one.
    pub const LAYOUT: Ro<u32> = Ro::at(0x3000);
    /// The bytes of that text.
    pub const LAYOUT_BYTES: Ro<u32> = Ro::at(0x3f38);
}

/// A core's named arguments. As text it is such as `gain:0:12 scale:2:f32`: for each its name, its
/// offset and its bits.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    pub fields: Vec<Field>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    pub name: String,
    /// The byte of the body that has its lowest bits.
    pub offset: usize,
    pub bits: usize,
    /// Whether it is an IEEE 754 number, of 32 or 64 bits.
    pub is_float: bool,
}

/// The value of a named argument.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum ArgumentValue {
    /// A negative one is given in two's complement.
    Integer(i128),
    /// For an argument that is declared as a float.
    Float(f64),
    /// The bits themselves, the lowest byte first.
    Bytes(Vec<u8>),
}

/// Why a named argument cannot be given. It never shows the value, which may be a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ArgumentError {
    /// The accelerator has no argument of that name.
    #[error("the accelerator has no argument named `{name}`{}", match &known[..] {
        [] => String::new(),
        known => format!(", only: {}", known.join(", ")),
    })]
    Unknown {
        /// The name that was given.
        name: String,
        /// Those that it has.
        known: Vec<String>,
    },
    /// The value has more bits than the argument.
    #[error("the value of `{name}` does not fit its {bits} bits")]
    TooWide {
        /// The argument.
        name: String,
        /// Its width.
        bits: usize,
    },
    /// A float was given for an integer.
    #[error("the argument `{0}` is an integer, as it is not declared with `float = true`")]
    NoFloat(String),
}

impl Field {
    pub fn is_name(name: &str) -> bool {
        !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    }

    /// Its bytes for `value`.
    fn encode(&self, value: &ArgumentValue) -> Result<Vec<u8>, ArgumentError> {
        let too_wide = || ArgumentError::TooWide { name: self.name.clone(), bits: self.bits };
        let (mut bytes, is_negative) = match *value {
            ArgumentValue::Integer(number) if self.is_float => {
                return self.encode(&ArgumentValue::Float(number as f64));
            }
            ArgumentValue::Integer(number) => (number.to_le_bytes().to_vec(), number < 0),
            ArgumentValue::Float(_) if !self.is_float => {
                return Err(ArgumentError::NoFloat(self.name.clone()));
            }
            ArgumentValue::Float(number) if self.bits == 64 => {
                (number.to_le_bytes().to_vec(), false)
            }
            ArgumentValue::Float(number) if (number as f32).is_finite() == number.is_finite() => {
                ((number as f32).to_le_bytes().to_vec(), false)
            }
            ArgumentValue::Float(_) => return Err(too_wide()),
            ArgumentValue::Bytes(ref bytes) => (bytes.clone(), false),
        };
        let length = self.bits.div_ceil(8);
        bytes.resize(bytes.len().max(length), if is_negative { 0xff } else { 0 });
        let is_set = |bit: usize| bytes[bit / 8] >> (bit % 8) & 1 == 1;
        // A negative number needs a bit for its sign.
        if (self.bits - usize::from(is_negative)..8 * bytes.len())
            .any(|it| is_set(it) != is_negative)
        {
            return Err(too_wide());
        }
        bytes.truncate(length);
        bytes[length - 1] &= 0xff >> (8 * length - self.bits);
        Ok(bytes)
    }

    fn parse(text: &str) -> Option<Self> {
        let [name, offset, kind] = Vec::from_iter(text.split(':')).try_into().ok()?;
        let digits = kind.strip_prefix('f');
        let (offset, bits) =
            (offset.parse::<u8>().ok()?, digits.unwrap_or(kind).parse::<u16>().ok()?);
        let (offset, bits) = (usize::from(offset), usize::from(bits));
        let is_sound = bits > 0 && offset + bits.div_ceil(8) <= MAX_BODY_BYTES;
        is_sound.then(|| Self { name: name.to_owned(), offset, bits, is_float: digits.is_some() })
    }
}

impl Layout {
    /// What makes no sense in `text` is left out, as it may be of a later version.
    pub fn parse(text: &str) -> Self {
        Self { fields: text.split(' ').filter_map(Field::parse).collect() }
    }

    /// Writes `value` into `body`, which grows with zeros if it is too short.
    pub fn place(
        &self,
        name: &str,
        value: &ArgumentValue,
        body: &mut Vec<u8>,
    ) -> Result<(), ArgumentError> {
        let known = || self.fields.iter().map(|it| it.name.clone()).collect();
        let field = self.fields.iter().find(|it| it.name == name);
        let field =
            field.ok_or_else(|| ArgumentError::Unknown { name: name.into(), known: known() })?;
        let bytes = field.encode(value)?;
        let end = field.offset + bytes.len();
        body.resize(body.len().max(end), 0);
        body[field.offset..end].copy_from_slice(&bytes);
        Ok(())
    }
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let word = |Field { name, offset, bits, is_float }: &Field| {
            format!("{name}:{offset}:{}{bits}", if *is_float { "f" } else { "" })
        };
        f.write_str(&Vec::from_iter(self.fields.iter().map(word)).join(" "))
    }
}

/// A whole number, a number with a point or an exponent, or after `0x` any number of bits.
impl FromStr for ArgumentValue {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let rule = "expected a number, such as 5, -1, 0x1f or 0.25";
        let Some(digits) = text.strip_prefix("0x").or_else(|| text.strip_prefix("0X")) else {
            let integer = text.parse().map(Self::Integer);
            return integer.or_else(|_| text.parse().map(Self::Float)).map_err(|_| rule);
        };
        let nibbles: Option<Vec<_>> = digits.chars().rev().map(|it| it.to_digit(16)).collect();
        let nibbles = nibbles.filter(|it| !it.is_empty()).ok_or(rule)?;
        let byte = |pair: &[u32]| pair.iter().rev().fold(0, |byte, &it| byte << 4 | it as u8);
        Ok(Self::Bytes(nibbles.chunks(2).map(byte).collect()))
    }
}

macro_rules! values_from {
    ($variant:ident: $($type:ty),*) => {$(
        impl From<$type> for ArgumentValue {
            fn from(value: $type) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

values_from!(Integer: bool, u8, u16, u32, u64, i8, i16, i32, i64, i128);
values_from!(Float: f32, f64);
values_from!(Bytes: Vec<u8>, &[u8]);

#[cfg(test)]
mod tests {
    use super::*;

    const LAYOUT: &str = "gain:1:12 scale:3:f32 key:7:136";

    fn body(name: &str, value: &str) -> Result<Vec<u8>, String> {
        let mut body = vec![0xaa];
        let placed = Layout::parse(LAYOUT).place(name, &value.parse()?, &mut body);
        placed.map(|()| body).map_err(|error| error.to_string())
    }

    #[test]
    fn a_value_gets_its_place_and_nothing_else() {
        assert_eq!(Layout::parse(&format!("{LAYOUT} none:0:0 far:200:8 odd")).to_string(), LAYOUT);
        assert_eq!(body("gain", "4095"), Ok(vec![0xaa, 0xff, 0x0f]));
        assert_eq!(body("gain", "-2048"), Ok(vec![0xaa, 0x00, 0x08]));
        assert_eq!(body("gain", "0x00123"), Ok(vec![0xaa, 0x23, 0x01]));
        assert_eq!(body("scale", "2"), Ok(vec![0xaa, 0, 0, 0, 0, 0, 0x40]));
        assert_eq!(body("scale", "-0.5"), body("scale", "0xbf000000"));
        assert_eq!(body("key", "-1").unwrap()[7..], [0xff; 17]);
    }

    #[test]
    fn a_value_that_would_change_on_its_way_is_refused() {
        for (name, value, cause) in [
            ("gain", "4096", "does not fit its 12 bits"),
            ("gain", "-2049", "does not fit its 12 bits"),
            ("gain", "0x1000", "does not fit its 12 bits"),
            ("gain", "1.0", "is an integer"),
            ("scale", "1e39", "does not fit its 32 bits"),
            ("gain", "0x", "expected a number"),
            ("Gain", "1", "no argument named `Gain`, only: gain, scale, key"),
        ] {
            assert!(body(name, value).unwrap_err().contains(cause), "{name}={value}");
        }
    }
}
