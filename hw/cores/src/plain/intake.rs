//! Turns requests into jobs, and refuses those that the core cannot take.

use dpu_abi::hverb::{HandleSig, RequestKind, RequestSig};
use dpu_abi::raap::{MAX_BODY_BYTES, Status};
use hdl_gen::packet::{BEAT_BYTES, OFFSET_BITS, Packets};
use hdl_gen::prelude::*;

use super::Limits;

#[derive(Clone, Copy, Signal)]
pub struct Job {
    pub handle: HandleSig,
    pub connection: UInt,
    /// The input to fetch: none if it is refused.
    pub length: UInt,
    pub capacity: UInt,
    pub status: Enum<Status>,
    pub arguments: UInt,
}

/// A body that is shorter than the arguments is filled with zeros. Latency 2, full rate.
#[module]
pub fn plain_intake(limits: &Limits, requests: Packets<RequestSig>) -> Stream<Job> {
    let most_bytes = limits.argument_bits.div_ceil(8);
    let (beat, passes) = (requests.payload.zero_tail(), requests.fire());
    let index = requests.beat_index(index_width(MAX_BODY_BYTES.div_ceil(BEAT_BYTES)));
    let body = concat((0..most_bytes.div_ceil(BEAT_BYTES)).map(|position| {
        let bytes = beat.data.bytes(..BEAT_BYTES.min(most_bytes - BEAT_BYTES * position));
        let is_here = index.eq(position);
        is_here.select(bytes, 0).sample(passes & (is_here | index.eq(0)))
    }));
    let body_bytes = concat([uint(OFFSET_BITS, 0), index]).widen(9) + beat.bytes.widen(9);
    let beats = requests.with((beat.head, body_bytes.le(most_bytes), beat.last)).stage();

    let (request, body_fits, is_last) = beats.payload;
    let is_welcome = request.kind.eq(RequestKind::Call)
        & body_fits
        & !body.bits(limits.argument_bits..).any()
        & (request.input_length.any() | limits.takes_empty_input);
    let is_too_long = match limits.max_input {
        u32::MAX => false.constant(),
        most => request.input_length.gt(most),
    };
    let status = wire(Status::Ok);
    status.set_when(is_too_long, Status::TooLong);
    status.set_when(!is_welcome, Status::BadArguments);
    let job = Job {
        handle: request.handle,
        connection: request.connection,
        length: (is_welcome & !is_too_long).select(request.input_length, 0),
        capacity: request.output_capacity,
        status,
        arguments: body.bits(..limits.argument_bits),
    };
    beats.filter(is_last).with(job).cut()
}
