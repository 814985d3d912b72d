//! Programs for the match-action pipeline. This crate is internal.
//!
//! ```text
//! TOML ─ language ─► Program ─ compile ─► Image ─┬─ orders ─► a node's registers
//!                                                └─ interpret ─► what becomes of a frame
//! ```

mod compile;
mod image;
mod interpret;
mod language;

pub use compile::{Compiled, Usage};
pub use image::{Image, Order, Pipeline, StageImage};
pub use interpret::{Fate, Outcome};
pub use language::{Amendment, Program, Row, RowId, Table};

/// Why a program, or a change to one, was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ProgramError {
    #[error(transparent)]
    File(#[from] dpu_toml::ConfigError),
    #[error("{0}")]
    Change(String),
}
