//! The plugin for the 250 MHz box of AMD's OpenNIC shell: the node's wrapper, and its folder.

mod boards;
mod bus;
mod clocks;
mod floorplan;
mod folder;
mod hbm;
mod hbm_core;
mod lanes;
mod registers;
mod resets;
#[cfg(test)]
mod tests;
mod top;

use dpu_abi::opennic::{PORT_STRIDE, PORTS};
use dpu_abi::registers::ACCELERATOR_WINDOW_BYTES;
use dpu_abi::sizes::Mtu;
use hdl_gen::packet::BEAT_BYTES;

pub use self::boards::{BOARDS, Board, Resources};
pub(crate) use self::folder::folder;
pub(crate) use self::top::plugin;

/// Ethernet with a VLAN tag, IPv4, UDP, BTH, RETH, an immediate and the ICRC.
const MAX_ROCE_OVERHEAD_BYTES: usize = 18 + 20 + 8 + 12 + 16 + 4 + 4;
const FCS_BYTES: usize = 4;
/// The shell's default `max_pkt_len`, which a host's ordinary frames need.
const ORDINARY_FRAME_BYTES: usize = 1518;

/// The table `[opennic]` of a configuration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Options {
    pub mtu: Mtu,
    pub second_port: SecondPort,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum SecondPort {
    PassThrough,
    Node,
}

impl Options {
    pub const DEFAULT: Self = Self { mtu: Mtu::B4096, second_port: SecondPort::PassThrough };

    /// Why accelerator `index` has no room for its registers, if it has none.
    pub fn window_fault(&self, index: usize) -> Option<String> {
        let most = (PORT_STRIDE / ACCELERATOR_WINDOW_BYTES) as usize;
        (self.nodes() > 1 && index >= most).then(|| {
            format!("with `second_port = \"node\"`, there are registers for {most} accelerators")
        })
    }

    /// Whether each node's share of the card's HBM has so many `bytes`.
    pub fn hbm_holds(&self, bytes: u64) -> bool {
        bytes <= hbm::share(self.nodes())
    }

    /// The ports below this number have a node.
    fn nodes(&self) -> usize {
        match self.second_port {
            SecondPort::PassThrough => 1,
            SecondPort::Node => PORTS,
        }
    }

    /// The least `max_pkt_len` that lets the shell receive our longest frame. It counts the FCS.
    fn least_max_pkt_len(&self) -> usize {
        (self.mtu.bytes() + MAX_ROCE_OVERHEAD_BYTES + FCS_BYTES).max(ORDINARY_FRAME_BYTES)
    }

    /// The longest frame that we send, with any header that a program pushes. The adapter, which
    /// hangs on a frame that its buffer cannot hold, has room for one and a half times `max_pkt_len`.
    fn max_to_wire_beats(&self) -> usize {
        (self.least_max_pkt_len() + dpu_abi::rmt::FRONT_BYTES).div_ceil(BEAT_BYTES)
    }
}
