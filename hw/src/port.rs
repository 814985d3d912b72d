//! The 100G port: AXI-Stream outside, packets inside.

use hdl_gen::packet::{BEAT_BYTES, BeatSig, Packets};
use hdl_gen::prelude::*;

/// What an AXI-Stream carries in one cycle, under the standard names.
#[derive(Bundle, Clone, Copy)]
pub struct Transfer {
    tdata: [u8; BEAT_BYTES],
    tkeep: u64,
    tlast: bool,
}

/// Declares the top module's AXI-Stream input `name`.
pub fn axis_input(name: &str) -> Stream<TransferSig> {
    let stream = Stream::new(input::<bool>(&format!("{name}_tvalid")), input::<Transfer>(name));
    output(&format!("{name}_tready"), stream.ready);
    stream
}

/// Makes `stream` the top module's AXI-Stream output `name`.
pub fn axis_output(name: &str, stream: Stream<TransferSig>) {
    output(&format!("{name}_tvalid"), stream.valid);
    output(name, stream.payload);
    stream.ready.set(input::<bool>(&format!("{name}_tready")));
}

/// Converts frames both ways, and keeps every path from the outside short: no output depends on an
/// input within a cycle. Latency 2 inward and 1 outward, full rate.
///
/// `tkeep` counts only on a last beat, up to its first zero. Bytes beyond it leave as zero.
#[module]
pub fn port(from_wire: Stream<TransferSig>, tx: Packets<()>) -> (Packets<()>, Stream<TransferSig>) {
    let arrived = from_wire.cut();
    let rx = arrived.map(to_beat).stage();
    let to_wire = tx.skid().map(to_transfer).stage();
    (rx, to_wire)
}

#[named]
fn to_beat(transfer: TransferSig) -> BeatSig<()> {
    let TransferSig { tdata, tkeep, tlast } = transfer;
    let first_gap = !tkeep & (tkeep + 1);
    let gap_index = concat((0..index_width(BEAT_BYTES)).map(|bit| {
        let indices_with_bit: u64 = (0..64).map(|index: u64| (index >> bit & 1) << index).sum();
        (first_gap & indices_with_bit).any().pack()
    }));
    let bytes = (!tlast | tkeep.all()).select(BEAT_BYTES, gap_index.widen(7));
    BeatSig { head: (), data: tdata, bytes, last: tlast }
}

fn to_transfer(beat: BeatSig<()>) -> TransferSig {
    let tkeep = !(!uint(BEAT_BYTES, 0) << beat.bytes);
    TransferSig { tdata: beat.zero_tail().data, tkeep, tlast: beat.last }
}
