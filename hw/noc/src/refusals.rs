//! The NoC's own port, which finishes the requests that the gate refused.

use dpu_abi::hverb::{Claim, ClaimSig, Verdict};
use dpu_abi::sizes::Sizes;
use hdl_gen::prelude::*;

use crate::gate_messages::{Refusal, RefusalSig};
use crate::outbox::{Piece, PieceSig};
use crate::port::{OPEN_CLAIMS, claim_channel};

/// Claims each refusal's finish page, and then posts an empty final WRITE with its status.
///
/// One that is told `Busy` goes to the back of a queue that has room for every slot, so a
/// connection without pages delays no other. One refusal a cycle.
#[module]
pub fn refusals(
    sizes: &Sizes,
    refused: Stream<RefusalSig>,
    answers: Flow<Enum<Verdict>>,
) -> (Stream<ClaimSig>, Stream<PieceSig>) {
    let (again, retries) = Stream::feedback::<Refusal>();
    let waiting = round_robin([refused, again]).queue(sizes.slots as usize);
    let (asking, asked) = waiting.fork();
    let finish = true.constant();
    let wanted = asking.map(|it| ClaimSig { handle: it.handle, finish, ..Claim::zeros() });
    let (claims, verdicts) = claim_channel(wanted, answers);

    let answered = asked.queue(OPEN_CLAIMS).join(verdicts).cut();
    let (refusal, verdict) = answered.payload;
    let (busy, granted) = answered.with(refusal).split(verdict.eq(Verdict::Busy));
    retries.connect(busy);
    let pieces = granted
        .map(|RefusalSig { handle, status }| PieceSig { handle, status, finish, ..Piece::zeros() })
        .cut();
    (claims, pieces)
}
