//! The memory port: how accelerators reach DRAM or HBM, and the AXI4 master that the node exports.

pub use hdl_gen::axi4::{
    INCREMENTING, Master, MasterSig, SLAVE_ERROR, Slave, SlaveSig, WHOLE_WORDS,
};
use hdl_gen::packet::{BEAT_BYTES, Packets};
use hdl_gen::prelude::*;

/// Addresses count words of this size.
pub const WORD_BYTES: usize = BEAT_BYTES;
/// The longest read or write of one access.
pub const MAX_ACCESS_WORDS: usize = 64;
/// The most memory that a node can address.
pub const MAX_BYTES: u64 = (WORD_BYTES as u64) << u32::BITS;
/// What the names of the node's AXI4 ports start with.
pub const PORT_NAME: &str = "m_axi_memory";

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct MemoryRead {
    /// In words, from the start of the accelerator's window.
    pub address: u32,
    /// From 1 to [`MAX_ACCESS_WORDS`].
    pub words: U<{ index_width(MAX_ACCESS_WORDS + 1) }>,
}

/// What an accelerator asks of its window. Addresses wrap around at the window's end.
///
/// Reads are served in order, and so are writes. A read sees a write only if it is made after that
/// write's answer, and a write spares a read only if it is made after that read's data.
#[derive(Interface)]
pub struct MemoryRequests {
    pub reads: Stream<MemoryReadSig>,
    /// The head of a packet's first beat is its address, 32 bits wide. Each beat writes a whole word.
    pub writes: Packets<UInt>,
}

/// What it is answered.
#[derive(Interface)]
pub struct MemoryReplies {
    /// A packet of whole words for each read. A beat's head tells that the memory answered it, or an
    /// earlier one of the packet, with an error; such a beat is zeros.
    pub data: Packets<Bool>,
    /// For each write, whether it failed.
    pub written: Stream<Bool>,
}
