//! The graph that a description builds, and the checks on it.

#[allow(missing_docs, reason = "exported only through `internal`")]
pub mod bits;
pub mod check;
pub mod context;
mod fold;
pub mod footprint;
pub mod graph;
mod keywords;
mod mistakes;
pub mod names;
pub mod regions;
pub mod sources;
