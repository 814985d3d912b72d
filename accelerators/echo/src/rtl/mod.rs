//! `echo`: an accelerator for calls and bound QPs, written on HVerb alone.
//!
//! A call's result is its input. On a bound QP it sends every message back, with its immediate if it
//! had one. A WRITE with immediate `n` makes it copy the first `n` bytes of the peer's buffer to
//! offset `n`, with immediate `n`, if they fit.
//!
//! ```text
//!            ┌─► a lane for each QP ─┬─► buffers, claims
//! requests ──┤                       └─► replies ─► SRAM ─┬─► writes
//!            └─► calls ──────────────────┘      segments ─┘
//! ```
//!
//! Only a lane ever waits for its peer. What the lanes share takes only work whose room has been
//! granted, so no QP holds up another.

mod calls;
mod lane;
mod writes;

use dpu_abi::hverb::{ClaimSig, HverbIn, HverbOut, RequestKind, Verdict, Write};
use dpu_abi::sizes::Sizes;
use hdl_gen::packet::{self, BeatSig};
use hdl_gen::prelude::*;

use calls::echo_calls;
use lane::{LANE_BYTES, LaneIn, echo_lane};
use writes::{echo_copies, echo_replies};

/// How many QPs it serves at once: eight, or as many as fit in a quarter of the SRAM.
pub fn lanes(sizes: &Sizes) -> usize {
    (sizes.sram_bytes as usize / 4 / LANE_BYTES).clamp(1, 8)
}

/// The SRAM window that it wants.
pub fn window_bytes(sizes: &Sizes) -> u32 {
    sizes.sram_bytes.min((lanes(sizes) * LANE_BYTES) as u32)
}

/// Echoes messages of up to 8 KiB. A QP beyond its [`lanes`] is ended at once. A call may have any
/// length, and its body is ignored.
///
/// A QP has one reply under way at a time, which waits for a verdict and a read of the SRAM. All QPs
/// together get a beat a cycle.
#[module]
pub fn echo_core(sizes: &Sizes, hverb: HverbIn) -> HverbOut {
    let HverbIn { requests, verdicts, segments, messages, sram, .. } = hverb.ignorable();
    let count = lanes(sizes);

    let is_last = requests.payload.last;
    let requests = requests.filter(is_last).map(|beat| beat.head).cut();
    let is_free: Vec<Bool> = (0..count).map(|_| back_edge::<bool>()).collect();
    let is_wanted = requests.payload.kind.ne(RequestKind::Call) & any(is_free.iter().copied());
    let (bindings, unwanted) = requests.split(is_wanted);
    let bindings = bindings.into_flow();

    // Verdicts come in the order of their claims, so a queue remembers who asked.
    let askers = back_edge::<Stream<u8>>();
    let answered = askers.stream().queue(16).join(verdicts).cut();
    let (asker, verdict) = answered.payload;
    let mut verdicts: Vec<Stream<Enum<Verdict>>> = answered.with(verdict).route(asker, count + 1);
    let (call_claims, endings) = echo_calls(sizes, unwanted, verdicts.remove(count));

    let messages = messages.into_flow().stage();
    let owner = messages.payload.offset >> index_width(LANE_BYTES);
    let posted = back_edge::<Flow<Write>>();
    let (mut buffers, mut claims, mut replies, mut copies) = (vec![], vec![], vec![], vec![]);
    for (index, (verdicts, is_next)) in verdicts.into_iter().zip(first_of(&is_free)).enumerate() {
        let (binding, messages) = (bindings.filter(is_next), messages.filter(owner.eq(index)));
        let heard = LaneIn { binding, messages, verdicts: verdicts.into_flow(), posted };
        let lane = echo_lane(uint(32, (index * LANE_BYTES) as u128), heard);
        is_free[index].set(lane.is_free);
        buffers.push(lane.buffers);
        claims.push(lane.claims);
        replies.push(lane.replies);
        copies.push(lane.copy);
    }
    claims.push(call_claims);
    replies.push(endings);

    let signed = |(claims, index): (Stream<ClaimSig>, _)| claims.map(|it| (it, uint(8, index)));
    let (claims, asked) = share(claims.into_iter().zip(0..).map(signed)).fork();
    askers.set(asked.map(|(_, index)| index));

    let (sram_reads, sends) = echo_replies(share(replies), sram.data);
    let writes = packet::merge([sends, echo_copies(segments, copies)]);
    let BeatSig { head, last, .. } = writes.payload;
    posted.set(Flow::new(writes.fire() & last & !head.finish, head).stage());
    HverbOut::new(claims.map(|(claim, _)| claim), writes)
        .with_buffers(share(buffers))
        .with_sram_reads(sram_reads)
}

/// Merges up to nine `inputs`, which take turns. One arbiter for all would be too deep. Latency 2.
#[named]
fn share<T: Signal>(inputs: impl IntoIterator<Item = Stream<T>>) -> Stream<T> {
    let mut inputs = inputs.into_iter().peekable();
    let mut groups = Vec::new();
    while inputs.peek().is_some() {
        groups.push(round_robin(inputs.by_ref().take(3)).skid());
    }
    round_robin(groups).skid()
}
