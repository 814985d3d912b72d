//! The cache, between models of HVerb and of the memory port.

mod eviction;
mod history;
mod memory;
mod rates;
mod requests;
mod rig;
