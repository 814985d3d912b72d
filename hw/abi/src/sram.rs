//! The ports of the shared SRAM. Addresses count bytes, and need no alignment.

use hdl_gen::packet::Packets;
use hdl_gen::prelude::*;

/// The longest read or write of one access.
pub const MAX_ACCESS_BYTES: usize = 4096;

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct SramRead {
    pub address: U<24>,
    pub length: u16,
}

/// What a user of the SRAM asks. Its reads are served in order, and so are its writes.
#[derive(Interface)]
pub struct SramRequests {
    pub reads: Stream<SramReadSig>,
    /// Each packet's head is its address, 24 bits wide. An empty one writes nothing.
    pub writes: Packets<UInt>,
}

/// What it is answered.
#[derive(Interface)]
pub struct SramReplies {
    /// One packet for each read, an empty one for a read of no bytes.
    pub data: Packets<()>,
    /// Holds for a cycle for each write, once every later read will see it.
    pub written: Bool,
}
