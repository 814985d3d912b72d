//! What all of `dpu`'s commands share: flags, files, figures and charts. This crate is internal.
//!
//! A command is a [`Subcommand`], and a built-in accelerator offers its own in a [`Kit`].

mod common;
pub mod console;
pub mod destination;
mod error;
pub mod files;
mod kit;
pub mod model;
pub mod plot;
pub mod program;
pub mod remote;
pub mod running;
pub mod setup;
pub mod simulation;
pub mod summary;
pub mod table;
pub mod values;

pub use common::{Common, Flags, require_accelerator};
pub use error::{Exit, Usage, usage};
pub use kit::{Kit, QuotaFlag, Subcommand};
