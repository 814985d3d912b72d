//! Generates, simulates and drives a 100G RoCEv2 accelerator node.
//!
//! | Feature | Adds |
//! |---|---|
//! | None | The client: start at [`Connection`]. It builds without Verilator and libibverbs |
//! | `sim` | The `dpu` command as the function `run`, for a node of your own |
//! | `default-node` | The `dpu` program. A release build carries the default node's model |
//!
//! Both features are on by default.

#![warn(missing_docs)]

#[cfg(feature = "sim")]
mod commands;

pub use dpu_host_driver::{
    Ack, Buffer, ConnectError, ConnectOptions, Connection, ConnectionError, Control, ControlError,
    Element, FileError, KeyCount, Operator, QpFault, Reason, Refusal, Request, RequestError,
    RequestId, Secret, TransportError, Withheld,
};
#[cfg(feature = "sim")]
pub use {
    commands::run,
    dpu_abi::hverb::{self, HverbIn, HverbOut},
    dpu_abi::{raap::Status, sizes::Sizes},
    dpu_builtin::Config,
    dpu_hw::{Accelerator, Containment, NodeBuilder, StreamCore},
    dpu_noc::interleaved,
};

/// An accelerator's host half: what the agent must know and do for it.
#[cfg(feature = "sim")]
pub mod host {
    pub use dpu_driver::{
        Caller, Driver, HostHalf, Metrics, Outcome, Quota, TenantId, Value, Waiting, Window,
    };
}
