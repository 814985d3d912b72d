//! The deparser. The planner works out what a frame's changed vector means for its bytes, and the
//! rewriter does that to them as they pass.

mod icrc;
mod inner;
mod mend;
mod rewrite;
mod splice;
mod template;
mod verify;

use dpu_abi::rmt::{Destination, FRONT_BYTES, METADATA, PutSig, SLOTS, TRANSPORT, TemplateSig};
use hdl_gen::prelude::*;

use self::mend::Slots;
pub use self::rewrite::rewriter;
use self::template::Filling;
use crate::choose::contains;
use crate::vector::{END_BITS, Extracted, Layout, SLOT_COUNT, Span, Vector};
use crate::words::turned;

/// What is to be done to a frame.
#[derive(Clone, Copy, Signal)]
pub struct Plan {
    slots: [Edit; SLOT_COUNT],
    icrc: Edit,
    splice: Splice,
    /// The words to push, each in the lane that it will have.
    pushed: UInt,
    destination: Enum<Destination>,
}

/// Whether a plan has a slot's words already [`turned`], which is then done once for both directions.
/// The slots with checksums are known too late for that.
const fn is_turned_early(slot: usize) -> bool {
    slot > TRANSPORT
}

/// Words to XOR in, from word `at` on.
#[derive(Clone, Copy, Signal)]
pub struct Edit {
    at: UInt,
    words: UInt,
}

/// At word `at`, so many words are removed and so many inserted. The numbers have [`END_BITS`].
#[derive(Clone, Copy, Signal)]
pub struct Splice {
    at: UInt,
    /// Where the removed words end.
    end: UInt,
    popped: UInt,
    pushed: UInt,
    /// Whether any header is removed, even one of no words.
    pops: Bool,
}

/// Each holds for a cycle for each frame that is dropped for that reason.
#[derive(Bundle, Clone, Copy)]
pub struct Verdicts {
    pub is_dropped: bool,
    pub is_unmendable: bool,
}

pub const PLANNER_LATENCY: usize = 2;

/// Takes each frame's containers as they were parsed, its vector and its layout. Gives the plans
/// and verdicts of ingress and of egress. One frame a cycle; the checksums' last step follows the last
/// register.
#[module]
pub fn planner(
    frames: Flow<(Extracted, Vector, Layout)>,
    switches: Bool,
    templates: Flow<PutSig<TemplateSig>>,
) -> ([Flow<Plan>; 2], [VerdictsSig; 2]) {
    let (mut pipe, (old, vector, layout)) = Pipeline::from_flow(frames);
    let new = std::array::from_fn(|index| vector.containers[index]);
    let slots = pipe.flow(Slots { old, new, extents: layout.slots });
    let metadata = std::array::from_fn(|index| vector.containers[METADATA.start + index]);
    let (is_egress, length) = (vector.is_egress, layout.length);
    let filling =
        pipe.flow(Filling { template: vector.push.template, metadata, is_egress, length });
    let is_for_wire = vector.destination.is_any(&[Destination::Normal, Destination::Wire]);
    let is_dropped = is_egress.select(!is_for_wire, vector.destination.eq(Destination::Drop));
    let (sealing, icrc) = pipe.ask(|| icrc::resealer(slots));
    let of_inner = pipe.ask(|| inner::inner_mender(slots));

    let (at, end, pops) = cut(vector, layout);
    meet!(pipe, sealing, at, end, pops, pushes = vector.push.is_wanted, verifies = vector.verifies);
    let (words, pushed) = template::template_filler(filling, at, end, switches, templates);
    let splice =
        Splice { at, end, popped: end - at, pops, pushed: pushes.select(words.widen(END_BITS), 0) };
    let (damage, changes) = mend::mender(slots, splice, sealing.is_resealed);
    let is_too_long = (pops | pushes) & (at.top_bit() | (at + splice.pushed).gt(FRONT_BYTES / 2));
    let is_unsound = verifies & verify::verifier(slots, end);
    let is_unmendable = is_too_long | is_unsound | damage.is_hopeless | sealing.is_hopeless(damage);

    let (destination, extents) = (vector.destination, layout.slots);
    meet!(pipe, icrc, of_inner, splice, is_unmendable, is_dropped, destination, extents, is_egress);
    let is_lost = is_dropped | is_unmendable;
    let plan = Plan {
        slots: std::array::from_fn(|slot| {
            let words =
                concat(SLOTS[slot].clone().map(|at| (changes[at] ^ of_inner[at]).swap_bytes()));
            let at = extents[slot].at;
            Edit { at, words: if is_turned_early(slot) { turned(words, at) } else { words } }
        }),
        icrc,
        splice: is_lost.select(splice.zeroed(), splice),
        pushed,
        destination: is_lost.select(Destination::Drop, destination),
    };
    let plans = [!is_egress, is_egress].map(|is_its| pipe.flow(plan).filter(is_its));
    let verdicts = plans.map(|plans| VerdictsSig {
        is_dropped: plans.valid & is_dropped,
        is_unmendable: plans.valid & is_unmendable & !is_dropped,
    });
    (plans, verdicts)
}

/// The words at which the splice starts and ends, and whether it pops any header.
#[named]
fn cut(vector: Vector, layout: Layout) -> (UInt, UInt, Bool) {
    let spans: Vec<_> = layout.spans.chunks(Span::WIDTH).into_iter().map(Span::unpack).collect();
    let ends = || spans.iter().map(|span| span.end);
    let among = |set: UInt, places: Vec<UInt>| -> Vec<_> {
        let is_in = spans.iter().map(|span| span.is_parsed & contains(set, span.header));
        is_in.zip(places).map(|(is_in, place)| Flow::new(is_in, place)).collect()
    };
    let last =
        |candidates: Vec<_>| Flow::first_valid(&candidates.into_iter().rev().collect::<Vec<_>>());
    let start = Flow::first_valid(&among(
        vector.pop,
        [uint(END_BITS, 0)].into_iter().chain(ends()).collect(),
    ));
    let end = last(among(vector.pop, ends().collect()));
    let after = last(among(vector.push.after, ends().collect()));
    let at = start.valid.select(start.payload, after.valid.select(after.payload, 0));
    (at, start.valid.select(end.payload, at), start.valid)
}
