//! What the request gate tells the NoC.

use dpu_abi::hverb::{Handle, RequestKind};
use dpu_abi::raap::{RemoteBuffer, Status};
use hdl_gen::prelude::*;

/// A request that has taken a slot: all that its handle stands for.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Admitted {
    pub handle: Handle,
    /// Who may use the handle: an accelerator's index, or their count for a [`Refusal`].
    pub port: U<5>,
    pub connection: u16,
    pub credit: U<12>,
    pub input: RemoteBuffer,
    pub output: RemoteBuffer,
    /// Where the credit's receipt is.
    pub receipt_address: u64,
    pub receipt_rkey: u32,
    /// True for the first request that the slot takes after reset, and alternating from there.
    pub turn: bool,
    pub kind: RequestKind,
}

/// An admitted request that no accelerator will see, and what its client is to be told.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub handle: Handle,
    pub status: Status,
}
