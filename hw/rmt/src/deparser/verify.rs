//! Whether a frame's IPv4 header arrived sound. Once it is popped, nobody else can tell.

use dpu_abi::rmt::{NETWORK, SLOTS};
use dpu_abi::wire::is_martian;
use hdl_gen::prelude::*;

use super::mend::{Fields, IPV4_LENGTH, Slots, UDP_LENGTH};
use crate::words::{WORD_BITS, sum};

/// A cycle after a frame, takes the word at which its splice ends, and gives whether it has an IPv4
/// header that is not sound.
#[module]
pub fn verifier(frames: Flow<Slots>, splice_end: UInt) -> Bool {
    let (mut pipe, slots) = Pipeline::from_flow(frames);
    let Fields { network, transport, extents, has_ipv4, has_udp, .. } = Fields::of(slots);
    let (version, ihl) = (network[0].old.bits(12..), network[0].old.bits(8..12));
    let length = network[IPV4_LENGTH].old;
    let by_udp = transport[UDP_LENGTH].old.widen(17) + (ihl.widen(17) << 2);
    let is_misshapen = any([
        version.ne(4),
        is_martian(slots.old[SLOTS[NETWORK].start + 3]),
        has_udp & by_udp.ne(length.widen(17)),
    ]);
    let (total, is_plain) = (sum(network.map(|word| word.old)), ihl.eq(5));
    let end = extents[NETWORK].at.widen(16) + (length >> 1);

    step!(pipe, has_ipv4, is_misshapen, total, is_plain, end);
    // It is right if the low word and the carries add up to all ones.
    let is_right = total.bits(..WORD_BITS).eq(!total.bits(WORD_BITS..).widen(WORD_BITS));
    has_ipv4 & (is_misshapen | (is_plain & !is_right) | end.lt(splice_end.widen(16)))
}
