//! How much of everything a node has.

use hdl_gen::prelude::*;

/// The unit in which the replay store and the inboxes are shared out.
pub const PAGE_BYTES: usize = 256;
/// The cycles in one tick of the time base: 1.024 µs at 250 MHz.
pub const TICK_CYCLES: usize = 256;
/// The READs and atomics that a peer may have outstanding on one QP: its `max_rd_atomic`.
pub const RESPONDER_RESOURCES: usize = 16;
/// The receives that can be posted on one QP.
pub const RECEIVES_PER_QP: usize = 16;
/// The further QPs that a connection may have, over which the node spreads its work on a lossy path.
pub const STRIPES: usize = 8;
/// The most accelerators that a node can have.
pub const MAX_ACCELERATORS: usize = 31;

/// The sizes that a configuration chooses, all powers of two. The `SIZES` register shows them.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Sizes {
    /// RC queue pairs, and so connections: a connection has its QP's index. At most 65,536.
    pub queue_pairs: u32,
    /// Request slots, which the agent shares out as credits. At most 65,536.
    pub slots: u32,
    /// Pages that hold work from its posting until its acknowledgement. At most 32,768.
    pub replay_pages: u32,
    /// Pages in which an accelerator's READ data waits, unless it wants fewer. At most 32,768.
    pub inbox_pages: u32,
    /// Beats of 64 bytes in which received frames wait for their ICRC and their turn.
    pub receive_beats: u32,
    /// The shared SRAM, at most 16 MiB.
    pub sram_bytes: u32,
    /// Windows of the shared SRAM that peers can reach. At most 64.
    pub regions: u32,
}

impl Sizes {
    /// One connection may take a quarter of a buffer, which is line rate at a round trip of a few
    /// microseconds. So two that are stuck leave enough for a third.
    pub const DEFAULT: Self = Self {
        queue_pairs: 1024,
        slots: 4096,
        replay_pages: 4096,
        inbox_pages: 2048,
        receive_beats: 512,
        sram_bytes: 1 << 20,
        regions: 16,
    };
}

/// The path MTU: the most payload in one packet. The codes are those of InfiniBand.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mtu {
    B256 = 1,
    B512,
    B1024,
    B2048,
    B4096,
}

impl Mtu {
    pub const MAX: Self = Self::B4096;

    pub const fn bytes(self) -> usize {
        128 << self as usize
    }

    pub fn from_size(bytes: usize) -> Option<Self> {
        Self::ALL.iter().copied().find(|mtu| mtu.bytes() == bytes)
    }

    /// The packets that a message of `length` bytes takes: an empty one takes a packet too.
    pub fn packets_of(mtu: Enum<Self>, length: UInt) -> UInt {
        let last_byte = length.decrement_if(length.any());
        let options =
            Self::ALL.iter().map(|&size| (mtu.eq(size), last_byte >> index_width(size.bytes())));
        one_hot_select(options) + 1
    }

    /// [`Mtu::bytes`] in hardware, 16 bits wide.
    pub fn bytes_of(mtu: Enum<Self>) -> UInt {
        let one_hot = Self::ALL.iter().map(|&size| mtu.eq(size).pack());
        concat([uint(8, 0)].into_iter().chain(one_hot)).widen(16)
    }
}

/// The pages that a packet of `bytes` takes: an empty one takes a page too. 16 bits in and out.
pub fn pages_for(bytes: UInt) -> UInt {
    bytes.eq(0).select(1, bytes.div_ceil(PAGE_BYTES).widen(16))
}
