//! The way of one direction's beats.
//!
//! ```text
//!         ┌─► to the processor              plans ─┐
//! frames ─┼─► queue of beats ─────────────────► rewriter ─┬─► out
//!         └─ not enabled ─────────────────────────────────┘
//! ```

use dpu_abi::rmt::{Destination, Direction, OriginSig};
use hdl_gen::packet::{BeatSig, Packets};
use hdl_gen::prelude::*;

use crate::deparser::{self, Plan};

/// Each holds for a cycle for each such frame.
#[derive(Bundle, Clone, Copy)]
pub struct Report {
    pub overflows: bool,
    pub is_cut: bool,
    pub is_held: bool,
}

/// What the processor sees of a direction.
#[derive(Clone, Copy, Signal)]
pub struct Arrivals {
    pub beats: Flow<BeatSig<OriginSig>>,
    /// Whether the next beat starts a frame.
    pub is_first: Bool,
}

/// A direction's frames, between their admission and their rewriting.
#[derive(Interface)]
pub struct Admitted {
    pub arrivals: Arrivals,
    beats: Packets<()>,
    bypassing: Packets<()>,
    overflows: Bool,
    /// Whether a frame is inside, which [`Admitted::finish`] knows; and whether another fits.
    is_occupied: Bool,
    has_room: Bool,
}

impl Admitted {
    /// A frame that finds no room waits in egress, and is dropped in ingress. Egress also waits
    /// unless the processor `may_see` a beat.
    #[named]
    pub fn of(
        direction: Direction,
        frames: Packets<OriginSig>,
        is_enabled: Bool,
        may_see: Bool,
    ) -> Self {
        let (has_room, is_occupied) = (back_edge::<bool>(), back_edge::<bool>());
        // No frame may go around the pipeline while an earlier one is in it.
        let is_processed = frames.at_first_beat(is_enabled | is_occupied);
        let (processed, bypassing) = frames.split(is_processed);
        let (admitted, overflows) = admit(direction, processed.pass_when(may_see), has_room);
        let arrivals = Arrivals { beats: admitted.tap(), is_first: admitted.is_first() };
        let (beats, bypassing) = (admitted.map_head(|_| ()), bypassing.map_head(|_| ()));
        Self { arrivals, beats, bypassing, overflows, is_occupied, has_room }
    }

    /// The frames as their `plans` leave them, which come at most `planning` cycles after a first
    /// beat. While it `holds`, those that go around are dropped.
    #[named]
    pub fn finish(
        self,
        direction: Direction,
        plans: Flow<Plan>,
        planning: usize,
        holds: Bool,
    ) -> (Packets<Enum<Destination>>, ReportSig) {
        let Self { arrivals, beats, bypassing, overflows, is_occupied, has_room } = self;
        // A frame is let in while the queue is under half full, which it is at full rate. Each frame in
        // it may then gain a beat while the next one arrives, and still that fits.
        let queue_beats = (2 * planning + 12).next_power_of_two();
        let (beats, room) = beats.queue_with_slack(queue_beats, queue_beats / 2 + 2);
        has_room.set(room);
        let (rewritten, is_cut) = deparser::rewriter(beats, plans, queue_beats / 2);

        let enters = arrivals.beats.valid & arrivals.is_first;
        let inside = Occupancy::new(queue_beats - 1).track(enters, rewritten.ends());
        is_occupied.set(inside.count.any());
        let holds = bypassing.at_first_beat(holds);
        let is_held = (bypassing.ends() & holds).delayed();
        let bypassing =
            bypassing.map_head(|()| holds.select(Destination::Drop, Destination::Normal));
        let joined = either(rewritten, bypassing, is_occupied);
        (leave(direction, joined), ReportSig { overflows, is_cut, is_held })
    }
}

/// Lets a frame start only while there is room. Also says when one is dropped for the lack of it.
#[named]
fn admit(
    direction: Direction,
    frames: Packets<OriginSig>,
    has_room: Bool,
) -> (Packets<OriginSig>, Bool) {
    match direction {
        Direction::Ingress => {
            let is_admitted = frames.at_first_beat(has_room);
            let overflows = (frames.ends() & !is_admitted).delayed();
            assert(frames.ready | !frames.valid, "a beat from the port was not taken");
            (frames.filter(is_admitted), overflows)
        }
        Direction::Egress => {
            let is_open = has_room | !frames.is_first();
            (frames.pass_when(is_open), false.constant())
        }
    }
}

/// The frames that are not to be dropped, a cycle later. Nothing may make ingress wait.
#[named]
fn leave(direction: Direction, frames: Packets<Enum<Destination>>) -> Packets<Enum<Destination>> {
    let frames = if direction == Direction::Egress { frames.skid() } else { frames };
    let is_kept = frames.payload.head.ne(Destination::Drop);
    match direction {
        Direction::Ingress => frames.into_flow().filter(is_kept).stage().into_stream(),
        Direction::Egress => frames.filter(is_kept).stage(),
    }
}

/// Joins two streams of which only `first` can be valid while `is_first` holds, and otherwise only
/// `second`.
#[named]
fn either<T: Signal>(first: Stream<T>, second: Stream<T>, is_first: Bool) -> Stream<T> {
    let joined =
        Stream::new(first.valid | second.valid, is_first.select(first.payload, second.payload));
    first.ready.set(joined.ready);
    second.ready.set(joined.ready);
    joined
}
