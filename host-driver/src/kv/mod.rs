//! The calls of the key-value cache.

mod requests;
mod waiting;
