//! Values that arrive whether or not anyone is ready.

use super::fifo::{Output, depth_for_full_rate, fifo_with};
use super::lanes::sample_when;
use crate::error::{ErrorKind, fail};
use crate::ir::context::build;
use crate::prelude::*;

/// A payload that is there in each cycle in which `valid` holds, and cannot be made to wait.
#[derive(Clone, Copy, Signal)]
pub struct Flow<T> {
    /// Whether there is a payload in this cycle.
    pub valid: Bool,
    /// The value; meaningless while `valid` is false.
    pub payload: T,
}

impl<T: Signal> Flow<T> {
    /// A flow of `payload` in the cycles in which `valid` holds.
    pub fn new(valid: Bool, payload: T) -> Self {
        Self { valid, payload }
    }

    /// A flow of `B` that can be used now and [`set`](Signal::set) later, to close a loop of blocks.
    #[track_caller]
    pub fn feedback<B: Bundle<Sig = T>>() -> Self {
        Self::feedback_like(B::zeros())
    }

    /// As [`Flow::feedback`], for payloads of the type and widths of `shape`.
    #[track_caller]
    pub fn feedback_like(shape: T) -> Self {
        wire_like(Self::new(bool::zeros(), shape))
    }

    /// The same flow, with another payload.
    pub fn map<V: Signal>(self, change: impl FnOnce(T) -> V) -> Flow<V> {
        Flow::new(self.valid, change(self.payload))
    }

    /// Only the payloads for which `keep` holds.
    #[track_caller]
    pub fn filter(self, keep: Bool) -> Self {
        // It stays a flow like any other, which may be merged with those of other stages.
        let stage = build(|graph| graph.stage_of(self.valid.0));
        Self::new(Bool((self.valid & keep).0.in_stage(stage)), self.payload)
    }

    /// The same flow, a cycle later.
    #[track_caller]
    #[named]
    pub fn stage(self) -> Self {
        let staged = Self::new(self.valid.delayed(), sample_when(self.valid, self.payload));
        staged
    }

    /// The same flow, so many `cycles` later.
    #[track_caller]
    pub fn delayed_by(self, cycles: usize) -> Self {
        (0..cycles).fold(self, |flow, _| flow.stage())
    }

    /// The same payloads, for a consumer that is always ready. It is asserted that it is.
    #[track_caller]
    pub fn into_stream(self) -> Stream<T> {
        let offered = Stream::new(self.valid, self.payload);
        assert(!offered.valid | offered.ready, "a flow cannot wait, but its consumer is not ready");
        offered
    }

    /// The first of `candidates` that is valid, chosen by a tree. There must be at least one.
    #[track_caller]
    pub fn first_valid(candidates: &[Self]) -> Self {
        match candidates.split_at(candidates.len() / 2) {
            ([], []) => fail(ErrorKind::Misuse, "there is nothing to choose from"),
            ([], only) => only[0],
            (early, late) => Self::first_valid(early).or(Self::first_valid(late)),
        }
    }

    /// This flow's payload where it has one, and otherwise `other`'s.
    #[track_caller]
    pub fn or(self, other: Self) -> Self {
        Self::new(self.valid | other.valid, self.valid.select(self.payload, other.payload))
    }

    /// Queues the payloads that find over `slack` places free, and drops the others.
    #[track_caller]
    #[named]
    pub fn queue_or_drop(self, depth: usize, slack: usize) -> Stream<T> {
        let has_room = wire_of::<bool>();
        self.filter(has_room).queue_granting(has_room, depth, slack)
    }

    /// As [`Flow::queue_with_slack`], but sets the second result to `has_room`: the [`back_edge`] on
    /// which the work that leads here waits.
    #[track_caller]
    pub fn queue_granting(self, has_room: Bool, depth: usize, slack: usize) -> Stream<T> {
        let (queued, room) = self.queue_with_slack(depth, slack);
        has_room.set(room);
        queued
    }

    /// Queues the flow. The second result holds while over `slack` payloads would fit: a pipeline
    /// that is `slack` deep and starts work only then can never overflow the queue.
    #[track_caller]
    pub fn queue_with_slack(self, depth: usize, slack: usize) -> (Stream<T>, Bool) {
        self.queue_with(Output::Registered, depth, slack)
    }

    #[track_caller]
    pub(super) fn queue_with(
        self,
        output: Output,
        depth: usize,
        slack: usize,
    ) -> (Stream<T>, Bool) {
        let offered = Stream::new(self.valid, self.payload);
        assert(!offered.valid | offered.ready, "a queue that cannot push back has overflowed");
        fifo_with(output, offered, depth, slack)
    }

    /// As [`Flow::queue`], for up to 128 payloads, with a latency of 1. Its payload comes from RAM made
    /// of LUTs, which is a level of logic, and not from a register.
    #[track_caller]
    pub fn short_queue(self, depth: usize) -> Stream<T> {
        self.queue_with(Output::Direct, depth, 0).0
    }

    /// As [`Flow::queue_granting`], with a [short queue](Flow::short_queue) that is deep enough for
    /// full rate.
    #[track_caller]
    pub fn short_queue_granting(self, has_room: Bool, slack: usize) -> Stream<T> {
        let (queued, room) = self.queue_with(Output::Direct, depth_for_full_rate(slack), slack);
        has_room.set(room);
        queued
    }

    /// Queues a flow of which at most `depth` payloads can be waiting.
    #[track_caller]
    pub fn queue(self, depth: usize) -> Stream<T> {
        self.queue_with_slack(depth, 0).0
    }
}
