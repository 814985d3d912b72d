//! The language: signals, state, control flow and modules.

pub mod boolean;
pub mod bundle;
pub mod confinement;
pub mod control;
pub mod domain;
pub mod enums;
pub mod interface;
pub mod memory;
pub mod module;
#[allow(missing_docs, reason = "exported only through `internal`")]
pub mod naming;
pub mod region;
pub mod reset_tree;
pub mod signal;
pub mod sint;
pub mod stage;
pub mod state;
mod target;
pub mod uint;
