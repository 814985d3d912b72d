//! One direction of the pipeline.
//!
//! ```text
//!         ┌─► parser ─► stage ─► … ─► stage ─► planner ─► plans ─┐
//! frames ─┼─► beats ───────────────────────────────────────────► rewriter ─┬─► out
//!         └─ not enabled ──────────────────────────────────────────────────┘
//! ```
//!
//! The upper row never stalls, and works once for each frame. A switch of programs passes along it
//! like a frame, and each block takes up the new program as it goes by.

use dpu_abi::rmt::{Destination, Direction, HIT_BITS, OriginSig, RmtSizes};
use hdl_gen::packet::Packets;
use hdl_gen::prelude::*;

use crate::control::{Writes, only_if};
use crate::deparser::{self, Verdicts};
use crate::parser;
use crate::stage::{self, StageWrites};
use crate::vector::Extracted;

/// What a direction tells its registers.
#[derive(Bundle, Clone, Copy)]
pub struct Report {
    /// Each holds for a cycle for each such frame.
    pub is_dropped: bool,
    pub is_unmendable: bool,
    pub overflows: bool,
    pub is_held: bool,
    /// Whether hit counters are being read or zeroed.
    pub is_busy: bool,
    /// Those that were read last.
    pub hits: U<HIT_BITS>,
}

/// A frame that finds no room waits in egress, and is dropped in ingress.
#[module]
pub fn rmt_pipeline(
    sizes: &RmtSizes,
    direction: &Direction,
    frames: Packets<OriginSig>,
    writes: Writes,
) -> (Packets<Enum<Destination>>, ReportSig) {
    let shape = sizes.shape(*direction);
    let (depth, stages) = (usize::from(shape.depth), usize::from(shape.stages));
    let has_room = back_edge::<bool>();
    let is_occupied = back_edge::<bool>();

    // No frame may go around the pipeline while an earlier one is in it.
    let is_processed = frames.at_first_beat(writes.is_enabled | is_occupied);
    let (processed, bypassing) = frames.split(is_processed);
    let (admitted, overflows) = admit(*direction, processed, has_room);
    let (arriving, is_first) = (admitted.tap(), admitted.is_first());

    // The port takes much of a cycle to count a beat's bytes.
    let (seen, starts) = match direction {
        Direction::Ingress => (arriving.stage(), is_first.delayed()),
        Direction::Egress => (arriving, is_first),
    };
    // With layouts of one size, the two directions share most of their modules.
    let spans = usize::from(sizes.ingress.depth.max(sizes.egress.depth));
    let (parsed, switches) = parser::parser(depth, spans, seen, starts, writes);
    let (mut pipe, (mut vector, layout)) = Pipeline::from_flow(parsed);
    let extracted: Extracted = std::array::from_fn(|index| vector.containers[index]);
    let as_parsed = (extracted, layout);
    let (mut switches, mut is_busy, mut hits) = (switches, false.constant(), Vec::new());
    for index in 0..stages {
        let writes = to_stage(index, writes);
        let stage = pipe.ask(|| stage::rmt_stage(sizes, pipe.flow(vector), switches, writes));
        meet!(pipe, changed = stage.vector);
        (vector, switches, is_busy) =
            (changed, stage.switches, is_busy | stage.is_busy.any_stage());
        hits.push(stage.hits.any_stage());
    }
    let (old, layout) = as_parsed.with_bits(pipe.get(as_parsed.pack()));
    let (plans, Verdicts { is_dropped, is_unmendable }) =
        deparser::planner(direction, pipe.flow((old, vector, layout)), switches, writes.template);

    // A frame is let in while the queue is under half full, which it is at full rate. Each frame in
    // it may then gain a beat while the next one arrives, and still that fits.
    let planning = parser::longest_latency(depth) + latency(parsed.valid, plans.valid);
    let queue_beats = (2 * (planning + 1) + 12).next_power_of_two();
    let (beats, room) =
        admitted.map_head(|_| ()).queue_with_slack(queue_beats, queue_beats / 2 + 2);
    has_room.set(room);
    let rewritten = deparser::rewriter(beats, plans, queue_beats / 2);

    let inside = Occupancy::new(queue_beats - 1).track(arriving.valid & is_first, rewritten.ends());
    is_occupied.set(inside.count.any());
    let holds = bypassing.at_first_beat(writes.holds);
    let is_held = (bypassing.ends() & holds).delayed();
    let bypassing = bypassing.map_head(|_| holds.select(Destination::Drop, Destination::Normal));
    let joined = either(rewritten, bypassing, is_occupied).skid();
    let is_kept = joined.payload.head.ne(Destination::Drop);
    let out = joined.filter(is_kept).stage();

    let asked = writes.read_hits.payload.stage.sample(writes.read_hits.valid);
    let hits = asked.choose(&hits);
    let report = ReportSig { is_dropped, is_unmendable, overflows, is_held, is_busy, hits };
    (out, report)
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

fn to_stage(index: usize, writes: Writes) -> StageWrites {
    let Writes { stage, action, entry, erase, read_hits, is_enabled, .. } = writes;
    StageWrites {
        setup: only_if(stage.payload.place.stage.eq(index), stage).map(|put| put.value),
        action: only_if(action.payload.place.stage.eq(index), action),
        entry: only_if(entry.payload.place.stage.eq(index), entry),
        erase,
        read_hits: only_if(read_hits.payload.stage.eq(index), read_hits).map(|place| place.index),
        is_enabled,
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
