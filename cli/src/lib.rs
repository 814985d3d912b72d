//! What all of `dpu`'s commands share: flags, files, figures and charts. This crate is internal.
//!
//! A command is a [`Subcommand`], and a built-in accelerator offers its own in a `Kit`. Without
//! the feature `sim`, only what an agent needs is left.

mod common;
#[cfg(feature = "sim")]
pub mod connected;
pub mod console;
#[cfg(feature = "sim")]
pub mod destination;
mod error;
pub mod files;
mod kit;
#[cfg(feature = "sim")]
pub mod model;
#[cfg(feature = "sim")]
pub mod plot;
pub mod program;
#[cfg(feature = "sim")]
pub mod remote;
#[cfg(feature = "sim")]
pub mod running;
pub mod setup;
#[cfg(feature = "sim")]
pub mod simulation;
#[cfg(feature = "sim")]
pub mod summary;
pub mod table;
pub mod values;

pub use common::{Common, Flags, require_accelerator};
pub use error::{Exit, Usage, usage};
#[cfg(feature = "sim")]
pub use kit::Kit;
pub use kit::Subcommand;
