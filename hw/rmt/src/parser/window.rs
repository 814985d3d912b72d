//! Gathers each frame's window from its first two beats, and lets the two directions take turns.

use dpu_abi::rmt::OriginSig;
use hdl_gen::packet::{BEAT_BYTES, BeatSig, keep_mask};
use hdl_gen::prelude::*;

use super::walk::Walk;
use crate::route::Arrivals;

/// A frame's first beat, and the one that is arriving.
#[derive(Clone, Copy, Signal)]
pub struct Front {
    pub is_egress: Bool,
    first: BeatSig<OriginSig>,
    second: UInt,
    /// How many bytes of that are the frame's. The port takes much of a cycle to count them.
    pub second_bytes: UInt,
}

/// Gives a frame a cycle after its first beat, unless the second is late or it must wait its turn.
/// Ingress cannot wait, so also gives whether egress may bring a beat.
#[named]
pub fn take_turns([ingress, egress]: [Arrivals; 2]) -> (Flow<Front>, Bool) {
    let (inward, has_inward) = gather(ingress, false, true.constant());
    let (outward, has_outward) = gather(egress, true, !has_inward);
    let front = has_inward.select(inward.payload, outward.payload);
    (Flow::new(inward.valid | outward.valid, front), !(has_inward & has_outward))
}

/// Also gives whether it holds a first beat. No beat may come while it does and lacks the turn.
#[named]
fn gather(arrivals: Arrivals, is_egress: bool, has_turn: Bool) -> (Flow<Front>, Bool) {
    let Arrivals { beats, is_first } = arrivals;
    let (is_held, starts) = (reg(false), beats.valid & is_first);
    let first = beats.payload.sample(starts);
    let leaves = is_held & has_turn & (first.last | beats.valid);
    is_held.set(starts | (is_held & !leaves));
    let (second, second_bytes) = (beats.payload.data, first.last.select(0, beats.payload.bytes));
    (
        Flow::new(leaves, Front { is_egress: is_egress.constant(), first, second, second_bytes }),
        is_held,
    )
}

impl Front {
    /// A walk that knows only of the first beat, which is all that header 0's key can reach.
    pub fn start(self, bank: Bool, spans: usize) -> Walk {
        let context = concat([self.is_egress.pack(), bank.pack()]);
        let window = concat([cleared_tail(self.first.data, self.first.bytes), self.second]);
        Walk::start(context, window, self.first.bytes.bits(1..).widen(7), self.first.head, spans)
    }
}

/// A `walk` from [`Front::start`], once it also knows how long its second beat is.
pub fn completed(walk: Walk, second_bytes: UInt) -> Walk {
    let (first, second) = (walk.window.bytes(..BEAT_BYTES), walk.window.bytes(BEAT_BYTES..));
    let window = concat([first, cleared_tail(second, second_bytes)]);
    Walk { window, words: walk.words + second_bytes.bits(1..).widen(7), ..walk }
}

/// As [`BeatSig::zero_tail`], in the form that the resets of a register's flip-flops can take over.
#[named]
fn cleared_tail(data: UInt, count: UInt) -> UInt {
    let beyond = !kept_bytes(count);
    concat(data.chunks(8).into_iter().enumerate().map(|(at, byte)| beyond.bit(at).select(0, byte)))
}

/// A module of its own, or Yosys repeats some of it for every bit of a byte.
#[module]
fn kept_bytes(count: UInt) -> UInt {
    keep_mask(count)
}
