//! GHASH, four blocks a cycle, for requests that take turns.
//!
//! Horner's rule for the n blocks of a beat, which are moved to the last lanes, is
//!
//! ```text
//! Y ← Y·Hⁿ + (X₁·H + X₂)·H² + (X₃·H + X₄)
//! ```
//!
//! Only the first product is in a loop, so the other three are pipelined. Y is one factor H short of
//! the standard's hash, which lets a last block add the tag's mask for nothing.
//!
//! H² and H⁴ are squares. H³ comes of the step that brings H, which passes as the blocks 0, H, 0, 0.

use dpu_abi::sizes::Sizes;
use dpu_aes_host::abi::BLOCK_BYTES;
use hdl_gen::packet::low_bytes_mask;
use hdl_gen::prelude::*;

use super::gf128::{Aim, gf128_multiply_add, reflect, square};

/// The cycles that [`ghash`] takes.
pub const GHASH_LATENCY: usize = 9;
const BLOCK_BITS: usize = 8 * BLOCK_BYTES;

#[derive(Clone, Copy, Signal)]
pub struct HashStep {
    /// It turns to the request in `slot`, and its one block is that request's H.
    pub opens: Bool,
    /// With `opens`: the request has hashed nothing yet.
    pub starts: Bool,
    /// It asks for Y.
    pub closes: Bool,
    pub slot: UInt,
    pub data: UInt,
    /// How many bytes count. Zeros fill their last block.
    pub bytes: UInt,
}

/// Gives Y after each step that closes, and whether it is ready for the first step.
/// Latency [`GHASH_LATENCY`], full rate; it never stalls.
#[module]
pub fn ghash(sizes: &Sizes, steps: Flow<HashStep>) -> (Flow<UInt>, Bool) {
    let (mut pipe, step) = Pipeline::from_flow(steps.filter(steps.payload.bytes.any()));
    let held = pipe.hold((step.opens, step.starts, step.closes, step.slot));
    let count = step.opens.select(3, step.bytes.div_ceil(BLOCK_BYTES).bits(..3));
    let more_blocks = pipe.hold((count - 1).bits(..2));
    let blocks = pipe.step(reflect(step.data & low_bytes_mask(step.bytes)));

    let (opens, ..) = pipe.get(held);
    let key = blocks.bits(..BLOCK_BITS).sample(pipe.fire() & opens);
    let moved = [3, 2, 1, 0].map(|lanes: usize| blocks << (lanes * BLOCK_BITS));
    let x = pipe.step(pipe.get(more_blocks).choose(&moved)).chunks(BLOCK_BITS);

    let early = gf128_multiply_add(&Aim::Small, pipe.fire(), x[0], key, x[1]);
    let late = gf128_multiply_add(&Aim::Small, pipe.fire(), x[2], key, x[3]);
    let low_powers = pipe.step((key, square(key)));
    let ((key, key_squared), early, late) = pipe.step((low_powers, early, late));

    let addend = gf128_multiply_add(&Aim::Small, pipe.fire(), early, key_squared, late);
    let powers = pipe.step((key, key_squared, square(key_squared)));
    let ((key, key_squared, key_to_fourth), addend) = pipe.step((powers, addend));

    let (opens, _, _, slot) = pipe.get(held);
    let key_cubed = addend.sample(pipe.fire() & opens);
    let power = pipe.get(more_blocks).choose(&[key, key_squared, key_cubed, key_to_fourth]);
    let by_slot = Table::new(uint(BLOCK_BITS, 0), sizes.slots as usize);
    let saved = by_slot.read(pipe.fire() & opens, slot);
    let (factor, addend) = pipe.step((power, addend));

    let (opens, starts, ..) = pipe.get(held);
    let (has_turned, is_new) = (opens.sample(pipe.fire()), starts.sample(pipe.fire()));
    pipe.filter(!opens);
    let hash = wire_like(saved);
    let before = has_turned.select(is_new.select(0, saved), hash);
    hash.set(gf128_multiply_add(&Aim::Shallow, pipe.fire(), before, factor, addend));
    pipe.step(());

    let (_, _, closes, slot) = pipe.get(held);
    by_slot.write(pipe.fire(), slot, hash);
    let (digests, is_ready) = (pipe.flow(reflect(hash)).filter(closes).stage(), by_slot.ready());
    (digests, is_ready)
}
