//! Decides whose each order is, and what it asks of the index. It never stalls.
//!
//! ```text
//! cycle    0  1         2          3  4
//!          hash         probe
//!          namespace    versions      ruling
//! ```

use dpu_abi::raap::Status;
use dpu_abi::sizes::Sizes;
use dpu_kv_host::abi::{AttachmentSig, Capacity, MAX_VALUE_BYTES, OptionsSig, QuotaSig};
use hdl_gen::prelude::*;

use crate::rtl::hash::kv_hash;
use crate::rtl::messages::{
    Action, ErrandSig, Intent, ItemPages, Length, Namespace, Order, ProbeSig, RulingSig,
    orders_in_flight,
};
use crate::rtl::registers::Settings;
use crate::rtl::sequence::{Orders, in_sequence};

/// One of each for every order.
#[derive(Interface)]
pub struct Admitted {
    pub probes: Flow<ProbeSig>,
    pub orders: Stream<Order>,
    pub rulings: Stream<RulingSig>,
    /// Whether its tables have been cleared since reset.
    pub is_ready: Bool,
}

/// A namespace's latest version, and that of its latest flush.
#[derive(Bundle, Clone, Copy)]
struct Versions {
    latest: u64,
    flushed: u64,
}

/// Takes an order in every cycle, but rests for one after an order that may change the index. It
/// lets in no more than all later queues hold, until some `is_judged`.
#[module]
pub fn kv_admission(
    sizes: &Sizes,
    capacity: &Capacity,
    settings: Settings,
    orders: Orders,
    spares: Stream<UInt>,
    is_ready: Bool,
    is_judged: Bool,
) -> Admitted {
    let (depth, starts) = (orders_in_flight(capacity), back_edge::<bool>());
    let (is_resting, has_room) = (reg(false), credits(depth, starts, is_judged));
    let started =
        in_sequence(capacity, orders, spares, is_ready.delayed() & has_room & !is_resting);
    let (order, chore, spare) = started.payload;
    let removes = order.errand.action.is_any(&[Action::Delete, Action::Evict]);
    starts.set(started.valid);
    is_resting.set(started.valid & (order.errand.may_insert | removes));

    let started = started.map(|_| (order, chore, spare, order.item.key_mask())).stage();
    let (mut pipe, (order, chore, spare, key_mask)) = Pipeline::from_flow(started);
    let orders = pipe.flow(order).short_queue(depth);
    let ErrandSig { action, status, connection, options, may_insert: has_spare, .. } = order.errand;
    let hash = pipe.ask(|| kv_hash(settings.seed, pipe.flow(order.item.key(key_mask))));
    let (is_attached, namespace, has_attachments) =
        pipe.ask(|| attachment(sizes, capacity, settings.attachments, pipe.flow(connection)));
    let length = order.item.value().length;
    meet!(
        pipe,
        hash,
        is_attached,
        namespace,
        action,
        status,
        options,
        length,
        chore,
        has_spare,
        spare
    );

    let is_chore = action.is_any(Action::CHORES);
    let (too_long, has_quotas) = shortest_refused(capacity, settings.quotas, namespace.any_stage());
    let is_stranger = !is_attached & !is_chore & action.ne(Action::Refuse);
    let is_too_long = action.is_any(Action::STORING) & length.ge(too_long);
    let status =
        is_stranger.select(Status::NoNamespace, is_too_long.select(Status::NoRoom, status));
    let is_refused = is_stranger | is_too_long;
    let intent = is_refused.select(Intent::Nothing, intent(action, options, has_spare));
    let action = is_refused.select(Action::Refuse, action);
    let namespace = is_chore.select(chore.namespace, namespace);
    let probe =
        ProbeSig { intent, hash, namespace, is_direct: is_chore, place: chore.place, spare };
    let probes = pipe.flow(probe);

    let table = Table::new(Versions::zeros(), capacity.namespaces as usize);
    let versions = pipe.read(table, namespace);
    meet!(pipe, versions, action, status, namespace, chore, has_spare, spare);

    let version = action.eq(Action::Open).select(chore.version, versions.latest + 1);
    let flushes = action.is_any(&[Action::Flush, Action::Open]);
    let draws = flushes | action.is_any(Action::STORING) | action.is_any(Action::COUNTING);
    let flushed = versions.flushed;
    let drawn = VersionsSig { latest: version, flushed: flushes.select(version, flushed) };
    table.write(pipe.fire() & draws, namespace, drawn);
    let is_wipe = chore.is_wipe;
    let ruling =
        RulingSig { action, status, namespace, is_wipe, has_spare, spare, version, flushed };
    let rulings = pipe.flow(ruling).short_queue(depth);
    Admitted { probes, orders, rulings, is_ready: has_attachments & has_quotas & table.ready() }
}

fn intent(action: Enum<Action>, options: OptionsSig, inserts: Bool) -> Enum<Intent> {
    let only_reads = action.is_any(&[Action::Get, Action::Touch]) & !options.has_lifetime;
    let removes = (action.eq(Action::Delete) & !options.if_version) | action.eq(Action::Evict);
    one_hot_select([
        (true.constant(), Intent::Change.constant()),
        (only_reads, Intent::Read.constant()),
        (inserts, Intent::Insert.constant()),
        (removes, Intent::Remove.constant()),
        (action.is_any(&[Action::Refuse, Action::Flush, Action::Open]), Intent::Nothing.constant()),
    ])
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

/// The shortest value for which the quota of `namespace` has no room, within the cycle; and whether
/// the table is ready.
#[named]
fn shortest_refused(capacity: &Capacity, quotas: Flow<QuotaSig>, namespace: UInt) -> (UInt, Bool) {
    let (count, page_bits) = (capacity.namespaces as usize, index_width(capacity.page_bytes()));
    let QuotaSig { pages, namespace: changed } = quotas.payload;
    let pages = pages.min(MAX_VALUE_BYTES >> page_bits).resize(Length::WIDTH - page_bits);
    let (table, (is_ready, swept)) = (Ram::<ItemPages>::distributed(count), sweep(count));
    let (index, word) = is_ready
        .select((table.wrap(changed), pages.widen(ItemPages::WIDTH)), (swept, ItemPages::zeros()));
    table.write(quotas.valid | !is_ready, index, word);
    let pages = table.at(table.wrap(namespace)).resize(pages.width());
    (concat([pages.any().pack().widen(page_bits), pages]), is_ready)
}
