//! The bindings that `build.rs` generates from `shim/shim.h`.

#![allow(unsafe_code, dead_code, non_camel_case_types, clippy::undocumented_unsafe_blocks)]

include!(concat!(env!("OUT_DIR"), "/shim.rs"));
