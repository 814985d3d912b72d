//! Bytes as hexadecimal digits in JSON. The module serves as `#[serde(with)]` for arrays.

use std::fmt;
use std::ops::Deref;

use serde::de::Error;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use zeroize::Zeroizing;

/// Bytes that are never shown, and are wiped when dropped. On the wire they are hexadecimal.
pub struct Secret(Zeroizing<Vec<u8>>);

impl Secret {
    /// A copy of `bytes`.
    pub fn new(bytes: &[u8]) -> Self {
        Self(bytes.to_vec().into())
    }
}

impl Deref for Secret {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

impl Serialize for Secret {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        serialize(&self.0, to)
    }
}

impl<'de> Deserialize<'de> for Secret {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let digits = Zeroizing::new(String::deserialize(from)?);
        let mut bytes = Zeroizing::new(vec![0; digits.len() / 2]);
        hex::decode_to_slice(&*digits, &mut bytes)
            .map_err(|_| D::Error::custom("expected pairs of hexadecimal digits"))?;
        Ok(Self(bytes))
    }
}

pub fn serialize<S: Serializer>(bytes: &impl AsRef<[u8]>, to: S) -> Result<S::Ok, S::Error> {
    let mut digits = Zeroizing::new(vec![0; 2 * bytes.as_ref().len()]);
    hex::encode_to_slice(bytes, &mut digits).expect("two digits a byte");
    to.serialize_str(str::from_utf8(&digits).expect("digits are text"))
}

pub fn deserialize<'de, D, const N: usize>(from: D) -> Result<[u8; N], D::Error>
where
    D: Deserializer<'de>,
{
    let wrong_length = |_| D::Error::custom(format!("expected {} hexadecimal digits", 2 * N));
    (*Secret::deserialize(from)?).try_into().map_err(wrong_length)
}

/// A number of 64 bits as 16 digits, because many JSON readers round above 2^53.
pub mod wide {
    use serde::{Deserializer, Serializer};

    pub fn serialize<S: Serializer>(number: &u64, to: S) -> Result<S::Ok, S::Error> {
        super::serialize(&number.to_be_bytes(), to)
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<u64, D::Error> {
        super::deserialize(from).map(u64::from_be_bytes)
    }
}
