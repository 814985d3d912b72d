//! Values that wait for their consumer.

use super::fifo::{Output, depth_for_full_rate};
use super::lanes::{LANE_BITS, in_lanes};
use crate::internal::{Direction, Visitor, join};
use crate::prelude::*;

/// A payload that passes in each cycle in which both `valid` and `ready` hold.
///
/// The contract: `valid` never waits for `ready`, and once it rises, it and the payload stay until
/// the payload has passed. `ready` may depend on `valid`. A stream moves, so it has one consumer,
/// which drives `ready`; one that is dropped is an error.
#[must_use = "a stream needs a consumer"]
pub struct Stream<T> {
    /// Whether a payload is on offer.
    pub valid: Bool,
    /// The value on offer.
    pub payload: T,
    /// Whether the consumer takes it.
    pub ready: Bool,
}

impl<T: Signal> Interface for Stream<T> {
    fn map_leaves(&self, path: &str, visit: &mut Visitor<'_>) -> Self {
        let valid = self.valid.map_leaves(&join(path, "valid"), visit);
        let payload = self.payload.map_leaves(path, visit);
        let ready = Bool(visit(&join(path, "ready"), Direction::Backward, self.ready.0));
        Self { valid, payload, ready }
    }
}

/// The far end of a [`Stream::feedback`].
#[must_use = "an inlet needs a stream"]
pub struct Inlet<T>(pub(super) Stream<T>);

impl<T: Signal> Inlet<T> {
    /// Feeds the loop with `source`.
    #[track_caller]
    pub fn connect(self, source: Stream<T>) {
        self.0.valid.set(source.valid);
        self.0.payload.set(source.payload);
        source.ready.set(self.0.ready);
    }
}

impl<T: Signal> Stream<T> {
    /// A stream that offers `payload` while `valid` holds.
    #[track_caller]
    #[named]
    pub fn new(valid: Bool, payload: T) -> Self {
        let ready = wire_like(valid);
        Self { valid, payload, ready }
    }

    /// A stream of `B` that can be consumed now and fed later, to close a loop of blocks.
    #[track_caller]
    pub fn feedback<B: Bundle<Sig = T>>() -> (Self, Inlet<T>) {
        Self::feedback_like(B::zeros())
    }

    /// As [`Stream::feedback`], for payloads of the type and widths of `shape`.
    #[track_caller]
    pub fn feedback_like(shape: T) -> (Self, Inlet<T>) {
        let Self { valid, payload, ready } = Self::new(wire_like(bool::zeros()), wire_like(shape));
        (Self { valid, payload, ready }, Inlet(Self { valid, payload, ready }))
    }

    /// Whether a payload passes in this cycle.
    #[track_caller]
    pub fn fire(&self) -> Bool {
        self.valid & self.ready
    }

    /// The payloads as they pass, for an observer.
    #[track_caller]
    pub fn tap(&self) -> Flow<T> {
        Flow::new(self.fire(), self.payload)
    }

    /// Consumes a payload in each cycle in which `ready` holds. Gives whether one passed, and it.
    #[track_caller]
    pub fn accept_when(self, ready: Bool) -> (Bool, T) {
        self.ready.set(ready);
        (self.fire(), self.payload)
    }

    /// Consumes every payload at once.
    #[track_caller]
    pub fn into_flow(self) -> Flow<T> {
        self.ready.set(true);
        Flow::new(self.valid, self.payload)
    }

    /// The same stream, with a payload computed from its own.
    pub fn map<V: Signal>(self, change: impl FnOnce(T) -> V) -> Stream<V> {
        Stream { valid: self.valid, payload: change(self.payload), ready: self.ready }
    }

    /// The same stream, carrying `payload` instead.
    pub fn with<V: Signal>(self, payload: V) -> Stream<V> {
        self.map(|_| payload)
    }

    /// Drops the payloads for which `keep` is false.
    #[track_caller]
    #[named]
    pub fn filter(self, keep: Bool) -> Self {
        let kept = Self::new(self.valid & keep, self.payload);
        self.ready.set(kept.ready | !keep);
        kept
    }

    /// Holds payloads back while `open` is false. To keep the contract, `open` may fall only as a
    /// payload passes, unless a [`stage`](Stream::stage) or an arbiter follows.
    #[track_caller]
    #[named]
    pub fn pass_when(self, open: Bool) -> Self {
        let passed = Self::new(self.valid & open, self.payload);
        self.ready.set(passed.ready & open);
        passed
    }

    /// Registers `valid` and the payload. Latency 1, full rate; `ready` stays combinational.
    #[track_caller]
    pub fn stage(self) -> Self {
        if self.payload.width() > LANE_BITS {
            return in_lanes(vec![self], |mut lane| lane.remove(0).stage());
        }
        self.stage_with(|fire, payload| payload.sample(fire))
    }

    /// A stage whose payload `load` builds, from state that it updates when its first argument
    /// holds. This is how a memory is read: `addresses.stage_with(|go, at| ram.read(go, at))`.
    #[track_caller]
    #[named]
    pub fn stage_with<V: Signal>(self, load: impl FnOnce(Bool, T) -> V) -> Stream<V> {
        let staged = Stream::new(reg(false), load(self.fire(), self.payload));
        self.ready.set(staged.ready | !staged.valid);
        staged.valid.set_when(self.ready, self.valid);
        staged
    }

    /// Registers `ready`, with one spare payload. Latency 0, full rate.
    #[track_caller]
    #[named]
    pub fn skid(self) -> Self {
        if self.payload.width() > LANE_BITS {
            return self.wide_skid();
        }
        let (parked, spare) = (reg(false), reg_like(self.payload));
        let skid = Self::new(self.valid | parked, parked.select(spare, self.payload));
        self.ready.set(!parked);
        parked.set(skid.valid & !skid.ready);
        spare.set_when(self.fire() & !skid.ready, self.payload);
        skid
    }

    /// Its spare loads in every cycle in which it is free, so that a register is the enable.
    #[track_caller]
    #[named]
    fn wide_skid(self) -> Self {
        let is_open = reg(true);
        let spare = self.payload.sample(is_open);
        let skid = Self::new(self.valid | !is_open, is_open.select(self.payload, spare));
        self.ready.set(is_open);
        is_open.set(!skid.valid | skid.ready);
        skid
    }

    /// Registers every signal in both directions. Latency 1, full rate.
    #[track_caller]
    pub fn cut(self) -> Self {
        self.skid().stage()
    }

    /// A FIFO of at least `depth` payloads, a power of two, with every signal registered.
    /// Latency 2 up to a depth of 128, 3 beyond, and from 6 on in UltraRAM of over 4,096 words; full
    /// rate from a depth of 4.
    #[track_caller]
    pub fn queue(self, depth: usize) -> Self {
        super::fifo::fifo(self, depth, 0).0
    }

    /// As [`Stream::queue`]. The second result holds while over `slack` payloads would fit.
    #[track_caller]
    pub fn queue_with_slack(self, depth: usize, slack: usize) -> (Self, Bool) {
        super::fifo::fifo(self, depth, slack)
    }

    /// Sends each payload through the pipeline that `stages` describes, and gives what that gives.
    /// The pipeline never stalls, and so can [`fetch`](Pipeline::fetch): a payload enters only once a
    /// queue at its end has room. That adds two levels of logic, and no cycle. Full rate.
    #[track_caller]
    #[named]
    pub fn pipelined<V: Signal>(self, stages: impl FnOnce(&mut Pipeline, T) -> V) -> Stream<V> {
        let has_room = wire_of::<bool>();
        let (enters, payload) = self.accept_when(has_room);
        let (mut pipe, payload) = Pipeline::from_flow(Flow::new(enters, payload));
        let result = stages(&mut pipe, payload);
        let (slack, results) = (pipe.latency(), pipe.flow(result));
        let (results, room) =
            results.queue_with(Output::Instant, depth_for_full_rate(slack), slack);
        has_room.set(room);
        results
    }

    /// Pairs each payload with the next of `other`.
    #[track_caller]
    #[named]
    pub fn join<V: Signal>(self, other: Stream<V>) -> Stream<(T, V)> {
        let joined = Stream::new(self.valid & other.valid, (self.payload, other.payload));
        self.ready.set(joined.fire());
        other.ready.set(joined.fire());
        joined
    }

    /// Pairs each payload for which `has_asked` holds with the next of `answers`. Any other passes
    /// alone, beside an answer that means nothing.
    #[track_caller]
    #[named]
    pub fn join_if<V: Signal>(self, has_asked: Bool, answers: Stream<V>) -> Stream<(T, V)> {
        let is_answered = !has_asked | answers.valid;
        let joined = Stream::new(self.valid & is_answered, (self.payload, answers.payload));
        self.ready.set(joined.ready & is_answered);
        answers.ready.set(self.valid & has_asked & joined.ready);
        joined
    }

    /// Offers each payload again and again, up to `most` times, until `is_last` holds for the
    /// number of earlier times. Gives the offers, that number, and whether this is the last.
    #[track_caller]
    #[named]
    pub fn repeat(self, most: usize, is_last: impl FnOnce(UInt) -> Bool) -> (Self, UInt, Bool) {
        let index = counter(most);
        let last = is_last(index);
        let repeated = Self::new(self.valid, self.payload);
        self.ready.set(repeated.ready & last);
        index.set_when(repeated.fire(), last.select(0, index.increment_if(true.constant())));
        (repeated, index, last)
    }

    /// Offers twice each payload for which `condition` holds. Gives the offers, whether this is a
    /// second one, and whether it is its payload's last.
    #[track_caller]
    #[named]
    pub fn twice_if(self, condition: Bool) -> (Self, Bool, Bool) {
        let is_second = reg(false);
        let last = is_second | !condition;
        let repeated = Self::new(self.valid, self.payload);
        self.ready.set(repeated.ready & last);
        is_second.set_when(repeated.fire(), !last);
        (repeated, is_second, last)
    }

    /// Gives each payload with what `find` has for it, one payload at a time. So the next `find` sees
    /// what the consumer writes as it takes this one. `find` starts when its first argument holds, and
    /// is given as many cycles as the slowest part of its result takes, which must then stay.
    #[track_caller]
    #[named]
    pub fn look_up<V: Signal>(self, find: impl FnOnce(Bool, T) -> V) -> Stream<(T, V)> {
        let (starts, is_found, is_busy) = (reg(false), reg(false), reg(false));
        let (takes, item) = self.accept_when(!is_busy);
        let item = item.sample(takes);
        let found = Stream::new(is_found, (item, find(starts, item)));
        let arrives = starts.delayed_by(latency(starts, found.payload.1).saturating_sub(1));
        starts.set(takes);
        is_busy.set_when(takes | found.fire(), takes);
        is_found.set_when(arrives | found.fire(), !is_found);
        found
    }

    /// Gives every payload to both results, each of which takes it in its own time.
    #[track_caller]
    #[named]
    pub fn fork(self) -> (Self, Self) {
        let (left_done, right_done) = (reg(false), reg(false));
        let left = Self::new(self.valid & !left_done, self.payload);
        let right = Self::new(self.valid & !right_done, self.payload);
        self.ready.set((left.ready | left_done) & (right.ready | right_done));
        left_done.set((left.fire() | left_done) & !self.ready);
        right_done.set((right.fire() | right_done) & !self.ready);
        (left, right)
    }

    /// Sends each payload to the first result if `condition` holds, and otherwise to the second.
    #[track_caller]
    #[named]
    pub fn split(self, condition: Bool) -> (Self, Self) {
        let chosen = Self::new(self.valid & condition, self.payload);
        let other = Self::new(self.valid & !condition, self.payload);
        self.ready.set(condition.select(chosen.ready, other.ready));
        (chosen, other)
    }

    /// Sends each payload to the one of `count` results that `index` names, or drops it if none.
    #[track_caller]
    #[named]
    pub fn route(self, index: UInt, count: usize) -> Vec<Self> {
        let (mut routes, mut blocked) = (Vec::new(), false.constant());
        for target in 0..count {
            let route = Self::new(self.valid & index.eq(target), self.payload);
            blocked = blocked | (index.eq(target) & !route.ready);
            routes.push(route);
        }
        self.ready.set(!blocked);
        routes
    }
}
