//! Where the engine and the host share the port.
//!
//! ```text
//! rx ─ steer ─┬─ remove tag ─► to_engine      from_engine ─ insert tag ─┬─ merge ─► tx
//!             ├─ store ──────► to_host        from_host ─ store ─ pad ──┤
//!             └─ store ─ pad ───────────────────────────────────────────┘
//! ```

mod steer;
mod vlan;

use dpu_abi::counters::Counter;
use dpu_abi::registers::{NetworkSig, TrafficClassSig};
use dpu_abi::rmt::{Destination, OriginSig, Source};
use dpu_abi::wire::{Ethernet, Ipv4, MIN_FRAME_BYTES, header_at};
use hdl_gen::packet::{
    self, BEAT_BYTES, BeatSig, Ending, FrameLimits, Packets, WhenFull, frame_fifo,
};
use hdl_gen::prelude::*;

// A module cannot be called `edge`, which is a keyword of SystemVerilog.
pub use self::port_edge as edge;
use crate::Tally;

/// The longest frame to or from the host, without its FCS: a whole number of beats.
pub const MAX_HOST_FRAME_BYTES: usize = 150 * BEAT_BYTES;
/// As deep as a block RAM is at its widest.
const HOST_STORE: FrameLimits = FrameLimits {
    beats: 512,
    frame_beats: MAX_HOST_FRAME_BYTES / BEAT_BYTES,
    when_full: WhenFull::Wait,
};

/// What leaves the edge.
#[derive(Interface)]
pub struct Edge {
    /// The node's frames, without their tag. The engine must take a beat in every cycle.
    pub to_engine: Packets<()>,
    /// All other frames, as they came.
    pub to_host: Packets<()>,
    pub tx: Packets<OriginSig>,
    /// The fate of each frame that is not the engine's, and each frame sent for the host.
    pub tallies: [Tally; 2],
}

/// Gives the engine its own frames and the host the rest, and sends theirs by turns. A frame's head
/// can overrule the steering, and if the edge `turns_back` frames, also send it to the wire.
///
/// It takes a beat from `rx` in every cycle, and a host that stalls in either direction holds up
/// nothing else. The engine's frames take 1 cycle each way, or 2 inward if they have a tag.
#[module]
pub fn port_edge(
    rx: Packets<Enum<Destination>>,
    from_host: Packets<()>,
    from_engine: Packets<()>,
    network: NetworkSig,
    class: TrafficClassSig,
    turns_back: bool,
) -> Edge {
    let (ours, others) = steer::steer(rx, network, class);
    let (never, lossy) =
        (false.constant(), FrameLimits { when_full: WhenFull::Drop, ..HOST_STORE });
    let (is_for_wire, others) = (others.payload.head, others.map(|beat| beat.with_head(())));
    let (to_host, endings) = frame_fifo(others.filter(!is_for_wire).into_stream(), never, &lossy);
    let mut fates = endings.map(|it| it.is_kept.select(Counter::RxForwarded, Counter::RxHostDrops));

    let hosts = measured(frame_fifo(from_host, never, &HOST_STORE), Source::Host);
    let forwarded = Flow::new(hosts.ends(), Counter::TxForwarded.constant());
    let mut senders = vec![tagged(from_engine, class), hosts];
    if turns_back {
        let (whole, endings) = frame_fifo(others.filter(is_for_wire).into_stream(), never, &lossy);
        let turned =
            endings.map(|it| it.is_kept.select(Counter::RxTurnedBack, Counter::RxOverflows));
        fates = turned.valid.select(turned, fates);
        senders.push(measured((whole, endings), Source::Wire));
    }
    let tx = packet::merge(senders);
    Edge { to_engine: ours.into_stream(), to_host, tx, tallies: [fates, forwarded] }
}

/// The engine's frames with their tag. One of several beats is IPv4 without padding, so its first
/// beat tells its length.
#[named]
fn tagged(frames: Packets<()>, class: TrafficClassSig) -> Packets<OriginSig> {
    let beat = frames.payload;
    let by_header = header_at::<Ipv4>(beat.data, Ethernet::BYTES).length;
    let (known, more) = beat.last.select(
        (beat.bytes.widen(16), uint(16, 0)),
        (by_header, uint(16, Ethernet::BYTES as u128)),
    );
    let length = known + class.tagged.select(more + vlan::TAG_BYTES, more);
    vlan::insert_tag(frames, class)
        .map_head(|()| OriginSig { source: Source::Engine.constant(), length })
}

/// The frames of a store, padded, each with its length.
#[named]
fn measured((frames, endings): (Packets<()>, Flow<Ending>), source: Source) -> Packets<OriginSig> {
    let lengths = endings.filter(endings.payload.is_kept).map(|it| it.bytes.max(MIN_FRAME_BYTES));
    let origins = lengths
        .queue(HOST_STORE.beats)
        .map(|length| OriginSig { source: source.constant(), length });
    pad(frames).with_heads(origins).cut()
}

/// Fills short frames with zeros, up to Ethernet's least length.
#[named]
fn pad(frames: Packets<()>) -> Packets<()> {
    let is_short = frames.is_first() & frames.payload.bytes.lt(MIN_FRAME_BYTES);
    let bytes = is_short.select(MIN_FRAME_BYTES, frames.payload.bytes);
    frames.map(|beat| BeatSig { bytes, ..beat.zero_tail() })
}
