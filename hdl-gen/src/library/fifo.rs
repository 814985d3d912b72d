//! The FIFO behind every `queue`.

use crate::error::{ErrorKind, fail};
use crate::ir::graph::Storage;
use crate::lang::memory::storage_for;
use crate::prelude::*;

/// A FIFO, and whether more than `slack` payloads would fit in it.
#[track_caller]
pub fn fifo<T: Signal>(push: Stream<T>, depth: usize, slack: usize) -> (Stream<T>, Bool) {
    if depth < 2 || !depth.is_power_of_two() || slack >= depth {
        let rule = "a queue's depth is a power of two, at least 2 and more than its slack";
        fail(ErrorKind::Misuse, format!("{rule}; here they are {depth} and {slack}"));
    }
    let shape = push.payload;
    let (popped, has_room) = queue(push.map(Signal::pack), depth, slack);
    (popped.map(|bits| shape.with_bits(bits)), has_room)
}

/// Takes bits alone, so that queues of one size share a module whatever they carry.
#[module]
fn queue(push: Stream<UInt>, depth: usize, slack: usize) -> (Stream<UInt>, Bool) {
    let words = Ram::like(push.payload, depth);
    let (tail, head, level) = (counter(depth), counter(depth), Occupancy::new(depth));

    let (pushed, word) = push.accept_when(!level.count.top_bit());
    words.write(pushed, tail, word);
    tail.set_when(pushed, tail + 1);

    let oldest = Stream::new(level.any, head);
    head.set_when(oldest.fire(), head + 1);
    let level = level.track(pushed, oldest.fire()).count;

    // Room for the slack, and for work that starts in this very cycle.
    let has_room = reg(true);
    has_room.set(pushed.select(level.lt(depth - slack - 1), level.lt(depth - slack)));
    let read = oldest.stage_with(|go, address| words.read(go, address));
    let is_slow_to_read = storage_for(word.width(), depth) != Storage::Distributed;
    let pop = if is_slow_to_read { read.stage() } else { read };
    (pop, has_room)
}
