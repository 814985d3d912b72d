//! The 100G port and the host's: AXI-Stream outside, packets inside.

use hdl_gen::axi_stream::{TransferSig, to_packets, to_transfer};
use hdl_gen::packet::Packets;
use hdl_gen::prelude::*;

/// Converts frames both ways, and keeps every path from the outside short: no output depends on an
/// input within a cycle. Latency 1 each way, full rate.
///
/// `tkeep` counts only on a last beat, up to its first zero. Bytes beyond it leave as zero.
#[module]
pub fn port(from_wire: Stream<TransferSig>, tx: Packets<()>) -> (Packets<()>, Stream<TransferSig>) {
    // The node's reset outlasts `rst`, and a beat that was taken meanwhile would be lost.
    let is_running = true.constant().delayed();
    let rx = to_packets(from_wire.pass_when(is_running));
    let to_wire = tx.skid().map(to_transfer).stage();
    (rx, to_wire)
}

#[cfg(test)]
mod tests {
    use hdl_gen::axi_stream::Transfer;
    use hdl_gen::packet::{BEAT_BYTES, Beat};
    use hdl_testbench::Bench;

    use super::*;

    #[test]
    fn every_length_crosses_both_ways_and_leaves_with_a_zero_tail() -> hdl_testbench::Result {
        let (mut bench, (from_wire, tx, rx, to_wire)) = Bench::new(|io| {
            let (from_wire, tx) = (io.source::<Transfer>("from_wire"), io.source::<Beat<()>>("tx"));
            let (rx, to_wire) = port(from_wire.1, tx.1);
            (
                from_wire.0,
                tx.0,
                io.sink::<Beat<()>>("rx", rx),
                io.sink::<Transfer>("to_wire", to_wire),
            )
        })?;
        bench.stall_all(0.3);
        let frames: Vec<Vec<u8>> = (1..=130).map(|length| (1..=length).collect()).collect();
        frames.iter().for_each(|frame| bench.send_packet(tx, (), frame));
        for frame in &frames {
            let transfers = bench.receive(to_wire, frame.len().div_ceil(BEAT_BYTES), 1000)?;
            for (index, (transfer, part)) in transfers.iter().zip(frame.chunks(64)).enumerate() {
                assert_eq!(transfer.tdata[..], [part, &[0; 64][part.len()..]].concat());
                assert_eq!(transfer.tkeep, u64::MAX >> (64 - part.len()));
                assert_eq!(transfer.tlast, index + 1 == transfers.len());
            }
            bench.send_all(from_wire, transfers);
        }
        for frame in frames {
            assert_eq!(bench.receive_packet(rx, 1000)?.bytes, frame);
        }
        Ok(())
    }
}
