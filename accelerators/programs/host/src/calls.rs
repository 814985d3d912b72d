//! The control calls of `programs`, and what they carry.

use serde::{Deserialize, Serialize};

pub const LOAD: &str = "load_program";
pub const LIST: &str = "list_programs";
pub const UNLOAD: &str = "unload_program";

/// A program that a tenant has loaded.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Program {
    /// Its name among the tenant's.
    pub name: String,
    /// What requests call it, on any connection of its tenant. One that is loaded again has another.
    pub number: u32,
    /// How many words of the node's program store it takes.
    pub instructions: u32,
}
