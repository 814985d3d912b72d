//! Why the agent could not do something.

use dpu_abi::raap::MAX_CREDITS;
use dpu_abi::registers::{MAGIC, MAP_VERSION};
use dpu_abi::sizes::Sizes;
use dpu_driver::BusError;
use dpu_protocol::Refusal;

/// Why the agent could not do something. No variant holds a secret.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum AgentError {
    #[error(transparent)]
    Bus(#[from] BusError),
    #[error(transparent)]
    Program(#[from] dpu_rmt_program::ProgramError),
    #[error("this is no DPU-Direct node: its ID register reads {0:#010x}, not {MAGIC:#010x}")]
    NotANode(u32),
    #[error("the node's register map has version {0}, and this driver knows version {MAP_VERSION}")]
    Version(u32),
    #[error("the node did not become ready after its reset")]
    NotReady,
    #[error("the node does not finish the work of an earlier agent's clients, so it must be reset")]
    NeedsReset,
    #[error(
        "the node's accelerator `{0}` has a host half that this program lacks; use the program that \
         generated the node"
    )]
    NoDriver(String),
    /// An accelerator's driver, or the way to it.
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("all {0} of the node's queue pairs are in use")]
    OutOfQueuePairs(u32),
    #[error("the node has no run of {wanted} free slots; the longest has {longest}")]
    OutOfSlots { wanted: usize, longest: usize },
    #[error("a connection has from 1 to {MAX_CREDITS} credits, not {0}")]
    Credits(usize),
    /// A setting, and the range that it must be in.
    #[error("{0} must be {1}")]
    OutOfRange(&'static str, &'static str),
    #[error("the node has no accelerator named `{0}`")]
    UnknownAccelerator(String),
    #[error("`{accelerator}` refuses the access to its register {offset:#x}, or does not answer")]
    CoreRefused { accelerator: String, offset: u32 },
    #[error("the register {offset:#x} does not fit the {bits} address bits of `{accelerator}`")]
    BeyondCore { accelerator: String, offset: u32, bits: u8 },
    #[error(
        "`{0}` is not shared, and has been given to a tenant or to queue pairs of another domain; \
         it may hold their data until the FPGA is programmed again"
    )]
    CoreTaken(String),
    #[error("there is no connection {0}")]
    UnknownConnection(u16),
    #[error("connection {0} was free, but the node still holds work of it")]
    StillBusy(u16),
    #[error("queue pair {0:#x} exists already")]
    NumberInUse(u32),
    #[error(
        "queue pairs {number:#x} and {other:#x} would share one place in the node: numbers must \
         differ modulo {queue_pairs}"
    )]
    SameIndex { number: u32, other: u32, queue_pairs: u32 },
    #[error("a client's connection has the place in the node that queue pair {0:#x} needs")]
    IndexGranted(u32),
    #[error("clients are sending their requests to queue pair {0:#x}")]
    GateInUse(u32),
    #[error("there is no queue pair {0:#x}")]
    UnknownQueuePair(u32),
    #[error("the accelerator `{0}` cannot serve this queue pair: it has too many, or takes none")]
    Declined(String),
    #[error("another listener has the port {0}")]
    PortInUse(u16),
    #[error("all {0} of the queue pairs that its port may hold are in use")]
    Crowded(u32),
    #[error("the set-up cannot use {0}, which is kept for --perftest")]
    KeptForPerftest(&'static str),
    #[error(
        "the shared SRAM may hold the data of an earlier agent's peers, which perftest could read; \
         reset the node first"
    )]
    InheritedSram,
    #[error("another region has the rkey {0:#x}")]
    RkeyInUse(u32),
    #[error("no region has the rkey {0:#x}")]
    UnknownRegion(u32),
    #[error("the node has only {0} regions")]
    OutOfRegions(u32),
    #[error("the shared SRAM has no room for {wanted} bytes, only for {longest}")]
    OutOfSram { wanted: u32, longest: u32 },
}

impl AgentError {
    pub(super) fn same_index(number: u32, other: u32, sizes: &Sizes) -> Self {
        Self::SameIndex { number, other, queue_pairs: sizes.queue_pairs }
    }
}
