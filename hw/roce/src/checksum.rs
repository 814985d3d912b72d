//! The Internet checksum.

use dpu_abi::wire::{Ipv4, Ipv4Sig};
use hdl_gen::prelude::*;

/// The complement of the ones'-complement sum of `header`: what belongs in a checksum field that
/// is zero, and zero if the field is right. Takes two stages of `pipe`.
#[named]
pub fn ipv4_checksum(pipe: &mut Pipeline, header: Ipv4Sig) -> UInt {
    let words = header.pack_big_endian().swap_bytes().chunks(16);
    let sum_of = |words: &[UInt]| words.iter().fold(uint(20, 0), |sum, word| sum + word.widen(20));
    let (low, high) = words.split_at(Ipv4::BYTES / 4);
    step!(pipe, low = sum_of(low), high = sum_of(high));
    step!(pipe, sum = fold_carries(low + high));
    !fold_carries(sum).bits(..16)
}

/// Adds the bits above 16 back in. The result has 17 bits.
pub fn fold_carries(sum: UInt) -> UInt {
    sum.bits(..16).widen(17) + sum.bits(16..).widen(17)
}
