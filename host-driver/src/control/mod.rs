//! The control protocol between a client and an agent, and its client's side. Internal.
//!
//! A [`Session`] is TLS 1.3 over TCP, and carries one JSON object a line. It holds at most one
//! connection, which ends with it. `docs/raap.md` specifies the protocol.

mod credentials;
mod identity;
pub mod manifest;
pub mod message;
mod name;
mod refusal;
mod session;
pub(crate) mod tls;

pub use credentials::Credentials;
pub(crate) use identity::read_small;
pub use identity::{FILE_VERSION, FileError, Fingerprint, Identity, private_key};
pub use message::Welcome;
pub(crate) use name::check_name;
pub use refusal::{Reason, Refusal};
pub use session::{ControlError, Session};

/// The agent's TCP port, unless an address names another. It is the one after RoCEv2's.
pub const DEFAULT_PORT: u16 = 4792;
