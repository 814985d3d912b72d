//! AXI-Stream: its ports, and the way between its transfers and [`Packets`].

pub use super::width::{Word, narrow, widen};
use crate::packet::{BEAT_BYTES, BeatSig, COUNT_BITS, Packets, keep_mask};
use crate::prelude::*;

/// What an AXI-Stream carries in one cycle, under the standard names.
#[derive(Bundle, Clone, Copy)]
pub struct Transfer {
    /// The bytes, the first in bits 7:0.
    pub tdata: [u8; BEAT_BYTES],
    /// A bit for each byte that counts.
    pub tkeep: u64,
    /// Whether the packet ends here.
    pub tlast: bool,
}

/// Declares the top module's AXI-Stream input `name`.
#[track_caller]
pub fn input_port(name: &str) -> Stream<TransferSig> {
    let stream = Stream::new(input::<bool>(&format!("{name}_tvalid")), input::<Transfer>(name));
    output(&format!("{name}_tready"), stream.ready);
    stream
}

/// Makes `stream` the top module's AXI-Stream output `name`.
#[track_caller]
pub fn output_port(name: &str, stream: Stream<TransferSig>) {
    output(&format!("{name}_tvalid"), stream.valid);
    output(name, stream.payload);
    stream.ready.set(input::<bool>(&format!("{name}_tready")));
}

/// Counts the bytes of each transfer. Latency 1, full rate, with every signal registered.
///
/// `tkeep` counts only on a last beat, up to its first zero.
#[named]
pub fn to_packets(transfers: Stream<TransferSig>) -> Packets<()> {
    // Counting is split around the register, which saves it a cycle of its own.
    let arrived = transfers.map(|it| (it.tdata, Run::of_quarters(it.tkeep), it.tlast)).cut();
    arrived.map(|(data, quarters, last)| {
        let kept = Run::join(quarters);
        let bytes = (!last | kept.is_unbroken).select(BEAT_BYTES, kept.length.widen(COUNT_BITS));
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
    let tkeep = keep_mask(beat.bytes);
    TransferSig { tdata: beat.zero_tail().data, tkeep, tlast: beat.last }
}
