//! For each namespace, a list of its keys from the least recently used on.

use dpu_kv_host::abi::Capacity;
use hdl_gen::prelude::*;

use super::VictimSig;
use crate::rtl::messages::{EffectSig, Namespace, Place};

/// The moves that may wait before those of mere reads are left out.
const BACKLOG: usize = 32;

#[derive(Interface)]
pub struct Lists {
    /// The least recently used key of the namespace that is searched.
    pub victims: Flow<VictimSig>,
    pub takes_effects: Bool,
    pub is_ready: Bool,
}

/// A place leaves its list, or joins it as the newest, or does one and then the other.
#[derive(Bundle, Clone, Copy)]
struct Move {
    leaves: bool,
    joins: bool,
    place: Place,
    namespace: Namespace,
    ends_eviction: bool,
}

#[derive(Clone, Copy, Signal)]
struct Ends {
    has_keys: Bool,
    oldest: UInt,
    newest: UInt,
}

/// Leaving and joining take a cycle each. Batches can use keys faster than that, and a key that is only
/// read then keeps its place.
#[module]
pub fn kv_lists(capacity: &Capacity, effects: Flow<EffectSig>, searched: UInt) -> Lists {
    let (takes_effects, keeps_up) = (back_edge::<bool>(), reg(true));
    let EffectSig { place, namespace, ends_eviction, is_used, is_store, before, after, .. } =
        effects.payload;
    let (was_there, is_there) = (before.pages.any(), after.pages.any());
    let joins = is_used & (is_store | keeps_up);
    let leaves = was_there & (joins | !is_there);
    let moves = effects.filter(leaves | joins | ends_eviction);
    let moves = moves.map(|_| MoveSig { leaves, joins, place, namespace, ends_eviction });
    // Without a backlog, a move is made by the time that the evictor learns of its effect.
    let queued = moves.short_queue_granting(takes_effects, BACKLOG / 2);
    keeps_up.set(Occupancy::new(2 * BACKLOG).track(moves.valid, queued.fire()).count.lt(BACKLOG));

    let moved = queued.payload;
    let (steps, is_second, _) = queued.twice_if(moved.leaves & moved.joins);
    let leaves = moved.leaves & !is_second;
    let steps = steps.with(MoveSig { leaves, joins: moved.joins & !leaves, ..moved }).into_flow();

    let places = capacity.key_places as usize;
    let no_place = uint(index_width(places), 0);
    let empty = Ends { has_keys: false.constant(), oldest: no_place, newest: no_place };
    let lists = Table::new(empty, capacity.namespaces as usize);
    let (mut pipe, moved) = Pipeline::from_flow(steps);
    let ends = pipe.read(lists, moved.namespace);
    step!(pipe, moved);

    let [olders, newers] = [(); 2].map(|()| ForwardingRam::like(no_place, places));
    let will_leave = pipe.fire() & moved.leaves;
    let [older, newer] = pipe.ask(|| [olders, newers].map(|it| it.read(will_leave, moved.place)));
    meet!(pipe, ends, older, newer, moved);

    let place = moved.place.resize(no_place.width());
    let (leaves, joins) = (pipe.valid() & moved.leaves, pipe.valid() & moved.joins);
    let (is_oldest, is_newest) = (ends.oldest.eq(place), ends.newest.eq(place));
    let left = Ends {
        has_keys: !(is_oldest & is_newest),
        oldest: is_oldest.select(newer, ends.oldest),
        newest: is_newest.select(older, ends.newest),
    };
    let oldest = ends.has_keys.select(ends.oldest, place);
    let joined = Ends { has_keys: true.constant(), oldest, newest: place };
    lists.write(leaves | joins, moved.namespace, joins.select(joined, left));
    let (later, earlier) = joins.select((place, ends.newest), (newer, older));
    olders.write(joins | (leaves & !is_newest), later, earlier);
    newers.write((joins & ends.has_keys) | (leaves & !is_oldest), earlier, later);

    // The last victim must have left its list before the next is named.
    let is_settled = reg(true);
    is_settled.set_when((pipe.valid() & moved.ends_eviction).any_stage().delayed(), true);
    is_settled.set_when(effects.valid & ends_eviction, false);
    let (mut pipe, namespace) = Pipeline::from_flow(Flow::new(lists.ready(), searched));
    meet!(pipe, ends = pipe.read(lists, namespace), namespace);
    let victims = pipe.flow(VictimSig { namespace, place: ends.oldest.widen(Place::WIDTH) });
    Lists {
        victims: victims.filter(ends.has_keys & is_settled),
        takes_effects,
        is_ready: lists.ready(),
    }
}
