//! One match-action stage, in three cycles: build, hash and match the key; choose an entry; and act.

mod action;
mod hits;
mod tables;

use dpu_abi::rmt::*;
use hdl_gen::prelude::*;

use self::tables::{EntryWrite, exact_table, ternary_table, whole_hash};
use crate::choose::{one_of, pick};
use crate::vector::Vector;

const CONTAINER_BITS: usize = index_width(CONTAINERS);

/// What software does to one stage: see [`Writes`](crate::control::Writes).
#[derive(Clone, Copy, Signal)]
pub struct StageWrites {
    pub setup: Flow<StageSig>,
    pub action: Flow<PutSig<ActionSig>>,
    pub entry: Flow<PutSig<EntrySig>>,
    pub erase: Flow<UInt>,
    pub read_hits: Flow<UInt>,
    pub is_enabled: Bool,
}

#[derive(Interface)]
pub struct StageOut {
    pub vector: Vector,
    pub switches: Bool,
    /// Whether hit counters are being read or zeroed, and those that were read last.
    pub is_busy: Bool,
    pub hits: UInt,
}

/// Takes a frame every cycle. The vector and `switches` leave after three cycles.
#[module]
pub fn rmt_stage(
    sizes: &RmtSizes,
    frames: Flow<Vector>,
    switches: Bool,
    writes: StageWrites,
) -> StageOut {
    // Each RAM holds both programs, and `bank` says which half is the running one's.
    let (bank, is_enabled) = (reg(false), reg(false));
    when(switches, || (bank, is_enabled).set((!bank, writes.is_enabled)));
    let setup = normalised(writes.setup.payload).sample(writes.setup.valid).sample(switches);
    let entry = entry_write(writes, bank);

    let (mut pipe, vector) = Pipeline::from_flow(frames);
    let key = key_of(vector, setup);
    let is_passed_over = is_enabled & setup.continues & vector.is_matched;
    let applies = is_enabled & !is_passed_over;
    let exact = pipe.ask(|| exact_table(sizes, pipe.flow((bank, key)), entry));
    let ternary = pipe.ask(|| ternary_table(sizes, pipe.flow((bank, key)), switches, entry));

    meet!(pipe, exact, key, is_passed_over, bank_now = bank);
    let candidates = [exact[0].map(|it| it.0), exact[1].map(|it| it.0), ternary.found];
    let (found, of_exact) = (Flow::first_valid(&candidates), Flow::first_valid(&exact));
    let number = one_of(concat(exact.map(|way| way.valid.pack())), |ways| {
        candidates[ways.trailing_zeros().min(WAYS as u32) as usize].payload.action
    });
    let action = pipe.ask(|| action_table(pipe.flow((bank_now, number)), writes.action, bank));
    let is_matched = is_passed_over | of_exact.valid | ternary.is_matched;
    let hash = whole_hash(sizes, key, exact.map(|way| way.payload.0));

    let (is_exact, exact_data) = (of_exact.valid, of_exact.payload.1);
    meet!(pipe, action, vector, applies, found, is_exact, exact_data, is_matched, hash);
    let acts = applies & found.valid;
    let data = is_exact.select(exact_data, ternary.data);
    let changed = Vector { is_matched, ..action::apply(action, acts, vector, data, hash) };

    let switched = switches.delayed_by(pipe.latency());
    let written = writes.entry.filter(writes.entry.payload.value.is_live).map(|it| it.place.index);
    let hit = pipe.flow(found.payload.index).filter(acts);
    let (is_busy, hits) = hits::hit_counters(sizes, hit, switched, written, writes.read_hits);
    step!(pipe, vector = changed);
    StageOut { vector, switches: switched.delayed(), is_busy, hits }
}

/// Masks the containers whose numbers are too wide, so that no frame waits for their high bits.
fn normalised(setup: StageSig) -> StageSig {
    let parts = setup.containers.chunks(8).into_iter().zip(setup.mask.containers.chunks(32));
    let masks = parts.map(|(number, mask)| number.bits(CONTAINER_BITS..).any().select(0, mask));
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
fn entry_write(writes: StageWrites, bank: Bool) -> Flow<EntryWrite> {
    let (PutSig { place, value }, erases) = (writes.entry.payload, writes.erase.valid);
    let is_live = value.is_live & !erases;
    let write = EntryWrite {
        index: erases.select(writes.erase.payload, place.index),
        bank: is_live.select(bank, !bank),
        entry: EntrySig { valid: value.valid & !erases, is_live, ..value },
    };
    Flow::new(writes.entry.valid | erases, write)
}

/// The action of some bank and number, a cycle later.
#[named]
fn action_table(
    wanted: Flow<(Bool, UInt)>,
    writes: Flow<PutSig<ActionSig>>,
    running_bank: Bool,
) -> ActionSig {
    let actions = Ram::<Action>::distributed(2 * ACTIONS);
    let PutSig { place, value } = writes.payload;
    let address = concat([place.index.bits(..index_width(ACTIONS)), (!running_bank).pack()]);
    actions.write(writes.valid & place.index.lt(ACTIONS), address, value);
    let (bank, number) = wanted.payload;
    actions.read(wanted.valid, concat([number, bank.pack()]))
}
