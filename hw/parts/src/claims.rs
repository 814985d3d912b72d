//! Claims that are made again until they are no longer busy.

use dpu_abi::hverb::{ClaimSig, Verdict};
use hdl_gen::prelude::*;

/// As many as the NoC takes before it has answered.
const OPEN_CLAIMS: usize = 32;

/// Makes the claim of each of `wishes`, and gives the wish with its verdict once that is not `Busy`.
/// At most `depth` wishes may be inside.
///
/// A busy one goes to the back of a queue, so it delays no other. Those are tried one in four
/// cycles, which leaves the ledger to the connections that can go on.
#[named]
pub fn insist<T: Signal>(
    depth: usize,
    wishes: Stream<T>,
    claim_of: impl FnOnce(T) -> ClaimSig,
    verdicts: Stream<Enum<Verdict>>,
) -> (Stream<ClaimSig>, Stream<(T, Enum<Verdict>)>) {
    let (again, retries) = Stream::feedback_like(wishes.payload);
    let rest = reg(uint(2, 0));
    rest.set_when(rest.any() | again.fire(), rest + 1);
    let (asking, asked) = priority([again.pass_when(!rest.any()), wishes]).skid().fork();

    let answered = asked.queue(OPEN_CLAIMS).join(verdicts).cut();
    let is_busy = answered.payload.1.eq(Verdict::Busy);
    let (busy, settled) = answered.split(is_busy);
    retries.connect(busy.map(|(wish, _)| wish).queue(depth));
    (asking.map(claim_of), settled)
}
