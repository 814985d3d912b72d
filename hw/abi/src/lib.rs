//! Every header, message and register of a DPU-Direct node, defined once for the RTL and the driver.
//!
//! This crate is internal. The formats that it defines are stable; its Rust names are not.

pub mod arguments;
pub mod crc32;
pub mod raap;
pub mod regions;
pub mod sizes;
pub mod time;
pub mod wire;

// A client needs none of these.
#[cfg(feature = "node")]
pub mod adapter;
#[cfg(feature = "node")]
pub mod chain;
#[cfg(feature = "node")]
pub mod congestion;
#[cfg(feature = "node")]
pub mod cores;
#[cfg(feature = "node")]
pub mod counters;
#[cfg(feature = "node")]
pub mod debug;
#[cfg(feature = "node")]
pub mod engine;
#[cfg(feature = "node")]
pub mod hverb;
#[cfg(feature = "node")]
pub mod mailbox;
#[cfg(feature = "node")]
pub mod memory;
#[cfg(feature = "node")]
pub mod opennic;
#[cfg(feature = "node")]
pub mod registers;
#[cfg(feature = "node")]
pub mod rmt;
#[cfg(feature = "node")]
pub mod shell;
#[cfg(feature = "node")]
pub mod sram;
#[cfg(feature = "node")]
pub mod trace;
