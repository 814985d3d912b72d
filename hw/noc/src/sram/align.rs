//! Moves bytes between the beats of a packet and the words of the memory.

use hdl_gen::packet::BEAT_BYTES;
use hdl_gen::prelude::*;

/// The 64 bytes that start at byte `skipped + 1` of `earlier`, and run on into `later`.
///
/// The longest moves come first, which keeps each of the three levels of multiplexers narrow.
#[named]
pub fn straddle(earlier: UInt, later: UInt, skipped: UInt) -> UInt {
    let mut bytes = concat([earlier.bytes(1..), later]);
    for (digit, stride) in skipped.chunks(2).into_iter().zip([1, 4, 16]).rev() {
        let kept = BEAT_BYTES + stride - 1;
        let options = [0, 1, 2, 3].map(|n| bytes.bytes(n * stride..n * stride + kept));
        let narrowed = digit.choose(&options);
        bytes = narrowed;
    }
    bytes
}
