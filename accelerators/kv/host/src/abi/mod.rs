//! The requests, results and registers of the key-value cache.

mod registers;
mod requests;

pub use registers::*;
pub use requests::*;

/// Its name among a node's accelerators.
pub const NAME: &str = "kv";
