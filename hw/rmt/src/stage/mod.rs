//! One match-action stage, in three cycles: build, hash and match the key; choose an entry; and act.

mod action;
mod hits;
mod tables;

use dpu_abi::rmt::*;
use hdl_gen::prelude::*;

use self::tables::{EntryWrite, exact_table, ternary_data, ternary_table, whole_hash};
use crate::choose::{first_valid, pick};
use crate::control::side_of;
use crate::vector::Vector;

pub const LATENCY: usize = 3;
const CONTAINER_BITS: usize = index_width(CONTAINERS);

/// What software does to one stage: see [`Writes`](crate::control::Writes).
#[derive(Clone, Copy, Signal)]
pub struct StageWrites {
    pub setup: Flow<PutSig<StageSig>>,
    pub action: Flow<PutSig<ActionSig>>,
    pub entry: Flow<PutSig<EntrySig>>,
    pub erase: Flow<PlaceSig>,
    pub read_hits: Flow<PlaceSig>,
    pub is_enabled: [Bool; 2],
}

#[derive(Interface)]
pub struct StageOut {
    pub vector: Vector,
    pub switches: Bool,
    /// Whether an entry is being written or hit counters read or zeroed; and those read last.
    pub is_busy: Bool,
    pub hits: UInt,
}

/// Takes a frame every cycle. The vector and `switches` leave after three cycles.
///
/// It has a program for each of its `sides`, which are both directions or only one. A frame of a
/// direction that is not enabled passes unchanged.
#[module]
pub fn rmt_stage(
    sizes: &RmtSizes,
    sides: usize,
    frames: Flow<Vector>,
    switches: Bool,
    writes: StageWrites,
) -> StageOut {
    // Each RAM holds both programs, and `bank` says which half is the running one's.
    let (bank, is_enabled) = (reg(false), [reg(false), reg(false)]);
    when(switches, || (bank, is_enabled).set((!bank, writes.is_enabled)));
    let side_bits = index_width(sides);
    let is_for = |side: usize, place: PlaceSig| side_of(place).resize(side_bits).widen(1).eq(side);
    let PutSig { place, value } = writes.setup.payload;
    let spare_setup = |side| normalised(value).sample(writes.setup.valid & is_for(side, place));
    let setups: Vec<_> = (0..sides).map(|side| spare_setup(side).sample(switches)).collect();
    let entry = entry_write(writes, side_bits, bank);

    let (mut pipe, vector) = Pipeline::from_flow(frames);
    let side = vector.is_egress.pack().resize(side_bits);
    let (setup, is_enabled) = (side.choose(&setups), vector.is_egress.pack().choose(&is_enabled));
    let (context, key) = (concat([side, pipe.hold(bank).pack()]), key_of(vector, setup));
    let is_passed_over = is_enabled & setup.continues & vector.is_matched;
    let applies = is_enabled & !is_passed_over;
    let exact = pipe.ask(|| exact_table(sizes, pipe.flow((context, key)), entry));
    let ternary = pipe.ask(|| ternary_table(sizes, pipe.flow((context, key)), switches, entry));

    meet!(pipe, exact, key, is_passed_over, context);
    let exact_ways = exact.map(|way| way.map(|it| it.0));
    let candidates = [&exact_ways[..], &ternary.candidates].concat();
    let found =
        first_valid(&Vec::from_iter(candidates.iter().map(|&it| pipe.hold(it).any_stage())));
    let (found, of_exact) = (pipe.hold(found), Flow::first_valid(&exact));
    let number = found.payload.action;
    let action = pipe.ask(|| action_table(pipe.flow((context, number)), writes.action, bank));
    let arguments =
        pipe.ask(|| ternary_data(sizes, pipe.flow((context, found.payload.index)), entry));
    let is_matched = is_passed_over | of_exact.valid | ternary.is_matched;
    let hash = whole_hash(sizes, key, exact.map(|way| way.payload.0));

    let (is_exact, exact_data) = (of_exact.valid, of_exact.payload.1);
    meet!(pipe, action, vector, applies, found, is_exact, exact_data, is_matched, hash, side);
    let acts = applies & found.valid;
    let data = is_exact.select(exact_data, arguments);
    let changed = Vector { is_matched, ..action::apply(action, acts, vector, data, hash) };

    let switched = switches.delayed_by(pipe.latency());
    let written = writes.entry.filter(writes.entry.payload.value.is_live).map(|it| it.place);
    let counters = (0..sides).map(|its| {
        let hit = pipe.flow(found.payload.index).filter(acts & side.widen(1).eq(its));
        let [written, read] = [written, writes.read_hits]
            .map(|places| places.filter(is_for(its, places.payload)).map(|place| place.index));
        hits::hit_counters(sizes, hit, switched, written, read)
    });
    let (are_busy, hits): (Vec<_>, Vec<_>) = counters.unzip();
    let asked = side_of(writes.read_hits.payload).sample(writes.read_hits.valid);
    let (is_busy, hits) = (any(are_busy) | ternary.is_busy.any_stage(), asked.choose(&hits));
    step!(pipe, vector = changed);
    StageOut { vector, switches: switched.delayed(), is_busy, hits }
}

/// Masks the containers that the vector lacks, so that no frame waits for that check.
fn normalised(setup: StageSig) -> StageSig {
    let parts = setup.containers.chunks(8).into_iter().zip(setup.mask.containers.chunks(32));
    let masks = parts.map(|(number, mask)| number.lt(CONTAINERS).select(mask, 0));
    StageSig { mask: KeySig { containers: concat(masks), ..setup.mask }, ..setup }
}

#[named]
fn key_of(vector: Vector, setup: StageSig) -> UInt {
    let containers = setup
        .containers
        .chunks(8)
        .into_iter()
        .map(|it| pick(it.bits(..CONTAINER_BITS), &vector.containers));
    let key = KeySig {
        containers: concat(containers),
        headers: vector.headers,
        source: vector.source.pack(),
    };
    key.pack() & setup.mask.pack()
}

/// An erasure is the write of an entry that is not valid.
fn entry_write(writes: StageWrites, side_bits: usize, bank: Bool) -> Flow<EntryWrite> {
    let (PutSig { place, value }, erases) = (writes.entry.payload, writes.erase.valid);
    let is_live = value.is_live & !erases;
    let place = erases.select(writes.erase.payload, place);
    let write = EntryWrite {
        index: place.index,
        context: concat([side_of(place).resize(side_bits), is_live.select(bank, !bank).pack()]),
        entry: EntrySig { valid: value.valid & !erases, is_live, ..value },
    };
    Flow::new(writes.entry.valid | erases, write)
}

/// The action of some context and number, a cycle later.
#[named]
fn action_table(
    wanted: Flow<(UInt, UInt)>,
    writes: Flow<PutSig<ActionSig>>,
    running_bank: Bool,
) -> ActionSig {
    let ((context, number), PutSig { place, value }) = (wanted.payload, writes.payload);
    let actions = Ram::<Action>::distributed(ACTIONS << context.width());
    let spare = concat([side_of(place).resize(context.width() - 1), (!running_bank).pack()]);
    let address = concat([place.index.bits(..index_width(ACTIONS)), spare]);
    actions.write(writes.valid & place.index.lt(ACTIONS), address, value);
    actions.read(wanted.valid, concat([number, context]))
}
