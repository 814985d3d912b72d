//! Reads the head that the index has found for each order.

use dpu_kv_host::abi::Capacity;
use hdl_gen::prelude::*;

use crate::rtl::guard::guarded;
use crate::rtl::item::Head;
use crate::rtl::messages::{FindingSig, changes_in_flight, orders_in_flight};
use crate::rtl::storage::HeadAnswers;

#[derive(Clone, Copy, Signal)]
pub struct Found {
    pub finding: FindingSig,
    /// It means nothing unless the place is occupied.
    pub head: Head,
    /// The memory did not give it.
    pub failed: Bool,
}

#[derive(Interface)]
pub struct Heads {
    pub reads: Flow<UInt>,
    pub found: Stream<Found>,
    pub loses_books: Bool,
}

/// An order waits until no earlier one may still write its head. For each that may, `retired` tells
/// whether it has. Latency 2 besides the memory's, full rate.
#[module]
pub fn kv_heads(
    capacity: &Capacity,
    findings: Flow<FindingSig>,
    answers: HeadAnswers,
    retired: Flow<Bool>,
) -> Heads {
    let (depth, changes) = (orders_in_flight(capacity), changes_in_flight(capacity));
    let retired = retired.short_queue(changes);
    let has_written = retired.payload;
    let retires = retired.join_if(has_written, answers.written.short_queue(changes)).into_flow();

    let findings = findings.short_queue(depth);
    let finding = findings.payload;
    // The delay lets the news of a failed write get ahead of the next reader.
    let retires = retires.valid.delayed();
    let passes = guarded(findings, vec![finding.head], finding.may_write, changes, retires)
        .into_flow()
        .valid;

    let waiting = Flow::new(passes, finding).queue(depth);
    let is_read = waiting.payload.is_occupied;
    let found = waiting.join_if(is_read, answers.data.short_queue(depth));
    Heads {
        reads: Flow::new(passes & finding.is_occupied, finding.head),
        found: found.map(|(finding, (head, failed))| Found {
            finding,
            head,
            failed: failed & is_read,
        }),
        loses_books: answers.written.valid & answers.written.payload,
    }
}
