//! A model of the OpenNIC shell with one port, as a plugin and a driver meet it.
//!
//! ```text
//! network ⇄ CMAC ⇄ packet adapter ⇄ the plugin ⇄ the host's DMA
//!  BAR2 ─────┴──────────┴─ resets ──────┘
//! ```
//!
//! It has the real shell's traps: the wrong `tuser_size` after a bad frame, frames dropped for their
//! `tuser_dst`, the hang on an oversized frame, no padding, latched status, and resets of one cycle.
//! It also has the one of the host's driver, whose buffer a long frame overruns.

mod adapter;
mod cmac;
pub(crate) mod onic;
mod resets;
#[cfg(test)]
mod tests;

use std::collections::VecDeque;

use dpu_abi::shell::{self as map, Port};
use dpu_abi::wire::MIN_FRAME_BYTES;
use dpu_card::Fec;

pub use cmac::Line;
pub(crate) use resets::ResetLines;

use crate::network::{BEAT_BYTES, Network, RxBeat, wire_time};
use crate::time::Picos;
use adapter::Adapter;
use cmac::Cmac;
use resets::Resets;

const PORT: Port = Port(0);
/// The port's bit in `tuser_src` and `tuser_dst`, and that of the host's first function.
const WIRE: u16 = 1 << 6;
pub(crate) const HOST: u16 = 1;
const FCS_BYTES: usize = 4;
const BUILD_TIME: u32 = 0x0102_1200;
/// What an unused word of a block reads as, and the tag of the stub in place of port 1.
const UNUSED: u32 = 0xdead_beef;
const ABSENT_PORT: u32 = 0xc100_0000;

type Fault = Box<dyn FnMut(&mut Vec<u8>) -> Reception>;

/// How a shell was built, and what it is plugged into.
#[derive(Clone, Copy, Debug)]
pub struct ShellOptions {
    /// The longest frame that it receives, with its FCS, which also sizes its buffers. 4,182 by
    /// default: the least for an MTU of 4,096.
    pub max_pkt_len: usize,
    /// The FEC of the link's far end, to which the port is brought up; RS by default.
    pub peer_fec: Fec,
}

impl Default for ShellOptions {
    fn default() -> Self {
        Self { max_pkt_len: 4182, peer_fec: Fec::Rs }
    }
}

/// What the CMAC makes of a frame.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reception {
    Good,
    BadFcs,
    Lost,
}

/// The `tuser` fields of the shell's streams.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Labels {
    pub size: u16,
    pub source: u16,
    pub destination: u16,
}

/// A beat that a design gives out.
pub(crate) struct Transfer {
    pub data: [u8; BEAT_BYTES],
    pub keep: u64,
    pub last: bool,
    pub labels: Labels,
}

/// The shell around a simulated plugin. Its public methods plant faults.
pub struct Shell {
    options: ShellOptions,
    cmac: Cmac,
    adapter: Adapter,
    resets: Resets,
    fault: Option<Fault>,
    now: Picos,
    wire_free_at: Picos,
    /// Frames in the loopback, and when each has arrived.
    looped: VecDeque<(Picos, Vec<u8>)>,
    resets_in_mid_frame: [u64; 2],
    breach: Option<&'static str>,
}

impl Shell {
    /// A shell that has just been given power.
    pub(crate) fn new(options: ShellOptions) -> Self {
        Self {
            options,
            cmac: Cmac::new(options.peer_fec),
            adapter: Adapter::new(options.max_pkt_len),
            resets: Resets::at_power_up(),
            fault: None,
            now: Picos::ZERO,
            wire_free_at: Picos::ZERO,
            looped: VecDeque::new(),
            resets_in_mid_frame: [0; 2],
            breach: None,
        }
    }

    /// Changes what the transceivers are connected to.
    pub fn set_line(&mut self, line: Line) {
        self.cmac.set_line(line, self.now);
    }

    /// Shows `fault` each frame that the CMAC receives, in loopback too. What it changes counts as
    /// damage behind the check of the FCS.
    pub fn set_fault(&mut self, fault: impl FnMut(&mut Vec<u8>) -> Reception + 'static) {
        self.fault = Some(Box::new(fault));
    }

    /// How many frames the plugin has been offered with another frame's `tuser_size`.
    pub fn mislabelled_frames(&self) -> u64 {
        self.adapter.mislabelled
    }

    /// How many resets of the node came while a frame had passed in part: into the plugin, and out.
    pub fn resets_in_mid_frame(&self) -> [u64; 2] {
        self.resets_in_mid_frame
    }

    /// The first of the shell's rules that the plugin has broken.
    pub fn breach(&self) -> Option<&'static str> {
        self.breach.or(self.adapter.breach)
    }

    pub(crate) fn options(&self) -> ShellOptions {
        self.options
    }

    /// Moves whole frames between the network and the adapter, in the cycle that starts `now`. Tells
    /// whether any are still to move.
    #[inline]
    pub(crate) fn advance(&mut self, now: Picos, network: &mut Network) -> bool {
        self.now = now;
        while let Some(frame) = network.take_rx_frame() {
            if !self.cmac.is_looped() && !self.receive(frame) {
                network.count_rx_overflow();
            }
        }
        while let Some((_, frame)) = self.looped.pop_front_if(|(arrival, _)| *arrival <= now) {
            self.receive(frame);
        }
        if self.wire_free_at < now + Picos::CYCLE && !network.has_tx_frame() {
            self.transmit(self.wire_free_at.max(now), network);
        }
        self.adapter.has_frame_to_send() || !self.looped.is_empty() || self.resets.is_busy()
    }

    #[inline]
    pub(crate) fn rx_beat(&self) -> Option<(RxBeat<'_>, Labels)> {
        self.adapter.rx_beat(self.now)
    }

    #[inline]
    pub(crate) fn take_rx_beat(&mut self) {
        self.adapter.take_rx_beat(self.now);
    }

    #[inline]
    pub(crate) fn tx_ready(&self) -> bool {
        self.adapter.tx_ready(self.now)
    }

    #[inline]
    pub(crate) fn push_tx_beat(&mut self, beat: &Transfer) {
        self.adapter.push_tx_beat(self.now, beat);
    }

    /// The resets for the next edge of `axil_aclk`, before which `mod_rst_done` is `done`.
    #[inline]
    pub(crate) fn clock_resets(&mut self, done: u16) -> ResetLines {
        let lines = self.resets.clock(done);
        if lines.modules & PORT.node_reset() as u16 != 0 {
            let counts = self.resets_in_mid_frame.iter_mut().zip(self.adapter.is_in_mid_frame());
            counts.for_each(|(count, is_cut)| *count += u64::from(is_cut));
        }
        lines
    }

    /// Whether the adapter and the DMA are in reset, so that no beat moves.
    #[inline]
    pub(crate) fn is_in_reset(&self) -> bool {
        self.resets.holds_shell()
    }

    /// Reads a word of BAR2 outside the plugin's box; `None` in a hole between the blocks.
    pub(crate) fn read(&mut self, offset: u32, now: Picos) -> Option<u32> {
        Some(match offset {
            map::BUILD_TIME => BUILD_TIME,
            map::SYSTEM_RESET_DONE => self.resets.is_all_done().into(),
            map::SHELL_RESET_DONE if self.cmac.is_in_reset(now) => !PORT.cmac_reset(),
            map::SHELL_RESET_DONE => u32::MAX,
            map::USER_RESET_DONE => 0xffff_0000 | u32::from(self.resets.done()),
            0x4..0x6000 => UNUSED,
            0x8000..0xb000 => self.cmac.read(offset, now),
            0xb000..0xc000 => self.adapter.read(offset).unwrap_or(UNUSED),
            0xc000..0x1_0000 => ABSENT_PORT | (offset - 0xc000),
            _ => return None,
        })
    }

    /// Writes such a word; `None` in a hole.
    pub(crate) fn write(&mut self, offset: u32, value: u32, now: Picos) -> Option<()> {
        match offset {
            map::SYSTEM_RESET if self.resets.is_all_done() => {
                self.resets.reset_all();
                self.reset_blocks(u32::MAX, now);
            }
            map::SHELL_RESET => self.reset_blocks(value, now),
            map::USER_RESET => self.resets.reset_modules(value as u16),
            0x8000..0xb000 => self.cmac.write(offset, value, now),
            0..0x6000 | 0xb000..0x1_0000 => {}
            _ => return None,
        }
        Some(())
    }

    fn reset_blocks(&mut self, bits: u32, now: Picos) {
        if bits & PORT.cmac_reset() != 0 {
            self.cmac.reset(now);
            self.looped.clear();
        }
        if bits & PORT.adapter_reset() != 0 {
            self.breach = self.breach();
            self.adapter = Adapter::new(self.options.max_pkt_len);
        }
    }

    /// `false` if the frame was lost for want of room.
    fn receive(&mut self, mut frame: Vec<u8>) -> bool {
        if !self.cmac.receives(self.now) {
            return true;
        }
        let reception = self.fault.as_mut().map_or(Reception::Good, |fault| fault(&mut frame));
        if reception == Reception::Lost {
            return true;
        }
        self.cmac.count_received(reception == Reception::BadFcs);
        let fits = (MIN_FRAME_BYTES..=self.options.max_pkt_len - FCS_BYTES).contains(&frame.len());
        self.adapter.receive(frame, fits && reception == Reception::Good)
    }

    fn transmit(&mut self, start: Picos, network: &mut Network) {
        let Some(frame) = self.adapter.send(start) else { return };
        self.wire_free_at = start + wire_time(frame.len());
        if !self.cmac.sends(start) {
            return;
        }
        self.cmac.count_sent();
        if frame.len() < MIN_FRAME_BYTES {
            // Nothing pads it, so whoever receives it throws it away.
            self.breach.get_or_insert("a frame for the wire was shorter than 60 bytes");
        } else if self.cmac.is_looped() {
            self.looped.push_back((self.wire_free_at, frame));
        } else {
            network.send_tx_frame(frame);
        }
    }
}
