//! Queues that cost no time while they are empty.

use super::fifo::fifo;
use crate::prelude::*;

impl<T: Signal> Stream<T> {
    /// As [`Stream::queue`], but a payload passes an empty queue by. Latency 0 then, through two
    /// multiplexers; `ready` is registered.
    #[track_caller]
    pub fn queue_through(self, depth: usize) -> Self {
        bypassed(self, depth, 0).0
    }
}

impl<T: Signal> Flow<T> {
    /// As [`Flow::queue`], with the latency of [`Stream::queue_through`].
    #[track_caller]
    pub fn queue_through(self, depth: usize) -> Stream<T> {
        self.queue_through_with_slack(depth, 0).0
    }

    /// As [`Flow::queue_with_slack`], with the latency of [`Stream::queue_through`].
    #[track_caller]
    pub fn queue_through_with_slack(self, depth: usize, slack: usize) -> (Stream<T>, Bool) {
        let offered = Stream::new(self.valid, self.payload);
        assert(!offered.valid | offered.ready, "a queue that cannot push back has overflowed");
        bypassed(offered, depth, slack)
    }
}

#[track_caller]
#[named]
fn bypassed<T: Signal>(push: Stream<T>, depth: usize, slack: usize) -> (Stream<T>, Bool) {
    // It also counts those in the queue's own registers, which a payload must not overtake.
    let waiting = Occupancy::new(2 * depth);
    let (is_empty, is_direct) = (waiting.is_empty, wire_of::<bool>());
    let behind = Stream::new(push.valid & !is_direct, push.payload);
    push.ready.set(behind.ready);
    let enters = behind.fire();
    let (queued, has_room) = fifo(behind, depth, slack);

    let offered = is_empty.select(push.valid, queued.valid);
    let front = Stream::new(offered, is_empty.select(push.payload, queued.payload));
    is_direct.set(is_empty & front.ready);
    let (leaves, _) = queued.accept_when(front.ready);
    waiting.track(enters, leaves);
    (front.skid(), has_room)
}
