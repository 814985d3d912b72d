//! AES, at 512 bits a cycle.
//!
//! ```text
//!              ┌───────────────── input queue ─────────────────┐
//! pieces ──────┴─► counter blocks ─► cipher ─► keystream queue ─⊕─► results
//! registers ─► keys, by connection ────┘
//! ```

mod cipher;
mod ctr;
mod field;
mod keys;
mod round;
mod schedule;

pub use cipher::{CIPHER_LATENCY, Key, KeySig, aes_cipher};
pub use ctr::aes_ctr;
pub use keys::{KeyLoad, KeyLoadSig, aes_registers};
