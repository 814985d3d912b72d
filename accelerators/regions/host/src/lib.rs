//! The host's side of regions and copies, which builds without the RTL. This crate is internal.

pub mod abi;
pub mod calls;
#[cfg(feature = "client")]
pub mod client;
#[cfg(feature = "driver")]
pub mod driver;
#[cfg(feature = "workload")]
pub mod workload;
