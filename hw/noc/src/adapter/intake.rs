//! Splits a request into the input to fetch, and what its pieces will need to know.

use dpu_abi::adapter::{Body, Parsed};
use dpu_abi::hverb::RequestSig;
use dpu_abi::raap::MAX_BODY_BYTES;
use dpu_abi::sizes::PAGE_BYTES;
use hdl_gen::packet::{BEAT_BYTES, OFFSET_BITS, Packets};
use hdl_gen::prelude::*;

use super::claims::JobSig;

/// What is kept of a request while its input streams.
#[derive(Clone, Copy, Signal)]
pub struct Context {
    pub connection: UInt,
    pub input_length: UInt,
    pub is_well_formed: Bool,
    pub arguments: UInt,
}

/// A [`Context`], and the slot that it belongs to.
#[derive(Clone, Copy, Signal)]
pub struct SlotContext {
    pub slot: UInt,
    pub context: Context,
}

/// Gathers the first `bits` of each request's body. Latency 1 from its last beat, full rate.
#[module]
pub fn adapter_bodies(requests: Packets<RequestSig>, bits: usize) -> Stream<Body> {
    let beat = requests.payload;
    let index = requests.beat_index(index_width(MAX_BODY_BYTES.div_ceil(BEAT_BYTES)));
    let length = (index.widen(9) << OFFSET_BITS) + beat.bytes.widen(9);

    // No beat may pass while the request before it waits, or it would overwrite the bytes.
    let passes = requests.fire();
    let bytes = concat((0..bits.div_ceil(8 * BEAT_BYTES)).map(|position| {
        let width = (bits - 8 * BEAT_BYTES * position).min(8 * BEAT_BYTES);
        beat.data.bits(..width).sample(passes & index.eq(position))
    }));
    let beats = requests.with((beat.head, length, beat.last)).stage();
    let (request, length, is_last) = beats.payload;
    beats.filter(is_last).with(Body { request, bytes, length })
}

/// Gives a job and a context for each request. Latency 0, full rate.
#[module]
pub fn adapter_intake(requests: Stream<Parsed>) -> (Stream<JobSig>, Flow<SlotContext>) {
    let Parsed { request, is_well_formed, has_trailer, silent_bytes, arguments } = requests.payload;
    let RequestSig { handle, connection, input_length, .. } = request;
    // After a short body, the rest is the previous request's.
    let arguments = is_well_formed.select(arguments, 0);
    let context = Context { connection, input_length, is_well_formed, arguments };
    let contexts = requests.tap().map(|_| SlotContext { slot: handle.slot, context });

    // A short result's trailer is its final WRITE, so the smallest requests claim no more for it.
    // A long result's final WRITE is taken by the receipt.
    let needs_spare_page = has_trailer & input_length.gt(PAGE_BYTES);
    let (offset, remaining) = (0_u32.constant(), input_length);
    let silent_pages = silent_bytes.bits(index_width(PAGE_BYTES)..);
    let job = JobSig { handle, connection, offset, remaining, silent_pages, needs_spare_page };
    let jobs = requests.with(is_well_formed.select(job, job.skipped()));
    (jobs, contexts)
}
