//! The AES block cipher, unrolled, for both key lengths in one pipeline.
//!
//! ```text
//!            ┌─ 256-bit key: four rounds ─┐
//! whitening ─┤                            ├─► ten rounds
//!            └─ 128-bit key: a delay ─────┘
//! ```

use dpu_aes_host::abi::Omitted;
use hdl_gen::prelude::*;

use super::round::{aes_mix, aes_round, aes_substitute};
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
/// cycle. Latency 14, or 10 without long keys; full rate, and it never stalls.
#[module]
pub fn aes_cipher(omitted: &Omitted, blocks: Flow<UInt>, key: KeySig) -> Flow<UInt> {
    let first_half = key.bytes.bytes(..16);
    let lanes = blocks.payload.chunks(128).into_iter().map(|block| block ^ first_half).collect();
    let whitened = Stage { valid: blocks.valid, lanes, schedule: ScheduleSig::short(first_half) };
    let joined = if omitted.long_keys { whitened } else { extra_rounds(omitted, whitened, key) };

    let schedule = advance(omitted, joined.valid, joined.schedule, 1, EXTRA_ROUNDS + 1);
    let mut shared = joined.substituted(schedule);
    for round in 2..=SHARED_ROUNDS {
        let next = shared.round(omitted, round, EXTRA_ROUNDS + round);
        shared = next;
    }
    // The last round does not mix its columns.
    Flow::new(
        shared.valid,
        concat(shared.lanes.iter().map(|&lane| lane ^ shared.schedule.round_key)),
    )
}

/// Blocks with a long key after their first four whole rounds, and those with a short one as late.
#[named]
fn extra_rounds(omitted: &Omitted, whitened: Stage, key: KeySig) -> Stage {
    let long = Stage { valid: whitened.valid & key.is_long, ..whitened.clone() };
    // Both kinds enter the delay, so that no logic enables it.
    let mut short =
        Stage { valid: (whitened.valid & !key.is_long).delayed(), ..whitened.delayed() };
    // A long key is its own first two round keys.
    let (earlier, round_key) = (key.bytes.bytes(..16), key.bytes.bytes(16..));
    let schedule = ScheduleSig { earlier, round_key, is_long: true.constant() };
    let mut long = long.substituted(schedule.sample(long.valid));
    for round in 2..=EXTRA_ROUNDS {
        let (extra, waiting) = (long.round(omitted, 1, round), short.delayed());
        (long, short) = (extra, waiting);
    }

    // The two paths are equally long, so never both hold blocks.
    let mixed = long.lanes.iter().map(|&lane| aes_mix(lane, long.schedule.round_key));
    let lanes = mixed.zip(short.lanes).map(|(a, b)| long.valid.select(a, b)).collect();
    let schedule =
        ScheduleSig { is_long: long.valid, ..long.valid.select(long.schedule, short.schedule) };
    Stage { valid: long.valid | short.valid, lanes, schedule }
}

/// Blocks on their way, with the key of the round that they are in or have just ended.
#[derive(Clone, Interface)]
struct Stage {
    valid: Bool,
    lanes: Vec<UInt>,
    schedule: ScheduleSig,
}

impl Stage {
    /// From the end of a round to the middle of the next, whose `schedule` is given.
    fn substituted(&self, schedule: ScheduleSig) -> Self {
        let lanes = self.lanes.iter().map(|&lane| aes_substitute(self.valid, lane)).collect();
        Self { valid: self.valid.delayed(), lanes, schedule }
    }

    /// From the middle of a round to that of the next: round `short_next` or `long_next` of its cipher.
    fn round(&self, omitted: &Omitted, short_next: usize, long_next: usize) -> Self {
        let schedule = advance(omitted, self.valid, self.schedule, short_next, long_next);
        let round = |&lane: &UInt| aes_round(self.valid, lane, self.schedule.round_key);
        Self {
            valid: self.valid.delayed(),
            lanes: self.lanes.iter().map(round).collect(),
            schedule,
        }
    }

    /// The same blocks and their short key, a cycle later.
    fn delayed(&self) -> Self {
        let schedule = ScheduleSig::short(self.schedule.round_key.sample(self.valid));
        let lanes = self.lanes.iter().map(|lane| lane.sample(self.valid)).collect();
        Self { valid: self.valid.delayed(), lanes, schedule }
    }
}
