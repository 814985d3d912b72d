//! The AES block cipher, unrolled, for both key lengths in one pipeline.
//!
//! ```text
//!            ┌─ 256-bit key: four rounds ─┐
//! whitening ─┤                            ├─► ten rounds
//!            └─ 128-bit key: a delay ─────┘
//! ```

use hdl_gen::prelude::*;

use super::round::aes_round;
use super::schedule::{ScheduleSig, advance};

/// The rounds of a 128-bit key, and those that a 256-bit key has besides.
const SHARED_ROUNDS: usize = 10;
const EXTRA_ROUNDS: usize = 4;

/// A cipher key.
#[derive(Bundle, Clone, Copy)]
pub struct Key {
    /// A 128-bit key is the first 16 bytes.
    pub bytes: [u8; 32],
    /// Whether it has 256 bits.
    pub is_long: bool,
}

/// Encrypts any number of 16-byte blocks side by side, all with one key, which may change in every
/// cycle. Latency 16, full rate; it never stalls.
#[module]
pub fn aes_cipher(blocks: Flow<UInt>, key: KeySig) -> Flow<UInt> {
    let (first_half, second_half) = (key.bytes.bytes(..16), key.bytes.bytes(16..));
    let is_short = blocks.valid & !key.is_long;
    let is_long = blocks.valid & key.is_long;
    let whitened: Vec<_> = blocks.payload.chunks(128).into_iter().map(|b| b ^ first_half).collect();
    let whitened = sample_lanes(&whitened, blocks.valid);

    // A long key is its own first two round keys; a short one's second has to be computed.
    let long_start =
        ScheduleSig { earlier: first_half, round_key: second_half, is_long: true.constant() };
    let short_start =
        ScheduleSig { earlier: first_half, round_key: first_half, is_long: false.constant() };
    let mut long = Stage {
        valid: is_long.delayed(),
        lanes: whitened.clone(),
        schedule: long_start.sample(is_long),
    };
    let mut short = Stage {
        valid: is_short.delayed(),
        lanes: whitened,
        schedule: advance(is_short, short_start, 1, 1),
    };
    for round in 1..=EXTRA_ROUNDS {
        let extra = long.round(1, round + 1);
        let waiting = short.delayed();
        (long, short) = (extra, waiting);
    }

    let mut shared = Stage::either(long, short);
    for round in 1..SHARED_ROUNDS {
        let middle = shared.round(round + 1, EXTRA_ROUNDS + round + 1);
        shared = middle;
    }
    let last = shared.round_lanes(true);
    Flow::new(shared.valid.delayed(), concat(last))
}

/// The registers between two rounds.
#[derive(Interface)]
struct Stage {
    valid: Bool,
    lanes: Vec<UInt>,
    schedule: ScheduleSig,
}

impl Stage {
    /// After a round, and with the key for the next: round `short_next` or `long_next` of its cipher.
    fn round(&self, short_next: usize, long_next: usize) -> Self {
        let schedule = advance(self.valid, self.schedule, short_next, long_next);
        Self { valid: self.valid.delayed(), lanes: self.round_lanes(false), schedule }
    }

    fn round_lanes(&self, is_last: bool) -> Vec<UInt> {
        let round = |&lane: &UInt| aes_round(self.valid, lane, self.schedule.round_key, is_last);
        self.lanes.iter().map(round).collect()
    }

    fn delayed(&self) -> Self {
        let schedule = self.schedule.sample(self.valid);
        Self { valid: self.valid.delayed(), lanes: sample_lanes(&self.lanes, self.valid), schedule }
    }

    /// Whichever path holds blocks, a cycle later. They are equally long, so never both do.
    fn either(long: Self, short: Self) -> Self {
        let lanes = long.lanes.iter().zip(short.lanes).map(|(&a, b)| long.valid.select(a, b));
        // A short key's two halves are equal, so only one need have come along.
        let short_key = short.schedule.round_key;
        let earlier = long.valid.select(long.schedule.earlier, short_key);
        let round_key = long.valid.select(long.schedule.round_key, short_key);
        let schedule = ScheduleSig { earlier, round_key, is_long: long.valid };
        Self { valid: long.valid | short.valid, lanes: lanes.collect(), schedule }.delayed()
    }
}

fn sample_lanes(lanes: &[UInt], enable: Bool) -> Vec<UInt> {
    lanes.iter().map(|lane| lane.sample(enable)).collect()
}
