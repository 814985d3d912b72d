//! Where the engine and the host share the port.
//!
//! ```text
//! rx ─ steer ─┬─ remove tag ─► to_engine      from_engine ─ insert tag ─┬─ merge ─► tx
//!             └─ store ──────► to_host        from_host ─ store ─ pad ──┘
//! ```

mod steer;
mod store;
mod vlan;

use dpu_abi::counters::Counter;
use dpu_abi::registers::{NetworkSig, TrafficClassSig};
use dpu_abi::wire::MIN_FRAME_BYTES;
use hdl_gen::packet::{self, BEAT_BYTES, BeatSig, Packets};
use hdl_gen::prelude::*;

// A module cannot be called `edge`, which is a keyword of SystemVerilog.
pub use self::port_edge as edge;
pub use self::store::{Store, WhenFull, frame_store};
use crate::Tally;

/// The longest frame to or from the host, without its FCS: a whole number of beats.
pub const MAX_HOST_FRAME_BYTES: usize = 150 * BEAT_BYTES;
/// As deep as a block RAM is at its widest.
const HOST_STORE: Store =
    Store { beats: 512, frame_beats: MAX_HOST_FRAME_BYTES / BEAT_BYTES, when_full: WhenFull::Wait };

/// What leaves the edge.
#[derive(Interface)]
pub struct Edge {
    /// The node's frames, without their tag. The engine must take a beat in every cycle.
    pub to_engine: Packets<()>,
    /// All other frames, as they came.
    pub to_host: Packets<()>,
    pub tx: Packets<()>,
    /// The fate of each frame for the host, and each frame sent for it.
    pub tallies: [Tally; 2],
}

/// Gives the engine its own frames and the host the rest, and sends theirs by turns.
///
/// It takes a beat from `rx` in every cycle, and a host that stalls in either direction holds up
/// nothing else. The engine's frames take 1 cycle each way, or 2 inward if they have a tag.
#[module]
pub fn port_edge(
    rx: Packets<()>,
    from_host: Packets<()>,
    from_engine: Packets<()>,
    network: NetworkSig,
    class: TrafficClassSig,
) -> Edge {
    let (ours, others) = steer::steer(rx, network, class);
    let (never, lossy) = (false.constant(), Store { when_full: WhenFull::Drop, ..HOST_STORE });
    let (to_host, endings) = frame_store(unstoppable(others), never, &lossy);
    let fates = endings.map(|it| it.is_kept.select(Counter::RxForwarded, Counter::RxHostDrops));

    let (whole, _) = frame_store(from_host, never, &HOST_STORE);
    let forwarded = Flow::new(whole.fire() & whole.payload.last, Counter::TxForwarded.constant());
    let tx = packet::merge([vlan::insert_tag(from_engine, class), pad(whole)]);
    Edge { to_engine: unstoppable(ours), to_host, tx, tallies: [fates, forwarded] }
}

/// `beats`, for a consumer that is always ready.
fn unstoppable(beats: Flow<BeatSig<()>>) -> Packets<()> {
    let stream = Stream::new(beats.valid, beats.payload);
    assert(stream.ready | !stream.valid, "a beat from the port was not taken");
    stream
}

/// Fills short frames with zeros, up to Ethernet's least length.
#[named]
fn pad(frames: Packets<()>) -> Packets<()> {
    let is_short = frames.is_first() & frames.payload.bytes.lt(MIN_FRAME_BYTES);
    let bytes = is_short.select(MIN_FRAME_BYTES, frames.payload.bytes);
    frames.map(|beat| BeatSig { bytes, ..beat.zero_tail() })
}
