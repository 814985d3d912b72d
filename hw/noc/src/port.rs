//! A port's control channels: they let a verb in only with room for its answer.

use dpu_abi::hverb::{ClaimSig, Verdict, WrittenSig};
use hdl_gen::prelude::*;

use crate::outbox::PieceSig;

/// How many claims of one port may await their verdicts.
pub const OPEN_CLAIMS: usize = 32;
/// How many WRITEs of one port may await their notices. One block RAM holds them.
const OPEN_NOTICES: usize = 512;

/// Passes a port's claims on, and queues their verdicts. Latency 1 out and 2 back, full rate.
#[module]
pub fn claim_channel(
    claims: Stream<ClaimSig>,
    answers: Flow<Enum<Verdict>>,
) -> (Stream<ClaimSig>, Stream<Enum<Verdict>>) {
    let verdicts = answers.queue(OPEN_CLAIMS);
    let has_credit = credits(OPEN_CLAIMS, claims.fire(), verdicts.fire());
    let passed = claims.pass_when(has_credit).cut();
    (passed, verdicts)
}

/// Passes a port's pieces on, and queues their notices. Latency 0 out and 3 back, full rate.
#[module]
pub fn write_channel(
    pieces: Stream<PieceSig>,
    notices: Flow<WrittenSig>,
) -> (Stream<PieceSig>, Stream<WrittenSig>) {
    let written = notices.queue(OPEN_NOTICES);
    let notify = pieces.payload.notify;
    let has_credit = credits(OPEN_NOTICES, pieces.fire() & notify, written.fire());
    // `notify` is known late in the cycle, so it is asked only of a piece that has waited.
    let needs_none = (pieces.valid & !pieces.ready & !notify).delayed();
    let passed = pieces.pass_when(has_credit | needs_none).skid();
    (passed, written)
}
