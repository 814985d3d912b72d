//! The host's side of the AES accelerator, which builds without the RTL. This crate is internal.

pub mod abi;
#[cfg(feature = "client")]
pub mod client;
#[cfg(feature = "driver")]
pub mod driver;
#[cfg(feature = "workload")]
pub mod workload;
