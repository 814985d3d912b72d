//! The host's side of programs, which builds without the RTL. This crate is internal.

pub mod abi;
pub mod calls;
#[cfg(feature = "client")]
pub mod client;
#[cfg(feature = "driver")]
pub mod driver;
pub mod loader;
#[cfg(feature = "workload")]
pub mod workload;
