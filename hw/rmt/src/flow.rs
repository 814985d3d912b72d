//! The hash of a frame's flow: its addresses, its protocol and its ports.

use dpu_abi::crc32;
use dpu_abi::rmt::{IPV6_REST, Kind, NETWORK, SLOTS, TRANSPORT, flow_turn};
use hdl_gen::prelude::*;

use crate::vector::{ExtentSig, Extracted, Roles, SLOT_COUNT};

/// Within the cycle. A CRC of all these bits would be large, so they are folded into a word first.
#[module]
pub fn flow_hash(containers: Extracted, extents: [ExtentSig; SLOT_COUNT]) -> UInt {
    let Roles { has_ipv4, has_ipv6, has_udp, has_tcp } = Roles::of(extents);
    let part = |container: usize, mask: u32| {
        let (bits, cut) = (containers[container] & mask, 32 - flow_turn(container));
        concat([bits.bits(cut..), bits.bits(..cut)])
    };
    let whole = |container: usize| part(container, u32::MAX);
    let is_fragment = has_ipv4 & containers[SLOTS[NETWORK].start + 1].bits(..14).any();
    let parts = [
        (has_ipv4 | has_ipv6, whole(3) ^ whole(4)),
        (has_ipv4, part(2, 0xff_0000)),
        (has_ipv6, part(0, 0xf_ffff) ^ part(1, 0xff00) ^ whole(2)),
        ((has_udp | has_tcp) & !is_fragment, whole(SLOTS[TRANSPORT].start)),
    ];
    let rest = IPV6_REST.map(|(slot, _, count)| {
        let folded = SLOTS[slot].clone().take(count).map(whole).fold(u32::zeros(), |a, b| a ^ b);
        (has_ipv6 & extents[slot].holds(Kind::Ipv6), folded)
    });
    let counted = parts.into_iter().chain(rest).map(|(counts, bits)| counts.select(bits, 0));
    crc_of(counted.fold(u32::zeros(), |a, b| a ^ b))
}

/// A module of its own, or Yosys repeats some of the folding for every bit.
#[module]
fn crc_of(flow: UInt) -> UInt {
    crc32::advance(flow, 4)
}
