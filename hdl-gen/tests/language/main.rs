//! What the language accepts and emits. Tests that run the output are in `hdl-testbench`.

mod embedding;
mod errors;
mod output;
mod regions;
mod stages;
