//! Answers requests, and frees pages, in the order in which they passed the judge.

use dpu_abi::hverb::{Write, WriteSig};
use dpu_abi::raap::Status;
use dpu_kv_host::abi::{LANE_BYTES, Record, RecordSig};
use hdl_gen::packet::{BEAT_BYTES, BeatSig, COUNT_BITS, LastBeat, Packets, byte_count};
use hdl_gen::prelude::*;

use crate::rtl::item::LANE_BITS;
use crate::rtl::messages::CallerSig;

const BEAT_LANES: usize = BEAT_BYTES / LANE_BYTES;
/// The bits that number a byte in its lane.
const BYTE_BITS: usize = index_width(LANE_BYTES);

/// What comes of an order. Its result is sent in *parts* of up to a beat.
#[derive(Clone, Copy, Signal)]
pub struct Outcome {
    pub has_caller: Bool,
    pub caller: CallerSig,
    /// The next outcome is more of the same batch.
    pub goes_on: Bool,
    pub status: Enum<Status>,
    /// The code that goes with `CoreError`.
    pub unmet: UInt,
    /// If the result has any bytes, they start with the record.
    pub has_record: Bool,
    pub record: RecordSig,
    /// A value that is not in pages.
    pub bytes: UInt,
    /// That of the result.
    pub length: UInt,
    pub last_part: LastBeat,
    pub sends_pages: Bool,
    pub frees_pages: Bool,
}

#[derive(Interface)]
pub struct Replies {
    pub writes: Packets<WriteSig>,
    /// Pages that every earlier GET has finished reading.
    pub freed: Stream<UInt>,
    /// A GET has failed, because the memory did.
    pub failed: Bool,
}

/// `data` has the words of each value that is sent, and `doomed` the pages of each that is freed.
/// Latency 2; a part, or a freed page, in each cycle.
#[module]
pub fn kv_replies(
    outcomes: Stream<Outcome>,
    data: Packets<Bool>,
    doomed: Stream<(UInt, Bool)>,
) -> Replies {
    let (outcome, (page, is_last_page)) = (outcomes.payload, doomed.payload);
    let (freeing, answering) = outcomes.fork();
    let freeing = freeing.filter(outcome.frees_pages);
    let freed = Stream::new(freeing.valid & doomed.valid, page);
    doomed.ready.set(freed.fire());
    freeing.ready.set(freed.fire() & is_last_page);

    let last_part = outcome.last_part;
    let (parts, index, is_last) = answering
        .filter(outcome.has_caller)
        .repeat(1 << last_part.index.width(), |index| index.eq(last_part.index));
    let is_first = reg(true);
    is_first.set_when(parts.fire(), is_last);
    let is_record = outcome.has_record & is_first;
    let is_fetched = outcome.sends_pages & !is_record;
    let parts = parts.join_if(is_fetched, data);
    let word = parts.payload.1;

    let own = [outcome.bytes, concat([outcome.record.pack(), outcome.bytes])];
    let [plain, described] = own.map(|bytes| {
        let beats = bytes.widen(2 * 8 * BEAT_BYTES).chunks(8 * BEAT_BYTES);
        index.bit(0).select(beats[1], beats[0])
    });
    let data = is_fetched.select(word.data, outcome.has_record.select(described, plain));
    let whole = (is_record & outcome.sends_pages).select(byte_count(Record::BYTES), BEAT_BYTES);
    let (bytes, last) = (is_last.select(last_part.bytes, whole), is_last & !outcome.goes_on);

    // The first failure is that of the whole result.
    let (is_spoiled, earlier) = (is_fetched & word.head, reg(Status::Ok));
    let status = is_spoiled.select(Status::AcceleratorFault, outcome.status);
    let failed = (parts.fire() & is_spoiled & earlier.eq(Status::Ok)).delayed();
    let status = earlier.eq(Status::Ok).select(status, earlier);
    earlier.set_when(parts.fire(), last.select(Status::Ok, status));
    let head = WriteSig {
        handle: outcome.caller.handle,
        offset: outcome.unmet.widen(32),
        status,
        finish: true.constant(),
        is_reply: outcome.caller.is_reply,
        reply_length: outcome.length.widen(14),
        ..Write::zeros()
    };
    let writes = packed(parts.with(BeatSig { head, data, bytes, last }));
    Replies { writes, freed: freed.skid(), failed }
}

/// Makes whole beats of parts, each of which starts in a new lane. Latency 2; full rate, but for the
/// beat that a last part may spill into.
#[named]
fn packed(parts: Packets<WriteSig>) -> Packets<WriteSig> {
    let padded = parts.payload.bytes.div_ceil(LANE_BYTES).resize(COUNT_BITS - BYTE_BITS);
    let parts = parts.map(|part| (part, padded)).stage();
    let ((part, padded), filled) = (parts.payload, counter(BEAT_LANES));
    let end = filled.widen(padded.width()) + padded;
    let (offers, is_spill, is_done) = parts.twice_if(part.last & end.gt(BEAT_LANES));
    let is_due = end.top_bit() | part.last;
    filled.set_when(offers.fire() & is_done, part.last.select(0, end.resize(filled.width())));

    let data = part.zero_tail().data;
    let turned = (concat([data, data]) << concat([uint(index_width(LANE_BITS), 0), filled]))
        .bits(data.width()..);
    let lanes = turned.chunks(LANE_BITS).into_iter().enumerate().map(|(lane, new)| {
        let is_begun = filled.gt(lane);
        let begun = new.sample(offers.fire() & (is_due | !is_begun));
        (is_begun & !is_spill).select(begun, new)
    });
    let data = concat(lanes);
    let bytes = concat([uint(BYTE_BITS, 0), filled]).widen(COUNT_BITS) + part.bytes;
    let last = part.last & is_done;
    let bytes = last.select(is_spill.select(bytes - BEAT_BYTES, bytes), BEAT_BYTES);
    offers.filter(is_due).with(BeatSig { head: part.head, data, bytes, last }).stage()
}
