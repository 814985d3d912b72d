//! The 100G port and the host's: AXI-Stream outside, packets inside.

use hdl_gen::packet::{BEAT_BYTES, BeatSig, Packets};
use hdl_gen::prelude::*;

/// What an AXI-Stream carries in one cycle, under the standard names.
#[derive(Bundle, Clone, Copy)]
pub struct Transfer {
    pub tdata: [u8; BEAT_BYTES],
    pub tkeep: u64,
    pub tlast: bool,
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
/// input within a cycle. Latency 1 each way, full rate.
///
/// `tkeep` counts only on a last beat, up to its first zero. Bytes beyond it leave as zero.
#[module]
pub fn port(from_wire: Stream<TransferSig>, tx: Packets<()>) -> (Packets<()>, Stream<TransferSig>) {
    let rx = to_packets(from_wire);
    let to_wire = tx.skid().map(to_transfer).stage();
    (rx, to_wire)
}

/// Counts the bytes of each transfer. Latency 1, full rate, with every signal registered.
#[named]
pub fn to_packets(transfers: Stream<TransferSig>) -> Packets<()> {
    // Counting is split around the register, which saves it a cycle of its own.
    let arrived = transfers.map(|it| (it.tdata, Run::of_quarters(it.tkeep), it.tlast)).cut();
    arrived.map(|(data, quarters, last)| {
        let kept = Run::join(quarters);
        let bytes = (!last | kept.is_unbroken).select(BEAT_BYTES, kept.length.widen(7));
        BeatSig { head: (), data, bytes, last }
    })
}

/// The run of ones that starts some bits, which are a power of four in number.
#[derive(Clone, Copy, Signal)]
struct Run {
    is_unbroken: Bool,
    /// Meaningless if it is unbroken.
    length: UInt,
}

impl Run {
    fn of_quarters(bits: UInt) -> [Self; 4] {
        let quarters = bits.chunks(bits.width() / 4);
        std::array::from_fn(|index| match quarters[index] {
            bit if bit.width() == 1 => Self { is_unbroken: bit.any(), length: uint(0, 0) },
            bits => Self::join(Self::of_quarters(bits)),
        })
    }

    fn join(quarters: [Self; 4]) -> Self {
        let ending_in = |index: usize| concat([quarters[index].length, uint(2, index as u128)]);
        let length = (0..3).rev().fold(ending_in(3), |later, index| {
            quarters[index].is_unbroken.select(later, ending_in(index))
        });
        Self { is_unbroken: all(quarters.map(|quarter| quarter.is_unbroken)), length }
    }
}

/// `beat` with an exact `tkeep`, and zeros beyond it.
pub fn to_transfer(beat: BeatSig<()>) -> TransferSig {
    let tkeep = !(!uint(BEAT_BYTES, 0) << beat.bytes);
    TransferSig { tdata: beat.zero_tail().data, tkeep, tlast: beat.last }
}

#[cfg(test)]
mod tests {
    use hdl_gen::packet::Beat;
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
