//! Checks each order against its region's entry, and keeps count of what is under way on each region.

use dpu_abi::hverb::{Handle, HandleSig};
use dpu_abi::regions::{Action, MAX_VERB_BYTES, OperandsSig, OutcomeSig, RegionFault};
use dpu_abi::sizes::Sizes;
use dpu_regions_host::abi::{Capacity, Entry, EntrySig, Home, PATHS, SeatSig};
use hdl_gen::prelude::*;

use super::messages::{
    EndingSig, Errand, OrderSig, Path, PathSig, Tenant, TransferSig, whole_outcome,
};
use super::registers::{AnswerSig, EventsSig};

#[derive(Interface)]
pub struct AdmissionIn {
    pub orders: Stream<(OrderSig, OperandsSig)>,
    pub seats: Flow<SeatSig>,
    pub entries: Flow<EntrySig>,
    pub paths: Flow<(UInt, PathSig)>,
    /// The label of each verb that ends.
    pub ended: Flow<UInt>,
}

#[derive(Interface)]
pub struct Admitted {
    pub remote: Flow<(TransferSig, OperandsSig)>,
    pub local: Flow<(TransferSig, OperandsSig)>,
    /// Of the verbs that are refused, or have nothing to move.
    pub settled: Stream<OutcomeSig>,
    /// Of the calls that have waited.
    pub endings: Stream<EndingSig>,
    pub retired: AnswerSig,
    pub waiters: UInt,
    pub events: EventsSig,
    pub is_ready: Bool,
}

/// A region's notifications. Those that come while nobody waits count as one.
#[derive(Bundle, Clone, Copy)]
struct Bell {
    has_rung: bool,
    has_waiter: bool,
    waiter: Handle,
}

/// Takes an order in every cycle. Latency 6.
///
/// A verb is counted in the cycle in which it is allowed, and the agent's question takes the same way.
/// So once a struck region's counts are equal, no verb touches it again.
#[module]
pub fn admission(
    sizes: &Sizes,
    capacity: &Capacity,
    labels: usize,
    heard: AdmissionIn,
) -> Admitted {
    let AdmissionIn { orders, seats, entries, paths, ended } = heard;
    let regions = capacity.regions as usize;
    let tenants = Table::new((false.constant(), Tenant::zeros()), sizes.queue_pairs as usize);
    tenants.write(
        seats.valid,
        seats.payload.connection,
        (seats.payload.is_taken, seats.payload.tenant),
    );
    let (table, routes) = (Ram::<Entry>::new(regions), Ram::<Path>::new(regions * PATHS));
    table.write(entries.valid, table.wrap(entries.payload.number), entries.payload);
    routes.write(paths.valid, routes.wrap(paths.payload.0), paths.payload.1);
    // Reset clears only this. It is written last, so an entry that it vouches for is of this run.
    let (homes, placed) =
        (Table::new(Home::Nowhere.constant(), regions), entries.map(|it| (it.number, it.home)));
    let placed = placed.delayed_by(2);
    homes.write(placed.valid, placed.payload.0, placed.payload.1);

    let is_ready = (tenants.ready() & homes.ready()).delayed();
    let (enters, payload) = orders.accept_when(is_ready);
    let (mut pipe, (order, operands)) = Pipeline::from_flow(Flow::new(enters, payload));
    let (seat, home) = (pipe.read(tenants, order.connection), pipe.read(homes, order.region));
    let is_atomic = order.action.is_any(&[Action::CompareSwap, Action::FetchAdd]);
    let (length, reach) = (is_atomic.select(8, order.length), is_atomic.select(8, order.reach));
    step!(pipe, is_atomic, order = OrderSig { length, reach, ..order });
    let (entry, end) = (
        pipe.read(table, table.wrap(order.region)),
        order.offset.widen(33) + order.reach.widen(33),
    );
    meet!(pipe, entry, seat, home, order, end, is_atomic);

    let (is_seated, tenant) = seat;
    let [reads, writes, updates] =
        [entry.readers, entry.writers, entry.updaters].map(|holders| (holders >> tenant).bit(0));
    let exists = is_seated & home.ne(Home::Nowhere) & entry.number.eq(order.region);
    let is_owner = home.eq(Home::Host) & entry.owner.eq(order.connection);
    let is_inside = end.le(entry.length.widen(33));
    let address = order.is_own.select(0, entry.base) + order.offset;
    let last_path = entry.last_path;
    step!(pipe, order, is_atomic, reads, writes, updates, exists, is_owner, is_inside);

    let is = |errand: Errand| order.errand.eq(errand);
    let is_read = is(Errand::Access) & order.action.eq(Action::Read);
    let has_right =
        is(Errand::Wait).select(is_owner, is_read.select(reads, is_atomic.select(updates, writes)));
    let fault = wire(RegionFault::None);
    fault.set_when(order.length.gt(MAX_VERB_BYTES), RegionFault::TooLong);
    when(!order.is_own, || {
        fault.set_when(is_atomic & order.offset.bits(..3).any(), RegionFault::Misaligned);
        fault.set_when(!is_inside, RegionFault::OutOfBounds);
        fault.set_when(!has_right, RegionFault::Forbidden);
        fault.set_when(!(exists & (reads | writes | updates | is_owner)), RegionFault::NoRegion);
    });
    let has_bytes = is(Errand::Access) & order.length.any();
    step!(
        pipe,
        order,
        fault,
        is_read,
        has_bytes,
        last_path,
        is_allowed = fault.eq(RegionFault::None)
    );

    let (fires, index) = (pipe.fire(), table.wrap(order.region));
    let is = |errand: Errand| fires & order.errand.eq(errand);
    let (moves, has_label) = (is_allowed & has_bytes, is(Errand::Access) | is(Errand::Notify));
    let counts = pipe.flow((order.label, index, moves & !order.is_own)).filter(has_label);
    let (started, is_busy) = pipe.hold(traffic(regions, labels, counts, ended));
    let retired = Flow::new(is(Errand::Retire), is_busy).stage();

    let rings = is(Errand::Notify) & is_allowed;
    let asked = pipe
        .flow((index, order.handle, fault))
        .filter(is(Errand::Wait) | is(Errand::Retire) | rings);
    let (endings, waiters) =
        bells(sizes, regions, asked.stage(), order.errand.any_stage().sample(asked.valid));
    let settled = pipe.flow(whole_outcome(order.label, fault)).filter(has_label & !moves);
    let events =
        EventsSig { verb: fires & moves, refusal: has_label & !is_allowed, notification: rings };

    let turn = started.resize(index_width(PATHS));
    let turn = is_read.select(turn.le(last_path).select(turn, turn & last_path), 0);
    pipe.filter(moves);
    step!(pipe, route = concat([turn, index]));
    meet!(pipe, path = pipe.read(routes, route), order, operands, address, home);
    let OrderSig { action, label, length, handle, connection, is_own, .. } = order;
    let (path, is_in_memory) =
        (is_own.select(PathSig { handle, connection }, path), home.eq(Home::Memory));
    let transfers =
        pipe.flow((TransferSig { action, label, length, address, is_in_memory, path }, operands));
    let is_remote = (is_own | home.eq(Home::Host)).any_stage();

    Admitted {
        remote: transfers.filter(is_remote),
        local: transfers.filter(!is_remote),
        settled: settled
            .map(|it| (it.label, it.fault))
            .queue(labels)
            .map(|it| whole_outcome(it.0, it.1)),
        endings,
        retired: AnswerSig { is_given: retired.valid, value: retired.payload },
        waiters,
        events: events.any_stage(),
        is_ready,
    }
}

/// Counts for each region the verbs that have started, and those that have `ended`. Each of `starts`
/// is a label, a region, and whether the verb counts. Gives for that region how many have started so
/// far, and whether any is under way.
#[module]
fn traffic(
    regions: usize,
    labels: usize,
    starts: Flow<(UInt, UInt, Bool)>,
    ended: Flow<UInt>,
) -> (UInt, Bool) {
    let (label, region, counts) = starts.payload;
    let notes = Ram::like((region, counts), labels);
    notes.write(starts.valid, notes.wrap(label), (region, counts));
    let (its_region, has_counted) = notes.read(ended.valid, notes.wrap(ended.payload));
    let ends = Flow::new(ended.valid.delayed() & has_counted, its_region).stage();

    let (is_ready, swept) = sweep(regions);
    let count = |events: Flow<UInt>| {
        let totals = Ram::like(uint(index_width(labels) + 1, 0), regions);
        let next = is_ready.select(totals.at(events.payload) + 1, 0);
        totals.write(events.valid | !is_ready, is_ready.select(events.payload, swept), next);
        totals.at(region)
    };
    let (started, ended) = (count(Flow::new(starts.valid & counts, region)), count(ends));
    (started, started.ne(ended))
}

/// Does the `errand` of each of `asked`, which is a region, and for a wait its handle and its fault.
/// Gives the ends of the calls that have waited, and how many still do.
#[module]
fn bells(
    sizes: &Sizes,
    regions: usize,
    asked: Flow<(UInt, HandleSig, Enum<RegionFault>)>,
    errand: Enum<Errand>,
) -> (Stream<EndingSig>, UInt) {
    let (region, handle, fault) = asked.payload;
    let (bells, (is_ready, swept)) = (Ram::<Bell>::distributed(regions), sweep(regions));
    let old = bells.at(region);
    let (is_wait, is_refused) = (errand.eq(Errand::Wait), fault.ne(RegionFault::None));

    // A new waiter takes the place of an earlier one, which ends as if the bell had rung.
    let returns_at_once = is_wait & (is_refused | old.has_rung);
    let (parks, wakes) = (is_wait & !returns_at_once, old.has_waiter & !returns_at_once);
    let has_rung = errand.eq(Errand::Notify) & !old.has_waiter;
    let new = BellSig { has_rung, has_waiter: parks, waiter: handle };
    let changes = asked.valid & !(is_wait & is_refused);
    let (place, word) = is_ready.select((region, new), (swept, Bell::zeros()));
    bells.write(changes | !is_ready, place, word);

    let fault = errand.eq(Errand::Retire).select(RegionFault::NoRegion, fault);
    let ended = (returns_at_once.select(handle, old.waiter), fault);
    let ended =
        Flow::new(asked.valid & (returns_at_once | wakes), ended).queue(sizes.slots as usize);
    let waiters = Occupancy::new(regions).track(asked.valid & parks, asked.valid & wakes).count;
    (ended.map(|(handle, fault)| EndingSig::new(handle, fault, u32::zeros())), waiters)
}
