//! The graph that a description builds, and the checks on it.

pub mod bits;
pub mod check;
pub mod context;
mod fold;
pub mod graph;
