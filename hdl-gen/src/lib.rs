//! A hardware description language embedded in Rust that emits SystemVerilog.
