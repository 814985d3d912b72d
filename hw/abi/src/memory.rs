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

/// The head of a beat that writes only some bytes of its word.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct PartialWrite {
    /// As for a write of whole words, it counts on the packet's first beat.
    pub address: u32,
    /// A bit for each byte that this beat writes.
    pub bytes: u64,
}

/// What an accelerator asks of its window. Addresses wrap around at the window's end.
///
/// Reads are served in order, and so are writes. A read sees a write only if it is made after that
/// write's answer, and a write spares a read only if it is made after that read's data.
#[derive(Interface)]
pub struct MemoryRequests {
    pub reads: Stream<MemoryReadSig>,
    /// The head of a packet's first beat is its address, 32 bits wide. Each beat writes a whole word,
    /// unless the heads are packed [`PartialWrite`]s instead.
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

/// What the names of the plugin's ports to the card's HBM start with. A number follows: each node has two.
pub const HBM_PORT_NAME: &str = "m_axi_hbm";
/// The plugin's input that says that the HBM has been initialised.
pub const HBM_READY: &str = "hbm_ready";
/// The plugin's output that is low while the HBM is to be reset.
pub const HBM_RUNS: &str = "hbm_resetn";
/// Each HBM port carries one half of every word.
pub const HALF_BYTES: usize = WORD_BYTES / 2;
/// What the plugin uses of the HBM: one stack of the smallest card.
pub const HBM_BYTES: u64 = 4 << 30;

/// What the plugin drives of an HBM port, which is AXI3. Bursts have one ID, and are of whole beats at
/// rising addresses.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct HbmMaster {
    pub awvalid: bool,
    pub awaddr: u32,
    pub awlen: U<4>,
    pub wvalid: bool,
    pub wdata: [u8; HALF_BYTES],
    pub wstrb: u32,
    pub wlast: bool,
    pub bready: bool,
    pub arvalid: bool,
    pub araddr: u32,
    pub arlen: U<4>,
    pub rready: bool,
}

/// What the HBM drives.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct HbmSlave {
    pub awready: bool,
    pub wready: bool,
    pub bvalid: bool,
    pub bresp: U<2>,
    pub arready: bool,
    pub rvalid: bool,
    pub rdata: [u8; HALF_BYTES],
    pub rresp: U<2>,
    pub rlast: bool,
}
