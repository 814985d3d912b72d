//! Runs hdl-gen modules under Verilator from ordinary Rust tests.

#[doc(hidden)]
pub mod verilator;
