//! The DPU-Direct node: its configuration, request gate and top level. This crate is internal.
//!
//! A [`NodeBuilder`] takes a [`Config`] and some [`Accelerator`]s, and builds a [`Node`].

mod accelerator;
mod builtin;
mod chain;
mod config;
mod control;
mod debug;
pub mod dies;
pub mod gate;
mod manual;
mod memory;
mod node;
pub mod opennic;
mod plain;
mod port;
mod regions;
mod rtl_folder;
mod top;

pub use accelerator::Accelerator;
pub use builtin::{Builtin, Builtins, QuotaFlag};
pub use config::Config;
pub use dpu_cores::Containment;
#[doc(hidden)]
pub use dpu_cores::{Limits, chain::StepKind, chain::lend};
pub use dpu_toml::ConfigError;
#[doc(hidden)]
pub use node::{Alone, name_fault};
pub use node::{BuildError, Node, NodeBuilder};
pub use plain::StreamCore;
