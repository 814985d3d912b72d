//! One round of AES on one block. A block's first byte is in its lowest bits, so each 32-bit word
//! is a column.

use hdl_gen::prelude::*;

use super::field::s_box;

/// The bits of a doubled byte that get both the bit below them and the one that is carried out.
const CROWDED_BITS: u32 = 0x1a1a_1a1a;

/// A round, computed when `enable` holds. The last one of a cipher does not mix its columns.
/// Latency 1, full rate.
#[module]
pub fn aes_round(enable: Bool, state: UInt, round_key: UInt, is_last: bool) -> UInt {
    let columns = aes_substitute(state);
    let mixed = if is_last { columns } else { columns.map(mix_column) };
    (concat(mixed) ^ round_key).sample(enable)
}

/// The columns after SubBytes and ShiftRows. A module of its own, so that Yosys merges no sum into it.
#[module]
fn aes_substitute(state: UInt) -> [UInt; 4] {
    let (s_box, bytes) = (Rom::new(s_box()), state.chunks(8));
    // Row r comes from r columns further on.
    [0, 1, 2, 3]
        .map(|index| concat((0..4).map(|row| s_box.at(bytes[4 * ((index + row) % 4) + row]))))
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
