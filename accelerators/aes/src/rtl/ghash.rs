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
/// Latency 9, full rate; it never stalls.
#[module]
pub fn ghash(sizes: &Sizes, steps: Flow<HashStep>) -> (Flow<UInt>, Bool) {
    let (mut pipe, step) = Pipeline::from_flow(steps.filter(steps.payload.bytes.any()));
    let HashStep { opens, starts, closes, slot, data, bytes } = step;
    let count = opens.select(3, bytes.div_ceil(BLOCK_BYTES).bits(..3));
    let blocks = reflect(data & low_bytes_mask(bytes));
    step!(pipe, opens, blocks, more_blocks = (count - 1).bits(..2));

    let key = blocks.bits(..BLOCK_BITS).sample(pipe.fire() & opens);
    let moved = [3, 2, 1, 0].map(|lanes: usize| blocks << (lanes * BLOCK_BITS));
    step!(pipe, x = more_blocks.choose(&moved));

    let x = x.chunks(BLOCK_BITS);
    let early = multiply_add(&pipe, Aim::Small, [x[0], key, x[1]]);
    let late = multiply_add(&pipe, Aim::Small, [x[2], key, x[3]]);
    meet!(pipe, early, late, key, key_squared = square(key));
    step!(pipe, early, late, key_squared);

    let addend = multiply_add(&pipe, Aim::Small, [early, key_squared, late]);
    meet!(pipe, addend, key_to_fourth = square(key_squared));
    step!(pipe, opens, slot, more_blocks, addend, key, key_squared, key_to_fourth);

    let key_cubed = addend.sample(pipe.fire() & opens);
    let by_slot = Table::new(uint(BLOCK_BITS, 0), sizes.slots as usize);
    // The step that opens reads this for the one behind it, so it is of neither's stage.
    let saved = by_slot.read(pipe.fire() & opens, slot).any_stage();
    let factor = more_blocks.choose(&[key, key_squared, key_cubed, key_to_fourth]);
    step!(pipe, opens, starts, factor, addend);

    let (has_turned, is_new) = (opens, starts).sample(pipe.fire());
    let latest = wire_like(saved);
    let before = has_turned.select(is_new.select(0, saved), latest);
    // What the step that opens makes of `latest` is never used.
    let hash = multiply_add(&pipe, Aim::Shallow, [before, factor, addend]);
    pipe.filter(!opens);
    meet!(pipe, hash, closes, slot);

    latest.set(hash);
    by_slot.write(pipe.fire(), slot, hash);
    let (digests, is_ready) = (pipe.flow(reflect(hash)).filter(closes).stage(), by_slot.ready());
    (digests, is_ready)
}

/// `a · b + addend`, for the item in the present stage.
#[track_caller]
fn multiply_add(pipe: &Pipeline, aim: Aim, operands: [UInt; 3]) -> UInt {
    let [a, b, addend] = pipe.hold(operands);
    pipe.ask(|| gf128_multiply_add(&aim, pipe.fire(), a, b, addend))
}
