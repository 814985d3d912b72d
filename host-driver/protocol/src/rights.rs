//! What may be done to memory that is shared.

use std::fmt;
use std::ops::BitOr;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const LETTERS: [char; 3] = ['r', 'w', 'a'];

/// Any of the rights to read, to write and to make atomics. As text they are `r`, `w` and `a`.
///
/// ```
/// # use dpu_protocol::Rights;
/// assert_eq!("wr".parse(), Ok(Rights::READ | Rights::WRITE));
/// assert_eq!(Rights::ALL.to_string(), "rwa");
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Rights(u8);

impl Rights {
    /// No right at all.
    pub const NONE: Self = Self(0);
    /// To read, and to copy from it.
    pub const READ: Self = Self(1);
    /// To write, to copy into it, and to notify its owner.
    pub const WRITE: Self = Self(2);
    /// To compare-and-swap, and to fetch-and-add. That both shows and changes any word.
    pub const ATOMIC: Self = Self(4);
    /// All three.
    pub const ALL: Self = Self(7);

    /// Whether it has every one of `others`.
    pub fn contains(self, others: Self) -> bool {
        self.0 & others.0 == others.0
    }
}

impl BitOr for Rights {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl FromStr for Rights {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        text.chars().try_fold(Self::NONE, |rights, letter| {
            let bit = LETTERS.iter().position(|&known| known == letter);
            let bit = bit.ok_or("rights are the letters r (read), w (write) and a (atomics)")?;
            Ok(rights | Self(1 << bit))
        })
    }
}

impl TryFrom<String> for Rights {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl From<Rights> for String {
    fn from(rights: Rights) -> Self {
        (0..).zip(LETTERS).filter(|(bit, _)| rights.0 >> bit & 1 == 1).map(|it| it.1).collect()
    }
}

impl fmt::Display for Rights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&String::from(*self))
    }
}

impl fmt::Debug for Rights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Rights({self})")
    }
}
