//! One round of AES on one block. A block's first byte is in its lowest bits, so each 32-bit word
//! is a column.

use hdl_gen::prelude::*;

use super::field::s_box;

/// A round, computed when `enable` holds. The last one of a cipher does not mix its columns.
/// Latency 1, full rate.
#[module]
pub fn aes_round(enable: Bool, state: UInt, round_key: UInt, is_last: bool) -> UInt {
    let (s_box, bytes) = (Rom::new(s_box()), state.chunks(8));
    let mut columns = Vec::new();
    for (index, key_word) in round_key.chunks(32).into_iter().enumerate() {
        // ShiftRows: row r comes from r columns further on.
        let substituted = concat((0..4).map(|row| s_box.at(bytes[4 * ((index + row) % 4) + row])));
        let mixed = if is_last { substituted } else { mix_column(substituted) };
        columns.push(mixed ^ key_word);
    }
    concat(columns).sample(enable)
}

/// `word` with each byte replaced by the one `count` places after it.
pub fn rotate_bytes(word: UInt, count: usize) -> UInt {
    concat([word.bytes(count..), word.bytes(..count)])
}

/// MixColumns: byte i becomes 2·(aᵢ + aᵢ₊₁) + aᵢ₊₁ + (aᵢ₊₂ + aᵢ₊₃).
#[named]
fn mix_column(column: UInt) -> UInt {
    let next = rotate_bytes(column, 1);
    let pairs = column ^ next;
    double_bytes(pairs) ^ next ^ rotate_bytes(pairs, 2)
}

/// Each byte of `word` times x. Whole-word operations give the same gates as four separate bytes
/// would, and simulate several times faster.
#[named]
fn double_bytes(word: UInt) -> UInt {
    let carries = (word >> 7) & 0x0101_0101;
    let times_three = carries | (carries << 1);
    ((word << 1) & 0xfefe_fefe_u32) ^ times_three ^ (times_three << 3)
}
