//! The streams between the shell and a port, which keep frames whole while the port is reset.

use dpu_abi::wire::MIN_FRAME_BYTES;
use hdl_gen::axi_stream::{TransferSig, to_packets, to_transfer};
use hdl_gen::packet::{FrameLimits, Packets, WhenFull, frame_fifo};
use hdl_gen::prelude::*;

/// What a store holds beyond its longest frame: enough for full rate, and little more, since the
/// node cannot put an urgent frame before those that wait here.
const SPARE_BEATS: usize = 8;

/// A transfer, and the bytes in its whole frame.
#[derive(Clone, Copy, Signal)]
pub struct Labelled {
    pub transfer: TransferSig,
    pub size: UInt,
}

/// What happens in a cycle to the frames that arrive on a lane.
#[derive(Clone, Copy, Signal)]
pub struct Arrivals {
    pub ends: Bool,
    /// That frame was dropped in a reset.
    pub is_dropped: Bool,
}

/// The same for those that leave.
#[derive(Clone, Copy, Signal)]
pub struct Departures {
    pub ends: Bool,
    pub too_long: Bool,
    pub is_stalled: Bool,
}

/// Drops what arrives during a reset, and then the rest of that frame. Latency 0, full rate.
#[module]
pub fn lane_in(
    arrived: Stream<TransferSig>,
    is_resetting: Bool,
) -> (Stream<TransferSig>, Arrivals) {
    let (is_inside, is_torn) = (reg(false), reg(false));
    let goes_on = arrived.fire().select(!arrived.payload.tlast, is_inside);
    let drops = is_resetting | is_torn;
    is_inside.set(goes_on);
    is_torn.set(goes_on & drops);
    let ends = arrived.fire() & arrived.payload.tlast;
    let frames = arrived.filter(!drops);
    (frames, Arrivals { ends, is_dropped: ends & drops })
}

/// Counts bytes from `tkeep`: the shell's own `tuser_size` is wrong after a bad frame.
#[module]
pub fn lane_count(transfers: Stream<TransferSig>) -> Packets<()> {
    to_packets(transfers)
}

/// Sends frames once they are whole, with their size, and padded to Ethernet's least. Drops those
/// of over `frame_beats`. A frame starts to leave 4 cycles after its end at most; full rate.
#[module]
pub fn lane_out(
    frames: Packets<()>,
    is_resetting: Bool,
    frame_beats: usize,
) -> (Stream<Labelled>, Departures) {
    let store =
        FrameLimits { beats: frame_beats + SPARE_BEATS, frame_beats, when_full: WhenFull::Wait };
    let (whole, endings) = frame_fifo(frames, is_resetting, &store);
    let too_long = endings.valid & !endings.payload.is_kept;

    let sizes = endings.filter(endings.payload.is_kept).map(|it| {
        let is_short = it.bytes.lt(MIN_FRAME_BYTES);
        (is_short.select(MIN_FRAME_BYTES, it.bytes), is_short)
    });
    // The store's two output registers may each hold a frame too.
    let sizes = sizes.queue((store.beats + 2).next_power_of_two());
    let to_shell = whole.with_heads(sizes).map(|beat| {
        let ((size, is_short), transfer) = (beat.head, to_transfer(beat.with_head(())));
        let tkeep = is_short.select((1_u64 << MIN_FRAME_BYTES) - 1, transfer.tkeep);
        Labelled { transfer: TransferSig { tkeep, ..transfer }, size }
    });
    let ends = to_shell.fire() & to_shell.payload.transfer.tlast;
    let is_stalled = to_shell.valid & !to_shell.ready;
    (to_shell, Departures { ends, too_long, is_stalled })
}
