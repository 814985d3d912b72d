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

/// Drops what arrives during a reset, and then the rest of that frame. Says when such a frame ends.
/// Latency 1, full rate.
#[module]
pub fn lane_in(from_shell: Stream<TransferSig>, is_resetting: Bool) -> (Stream<TransferSig>, Bool) {
    let arrived = from_shell.cut();
    let (is_inside, is_torn) = (reg(false), reg(false));
    let goes_on = arrived.fire().select(!arrived.payload.tlast, is_inside);
    let drops = is_resetting | is_torn;
    is_inside.set(goes_on);
    is_torn.set(goes_on & drops);
    let dropped = arrived.valid & arrived.payload.tlast & drops;
    let frames = arrived.filter(!drops);
    (frames, dropped)
}

/// Counts bytes from `tkeep`: the shell's own `tuser_size` is wrong after a bad frame.
#[module]
pub fn lane_count(transfers: Stream<TransferSig>) -> Packets<()> {
    to_packets(transfers)
}

/// Sends frames once they are whole, with their size, and padded to Ethernet's least. Drops those
/// of over `frame_beats`, and says when. A frame starts to leave 5 cycles after its end at most;
/// full rate.
#[module]
pub fn lane_out(
    frames: Packets<()>,
    is_resetting: Bool,
    frame_beats: usize,
) -> (Stream<Labelled>, Bool) {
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
    let to_shell = whole.with_heads(sizes).skid().map(|beat| {
        let ((size, is_short), transfer) = (beat.head, to_transfer(beat.with_head(())));
        let tkeep = is_short.select((1_u64 << MIN_FRAME_BYTES) - 1, transfer.tkeep);
        Labelled { transfer: TransferSig { tkeep, ..transfer }, size }
    });
    let to_shell = to_shell.stage();
    (to_shell, too_long)
}
