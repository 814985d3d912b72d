//! Parts each datagram into a request's header and its body, before either can be trusted.

use dpu_abi::engine::{DatagramSig, Datagrams};
use dpu_abi::raap::{RequestHeader, RequestHeaderSig, SLOT_BYTES};
use hdl_gen::packet::{BEAT_BYTES, BeatSig, COUNT_BITS, Packets};
use hdl_gen::prelude::*;

/// The header ends, and the body starts, this far into a frame's second beat.
const SEAM: usize = Datagrams::PAYLOAD_OFFSET + RequestHeader::BYTES - BEAT_BYTES;
/// Room for the bodies of all datagrams that await their fate.
const BODY_BEATS: usize = 16;

/// Gives each frame's header with its last beat, and within five cycles more its body, followed by
/// zeros. A datagram that is no request by its length has an empty body.
#[module]
pub fn arrivals(
    frames: Flow<BeatSig<DatagramSig>>,
) -> (Flow<(DatagramSig, RequestHeaderSig)>, Packets<()>) {
    let beat = frames.payload;
    let (is_first, is_second) = (frames.is_first(), reg(false));
    is_second.set_when(frames.valid, is_first);
    let window = concat([beat.data.bytes(SEAM..).sample(frames.valid), beat.data.bytes(..SEAM)]);
    let has_header = frames.valid & is_second;
    let header = window.bytes(BEAT_BYTES - RequestHeader::BYTES..);
    let header = RequestHeader::unpack(is_second.select(header, header.sample(has_header)));
    let headers = frames.filter(beat.last).map(|beat| (beat.head, header));

    // What a last beat holds beyond the seam follows in the next cycle.
    let (spills, passed) = (headers.valid.delayed(), reg(U::<9>::ZERO));
    let is_in_slot = passed.lt(SLOT_BYTES);
    let moves = ((frames.valid & !is_first & !is_second) | spills) & is_in_slot;
    passed.set_when(moves, passed + BEAT_BYTES);
    passed.set_when(has_header, 0);
    let length = beat.head.length.sample(has_header);
    let is_request = length.ge(RequestHeader::BYTES) & length.le(SLOT_BYTES);
    let size = is_request.select((length - RequestHeader::BYTES).resize(8), 0);
    let parts = Flow::new(moves, (window, passed.resize(8), size, spills)).stage();

    let (data, start, size, ends_frame) = parts.payload;
    let left = size - start;
    let ends_body = left.le(BEAT_BYTES);
    let bytes = ends_body.select(left.resize(COUNT_BITS), BEAT_BYTES);
    let body = BeatSig { head: (), data, bytes, last: ends_body | ends_frame };
    let beats = Flow::new(parts.valid & (start.eq(0) | start.lt(size)), body).stage();
    let bodies = beats.map(BeatSig::zero_tail).queue(BODY_BEATS);
    (headers, bodies)
}
