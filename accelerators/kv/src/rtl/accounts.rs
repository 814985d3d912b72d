//! What each namespace holds: its pages, and a list of its keys from the least recently used on.

use dpu_kv_host::abi::{Capacity, QuotaSig};
use hdl_gen::prelude::*;

use crate::rtl::messages::{KeyCount, Namespace, PageCount, Place};

#[derive(Bundle, Clone, Copy, PartialEq, Eq)]
pub enum Direction {
    /// Only looks at the account.
    Neither,
    /// The place leaves its list.
    Out,
    /// The place joins its list, as the newest.
    In,
}

#[derive(Bundle, Clone, Copy)]
pub struct Move {
    pub direction: Direction,
    pub place: Place,
    pub namespace: Namespace,
    pub pages: U<5>,
    /// The place joins the same list in the next cycle, so this balance means nothing.
    pub is_halfway: bool,
    /// It is all that comes of the evictor's order.
    pub ends_eviction: bool,
}

/// An account, after a [`Move`].
#[derive(Bundle, Clone, Copy)]
pub struct Balance {
    pub namespace: Namespace,
    pub pages: PageCount,
    pub keys: KeyCount,
    /// The least recently used, if it has any pages.
    pub oldest: Place,
    pub is_over_quota: bool,
    pub has_no_quota: bool,
    pub ends_eviction: bool,
}

/// Every key has a page, so a list is empty if there are none.
#[derive(Clone, Copy, Signal)]
struct Account {
    pages: UInt,
    keys: UInt,
    oldest: UInt,
    newest: UInt,
}

/// Gives a balance for each move, and in the cycles between them for each namespace in turn. The
/// second result tells that the tables are ready. Latency 4, full rate.
#[module]
pub fn kv_accounts(
    capacity: &Capacity,
    quotas: Flow<QuotaSig>,
    moves: Flow<MoveSig>,
) -> (Flow<BalanceSig>, Bool) {
    let (namespaces, places) = (capacity.namespaces as usize, capacity.key_places as usize);
    let no_pages = uint(index_width(capacity.pages as usize + 1), 0);
    let (no_keys, no_place) = (uint(index_width(places + 1), 0), uint(index_width(places), 0));
    let empty = Account { pages: no_pages, keys: no_keys, oldest: no_place, newest: no_place };
    let (accounts, limits) = (Table::new(empty, namespaces), Table::new(no_pages, namespaces));
    let limit = quotas.payload.pages.resize(no_pages.width());
    limits.write(quotas.valid, quotas.payload.namespace, limit);
    let is_ready = accounts.ready();

    let turn = wrapping_count(namespaces, !moves.valid);
    let look = MoveSig { namespace: turn.widen(Namespace::WIDTH), ..Move::zeros() };
    let moves = Flow::new(is_ready, moves.valid.select(moves.payload, look));
    let (mut pipe, moved) = Pipeline::from_flow(moves);
    let account = pipe.read(accounts, moved.namespace);
    let limit = pipe.read(limits, moved.namespace);
    step!(pipe, moved);

    let [olders, newers] = [(); 2].map(|()| ForwardingRam::like(no_place, places));
    let will_leave = pipe.fire() & moved.direction.eq(Direction::Out);
    let [older, newer] = pipe.ask(|| [olders, newers].map(|it| it.read(will_leave, moved.place)));
    meet!(pipe, account, older, newer, moved);

    let (place, pages) =
        (moved.place.resize(no_place.width()), moved.pages.widen(no_pages.width()));
    let [leaves, joins] = [Direction::Out, Direction::In]
        .map(|direction| pipe.valid() & moved.direction.eq(direction));
    let (is_oldest, is_newest) = (account.oldest.eq(place), account.newest.eq(place));
    let is_empty = !account.pages.any();
    let changed = wire(account);
    let oldest = is_oldest.select(newer, account.oldest);
    let newest = is_newest.select(older, account.newest);
    let keys = account.keys - 1;
    changed.set_when(leaves, Account { pages: account.pages - pages, keys, oldest, newest });
    let oldest = is_empty.select(place, account.oldest);
    let keys = account.keys + 1;
    changed.set_when(joins, Account { pages: account.pages + pages, keys, oldest, newest: place });
    accounts.write(leaves | joins, moved.namespace, changed);
    let (later, earlier) = joins.select((place, account.newest), (newer, older));
    olders.write(joins | (leaves & !is_newest), later, earlier);
    newers.write((joins & !is_empty) | (leaves & !is_oldest), earlier, later);
    pipe.filter(!moved.is_halfway);
    step!(pipe, moved, limit, account = changed);

    let balance = BalanceSig {
        namespace: moved.namespace,
        pages: account.pages.widen(PageCount::WIDTH),
        keys: account.keys.widen(KeyCount::WIDTH),
        oldest: account.oldest.widen(Place::WIDTH),
        is_over_quota: account.pages.gt(limit),
        has_no_quota: !limit.any(),
        ends_eviction: moved.ends_eviction,
    };
    let balances = pipe.flow(balance).stage();
    (balances, is_ready)
}
