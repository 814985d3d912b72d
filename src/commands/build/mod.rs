//! Commands that make something of a node without running it.

mod block;
mod board;
pub mod generate;
pub mod new;
mod rules;
pub mod synth;
