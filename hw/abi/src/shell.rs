//! The OpenNIC shell as its host sees it: PCI IDs and the registers in BAR2.
//!
//! Only the registers that we use are here. Never read others: a hole between two blocks answers
//! with an error, which some servers take as fatal.

use hdl_gen::prelude::*;

pub const VENDOR: u16 = 0x10ee;
/// The size of BAR2, on all boards but the U45N, where it is larger.
pub const BAR_BYTES: u32 = 4 << 20;
/// Where the registers of the 250 MHz box start, and how far they reach.
pub const BOX_BASE: u32 = 0x10_0000;
pub const BOX_BYTES: u32 = 0x10_0000;
/// The most 100G ports that a shell has.
pub const MAX_PORTS: u32 = 2;

/// Its hexadecimal digits read as month, day, hour and minute.
pub const BUILD_TIME: u32 = 0x000;
/// Any write resets everything.
pub const SYSTEM_RESET: u32 = 0x004;
pub const SYSTEM_RESET_DONE: u32 = 0x008;
/// Writing a one resets the block of that bit; see [`Port::cmac_reset`].
pub const SHELL_RESET: u32 = 0x00c;
pub const SHELL_RESET_DONE: u32 = 0x010;
/// The same for the plugin's `mod_rstn`; see [`Port::node_reset`].
pub const USER_RESET: u32 = 0x014;
pub const USER_RESET_DONE: u32 = 0x018;

/// The physical function that a PCI device ID stands for, if the shell can have that ID. These are
/// the QDMA core's own IDs, so other designs have them too.
pub fn function_of(device: u16) -> Option<u32> {
    let [family, function, generation, lanes] = [12, 8, 4, 0].map(|shift| device >> shift & 0xf);
    let is_qdma = family == 9 && function < 4 && matches!(generation, 3 | 4);
    (is_qdma && matches!(lanes, 1 | 2 | 4 | 8 | 0xf)).then_some(function.into())
}

/// One 100G port: a CMAC, a packet adapter, and a physical function of the same number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Port(pub u32);

impl Port {
    /// Where one of its [`cmac`] or [`adapter`] registers is.
    pub const fn register(self, offset: u32) -> u32 {
        offset + 0x4000 * self.0
    }

    /// Its bits of [`SHELL_RESET`].
    pub const fn cmac_reset(self) -> u32 {
        1 << (4 + 4 * self.0)
    }

    pub const fn adapter_reset(self) -> u32 {
        self.cmac_reset() << 1
    }

    /// Its bit of [`USER_RESET`].
    pub const fn node_reset(self) -> u32 {
        1 << self.0
    }
}

/// Port 0's Ethernet MAC.
pub mod cmac {
    pub const TX_CONTROL: u32 = 0x800c;
    pub const RX_CONTROL: u32 = 0x8014;
    /// The bit of either control register that lets frames pass.
    pub const ENABLE: u32 = 1;
    /// The bit of [`TX_CONTROL`] that signals a remote fault to the peer.
    pub const SEND_REMOTE_FAULT: u32 = 0x10;

    pub const VERSION: u32 = 0x8024;
    /// What [`VERSION`] reads if the port exists.
    pub const KNOWN_VERSION: u32 = 0x301;
    /// 1 turns all that is sent back, inside the transceivers.
    pub const LOOPBACK: u32 = 0x8090;
    /// An [`RxStatus`](super::RxStatus). It shows the worst since the previous read.
    pub const RX_STATUS: u32 = 0x8204;

    pub const RS_FEC_ENABLE: u32 = 0x907c;
    pub const RS_FEC_BOTH_WAYS: u32 = 3;
    pub const RS_FEC_MODE: u32 = 0x9000;
    pub const RS_FEC_CORRECT: u32 = 7;

    /// Writing 1 moves the counts since the previous write into the 48-bit registers below.
    pub const LATCH_COUNTS: u32 = 0x82b0;
    pub const FRAMES_SENT: u32 = 0x8500;
    pub const FRAMES_RECEIVED: u32 = 0x8608;
    pub const BAD_FCS: u32 = 0x86c0;
}

/// Port 0's packet adapter: counters of frames, 64 bits each.
pub mod adapter {
    pub const SENT: u32 = 0xb000;
    /// Frames of the plugin's whose `tuser_dst` did not name the port.
    pub const SEND_DROPS: u32 = 0xb010;
    pub const RECEIVED: u32 = 0xb020;
    /// Frames that found the buffer full. It counts too few.
    pub const RECEIVE_DROPS: u32 = 0xb030;
    /// Frames that the CMAC flagged for their FCS or their length.
    pub const RECEIVE_ERRORS: u32 = 0xb040;
}

/// The low bits of the CMAC's receive status.
#[derive(Bundle, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RxStatus {
    pub is_up: bool,
    pub is_aligned: bool,
    pub is_misaligned: bool,
    pub lost_alignment: bool,
    pub has_many_bit_errors: bool,
    /// The peer says that it does not receive us.
    pub remote_fault: bool,
    /// Either of the next two.
    pub local_fault: bool,
    pub internal_fault: bool,
    pub received_fault: bool,
}
