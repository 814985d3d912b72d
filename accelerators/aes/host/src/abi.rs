//! The arguments, control calls and registers of the AES accelerator.

use std::fmt;

use hdl_gen::prelude::*;
use hdl_gen::regmap::{Command, Ro};

/// Its name among a node's accelerators.
pub const NAME: &str = "aes";

/// The control call that gives a connection a `key` for a `usage`, and the one that erases that.
pub const LOAD: &str = "load_key";
pub const ERASE: &str = "erase_key";

pub const BLOCK_BYTES: usize = 16;
pub const GCM_IV_BYTES: usize = 12;
pub const GCM_TAG_BYTES: usize = 16;
/// In a GCM request's input, the text starts at a multiple of this after the associated data.
pub const GCM_TEXT_ALIGNMENT: usize = 64;

/// The body of a request in counter mode.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arguments {
    /// [`Arguments::CTR`].
    pub mode: u8,
    /// Must be zero.
    pub reserved: U<56>,
    /// The first counter block, as OpenSSL's IV: one big-endian number of 128 bits.
    pub counter: [u8; 16],
}

impl Arguments {
    pub const CTR: u8 = 0;
}

/// The body of a request in Galois/counter mode.
///
/// The input is the associated data, padding up to [`GCM_TEXT_ALIGNMENT`], and the text. The result
/// is the ciphertext and its tag, or the plaintext.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct GcmArguments {
    /// [`GcmArguments::ENCRYPT`] or [`GcmArguments::DECRYPT`].
    pub mode: u8,
    /// Must be zero.
    pub reserved: U<56>,
    pub iv: [u8; GCM_IV_BYTES],
    /// The bytes of associated data, without their padding.
    pub associated_length: u32,
    /// The tag to check. It must be zero when encrypting.
    pub tag: [u8; GCM_TAG_BYTES],
}

impl GcmArguments {
    pub const ENCRYPT: u8 = 1;
    pub const DECRYPT: u8 = 2;

    /// The body that encrypts, or with a `tag` decrypts.
    pub fn new(
        iv: [u8; GCM_IV_BYTES],
        associated_length: u32,
        tag: Option<[u8; GCM_TAG_BYTES]>,
    ) -> Self {
        let mode = if tag.is_some() { Self::DECRYPT } else { Self::ENCRYPT };
        Self { mode, reserved: U::ZERO, iv, associated_length, tag: tag.unwrap_or_default() }
    }
}

/// A mode of operation. A key serves only one, since CTR's keystream for a counter of zero is GCM's
/// hash key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mode {
    Ctr,
    Gcm,
}

impl Mode {
    /// Its `usage` in the control call [`LOAD`].
    pub fn usage(self) -> &'static str {
        match self {
            Self::Ctr => "aes_ctr",
            Self::Gcm => "aes_gcm",
        }
    }
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ctr => "CTR",
            Self::Gcm => "GCM",
        })
    }
}

/// What a key may be used for.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
#[bundle(width = 16)]
pub enum KeyKind {
    None,
    Ctr128,
    Ctr256,
    Gcm128,
    Gcm256,
}

impl KeyKind {
    /// The kind of a key of this many bytes, if AES has one.
    pub fn of(mode: Mode, bytes: usize) -> Option<Self> {
        match (mode, bytes) {
            (Mode::Ctr, 16) => Some(Self::Ctr128),
            (Mode::Ctr, 32) => Some(Self::Ctr256),
            (Mode::Gcm, 16) => Some(Self::Gcm128),
            (Mode::Gcm, 32) => Some(Self::Gcm256),
            _ => None,
        }
    }
}

#[derive(Bundle, Clone, Copy, PartialEq, Eq)]
pub struct LoadKey {
    pub connection: u16,
    pub kind: KeyKind,
    /// A 128-bit key is the first 16 bytes.
    pub key: [u8; 32],
}

/// What the node's configuration has left out.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Omitted {
    /// It has only counter mode.
    pub gcm: bool,
    /// It takes only keys of 128 bits.
    pub long_keys: bool,
}

impl Omitted {
    pub const NOTHING: Self = Self { gcm: false, long_keys: false };
}

hdl_gen::registers! {
    /// Loads a connection's key, or with kind 0 erases it. No register shows a key.
    pub const LOAD_KEY: Command<LoadKey, ()> = Command::at(0x000);
    /// What this node lacks. Loading a key of a kind that it lacks erases the connection's key.
    pub const OMITTED: Ro<Omitted> = Ro::at(0x100);
}
