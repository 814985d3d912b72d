//! The words of a command: keys, numbers and times.

use std::rc::Rc;
use std::str::FromStr;
use std::time::{Duration, SystemTime};

use sha2::{Digest, Sha256};

use crate::abi::MAX_KEY_BYTES;

pub const MAX_NAME_BYTES: usize = 250;
/// A greater time is a date.
const MAX_RELATIVE_SECONDS: u64 = 30 * 86_400;

/// A reply that says what is wrong with a command.
pub type Complaint = &'static str;

pub const UNKNOWN: Complaint = "ERROR";
pub const BAD_FORMAT: Complaint = "CLIENT_ERROR bad command line format";

/// `None` is for ever.
pub type Lifetime = Option<Duration>;

/// A key as the nodes know it.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Key(Rc<[u8]>);

impl Key {
    /// A name that the nodes take stays as it is. Any other becomes a space and its SHA-256, and so does
    /// one that starts with a space, which takes base64. So only a collision of SHA-256 makes two meet.
    pub fn new(name: &[u8]) -> Result<Self, Complaint> {
        match name.len() {
            1..=MAX_KEY_BYTES if name[0] != b' ' => Ok(Self(name.into())),
            1..=MAX_NAME_BYTES => Ok(Self([b" ", &Sha256::digest(name)[..]].concat().into())),
            _ => Err(BAD_FORMAT),
        }
    }
}

impl AsRef<[u8]> for Key {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

pub fn split(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    line.split(|&byte| byte == b' ').filter(|word| !word.is_empty())
}

pub fn number<T: FromStr>(word: &[u8]) -> Option<T> {
    str::from_utf8(word.trim_ascii()).ok()?.parse().ok()
}

/// The length of a value, which need not be one that can be stored.
pub fn length(word: &[u8]) -> Option<usize> {
    number::<i32>(word).filter(|&it| it <= i32::MAX - 2)?.try_into().ok()
}

/// Zero is for ever, up to 30 days are from now, and more is since 1970. Less than zero is at once.
pub fn lifetime(word: &[u8]) -> Option<Lifetime> {
    Some(match u64::try_from(number::<i64>(word)?) {
        Ok(0) => None,
        Ok(seconds @ ..=MAX_RELATIVE_SECONDS) => Some(Duration::from_secs(seconds)),
        Ok(date) => Some(Duration::from_secs(date).saturating_sub(unix_time())),
        Err(_) => Some(Duration::ZERO),
    })
}

/// As the meta commands show it: whole seconds, or -1.
pub fn seconds_left(lifetime: Lifetime) -> i64 {
    // A lifetime is rounded up to the node's ticks, which must not add a second.
    lifetime.map_or(-1, |it| it.as_millis().div_ceil(1000) as i64)
}

pub fn unix_time() -> Duration {
    SystemTime::now().duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default()
}
