//! Splits a request into the input to fetch, and what its pieces will need to know.

use dpu_abi::hverb::RequestSig;
use dpu_abi::raap::MAX_BODY_BYTES;
use hdl_gen::packet::{BEAT_BYTES, Packets};
use hdl_gen::prelude::*;

use super::claims::JobSig;

/// What is kept of a request while its input streams.
#[derive(Clone, Copy, Signal)]
pub struct Context {
    pub connection: UInt,
    pub input_length: UInt,
    /// Whether the body was the size of the arguments.
    pub is_well_formed: Bool,
    pub arguments: UInt,
}

/// A [`Context`], and the slot that it belongs to.
#[derive(Clone, Copy, Signal)]
pub struct SlotContext {
    pub slot: UInt,
    pub context: Context,
}

/// Gives a job and a context for each request. Latency 1 from its last beat, full rate.
#[module]
pub fn adapter_intake(
    requests: Packets<RequestSig>,
    argument_bits: usize,
) -> (Stream<JobSig>, Flow<SlotContext>) {
    let body_bytes = argument_bits.div_ceil(8);
    let last_index = body_bytes.saturating_sub(1) / BEAT_BYTES;
    let beat = requests.payload;
    let index = requests.beat_index(index_width(MAX_BODY_BYTES.div_ceil(BEAT_BYTES)));
    let has_right_size = index.eq(last_index) & beat.bytes.eq(body_bytes - last_index * BEAT_BYTES);

    // No beat may pass while the request before it waits, or it would overwrite the arguments.
    let passes = requests.fire();
    let arguments = concat((0..=last_index).map(|position| {
        let bits = (argument_bits - 8 * BEAT_BYTES * position).min(8 * BEAT_BYTES);
        beat.data.bits(..bits).sample(passes & index.eq(position))
    }));
    let beats = requests.with((beat.head, has_right_size, beat.last)).stage();
    let (request, is_well_formed, is_last) = beats.payload;
    let complete = beats.filter(is_last);

    let RequestSig { handle, connection, input_length, .. } = request;
    // After a short body, the rest is the previous request's.
    let arguments = is_well_formed.select(arguments, 0);
    let context = Context { connection, input_length, is_well_formed, arguments };
    let contexts = complete.tap().map(|_| SlotContext { slot: handle.slot, context });
    let job = JobSig { handle, connection, offset: 0_u32.constant(), remaining: input_length };
    let jobs = complete.with(is_well_formed.select(job, job.skipped()));
    (jobs, contexts)
}
