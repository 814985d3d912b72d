//! The header processor, which both directions share.
//!
//! ```text
//! ingress ─┬─► parser ─► stage ─► … ─► stage ─► planner ─┬─► plans for ingress
//!  egress ─┘                                             └─► plans for egress
//! ```
//!
//! It never stalls, and works once for each frame. A switch of programs passes along it like a frame,
//! and each block takes up the new program as it goes by.

use dpu_abi::rmt::{HIT_BITS, PlaceSig, RmtSizes};
use hdl_gen::prelude::*;

use crate::control::{Writes, only_if, side_of};
use crate::deparser::{self, Plan, Verdicts};
use crate::flow::flow_hash;
use crate::parser;
use crate::route::Arrivals;
use crate::stage::{self, StageWrites};
use crate::vector::Extracted;

/// What the processor tells the registers.
#[derive(Bundle, Clone, Copy)]
pub struct Status {
    pub ingress: Verdicts,
    pub egress: Verdicts,
    /// Whether a write is under way, or hit counters are being read or zeroed.
    pub is_busy: bool,
    /// Those that were read last.
    pub hits: U<HIT_BITS>,
}

#[derive(Interface)]
pub struct Processed {
    /// For ingress, and for egress.
    pub plans: [Flow<Plan>; 2],
    /// Whether egress may bring a beat in this cycle. Ingress always may.
    pub sees_egress: Bool,
    pub status: StatusSig,
}

/// The most cycles from a frame's first beat to its plan.
pub fn longest_latency(sizes: &RmtSizes) -> usize {
    parser::longest_latency(sizes) + stage::LATENCY * stages(sizes) + deparser::PLANNER_LATENCY
}

fn stages(sizes: &RmtSizes) -> usize {
    sizes.ingress.stages.max(sizes.egress.stages).into()
}

/// Plans a frame in every cycle, of either direction, and each direction's in order.
#[module]
pub fn rmt_processor(sizes: &RmtSizes, arrivals: [Arrivals; 2], writes: Writes) -> Processed {
    let parsed = parser::parser(sizes, arrivals, writes);
    let (mut pipe, (mut vector, layout)) = Pipeline::from_flow(parsed.frames);
    let extracted: Extracted = std::array::from_fn(|index| vector.containers[index]);
    vector.flow_hash = flow_hash(extracted, layout.slots);
    let as_parsed = (extracted, layout);
    let (mut switches, mut is_busy, mut hits) = (parsed.switches, parsed.is_busy, Vec::new());
    for index in 0..stages(sizes) {
        let serves = [sizes.ingress, sizes.egress].map(|shape| index < shape.stages.into());
        let (sides, writes) =
            (serves.iter().filter(|&&it| it).count(), to_stage(index, serves, writes));
        let stage =
            pipe.ask(|| stage::rmt_stage(sizes, sides, pipe.flow(vector), switches, writes));
        meet!(pipe, changed = stage.vector);
        (vector, switches, is_busy) =
            (changed, stage.switches, is_busy | stage.is_busy.any_stage());
        hits.push(stage.hits.any_stage());
    }
    let (old, layout) = as_parsed.with_bits(pipe.get(as_parsed.pack()));
    let (plans, [ingress, egress]) =
        deparser::planner(pipe.flow((old, vector, layout)), switches, writes.template);
    assert_eq!(
        parser::longest_latency(sizes) + latency(parsed.frames.valid, plans[0].valid),
        longest_latency(sizes)
    );

    let asked = writes.read_hits.payload.stage.sample(writes.read_hits.valid);
    let status = StatusSig { ingress, egress, is_busy, hits: asked.choose(&hits) };
    Processed { plans, sees_egress: parsed.sees_egress, status }
}

/// The writes for a stage that `serves` ingress, egress or both.
fn to_stage(index: usize, serves: [bool; 2], writes: Writes) -> StageWrites {
    let Writes { stage, action, entry, erase, read_hits, is_enabled, .. } = writes;
    let is_served = |place: PlaceSig| side_of(place).choose(&serves.map(|it| it.constant()));
    let is_here = |place: PlaceSig| place.stage.eq(index) & is_served(place);
    StageWrites {
        setup: only_if(is_here(stage.payload.place), stage),
        action: only_if(is_here(action.payload.place), action),
        entry: only_if(is_here(entry.payload.place), entry),
        erase,
        read_hits: only_if(is_here(read_hits.payload), read_hits),
        is_enabled: [0, 1].map(|side| is_enabled[side] & serves[side]),
    }
}
