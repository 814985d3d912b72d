//! The pipeline in which every request takes effect. It never stalls.
//!
//! ```text
//! cycle    0  1         2  3  4  5     6  7  8  9
//!          hash         index          entries: the whole key, and its value's first page
//!          namespace    quota
//! ```

use dpu_abi::raap::Status;
use dpu_abi::sizes::Sizes;
use dpu_kv_host::abi::{AttachmentSig, Capacity, MAX_VALUE_BYTES, pages_for};
use hdl_gen::prelude::*;

use crate::rtl::accounts::{Direction, MoveSig};
use crate::rtl::hash::kv_hash;
use crate::rtl::index::{FindingSig, ProbeSig, kv_index};
use crate::rtl::messages::{Action, Chore, EffectSig, Key, Namespace, OrderSig, OutcomeSig, Value};
use crate::rtl::registers::Settings;

#[derive(Interface)]
pub struct Looked {
    pub outcomes: Stream<OutcomeSig>,
    pub moves: Flow<MoveSig>,
    pub effects: Flow<EffectSig>,
    /// Whether the tables have been cleared since reset.
    pub is_ready: Bool,
}

/// What a place holds. It counts only while the index says that the place is used.
#[derive(Bundle, Clone, Copy)]
struct Entry {
    key: Key,
    value: Value,
}

/// Takes an order every second cycle, whatever its key. Latency 10, with the default number of keys.
#[module]
pub fn kv_lookup(
    sizes: &Sizes,
    capacity: &Capacity,
    settings: Settings,
    orders: Stream<OrderSig>,
) -> Looked {
    let (is_ready, has_room, is_resting) = (reg(false), back_edge::<bool>(), reg(false));
    let (starts, order) = orders.accept_when(is_ready & has_room & !is_resting);
    is_resting.set(starts);
    let (mut pipe, order) = Pipeline::from_flow(Flow::new(starts, order));
    let hash = pipe.ask(|| kv_hash(settings.seed, pipe.flow(order.key)));
    let (is_attached, namespace, has_attachments) =
        pipe.ask(|| attachment(sizes, capacity, settings.attachments, pipe.flow(order.connection)));
    meet!(pipe, hash, namespace, order);

    let is_direct = order.action.eq(Action::Evict);
    let namespace = is_direct.select(order.victim.namespace, namespace);
    let (inserts, removes) = (back_edge::<bool>(), back_edge::<bool>());
    let probes = pipe.flow(ProbeSig { hash, namespace, is_direct, place: order.victim.place });
    let (finding, has_index) = pipe.ask(|| kv_index(capacity, probes, inserts, removes));
    let (longest, has_quotas) =
        pipe.ask(|| longest_value(capacity, settings, pipe.flow(namespace)));
    is_ready.set(has_attachments & has_index & has_quotas);
    meet!(pipe, longest, order, is_attached);

    let OrderSig { action, status, .. } = admit(order, is_attached, longest);
    meet!(pipe, finding, action);

    inserts.set(pipe.valid() & action.eq(Action::Store));
    removes.set(pipe.valid() & action.is_any(&[Action::Delete, Action::Evict]));
    let entries = Ram::<Entry>::new(capacity.key_places as usize);
    let old = pipe.fetch(entries, entries.wrap(finding.occupied));
    step!(pipe, order, finding, is_store = inserts);

    let OrderSig { key, value, .. } = order;
    entries.write(pipe.fire() & is_store, entries.wrap(finding.target), EntrySig { key, value });
    meet!(pipe, order, action, status, finding, old, namespace);

    let order = OrderSig { action, status, ..order };
    let (outcome, effect) = conclude(order, finding, old);
    // Only every second stage can hold an order.
    let outcomes =
        pipe.flow(outcome).short_queue_granting(has_room, pipe.latency().div_ceil(2) + 1);
    let moves = moves(pipe.flow(order), namespace, finding, old);
    Looked { outcomes, moves, effects: pipe.flow(effect).stage(), is_ready }
}

/// Whether each of `connections` has a namespace, and which, two cycles later; and whether the table
/// is ready.
#[named]
fn attachment(
    sizes: &Sizes,
    capacity: &Capacity,
    changes: Flow<AttachmentSig>,
    connections: Flow<UInt>,
) -> (Bool, UInt, Bool) {
    let AttachmentSig { connection, namespace, is_attached } = changes.payload;
    let change = (is_attached, namespace.resize(index_width(capacity.namespaces as usize)));
    let table = Table::new(change.zeroed(), sizes.queue_pairs as usize);
    table.write(changes.valid, connection, change);
    let (is_attached, namespace) = table.read(connections.valid, connections.payload);
    (is_attached, namespace.widen(Namespace::WIDTH), table.ready())
}

/// The most pages that a value may have in each of `namespaces`, two cycles later; and whether the
/// table is ready.
#[named]
fn longest_value(capacity: &Capacity, settings: Settings, namespaces: Flow<UInt>) -> (UInt, Bool) {
    let quota = settings.quotas.payload;
    let longest = quota.pages.min(pages_for(MAX_VALUE_BYTES)).resize(5);
    let table = Table::new(longest.zeroed(), capacity.namespaces as usize);
    table.write(settings.quotas.valid, quota.namespace, longest);
    (table.read(namespaces.valid, namespaces.payload), table.ready())
}

/// `order`, or its refusal.
#[named]
fn admit(order: OrderSig, is_attached: Bool, longest: UInt) -> OrderSig {
    let is_request = order.action.is_any(&[Action::Get, Action::Store, Action::Delete]);
    let is_stranger = is_request & !is_attached;
    let is_too_long = order.action.eq(Action::Store) & order.value.last_page().widen(5).ge(longest);
    let status = wire(order.status);
    status.set_when(is_too_long, Status::NoRoom);
    status.set_when(is_stranger, Status::NoNamespace);
    let action = (is_stranger | is_too_long).select(Action::Refuse, order.action);
    OrderSig { action, status, ..order }
}

/// Whether `action` takes the occupant that was found out of the cache.
fn displaces(action: Enum<Action>, finding: FindingSig) -> Bool {
    (action.is_any(&[Action::Store, Action::Delete, Action::Evict]) & finding.is_found)
        | (action.eq(Action::Store) & finding.is_crowded)
}

/// A SET or a DELETE that finds another key under its tag has evicted that key.
#[named]
fn conclude(order: OrderSig, finding: FindingSig, old: EntrySig) -> (OutcomeSig, EffectSig) {
    let [is_get, is_store, is_refusal, is_evict] =
        [Action::Get, Action::Store, Action::Refuse, Action::Evict].map(|it| order.action.eq(it));
    let is_same = finding.is_found & old.key.eq(order.key);
    let displaces = displaces(order.action, finding);
    let frees = displaces | (is_refusal & order.has_value);
    let value = is_refusal.select(order.value, old.value);

    let status = wire(Status::NotFound);
    status.set_when(is_same | is_store, Status::Ok);
    status.set_when(is_refusal, order.status);
    let chore = wire(Chore::Nothing);
    chore.set_when(is_get & is_same & value.length.any(), Chore::Send);
    chore.set_when(frees, Chore::Free);
    let outcome = OutcomeSig { has_caller: !is_evict, caller: order.caller, status, chore, value };
    let effect = EffectSig {
        is_hit: is_get & is_same,
        is_miss: is_get & !is_same,
        is_store,
        is_eviction: displaces & is_evict.select(!order.victim.is_wiped, !is_same),
        adds_key: is_store & !displaces,
        removes_key: displaces & !is_store,
        freed_pages: frees.select(value.pages(), 0),
    };
    (outcome, effect)
}

/// What an order does to the lists by recency: a place may leave one, and in the next cycle join one.
#[named]
fn moves(
    orders: Flow<OrderSig>,
    namespace: UInt,
    finding: FindingSig,
    old: EntrySig,
) -> Flow<MoveSig> {
    let OrderSig { action, value, .. } = orders.payload;
    let (is_store, is_evict) = (action.eq(Action::Store), action.eq(Action::Evict));
    let is_touch = action.eq(Action::Get) & finding.is_found;
    let (leaves, joins) = (is_touch | displaces(action, finding), is_touch | is_store);
    let leaving = MoveSig {
        direction: leaves.select(Direction::Out, Direction::Neither),
        place: finding.occupied,
        namespace: finding.occupant,
        pages: old.value.pages(),
        is_halfway: joins & !finding.is_crowded,
        ends_eviction: is_evict,
    };
    let joining = MoveSig {
        direction: Direction::In.constant(),
        place: finding.target,
        namespace,
        pages: is_store.select(value, old.value).pages(),
        ..leaving.zeroed()
    };
    let first = orders.map(|_| leaving).filter(leaves | is_evict).stage();
    let second = orders.map(|_| joining).filter(joins).delayed_by(2);
    second.valid.select(second, first)
}
