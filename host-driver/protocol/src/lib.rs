//! The control protocol between a client and an agent. This crate is internal.
//!
//! A session is TLS 1.3 over TCP, and carries one JSON object a line. It holds at most one
//! connection, which ends with it. `docs/raap.md` specifies the protocol.

mod control;
pub mod handshake;
pub mod hexadecimal;
mod name;
mod refusal;
mod rights;
#[cfg(feature = "session")]
pub mod session;

pub use control::Control;
pub use hexadecimal::Secret;
pub use name::check_name;
pub use refusal::{Reason, Refusal};
pub use rights::Rights;

/// The longest message, with its line feed.
pub const MAX_MESSAGE_BYTES: usize = 4096;

/// The SHA-256 of a certificate. A tenant's is its identity.
pub type Fingerprint = [u8; 32];
