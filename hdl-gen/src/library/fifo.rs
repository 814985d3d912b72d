//! The FIFO behind every `queue`.

use super::lanes::LANE_BITS;
use crate::error::{ErrorKind, fail};
use crate::ir::graph::{Storage, ULTRA_WORDS};
use crate::lang::memory::storage_for;
use crate::lang::naming::name_for_good;
use crate::prelude::*;

/// What a queue holds at full rate, and the lateness of its own word on room.
const IN_PASSING: usize = 3;

/// Where a queue's oldest payload is offered from.
#[derive(Clone, Copy, PartialEq)]
pub enum Output {
    Registered,
    /// From its RAM, which must be made of LUTs.
    Direct,
    /// The same, but from the input while the queue is empty.
    Instant,
}

/// The depth at which a queue has room for `slack` payloads that are on their way, and holds as many
/// again to restart without a gap.
pub fn depth_for_full_rate(slack: usize) -> usize {
    (2 * slack + IN_PASSING).next_power_of_two()
}

/// A FIFO, and whether more than `slack` payloads would fit in it.
#[track_caller]
pub fn fifo<T: Signal>(push: Stream<T>, depth: usize, slack: usize) -> (Stream<T>, Bool) {
    fifo_with(Output::Registered, push, depth, slack)
}

#[track_caller]
pub fn fifo_with<T: Signal>(
    output: Output,
    push: Stream<T>,
    depth: usize,
    slack: usize,
) -> (Stream<T>, Bool) {
    if depth < 2 || !depth.is_power_of_two() || slack >= depth {
        let rule = "a queue's depth is a power of two, at least 2 and more than its slack";
        fail(ErrorKind::Misuse, format!("{rule}; here they are {depth} and {slack}"));
    }
    let (shape, bits) = (push.payload, push.map(Signal::pack));
    let (popped, has_room) = match output {
        Output::Registered => queue(bits, depth, slack),
        Output::Direct => short_queue(bits, depth, slack),
        Output::Instant => instant_queue(bits, depth, slack),
    };
    (popped.map(|bits| shape.with_bits(bits)), has_room)
}

/// Takes bits alone, so that queues of one size share a module whatever they carry.
#[module]
fn queue(push: Stream<UInt>, depth: usize, slack: usize) -> (Stream<UInt>, Bool) {
    let width = push.payload.width();
    let words = Ram::like(push.payload, depth);
    let (oldest, has_room) = ring(words, push, depth, slack, |any, _| any);
    let read = |oldest: Stream<UInt>| oldest.stage_with(|go, address| words.read(go, address));
    let pop = match storage_for(width, depth) {
        Storage::Distributed if width > LANE_BITS => {
            oldest.map(|address| words.at(address)).stage()
        }
        Storage::Distributed => read(oldest),
        Storage::Ultra if depth > ULTRA_WORDS => fetch(words, oldest).stage(),
        _ => read(oldest).stage(),
    };
    (pop, has_room)
}

/// A queue whose oldest payload comes straight from its RAM.
#[module]
fn short_queue(push: Stream<UInt>, depth: usize, slack: usize) -> (Stream<UInt>, Bool) {
    let words = Ram::like(push.payload, depth);
    let (oldest, has_room) = ring(words, push, depth, slack, |any, _| any);
    let pop = oldest.map(|address| words.at(address));
    (pop, has_room)
}

/// A short queue that offers a payload in the very cycle in which it stores it, if it holds no other.
#[module]
fn instant_queue(push: Stream<UInt>, depth: usize, slack: usize) -> (Stream<UInt>, Bool) {
    let (words, newest, is_stored) =
        (Ram::like(push.payload, depth), push.payload, wire_of::<bool>());
    let (oldest, has_room) = ring(words, push, depth, slack, |holds_any, stores| {
        is_stored.set(holds_any);
        holds_any | stores
    });
    let pop = oldest.map(|address| is_stored.select(words.at(address), newest));
    (pop, has_room)
}

/// Writes `push` round and round into `words`, and gives the address of each in turn. `offers` says
/// when, given whether the ring holds a payload and whether it stores one now.
#[named]
fn ring(
    words: Ram<UInt>,
    push: Stream<UInt>,
    depth: usize,
    slack: usize,
    offers: impl FnOnce(Bool, Bool) -> Bool,
) -> (Stream<UInt>, Bool) {
    let (tail, head, level) = (counter(depth), counter(depth), Occupancy::new(depth));
    name_for_good(head, "head");
    name_for_good(level.any.0, "level_any");

    let (pushed, word) = push.accept_when(!level.count.top_bit());
    words.write(pushed, tail, word);
    tail.set_when(pushed, tail + 1);

    let oldest = Stream::new(offers(level.any, pushed), head);
    head.set_when(oldest.fire(), head + 1);
    let level = level.track(pushed, oldest.fire()).count;

    // Room for the slack, and for work that starts in this very cycle.
    let has_room = reg(true);
    has_room.set(pushed.select(level.lt(depth - slack - 1), level.lt(depth - slack)));
    (oldest, has_room)
}

#[named]
fn fetch(words: Ram<UInt>, addresses: Stream<UInt>) -> Stream<UInt> {
    addresses.pipelined(|pipe, address| {
        meet!(pipe, word = pipe.fetch(words, address));
        word
    })
}
