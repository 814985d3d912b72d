//! A core that uses HVerb itself.

use dpu_direct::hverb::{Claim, ClaimSig, RequestKind, Verdict, Write, WriteSig};
use dpu_direct::{Accelerator, HverbIn, HverbOut, Sizes, Status};
use hdl_gen::packet::{self, BeatSig};
use hdl_gen::prelude::*;
use hdl_gen::regmap::CsrBusSig;

/// The bytes in a page, the unit in which room is claimed.
const PAGE_BYTES: usize = 256;

/// Gives the last bytes of its input, as many as the low 12 bits of its argument say. Unlike a plain
/// core, it fetches only those.
pub struct Tail;

impl Accelerator for Tail {
    fn name(&self) -> &str {
        "tail"
    }

    fn inbox_bytes(&self, _: &Sizes) -> u32 {
        4096
    }

    fn build(&self, _: &Sizes, hverb: HverbIn, _: CsrBusSig) -> (HverbOut, UInt) {
        (tail_bytes(hverb), uint(32, 0))
    }
}

/// Serves one request at a time.
#[module]
fn tail_bytes(hverb: HverbIn) -> HverbOut {
    let HverbIn { requests, verdicts, segments, .. } = hverb.ignorable();
    let (beat, is_first) = (requests.payload, requests.is_first());
    let length = beat.data.bits(..12).widen(32).min(beat.head.input_length);
    let jobs = requests.filter(is_first).with((beat.head, length)).cut();
    let (request, length) = jobs.payload;
    let (handle, start, yes) = (request.handle, request.input_length - length, true.constant());

    // A standing handle is of no use here, and an empty final WRITE ends it.
    let (calls, standing) = jobs.split(request.kind.eq(RequestKind::Call));
    let ending = WriteSig { handle, finish: yes, ..Write::zeros() };
    let endings = standing.with(BeatSig::only(ending, uint(0, 0)));

    // One claim makes the READ, and sets room aside for the result. `Busy` means: ask again.
    let claim = ClaimSig {
        handle,
        read: yes,
        read_offset: start,
        read_length: length.bits(..16),
        write_pages: length.bits(..16).div_ceil(PAGE_BYTES).widen(16),
        finish: yes,
        ..Claim::zeros()
    };
    let has_asked = reg(false);
    let claims = Stream::new(calls.valid & !has_asked, claim);
    let verdict = verdicts.into_flow();
    has_asked.set_when(claims.fire(), true);
    has_asked.set_when(verdict.valid & verdict.payload.eq(Verdict::Busy), false);

    // Each segment of the READ becomes a WRITE, and the last of them ends the request.
    let origin = start.sample(claims.fire());
    let writes = segments.map_head(|segment| WriteSig {
        handle: segment.handle,
        offset: segment.offset - origin,
        status: segment.failed.select(Status::ConnectionFailed, Status::Ok),
        finish: segment.ends_read,
        ..Write::zeros()
    });
    calls.ready.set(writes.fire() & writes.payload.last & writes.payload.head.finish);
    has_asked.set_when(calls.fire(), false);
    HverbOut::new(claims.stage(), packet::merge([writes, endings]))
}
