//! The cores of the built-in accelerators. This crate is internal.

pub mod aes;
pub mod echo;
