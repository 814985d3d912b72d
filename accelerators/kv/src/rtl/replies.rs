//! Answers requests, and frees pages, in the order in which they passed the index.

use dpu_abi::hverb::{Write, WriteSig};
use dpu_abi::raap::Status;
use hdl_gen::packet::{BEAT_BYTES, BeatSig, COUNT_BITS, Packets, odd_bytes};
use hdl_gen::prelude::*;

use crate::rtl::messages::{Chore, OutcomeSig};
use crate::rtl::walker::VisitSig;

#[derive(Interface)]
pub struct Replies {
    pub writes: Packets<WriteSig>,
    /// Pages that every earlier GET has finished reading.
    pub freed: Flow<UInt>,
    /// A GET has failed, because the memory did.
    pub failed: Bool,
}

/// `data` has a packet for each visit that sends. Latency 0; a beat, or a freed page, each cycle.
#[module]
pub fn kv_replies(visits: Stream<VisitSig>, data: Packets<Bool>) -> Replies {
    let (VisitSig { outcome, page, is_last }, word) = (visits.payload, data.payload);
    let OutcomeSig { has_caller, caller, status, chore, value } = outcome;
    let sends = chore.eq(Chore::Send);
    let ends_visit = word.last | !sends;
    let last = ends_visit & is_last;

    let had_failed = reg(false);
    let has_failed = had_failed | (sends & word.head);
    let length = sends.select(value.length, 0);
    let tail = odd_bytes(length);
    let is_full = sends & !(last & tail.any());
    let head = WriteSig {
        handle: caller.handle,
        status: (has_failed & last).select(Status::AcceleratorFault, status),
        finish: true.constant(),
        is_reply: !caller.is_standing,
        reply_length: length.widen(14),
        ..Write::zeros()
    };
    let bytes = is_full.select(BEAT_BYTES, tail.widen(COUNT_BITS));
    let beat = BeatSig { head, data: sends.select(word.data, 0), bytes, last };

    let beats = Stream::new(visits.valid & (data.valid | !sends), beat);
    let passes = beats.fire();
    visits.ready.set(passes & ends_visit);
    data.ready.set(passes & sends);
    had_failed.set_when(passes, has_failed & !last);
    Replies {
        writes: beats.filter(sends | (has_caller & is_last)),
        freed: Flow::new(passes & chore.eq(Chore::Free), page).stage(),
        failed: (passes & has_failed & last).delayed(),
    }
}
