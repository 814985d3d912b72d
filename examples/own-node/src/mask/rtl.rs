//! The hardware. It serves one request at a time.

use dpu_direct::hverb::{Claim, ClaimSig, RequestKind, Verdict, Write, WriteSig};
use dpu_direct::{HverbIn, HverbOut, Sizes, Status};
use hdl_gen::packet::{self, BeatSig};
use hdl_gen::prelude::*;
use hdl_gen::regmap::{CsrBusSig, RegMap};

use super::{Entry, LOAD, NO_SECRET, REFUSED};

#[module]
pub fn mask_words(sizes: &Sizes, hverb: HverbIn, csr: CsrBusSig) -> (HverbOut, UInt) {
    let HverbIn { requests, verdicts, .. } = hverb.ignorable();
    let map = RegMap::new(csr);
    let entries = Ram::<Entry>::block(sizes.queue_pairs as usize);
    let place = |connection: UInt| connection.bits(..index_width(sizes.queue_pairs as usize));
    let (loads, answer) = map.command(LOAD);
    let load = loads.into_flow();
    entries.write(load.valid, place(load.payload.connection), load.payload.entry);
    answer.set(load.map(|_| ()));

    // The stage takes as long as the RAM.
    let (beat, is_first) = (requests.payload, requests.is_first());
    let jobs = requests.filter(is_first).with((beat.head, beat.data.bits(..64)));
    let entry = entries.read(jobs.fire(), place(beat.head.connection));
    let jobs = jobs.stage();
    let (request, word) = jobs.payload;
    let (handle, yes) = (request.handle, true.constant());
    let last_write = WriteSig { handle, finish: yes, ..Write::zeros() };
    let (calls, standing) = jobs.split(request.kind.eq(RequestKind::Call));
    let endings = standing.with(BeatSig::only(last_write, uint(0, 0)));

    let (has_asked, has_room) = (reg(false), reg(false));
    let claim = ClaimSig { handle, write_pages: uint(16, 1), finish: yes, ..Claim::zeros() };
    let claims = Stream::new(calls.valid & !has_asked, claim);
    let verdict = verdicts.into_flow();
    has_asked.set_when(claims.fire(), true);
    has_asked.set_when(verdict.valid & verdict.payload.eq(Verdict::Busy), false);
    has_room.set_when(verdict.valid & !verdict.payload.eq(Verdict::Busy), true);

    // An error of its own is an empty write, whose offset is the code.
    let result = BeatSig::only(last_write, word ^ entry.secret.pack());
    let (status, offset) = (Status::CoreError.constant(), NO_SECRET.constant());
    let error = BeatSig::only(WriteSig { status, offset, ..last_write }, uint(0, 0));
    let writes = Stream::new(has_room, entry.is_loaded.select(result, error));
    calls.ready.set(writes.fire());
    has_asked.set_when(calls.fire(), false);
    has_room.set_when(calls.fire(), false);

    let refused = reg(0_u64);
    refused.set_when(calls.fire() & !entry.is_loaded, refused + 1);
    map.ro(REFUSED, refused);
    (HverbOut::new(claims.stage(), packet::merge([writes, endings])), map.finish())
}
