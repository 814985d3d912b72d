//! The host's side of the key-value cache, which builds without the RTL. This crate is internal.

pub mod abi;
#[cfg(feature = "client")]
pub mod client;
#[cfg(feature = "driver")]
pub mod driver;
#[cfg(feature = "gateway")]
pub mod gateway;
#[cfg(feature = "client")]
pub mod pool;
#[cfg(feature = "workload")]
pub mod workload;
