//! Runs hdl-gen modules under Verilator from ordinary Rust tests.
