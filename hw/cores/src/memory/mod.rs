//! Gives the AXI4 masters of a core in Verilog a window of memory, which they cannot leave.
//!
//! ```text
//!        the core's clock and reset     ╎        the node's
//! a master ⇄ bursts ⇄ reads, writes ────╎─⇄ its buffers ⇄─┐
//! a master ⇄ …                          ╎                 ├─⇄ window ⇄ the memory port
//! ```
//!
//! Nothing that masters share ever waits for one of them. So one that hangs, or is reset in the middle of
//! a burst, holds up neither another master of its core nor another accelerator.

mod buffers;
mod bursts;
mod slave;
mod window;

use dpu_abi::memory::{MAX_ACCESS_WORDS, WORD_BYTES};

pub(crate) use self::buffers::{Buffered, buffers};
pub(crate) use self::bursts::Burst;
pub(crate) use self::slave::{Channels, Slave, slave};
pub use self::window::{Replies, User, Windows};

/// AXI4 lets no burst cross a boundary of this size.
pub const PAGE_BYTES: u64 = (MAX_ACCESS_WORDS * WORD_BYTES) as u64;

/// The widths of one master's signals, and what it may reach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bus {
    /// A power of two, up to a word.
    pub data_bytes: usize,
    /// A power of two, from [`PAGE_BYTES`].
    pub window_bytes: u64,
}

/// One of a core's AXI4 masters, which may only read or only write.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Master {
    pub bus: Bus,
    /// The name in AXI4 and the core's, of each signal that it has.
    pub ports: Vec<(&'static str, String)>,
}
