//! AES in counter mode (SP 800-38A) and Galois/counter mode (SP 800-38D), at 512 bits a cycle.
//!
//! ```text
//!                   ┌───────────── beats ────────────┐    ┌─► GHASH ─┐
//! parts ─► steps ───┴─► counters ─► cipher ─► queue ─⊕────┴─► queue ─┴─► tags ─► results
//! registers ─► keys, by connection ───┘
//! ```
//!
//! A GCM request's only state between its parts is its hash so far. The hash key is stored nowhere:
//! each part opens with a step in which the cipher computes it.

mod cipher;
mod field;
mod gf128;
mod ghash;
mod keys;
mod keystream;
mod mixer;
mod orders;
mod round;
mod schedule;
mod steps;

use dpu_abi::adapter::{OutcomeSig, PartSig};
use dpu_abi::sizes::Sizes;
use dpu_aes_host::abi::Omitted;
use hdl_gen::packet::Packets;
use hdl_gen::prelude::*;

pub use cipher::{Key, KeySig, aes_cipher};
pub use keys::{KeyLoad, KeyLoadSig, aes_registers};
pub use orders::{BODY_BYTES, Operation, Order, OrderSig, aes_orders};

use ghash::ghash;
use keystream::aes_keystream;
use mixer::{aes_ctr_mixer, aes_mixer, aes_tags};
use steps::aes_steps;

/// Encrypts and decrypts parts of requests. Each part may be of another connection and mode.
///
/// A beat every cycle, with a latency of 24; 4 less without long keys, and 3 less without GCM. A GCM
/// part takes one cycle more, and so does a tag. A beat that fails leaves as zeros.
#[module]
pub fn aes_core(
    sizes: &Sizes,
    omitted: &Omitted,
    parts: Packets<PartSig<OrderSig>>,
    key_loads: Stream<KeyLoadSig>,
) -> Packets<OutcomeSig> {
    let may_enter = back_edge::<bool>();
    let steps = aes_steps(omitted, parts, may_enter);
    let (beats, has_room) =
        aes_keystream(sizes, omitted, steps, key_loads, latency(may_enter, steps.valid));
    if omitted.gcm {
        may_enter.set(has_room);
        return aes_ctr_mixer(beats);
    }
    let (texts, to_hash) = aes_mixer(beats);
    let (digests, can_hash) = ghash(sizes, to_hash);
    may_enter.set(has_room & can_hash);
    aes_tags(texts, digests, latency(to_hash.valid, digests.valid))
}
