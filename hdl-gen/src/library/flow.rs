//! Values that arrive whether or not anyone is ready.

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
        wire_like(Self::new(bool::zeros(), B::zeros()))
    }

    /// The same flow, with another payload.
    pub fn map<V: Signal>(self, change: impl FnOnce(T) -> V) -> Flow<V> {
        Flow::new(self.valid, change(self.payload))
    }

    /// Only the payloads for which `keep` holds.
    #[track_caller]
    pub fn filter(self, keep: Bool) -> Self {
        Self::new(self.valid & keep, self.payload)
    }

    /// The same flow, a cycle later.
    #[track_caller]
    #[named]
    pub fn stage(self) -> Self {
        let staged = Self::new(self.valid.delayed(), self.payload.sample(self.valid));
        staged
    }

    /// Queues the flow. The second result holds while over `slack` payloads would fit: a pipeline
    /// that is `slack` deep and starts work only then can never overflow the queue.
    #[track_caller]
    pub fn queue_with_slack(self, depth: usize, slack: usize) -> (Stream<T>, Bool) {
        let offered = Stream::new(self.valid, self.payload);
        assert(!offered.valid | offered.ready, "a queue that cannot push back has overflowed");
        super::fifo::fifo(offered, depth, slack)
    }

    /// Queues a flow of which at most `depth` payloads can be waiting.
    #[track_caller]
    pub fn queue(self, depth: usize) -> Stream<T> {
        self.queue_with_slack(depth, 0).0
    }
}
