//! One round of AES on one block. A block's first byte is in its lowest bits, so each 32-bit word
//! is a column.
//!
//! The S-boxes are in block RAM, whose output is the pipeline's register. So a cycle ends in the middle of
//! a round.

use hdl_gen::prelude::*;

use super::field::s_box;

/// The bits of a doubled byte that get both the bit below them and the one that is carried out.
const CROWDED_BITS: u32 = 0x1a1a_1a1a;

/// Yosys takes very long over a table with more reads than these two columns make.
const COLUMNS_PER_TABLE: usize = 2;

/// The second half of a round, and the first of the next. Latency 1, full rate.
#[module]
pub fn aes_round(enable: Bool, substituted: UInt, round_key: UInt) -> UInt {
    substitute(enable, mix(substituted, round_key))
}

/// The first half of a round alone. Latency 1, full rate.
#[module]
pub fn aes_substitute(enable: Bool, state: UInt) -> UInt {
    substitute(enable, state)
}

/// The second half of a round alone.
#[module]
pub fn aes_mix(substituted: UInt, round_key: UInt) -> UInt {
    mix(substituted, round_key)
}

/// SubBytes and ShiftRows, a cycle after `enable` holds.
#[named]
fn substitute(enable: Bool, state: UInt) -> UInt {
    let (s_boxes, bytes) =
        ([(); 4 / COLUMNS_PER_TABLE].map(|()| Rom::block(s_box())), state.chunks(8));
    // Row r comes from r columns further on.
    let byte = |column: usize, row: usize| {
        s_boxes[column / COLUMNS_PER_TABLE].at(bytes[4 * ((column + row) % 4) + row])
    };
    concat((0..16).map(|place| byte(place / 4, place % 4))).sample(enable)
}

/// MixColumns and AddRoundKey.
#[named]
fn mix(substituted: UInt, round_key: UInt) -> UInt {
    let mixed = substituted.chunks(32).into_iter().map(mix_column);
    concat(mixed) ^ round_key
}

/// `word` with each byte replaced by the one `count` places after it.
pub fn rotate_bytes(word: UInt, count: usize) -> UInt {
    concat([word.bytes(count..), word.bytes(..count)])
}

/// MixColumns: byte i becomes 2·(aᵢ + aᵢ₊₁) + (aᵢ₊₁ + aᵢ₊₂ + aᵢ₊₃). With the key, that is one LUT for
/// most bits. For the crowded ones, the last term comes from the sum of all four bytes, which they share.
#[named]
fn mix_column(column: UInt) -> UInt {
    let next = rotate_bytes(column, 1);
    let pairs = column ^ next;
    let others = next ^ rotate_bytes(column, 2) ^ rotate_bytes(column, 3);
    let others_by_sum = (pairs.bytes(..1) ^ pairs.bytes(2..3)).repeat(4) ^ column;
    double_bytes(pairs) ^ ((others_by_sum & CROWDED_BITS) | (others & !CROWDED_BITS))
}

/// Each byte of `word` times x. Whole-word operations give the same gates as four separate bytes
/// would, and simulate several times faster.
#[named]
fn double_bytes(word: UInt) -> UInt {
    let carries = (word >> 7) & 0x0101_0101;
    let times_three = carries | (carries << 1);
    ((word << 1) & 0xfefe_fefe_u32) ^ times_three ^ (times_three << 3)
}
