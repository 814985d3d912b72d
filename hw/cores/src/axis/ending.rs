//! Where a core's result ends.

use dpu_abi::raap::Status;
use hdl_gen::packet::COUNT_BITS;
use hdl_gen::prelude::*;

use super::AxisCore;
use super::input::Offered;
use super::start::Started;
use crate::plain::{Outcome, OutcomeSig, Part};

/// A result has less than 4 GiB, and what is owed of it may fall below zero.
const OWED_BITS: usize = 33;

/// How a request divides into frames, and how long the result of each is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Framing {
    /// A whole number of words. Without it, the request is one frame of any length.
    pub input_bytes: Option<u32>,
    pub result: ResultLength,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResultLength {
    /// It ends with `tlast`.
    Marked,
    Bytes(u32),
    /// As many bytes as went in.
    AsInput,
}

/// More of a result that has become due.
#[derive(Clone, Copy, Signal)]
struct Due {
    /// In bytes, or in packets if the core marks its results.
    amount: UInt,
    is_final: Bool,
    /// The input has ended within a frame.
    is_ragged: Bool,
}

/// Makes one result of the core's `parts`. `beats` has the bytes of each beat of the input, and
/// whether it is the last. It ends only while the core `is_at_rest`.
///
/// What the core gives beyond its result is dropped if the adapter may have caused that. Otherwise
/// it is passed on, to be found out as a fault.
#[named]
pub(super) fn end_result(
    core: &AxisCore,
    parts: Stream<Part>,
    started: Started,
    beats: Flow<(UInt, Bool)>,
    offered: Offered,
    is_at_rest: Bool,
) -> Stream<Part> {
    let Framing { input_bytes, result } = core.framing;
    let is_provoked = started.is_repeating | offered.is_flushed;
    let (amount, no) = (|value: u32| uint(OWED_BITS, value.into()), false.constant());
    let per_frame = |each: u32| {
        offered.takes.map(|is_final| Due {
            amount: offered.begins_frame.select(amount(each), 0),
            is_final,
            is_ragged: is_final & !offered.completes_frame,
        })
    };
    let dues = match (input_bytes, result) {
        (None, ResultLength::Marked) => return first_packet(parts, started.begins, is_provoked),
        (None, ResultLength::Bytes(bytes)) => {
            Flow::new(started.begins, Due { amount: amount(bytes), is_final: !no, is_ragged: no })
        }
        (None, ResultLength::AsInput) => beats.map(|(bytes, is_final)| Due {
            amount: bytes.widen(OWED_BITS),
            is_final,
            is_ragged: no,
        }),
        (Some(_), ResultLength::Marked) => per_frame(1),
        (Some(bytes), ResultLength::AsInput) | (Some(_), ResultLength::Bytes(bytes)) => {
            per_frame(bytes)
        }
    };
    let drops_surplus = is_provoked | (result != ResultLength::Marked && core.is_always_reset);
    count_out(core, parts, dues.stage(), drops_surplus, is_at_rest).cut()
}

#[named]
fn first_packet(parts: Stream<Part>, begins: Bool, drops_surplus: Bool) -> Stream<Part> {
    let is_over = reg(false);
    is_over.set_when(begins, false);
    is_over.set_when(parts.fire() & parts.payload.last, true);
    parts.filter(!(is_over & drops_surplus))
}

/// Passes as much of `parts` as is due, and then a last part of no bytes, with the first error that came
/// with a `last`. If a reset is sure to follow, that error ends the result at once.
#[named]
fn count_out(
    core: &AxisCore,
    parts: Stream<Part>,
    dues: Flow<Due>,
    drops_surplus: Bool,
    is_at_rest: Bool,
) -> Stream<Part> {
    let counts_bytes = core.framing.result != ResultLength::Marked;
    let (part, due, owed) = (parts.payload, dues.payload, reg(uint(OWED_BITS, 0)));
    let [is_final, is_within_word, is_over, has_failed] = [false; 4].map(reg);
    let outcome = reg(Outcome::zeros());
    let is_paid = owed.top_bit() | !owed.any();
    let (few, many) = (owed.bits(..COUNT_BITS), owed.bits(COUNT_BITS..));
    let is_all_due = many.any() | few.ge(part.bytes) | !counts_bytes;

    let passes = !is_paid & (is_all_due | is_final) & !has_failed;
    let ends = ((is_final & is_paid & !is_within_word & is_at_rest) | has_failed) & !is_over;
    let may_go_on = is_within_word | (!is_at_rest & counts_bytes);
    let drops = is_over.select(drops_surplus | has_failed, is_final & is_paid & may_go_on);
    let is_shown = is_over.select(!drops, passes);
    let bytes = ends.select(0, is_all_due.select(part.bytes, few));
    let result =
        Stream::new(ends | (parts.valid & is_shown), Part { bytes, last: ends, outcome, ..part });
    parts.ready.set(drops | (result.ready & is_shown));

    let cost = if counts_bytes { part.bytes } else { part.last.pack() };
    let raised = owed + dues.valid.select(due.amount, 0);
    let pays = parts.valid & passes & result.ready;
    owed.set(pays.select(raised - cost.widen(OWED_BITS), raised));
    when(parts.fire() & !is_over, || {
        is_within_word.set(!part.last);
        when(
            part.last & part.outcome.status.ne(Status::Ok) & outcome.status.eq(Status::Ok),
            || {
                (has_failed, outcome).set((core.is_always_reset.constant(), part.outcome));
            },
        );
    });
    when(dues.valid & !has_failed, || {
        (is_final, is_over).set((due.is_final, false.constant()));
        when(due.is_ragged, || {
            outcome.set(OutcomeSig { status: Status::BadArguments.constant(), ..Outcome::zeros() });
        });
    });
    when(ends & result.ready, || {
        (owed, is_final, is_over).set((owed.zeroed(), false.constant(), true.constant()));
        outcome.set(Outcome::zeros());
    });
    result
}
