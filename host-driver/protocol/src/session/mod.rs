//! What both ends of a session need: its messages, its TLS, and the files that prove who is who.

mod credentials;
pub mod identity;
pub mod manifest;
pub mod message;
pub mod tls;

pub use credentials::Credentials;
pub use identity::{FileError, Identity};
pub use message::Welcome;

/// The agent's TCP port, unless an address names another. It is the one after RoCEv2's.
pub const DEFAULT_PORT: u16 = 4792;
