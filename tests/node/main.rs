//! The default node's RTL end to end: clients, link and agent around it, and the `aes` crate as the
//! reference. Every test ends with the world's check that all is idle and every frame is counted.

mod card;
mod collectives;
mod congestion;
mod core_memory;
mod failures;
mod faults;
mod gcm;
mod kv;
mod memory_port;
mod rates;
mod recovery;
mod restart;
mod scene;
mod silence;
mod sizes;
mod skipping;
mod start;
mod stripes;
mod tenants;
mod transfers;
mod verbs;
