//! The simulated world around a node: link, RNICs and traces (internal).
//!
//! ```text
//! Transport ⇄ Rnic ─┐
//! Transport ⇄ Rnic ─┼─ round robin ⇄ link (delay, faults) ⇄ port buffers ⇄ the node's beats
//! Transport ⇄ Rnic ─┘                                     └ pcap
//! ```
//!
//! A [`network::Network`] holds all of that, and a [`World`] runs it together with a node's RTL, an
//! agent and clients. Only [`serve`] reads the wall clock; any other run is determined by its seed.

pub mod dram;
pub mod hbm;
pub mod network;
pub mod replay;
pub mod rnic;
pub mod serve;
pub mod shell;
pub mod time;
pub mod wire;
mod world;

pub use world::{
    Bench, ClientId, ConnectOptions, Departure, Latency, Part, Report, Samples, Split, Stopwatch,
    World, WorldError, WorldOptions, alone, jain_index,
};
