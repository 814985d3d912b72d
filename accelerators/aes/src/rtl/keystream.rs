//! The keystream, from a counter of 128 bits as in OpenSSL. GCM's has 32, but a request is too short
//! to wrap them.

use dpu_abi::raap::Status;
use dpu_abi::sizes::Sizes;
use dpu_aes_host::abi::{BLOCK_BYTES, Omitted};
use hdl_gen::packet::{BEAT_BYTES, BeatSig};
use hdl_gen::prelude::*;

use super::cipher::aes_cipher;
use super::keys::{KeyLoadSig, aes_keys};
use super::orders::Operation;
use super::steps::{NoteSig, Step};

const LANES: usize = BEAT_BYTES / BLOCK_BYTES;

/// Gives each step's beat with its keystream, and whether another step may start. A part keeps the
/// key that its first step finds. Latency at most 18, full rate.
///
/// The cipher never stalls: a step starts only if there is room for it to wait for its keystream,
/// and then there is room for the keystream too. It comes `steps_latency` cycles after it starts.
#[module]
pub fn aes_keystream(
    sizes: &Sizes,
    omitted: &Omitted,
    steps: Flow<Step>,
    key_loads: Stream<KeyLoadSig>,
    steps_latency: usize,
) -> (Stream<(BeatSig<NoteSig>, UInt)>, Bool) {
    let (mut pipe, step) = Pipeline::from_flow(steps);
    let lookups = pipe.flow(step.connection).filter(step.starts_part);
    let (entry, has_keys) = pipe.ask(|| aes_keys(sizes, omitted, key_loads, lookups));
    let counters = counter_blocks(&mut pipe, step.iv, step.block);
    meet!(pipe, entry, counters, beat = step.beat);

    let keystream = aes_cipher(omitted, pipe.flow(counters), entry.key);
    // The queues cover the cipher and the stages around it.
    let depth = (latency(pipe.fire(), keystream.valid) + 8).next_power_of_two();
    let has_key = beat.head.operation.eq(Operation::Ctr).select(entry.serves_ctr, entry.serves_gcm);
    let note = NoteSig { status: has_key.select(Status::Ok, Status::NoKey), ..beat.head };
    let (waiting, has_room) =
        pipe.flow(beat.with_head(note)).queue_with_slack(depth, steps_latency + pipe.latency());
    let (beats, may_start) = (waiting.join(keystream.queue(depth)), has_room & has_keys);
    (beats, may_start)
}

/// The counter blocks of one beat, `iv + block` and those after it, two stages on.
///
/// `block` has fewer than 32 bits, so the upper 96 bits of a counter are the IV's or one more.
#[named]
fn counter_blocks(pipe: &mut Pipeline, iv: UInt, block: UInt) -> UInt {
    let start = iv.swap_bytes();
    let (low, high) = (start.bits(..32).widen(33) + block.widen(33), start.bits(32..));
    step!(pipe, low, high, next_high = high + 1);
    let (high, next_high) = (high.swap_bytes(), next_high.swap_bytes());
    let counters = concat((0..LANES).map(|lane| {
        let low = low + lane;
        concat([low.top_bit().select(next_high, high), low.bits(..32).swap_bytes()])
    }));
    pipe.step(counters)
}
