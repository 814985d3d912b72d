//! Checks each request, and makes orders of it.
//!
//! ```text
//!            ┌──────────────────────┐
//! requests ──┴─► wait for room ──┬──┴─► single ─► orders, or values for the filler
//!                                └────► batch ──► an order for each key
//! ```

mod batch;
mod room;
mod single;

use dpu_abi::hverb::{Claim, ClaimSig, RequestSig, Verdict};
use dpu_kv_host::abi::{Capacity, Header, HeaderSig, Operation};
use hdl_gen::packet::{BeatSig, Packets};
use hdl_gen::prelude::*;

use crate::rtl::commit::WaitingSig;
use crate::rtl::filler::PieceSig;
use crate::rtl::messages::Order;

#[derive(Interface)]
pub struct Intake {
    pub singles: Stream<Order>,
    pub batches: Stream<Order>,
    /// The values that ride in a request, and do not fit their head.
    pub pieces: Packets<PieceSig>,
    /// The rest of every request whose value goes to the filler.
    pub waiting: Flow<WaitingSig>,
    pub claims: Stream<ClaimSig>,
}

#[named]
pub fn intake(
    capacity: &Capacity,
    requests: Packets<RequestSig>,
    verdicts: Stream<Enum<Verdict>>,
) -> Intake {
    let fetches = back_edge::<Stream<Claim>>();
    let sorted = room::kv_room(requests, fetches.stream(), verdicts);
    let single = single::kv_single(capacity, sorted.singles);
    fetches.set(single.fetches);
    Intake {
        singles: single.orders,
        batches: batch::kv_batch(capacity, sorted.batches),
        pieces: single.pieces,
        waiting: single.waiting,
        claims: sorted.claims,
    }
}

/// That of a request, if `beat` is its first.
fn header_in(beat: BeatSig<RequestSig>) -> HeaderSig {
    Header::unpack(beat.data.bytes(..Header::BYTES))
}

/// Whether a reply can answer it. The NoC runs a request again whose reply has bytes and finds no
/// room, and it keeps no error's code for one that waits.
fn may_reply(HeaderSig { operation, options, .. }: HeaderSig) -> Bool {
    let only_reads = operation.is_any(&[Operation::Get, Operation::Touch]) & !options.has_lifetime;
    let says_nothing = operation.is_any(&[
        Operation::Set,
        Operation::Replace,
        Operation::Delete,
        Operation::Flush,
        Operation::Touch,
    ]) & !options.wants_record;
    (only_reads | says_nothing) & !options.if_version
}
