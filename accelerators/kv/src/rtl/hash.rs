//! The seeded hash of a key.
//!
//! It is no cryptographic hash, and need not be one. Keys are compared whole, so a collision costs
//! an eviction at worst; and which keys collide depends on a seed that no client sees.

use hdl_gen::prelude::*;

const LANE_BITS: usize = 64;
/// For each of the last rounds, the rotations that spread it.
const FINAL_ROUNDS: [[usize; 5]; 3] =
    [[0, 7, 19, 36, 58], [0, 11, 26, 45, 53], [0, 13, 22, 39, 60]];

/// 64 bits for each of `keys` and its length, from a seed of 128. Latency 2, full rate.
#[module]
pub fn kv_hash(seed: UInt, keys: Flow<(UInt, UInt)>) -> UInt {
    let (mut pipe, (key, length)) = Pipeline::from_flow(keys);
    let seeds = seed.chunks(LANE_BITS);
    let lanes = key.chunks(LANE_BITS).into_iter().chain([length.widen(LANE_BITS)]);
    let mut folded = uint(LANE_BITS, 0);
    for (index, lane) in lanes.enumerate() {
        let mixed = feistel(feistel(lane ^ rotate(seeds[index % 2], 7 * index)));
        folded = folded ^ spread(mixed, &[5 * index, 11 * index + 19, 23 * index + 41]);
    }

    let mut state = pipe.step(folded);
    for (round, rotations) in FINAL_ROUNDS.iter().enumerate() {
        let round_key = seed.bits(32 * round..32 * round + 32);
        state = spread(feistel(state) ^ round_key.widen(LANE_BITS), rotations);
    }
    pipe.step(state)
}

/// A permutation that is not linear, and one level of logic deep: a round of the cipher Simon.
fn feistel(lane: UInt) -> UInt {
    let (low, high) = (lane.bits(..LANE_BITS / 2), lane.bits(LANE_BITS / 2..));
    concat([high ^ (rotate(low, 1) & rotate(low, 8)) ^ rotate(low, 2), low])
}

/// The sum of rotations of `lane`. An odd number of them is a permutation.
fn spread(lane: UInt, rotations: &[usize]) -> UInt {
    rotations.iter().fold(lane.zeroed(), |sum, &distance| sum ^ rotate(lane, distance))
}

fn rotate(bits: UInt, distance: usize) -> UInt {
    let kept = bits.width() - distance % bits.width();
    concat([bits.bits(kept..), bits.bits(..kept)])
}
