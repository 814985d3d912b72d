//! Parts that accelerators on HVerb have in common. This crate is internal.

mod claims;
mod semaphores;
pub mod words;

pub use claims::insist;
pub use semaphores::{Fate, Passage, semaphores};
