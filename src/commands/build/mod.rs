//! Commands that make something of a node without running it.

mod block;
mod board;
pub mod generate;
mod rules;
pub mod synth;
