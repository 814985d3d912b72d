//! How a block asks a question in mid-stream: of the NoC, of another block or of a table.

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
    (claims, join_if(waiting, has_asked, verdicts).with((item, !is_busy)))
}

/// Pairs each of `items` for which `has_asked` holds with the next of `answers`. Latency 0.
#[named]
pub fn join_if<T: Signal, A: Signal>(
    items: Stream<T>,
    has_asked: Bool,
    answers: Stream<A>,
) -> Stream<(T, A)> {
    let is_answered = !has_asked | answers.valid;
    let joined = Stream::new(items.valid & is_answered, (items.payload, answers.payload));
    items.ready.set(joined.ready & is_answered);
    answers.ready.set(items.valid & has_asked & joined.ready);
    joined
}

/// Gives each of `items` with what `find` has for it `cycles` after its first argument holds. One
/// item at a time, so what the consumer writes as it takes one is seen by the next.
#[named]
pub fn look_up<T: Signal, V: Signal>(
    items: Stream<T>,
    cycles: usize,
    find: impl FnOnce(Bool, T) -> V,
) -> Stream<(T, V)> {
    let (starts, is_found) = (reg(false), reg(false));
    let is_busy = reg(false);
    let (takes, item) = items.accept_when(!is_busy);
    let item = item.sample(takes);
    let found = Stream::new(is_found, (item, find(starts, item)));
    starts.set(takes);
    is_busy.set_when(takes | found.fire(), takes);
    is_found.set_when(after(cycles - 1, starts) | found.fire(), !is_found);
    found
}

/// `pulse`, `cycles` later.
pub fn after(cycles: usize, pulse: Bool) -> Bool {
    (0..cycles).fold(pulse, |it, _| it.delayed())
}
