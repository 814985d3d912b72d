//! The node of `examples/regions.toml` end to end: regions, copies and programs. Every test ends with
//! the world's check that all is idle and every frame is counted.

mod assembly;
mod copies;
mod helpers;
mod instructions;
mod neighbours;
mod rights;
mod scene;
mod walks;
