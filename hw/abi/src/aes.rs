//! The arguments and registers of the AES accelerator.

use hdl_gen::prelude::*;
use hdl_gen::regmap::Command;

/// Its name among a node's accelerators.
pub const NAME: &str = "aes";

/// The body of a request.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arguments {
    /// [`Arguments::CTR`]; any other is refused.
    pub mode: u8,
    /// Must be zero.
    pub reserved: U<56>,
    /// The first counter block, as OpenSSL's IV: one big-endian number of 128 bits.
    pub counter: [u8; 16],
}

impl Arguments {
    pub const CTR: u8 = 0;
}

/// What a key may be used for.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
#[bundle(width = 16)]
pub enum KeyKind {
    None,
    Ctr128,
    Ctr256,
}

#[derive(Bundle, Clone, Copy, PartialEq, Eq)]
pub struct LoadKey {
    pub connection: u16,
    pub kind: KeyKind,
    /// A 128-bit key is the first 16 bytes.
    pub key: [u8; 32],
}

hdl_gen::registers! {
    /// Loads a connection's key, or with kind 0 erases it. No register shows a key.
    pub const LOAD_KEY: Command<LoadKey, ()> = Command::at(0x000);
}
