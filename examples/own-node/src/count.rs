//! A plain core in the DSL.

use dpu_direct::Status;
use hdl_gen::packet::{BeatSig, Packets};
use hdl_gen::prelude::*;

/// Counts the bytes that equal the argument, and gives that as four bytes, lowest first. With the
/// argument 0x0a it is `wc -l`. Latency 3, a beat a cycle.
#[module]
pub fn count_bytes(input: Packets<UInt>) -> Packets<Enum<Status>> {
    let (mut pipe, beat) = Pipeline::new(input);
    let bytes = beat.data.chunks(8).into_iter().enumerate();
    let hits = concat(bytes.map(|(at, byte)| (byte.eq(beat.head) & beat.bytes.gt(at)).pack()));
    step!(pipe, hits);

    let eighths: Vec<_> = hits.chunks(8).into_iter().map(|it| sum(&it.chunks(1))).collect();
    step!(pipe, eighths = concat(eighths));
    step!(pipe, in_beat = sum(&eighths.chunks(4)), last = beat.last);

    // It needs no clearing, as the node resets the core after each request.
    let earlier = reg(0_u32);
    let total = earlier + in_beat.widen(32);
    earlier.set_when(pipe.fire(), total);
    pipe.finish(BeatSig::only(Status::Ok.constant(), total)).filter(last)
}

/// Adds a power of two of numbers, in a tree.
fn sum(numbers: &[UInt]) -> UInt {
    if let [only] = numbers {
        return *only;
    }
    let (left, right) = numbers.split_at(numbers.len() / 2);
    let (left, right) = (sum(left), sum(right));
    left.widen(left.width() + 1) + right.widen(right.width() + 1)
}

#[cfg(test)]
mod tests {
    use hdl_gen::packet::Beat;
    use hdl_testbench::{Bench, Result};

    use super::*;

    #[test]
    fn counts_lines() -> Result {
        let (mut bench, (input, output)) = Bench::new(|io| {
            let (input, packets) = io.source::<Beat<u8>>("input");
            (input, io.sink::<Beat<Status>>("output", count_bytes(packets)))
        })?;
        bench.stall_all(0.3);
        bench.send_packet(input, b'\n', "a line\n".repeat(50).as_bytes());
        assert_eq!(bench.receive_packet(output, 100)?.bytes, 50_u32.to_le_bytes());
        Ok(())
    }
}
