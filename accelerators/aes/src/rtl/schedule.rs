//! Key expansion, one round key a stage, so that every block may have another key.

use dpu_aes_host::abi::Omitted;
use hdl_gen::prelude::*;

use super::field::{round_constant, s_box};
use super::round::rotate_bytes;

/// As much of an expanded key as it takes to compute the rest.
#[derive(Bundle, Clone, Copy)]
pub struct Schedule {
    /// The round key that starts one key length before the next: with a short key, `round_key`.
    pub earlier: u128,
    /// The key of the round that comes next.
    pub round_key: u128,
    /// Whether the key has 256 bits.
    pub is_long: bool,
}

impl ScheduleSig {
    /// That of a 128-bit key, at `round_key`.
    pub fn short(round_key: UInt) -> Self {
        Self { earlier: round_key, round_key, is_long: false.constant() }
    }
}

/// Moves `schedule` on to round key `short_index` of a 128-bit key, or `long_index` of a 256-bit
/// one. Latency 1, full rate.
pub fn advance(
    omitted: &Omitted,
    enable: Bool,
    schedule: ScheduleSig,
    short_index: usize,
    long_index: usize,
) -> ScheduleSig {
    // Only every other round key of a long key is rotated and gets a constant.
    let long_rotates = long_index.is_multiple_of(2);
    let long_constant = if long_rotates { round_constant(long_index / 2) } else { 0 };
    let constant = schedule.is_long.select(long_constant, round_constant(short_index).constant());
    aes_key_step(omitted, enable, schedule, !schedule.is_long | long_rotates, constant)
}

/// What differs from step to step comes in by ports, so that all steps are one module.
#[module]
fn aes_key_step(
    omitted: &Omitted,
    enable: Bool,
    schedule: ScheduleSig,
    rotates: Bool,
    constant: UInt,
) -> ScheduleSig {
    let schedule =
        if omitted.long_keys { ScheduleSig::short(schedule.round_key) } else { schedule };
    let (ScheduleSig { earlier, round_key, is_long }, rotates) =
        (schedule, rotates | omitted.long_keys);
    let s_box = Rom::new(s_box());
    let substituted = concat(round_key.chunks(8)[12..].iter().map(|&byte| s_box.at(byte)));
    let mut word = rotates.select(rotate_bytes(substituted, 1), substituted) ^ constant.widen(32);
    let next = concat(earlier.chunks(32).into_iter().map(|earlier_word| {
        word = word ^ earlier_word;
        word
    }));
    ScheduleSig { earlier: is_long.select(round_key, next), round_key: next, is_long }
        .sample(enable)
}
