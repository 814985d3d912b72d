//! The parser: a walk along the parse graph, unrolled into two cycles for each header.
//!
//! ```text
//! beats ─► window ─► measure, follow ─► … ─► measure ─┬─► … ─► measure ─┬─► … ─► measure ─┐
//!                                                     │ header 3        │ the shallower   │
//!                                                     ▼                 ▼ direction's end ▼
//!                                                     └─────────────────┴─────────────────┴─► extract
//! ```
//!
//! A walk is over 1,200 bits wide. So whatever enables its registers or chooses among walks comes straight
//! from a register, and decisions that take logic reach only the bit that says whether it is valid.

mod graph;
mod walk;
mod window;

use std::ops::Range;

use dpu_abi::rmt::*;
use hdl_gen::prelude::*;

use self::graph::{HeaderWrites, LeadSig, first_lead, graph_writes};
use self::walk::{Measured, Walk};
use crate::choose::first_valid;
use crate::control::Writes;
use crate::route::Arrivals;
use crate::ternary::{in_all, ternary_ram};
use crate::vector::{Layout, Push, Vector};
use crate::words::words_at;

/// A frame with no more headers than this leaves the parser early.
const SHALLOW_HEADERS: usize = 4;

fn depth(sizes: &RmtSizes) -> usize {
    sizes.ingress.depth.max(sizes.egress.depth).into()
}

/// The cycles from a frame's first beat to its vector, unless it takes the shortcut.
pub fn longest_latency(sizes: &RmtSizes) -> usize {
    2 * depth(sizes) + 1
}

#[derive(Interface)]
pub struct Parsed {
    pub frames: Flow<(Vector, Layout)>,
    /// The switches of programs, in their order among the frames.
    pub switches: Bool,
    /// Whether egress may bring a beat in this cycle.
    pub sees_egress: Bool,
    /// Whether a write is under way.
    pub is_busy: Bool,
}

/// A measured header, and what its rules are to look up in the cycle before.
#[derive(Clone, Copy, Signal)]
struct Step {
    measured: Flow<Measured>,
    lookup: Flow<(UInt, UInt)>,
}

/// Gives each frame's header vector and layout, each direction's in order. One frame a cycle, with a
/// latency of 9 by the shortcut.
#[module]
pub fn parser(sizes: &RmtSizes, arrivals: [Arrivals; 2], writes: Writes) -> Parsed {
    let (depth, bank) = (depth(sizes), reg(false));
    bank.set_when(writes.switches, !bank);
    let graph = graph_writes(writes, bank);

    // Whether a walk may go on after so many headers.
    let may_go_on = |walk: Walk, visited: usize| {
        let is_deeper = [sizes.ingress, sizes.egress].map(|it| visited < it.depth.into());
        walk.side().choose(&is_deeper.map(|it| it.constant()))
    };
    let rules = |step: Step| ternary_ram(step.lookup, graph.pattern);
    let advance = |measured: Flow<Measured>, leaves: Bool, rows: Vec<UInt>, visited: usize| {
        let walk = measured.payload.walk;
        let lead = first_lead(walk.context, in_all(rows), graph.lead);
        let lead = lead.filter(may_go_on(walk, visited));
        measure_header(follow_rule(measured, leaves, lead), graph.headers)
    };
    let walk_on = |step: Step, headers: Range<usize>| {
        let stays = false.constant();
        headers.fold(step, |step, visited| advance(step.measured, stays, rules(step), visited))
    };

    let (first, second_bytes, sees_egress) = first_header(depth, arrivals, bank, graph.headers);
    let lead = first_lead(first.measured.payload.walk.context, in_all(rules(first)), graph.lead);
    let second =
        measure_header(follow_first_rule(first.measured, second_bytes, lead), graph.headers);
    let shallow = walk_on(second, 2..SHALLOW_HEADERS);
    let switches_here = writes.switches.delayed_by(2 * SHALLOW_HEADERS - 1);
    let detour = 2 * (depth - SHALLOW_HEADERS);
    let switches = switches_here.delayed_by(detour + 1);
    let is_busy = graph.is_busy;
    if detour == 0 {
        return Parsed { frames: extract(vec![shallow.measured]), switches, sees_egress, is_busy };
    }

    // The last slice has the rules that start from this header, and no rule leaves a leaf.
    let (rows, walk) = (rules(shallow), shallow.measured.payload.walk);
    let is_over = !walk.is_going | rows[rows.len() - 1].eq(0) | !may_go_on(walk, SHALLOW_HEADERS);
    let is_short = back_edge::<bool>();
    let long_way = advance(shallow.measured, is_short, rows, SHALLOW_HEADERS);

    // A frame leaves early unless it would overtake, or one from further on leaves in that cycle.
    let lesser = usize::from(sizes.ingress.depth.min(sizes.egress.depth));
    let middle = if lesser == SHALLOW_HEADERS { depth } else { lesser };
    let (midway, to_middle) =
        (walk_on(long_way, SHALLOW_HEADERS + 1..middle), 2 * (middle - SHALLOW_HEADERS));
    let (mut ahead, _) = on_their_way(shallow.measured.filter(!is_short), switches_here, to_middle);
    let mut exits = vec![midway.measured];
    if middle < depth {
        let (measured, ends_here) = (midway.measured, back_edge::<bool>());
        let deeper = advance(measured, ends_here, rules(midway), middle);
        let deep = walk_on(deeper, middle + 1..depth).measured;
        let (going_on, switches) =
            (measured.filter(!ends_here), switches_here.delayed_by(to_middle));
        let (further, next_further) = on_their_way(going_on, switches, detour - to_middle);
        let shallower = usize::from(sizes.egress.depth < sizes.ingress.depth);
        let is_shallower = midway.lookup.valid & midway.lookup.payload.0.bits(..1).eq(shallower);
        let may_end = (is_shallower & !next_further.bit(shallower)).delayed();
        ends_here.set(may_end & !deep.valid);
        (ahead, exits) = (ahead | further, vec![deep, Flow::new(may_end, measured.payload)]);
    }
    let is_in_the_way = any(exits.iter().map(|it| it.valid)) | (ahead >> walk.side()).bit(0);
    is_short.set(is_over & !is_in_the_way);
    exits.push(shallow.measured.filter(is_short));
    Parsed { frames: extract(exits), switches, sees_egress, is_busy }
}

/// A bit for each direction, set if one of its `frames` or a switch has set out in the last `cycles`. Also
/// gives what those bits will be in the next cycle.
#[named]
fn on_their_way(frames: Flow<Measured>, switches: Bool, cycles: usize) -> (UInt, UInt) {
    let recently = |side: usize| {
        let remaining = counter(cycles);
        let sets_out = (frames.valid & frames.payload.walk.side().eq(side)) | switches;
        remaining.set(sets_out.select(cycles - 1, remaining.decrement_if(remaining.any())));
        sets_out | remaining.any()
    };
    let next = [recently(0), recently(1)];
    (concat(next.map(|it| it.delayed().pack())), concat(next.map(|it| it.pack())))
}

impl Step {
    /// `loads` holds at least while `walk` is valid.
    fn of(walk: Flow<Walk>, loads: Bool, (measured, key): (Measured, UInt)) -> Self {
        let measured = Flow::new(walk.valid.delayed(), measured.sample(loads));
        Self { measured, lookup: walk.map(|it| (it.context, key)) }
    }
}

/// Takes a frame from either direction, and measures header 0, whose place is known. Also gives the
/// bytes of that frame's second beat, and whether egress may bring a beat.
#[module]
fn first_header(
    spans: usize,
    arrivals: [Arrivals; 2],
    bank: Bool,
    graph: HeaderWrites,
) -> (Step, UInt, Bool) {
    let (front, sees_egress) = window::take_turns(arrivals);
    let walk = front.map(|front| front.start(bank, spans));
    let step = Step::of(walk, true.constant(), walk.payload.measure_first(graph));
    (step, front.payload.second_bytes.sample(front.valid), sees_egress)
}

/// Finds a header's length and key, and gives it its slots. Latency 1.
#[module]
fn measure_header(walk: Flow<Walk>, graph: HeaderWrites) -> Step {
    Step::of(walk, walk.valid, walk.payload.measure(graph))
}

/// Moves on to the header that comes next, unless the frame `leaves` the parser here. Latency 1.
#[module]
fn follow_rule(measured: Flow<Measured>, leaves: Bool, lead: Flow<LeadSig>) -> Flow<Walk> {
    let walk = measured.payload.follow(lead).sample(measured.valid);
    Flow::new((measured.valid & !leaves).delayed(), walk)
}

/// As [`follow_rule`], after header 0.
#[module]
fn follow_first_rule(
    measured: Flow<Measured>,
    second_bytes: UInt,
    lead: Flow<LeadSig>,
) -> Flow<Walk> {
    let follow = |mut measured: Measured| {
        measured.walk = window::completed(measured.walk, second_bytes);
        measured.follow(lead)
    };
    measured.map(follow).stage()
}

/// Fills the slots, for the frame of the first of some `exits` that is valid. Latency 1.
#[module]
fn extract(exits: Vec<Flow<Measured>>) -> Flow<(Vector, Layout)> {
    let leaving = first_valid(&exits);
    let walk = leaving.payload.settle();
    let mut containers = [u32::zeros(); CONTAINERS];
    for (range, extent) in SLOTS.into_iter().zip(walk.slots) {
        let bytes = extent.is_present.select(words_at(walk.window, extent.at, 2 * range.len()), 0);
        for (container, bytes) in containers[range].iter_mut().zip(bytes.chunks(32)) {
            *container = bytes.swap_bytes();
        }
    }
    let vector = Vector {
        containers,
        flow_hash: u32::zeros(),
        headers: walk.set,
        source: walk.origin.source,
        is_egress: walk.context.bit(0),
        is_matched: false.constant(),
        pop: u16::zeros(),
        push: Push::zeros(),
        verifies: false.constant(),
        destination: Destination::Normal.constant(),
    };
    let layout = Layout { slots: walk.slots, spans: walk.spans, length: walk.origin.length };
    Flow::new(leaving.valid.delayed(), (vector, layout).sample(true.constant()))
}
