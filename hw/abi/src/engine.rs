//! What passes between the RoCEv2 engine and the rest of the node.

use hdl_gen::packet::BeatSig;
use hdl_gen::prelude::*;

use crate::hverb::Handle;
use crate::sizes::PAGE_BYTES;
use crate::wire::{Deth, RoceHeaders};

/// Whose work this is. The engine hands it back unread.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag {
    pub port: U<5>,
    pub handle: Handle,
    pub offset: u32,
    pub notify: bool,
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Read,
    Write,
    WriteWithImmediate,
    /// One packet of a SEND. On a UD QP it must be the whole message.
    Send,
    /// The last packet of a SEND with immediate.
    SendWithImmediate,
}

/// One request packet for the requester to send. Its packet is a WRITE's or a SEND's payload, of at most the
/// QP's MTU, or empty for a READ.
///
/// Whoever posts it has set aside its pages of the replay store (one for a READ), and for a READ
/// one of the peer's READ credits and room for the data. So the engine never refuses work.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Work {
    /// The QP's index.
    pub qp: u16,
    pub verb: Verb,
    pub address: u64,
    pub rkey: u32,
    pub length: u16,
    /// For a READ, the label of its [`ReadData`].
    pub immediate: u32,
    /// Whether it is the first packet of its SEND, and the last. All but the last are a full MTU,
    /// and no other work for the QP may come between them.
    pub starts_send: bool,
    pub ends_send: bool,
    /// Whether the peer is asked to acknowledge it.
    pub wants_ack: bool,
    pub tag: Tag,
}

/// What the upper half of a READ's `immediate` says, to an engine that makes atomics. To all but its
/// headers, an atomic is a READ of 8 bytes. Its packet's first beat starts with its operands, as they
/// are sent.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReadKind {
    pub is_atomic: bool,
    pub adds: bool,
}

impl ReadKind {
    /// Where in the immediate it lies.
    pub const BITS: std::ops::Range<usize> = 16..18;
}

/// Work that is over, acknowledged or failed, and whose pages are free again. One for each [`Work`].
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Retired {
    pub qp: u16,
    pub is_read: bool,
    pub length: u16,
    pub failed: bool,
    pub tag: Tag,
}

/// How a QP's peer is answering. The engine reports it whenever it may have changed.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Liveness {
    pub is_ready: bool,
    /// A packet is on its way, and the QP's timer runs.
    pub awaits_answer: bool,
    /// The time-outs since the peer last answered. After one, the peer is *silent*.
    pub timeouts: U<5>,
    /// Urging it would cancel the back-off of its timer.
    pub may_hurry: bool,
    /// It has been hurried [`HURRIED_PROBES`] times in vain, so urging it would fail it.
    pub is_overdue: bool,
    pub window: Window,
}

/// How much a QP's path has use for. All zeros change nothing about its share of the buffers.
#[derive(Bundle, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Window {
    /// Its round trip is so long that line rate takes more than the usual share.
    pub is_distant: bool,
    /// Unless this is 0, congestion or loss limits its outstanding READs: to 16 steps less this many.
    pub throttle: U<{ Window::THROTTLE_BITS }>,
}

impl Window {
    pub const THROTTLE_BITS: usize = 4;
    const STEP_BYTES: usize = 16 << 10;
}

impl WindowSig {
    /// Whether another READ may follow outstanding ones of this many `pages`.
    pub fn admits_read(self, pages: UInt) -> Bool {
        let steps = pages.resize(16).bits(index_width(Window::STEP_BYTES / PAGE_BYTES)..);
        !self.throttle.any() | steps.le((!self.throttle).widen(steps.width()))
    }
}

/// How many probes a silent peer may miss while others need its room: 1.3 ms at the default time-out.
pub const HURRIED_PROBES: usize = 20;

/// Part of a READ's data, in order and each byte once. Its consumer may stall only briefly,
/// as received frames wait meanwhile.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReadData {
    pub tag: Tag,
    pub label: u16,
    /// How far into the READ it starts.
    pub position: u16,
    pub length: u16,
    pub ends_read: bool,
    /// The QP failed. `position` and `length` are what the READ lacks; the packet is empty.
    pub failed: bool,
}

/// What the headers of a UD SEND say.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Datagram {
    pub source_ip: u32,
    pub source_qp: U<24>,
    /// The payload's.
    pub length: u16,
}

/// The frames that look like UD SENDs, as they arrive and before they are checked. So their
/// consumer can look things up meanwhile, but must change nothing until it has the verdict.
#[derive(Clone, Copy, Signal)]
pub struct Datagrams {
    /// Whole frames, of two beats or more. The head counts from the second.
    pub frames: Flow<BeatSig<DatagramSig>>,
    /// Holds [`Datagrams::VERDICT_CYCLES`] after the last beat of a frame that has passed every
    /// check, and is for the node's QP with the right Q_Key.
    pub is_good: Bool,
}

impl Datagrams {
    /// Where in a frame the payload starts.
    pub const PAYLOAD_OFFSET: usize = RoceHeaders::BYTES + Deth::BYTES;
    pub const VERDICT_CYCLES: usize = 5;
}

/// A buffer in the shared SRAM for a QP's next SEND, or to be used up by a WRITE with immediate.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receive {
    pub qp: u16,
    pub address: U<24>,
    pub capacity: U<25>,
    pub tag: Tag,
}

/// The end of a [`Receive`], one for each. Its data is in the shared SRAM by now.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Received {
    pub tag: Tag,
    /// The message's length.
    pub length: u32,
    pub immediate: u32,
    pub has_immediate: bool,
    /// A WRITE with immediate used it, and wrote elsewhere.
    pub is_write: bool,
    /// The QP is not ready or has failed, or it had `RECEIVES_PER_QP` receives already.
    pub failed: bool,
}
