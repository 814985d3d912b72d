//! The cache, between models of HVerb and of the memory port.

mod batches;
mod eviction;
mod history;
mod memory;
mod operations;
mod rates;
mod requests;
mod rig;
