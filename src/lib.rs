//! Generates, simulates and drives a 100G RoCEv2 accelerator node.
//!
//! | Feature | Adds |
//! |---|---|
//! | None | The client: start at [`Connection`]. It builds without Verilator and libibverbs |
//! | `agent` | The `dpu` program, and the same as the function `run` for a node of your own, with only the commands that a node's CPU needs |
//! | `sim` | All other commands, and the simulator |
//! | `default-node` | A release build carries the default node's model |
//!
//! All are on by default.

#![warn(missing_docs)]

#[cfg(feature = "agent")]
mod commands;

pub use dpu_host_driver::*;
#[cfg(feature = "agent")]
pub use {
    commands::run,
    dpu_abi::hverb::{self, HverbIn, HverbOut},
    dpu_abi::{raap::Status, regions, sizes::Sizes},
    dpu_builtin::Config,
    dpu_hw::{Accelerator, Containment, NodeBuilder, StreamCore},
    dpu_noc::interleaved,
};

/// An accelerator's host half: what the agent must know and do for it.
#[cfg(feature = "agent")]
pub mod host {
    pub use dpu_driver::{
        Caller, Driver, HostHalf, Metrics, Outcome, Quota, Saved, Seats, Taken, TenantId, Value,
        Waiting, Window,
    };
}
