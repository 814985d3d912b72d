//! Keeps RoCE's ICRC as right, or as wrong, as it was.
//!
//! A CRC is linear. So the ICRC changes by the CRC of the change to the headers, advanced over the
//! bytes that follow them; and that is a product with a factor which depends on the length alone. No
//! byte of the payload is looked at.

use dpu_abi::crc32;
use dpu_abi::rmt::{NETWORK, TRANSPORT};
use dpu_abi::wire::{Bth, ICRC_BYTES, Ipv4, ROCE_PORT, Udp};
use hdl_gen::prelude::*;

use super::Edit;
use super::mend::{
    DESTINATION_PORT, Damage, Fields, IPV4_LENGTH, SLOT_WORDS, Slots, UDP_LENGTH, Word,
};

/// The bytes that may change on the way: DSCP and ECN, the time to live, and the checksum.
const VARIANT_IN_IPV4: [usize; 4] = [1, 8, 10, 11];
/// UDP's checksum, and the BTH's congestion bits.
const VARIANT_IN_TRANSPORT: [usize; 3] = [6, 7, 12];
/// The bytes of a datagram that the change is not advanced over.
const LEAST_BYTES: usize = Udp::BYTES + Bth::BYTES + ICRC_BYTES;
/// Of the length of a datagram that can be mended.
const LENGTH_BITS: usize = 14;

/// What a frame's change means for its ICRC.
#[derive(Clone, Copy, Signal)]
pub struct Sealing {
    is_roce: Bool,
    pub is_resealed: Bool,
    /// Whether its ICRC is where this takes it to be, and covers what this takes it to.
    is_plain: Bool,
}

/// Gives each frame's sealing after a cycle, and the edit to its ICRC after two.
#[module]
pub fn resealer(frames: Flow<Slots>) -> (Sealing, Edit) {
    let (mut pipe, slots) = Pipeline::from_flow(frames);
    let fields = Fields::of(slots);
    let Fields { network, transport, extents, has_ipv4, has_udp, .. } = fields;
    let of_network = covered_change(network, &VARIANT_IN_IPV4);
    let of_transport = covered_change(transport, &VARIANT_IN_TRANSPORT);
    let port = transport[DESTINATION_PORT];
    let is_roce = has_udp & (port.old.eq(ROCE_PORT) | port.new.eq(ROCE_PORT));

    let (length, udp_at) = (transport[UDP_LENGTH].old, extents[TRANSPORT].at);
    let is_plain = all([
        has_ipv4 & !fields.is_fragment(),
        udp_at.widen(7).eq(extents[NETWORK].at.widen(7) + SLOT_WORDS),
        network[IPV4_LENGTH].old.eq(length + Ipv4::BYTES),
        length.bits(..2).eq(0) & length.ge(LEAST_BYTES) & length.bits(LENGTH_BITS..).eq(0),
    ]);
    let is_resealed = is_roce & ((has_ipv4 & of_network.any()) | of_transport.any());
    let register = crc32::of_data(concat([of_network, of_transport]));
    let at = udp_at.widen(LENGTH_BITS) + length.bits(1..=LENGTH_BITS) - ICRC_BYTES / 2;

    let sealing = Sealing { is_roce, is_resealed, is_plain };
    step!(pipe, sealing, register, at, factor = factor_for(length));
    let change = crc32::product(register, crc32::remainder(factor));

    step!(pipe, at, change = sealing.is_resealed.select(change, 0));
    let edit = Edit { at, words: crc32::remainder(change) };
    (sealing, edit)
}

impl Sealing {
    /// Whether the frame must be dropped.
    pub fn is_hopeless(self, damage: Damage) -> Bool {
        (self.is_roce & (damage.is_disturbed | damage.is_in_ip))
            | (self.is_resealed & !self.is_plain)
    }
}

/// The change to a slot, in wire order, with zeros for its `variant` bytes.
fn covered_change(words: [Word; SLOT_WORDS], variant: &[usize]) -> UInt {
    let change = concat(words.map(|word| word.change().swap_bytes()));
    let is_covered = |byte| uint(8, if variant.contains(&byte) { 0 } else { 0xff });
    change & concat((0..2 * SLOT_WORDS).map(is_covered))
}

/// The factor that advances a register over `length - LEAST_BYTES` bytes: the whole product of one for the
/// low bits of `length` and one for the high.
#[named]
fn factor_for(length: UInt) -> UInt {
    let table = |first: u32, step_bytes: usize| {
        let next = move |&factor: &u32| Some(crc32::advanced(factor, 8 * step_bytes));
        Rom::new(std::iter::successors(Some(first), next).take(64))
    };
    let (low, high) =
        (table(crc32::rewound(crc32::ONE, 8 * LEAST_BYTES), 4), table(crc32::ONE, 256));
    crc32::product(low.at(length.bits(2..8)), high.at(length.bits(8..LENGTH_BITS)))
}
