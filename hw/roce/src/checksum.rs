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

/// The plain sum of the 16-bit words of `data`, a power of two of them. Each halving takes a stage of `pipe`.
#[named]
pub fn sum_of_words(pipe: &mut Pipeline, data: UInt) -> UInt {
    let (mut sums, mut width) = (data, 16);
    while sums.width() > width {
        let terms = Vec::from_iter(sums.chunks(width).into_iter().map(|it| it.widen(width + 1)));
        step!(pipe, halved = concat(terms.chunks(2).map(|pair| pair[0] + pair[1])));
        (sums, width) = (halved, width + 1);
    }
    sums
}

/// Adds the bits above 16 back in. The result has 17 bits.
pub fn fold_carries(sum: UInt) -> UInt {
    sum.bits(..16).widen(17) + sum.bits(16..).widen(17)
}
