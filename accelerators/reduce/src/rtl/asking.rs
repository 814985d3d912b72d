//! How a block makes a claim in mid-stream.

use dpu_abi::hverb::{ClaimSig, Verdict};
use hdl_gen::prelude::*;

/// Lets several blocks, each with about `open` claims unanswered, take turns at one port. Latency 1 out
/// and 2 back, full rate.
#[module]
pub fn reduce_claims(
    open: usize,
    claims: Vec<Stream<ClaimSig>>,
    verdicts: Stream<Enum<Verdict>>,
) -> (Stream<ClaimSig>, Vec<Stream<Enum<Verdict>>>) {
    let blocks = claims.len();
    let stamp = |(block, claims): (u128, Stream<ClaimSig>)| {
        claims.map(|claim| (claim, uint(index_width(blocks), block)))
    };
    let (asking, asked) = round_robin((0..).zip(claims).map(stamp)).skid().fork();
    let answered = asked.map(|(_, block)| block).queue(32).join(verdicts);
    let (block, verdict) = answered.payload;
    assert(!answered.valid | verdict.ne(Verdict::Refused), "the NoC has refused a claim");
    let routed = answered.with(verdict).route(block, blocks);
    (asking.map(|(claim, _)| claim), routed.into_iter().map(|it| it.queue(open)).collect())
}

/// Makes a `claim` for each of `items` that has one, and gives the items in order, each with
/// whether it may go on: it had none, or that was granted. Up to `open` wait at once.
#[named]
pub fn ask<T: Signal>(
    items: Stream<T>,
    claim: Flow<ClaimSig>,
    verdicts: Stream<Enum<Verdict>>,
    open: usize,
) -> (Stream<ClaimSig>, Stream<(T, Bool)>) {
    let (asking, waiting) = items.fork();
    let claims = asking.filter(claim.valid).with(claim.payload);
    let waiting = waiting.map(|item| (item, claim.valid)).queue(open);
    let (item, has_asked) = waiting.payload;
    let is_busy = has_asked & verdicts.payload.eq(Verdict::Busy);
    (claims, waiting.join_if(has_asked, verdicts).with((item, !is_busy)))
}
