//! Chooses whose key to drop, and when. Which key is left to [`lists`] on chip, and to [`sampler`] in
//! external memory.

pub mod lists;
pub mod sampler;

use dpu_kv_host::abi::Capacity;
use hdl_gen::prelude::*;

use crate::rtl::accounts::BalanceSig;
use crate::rtl::messages::{Chore, ChoreSig, Count, EffectSig, Namespace, Place};

/// In external memory an eviction takes so long that several must overlap.
const OVERLAPPING: usize = 16;
/// They may take a few keys too many, which a namespace of fewer keys than this would notice.
const MANY_KEYS: usize = 1024;
/// A namespace with fewer keys than one in so many places takes the sampler long to find.
const SPARSE: u32 = 256;

/// The namespace from which a key is to be evicted.
#[derive(Bundle, Clone, Copy)]
pub struct Search {
    pub is_wanted: bool,
    pub namespace: Namespace,
    pub keys: Count,
    /// All its keys must go, so any will do.
    pub is_wipe: bool,
}

#[derive(Bundle, Clone, Copy)]
pub struct Victim {
    pub namespace: Namespace,
    pub place: Place,
}

#[derive(Interface)]
pub struct Evictor {
    pub search: SearchSig,
    pub evictions: Stream<ChoreSig>,
}

/// What a choice needs of a balance.
#[derive(Bundle, Clone, Copy)]
struct Standing {
    namespace: Namespace,
    pages: Count,
    keys: Count,
    is_over_quota: bool,
    /// It is over its quota, and its keys are quickly found.
    is_pressing: bool,
    has_no_quota: bool,
}

/// The pages that are kept free, so that a store seldom waits.
pub fn spare_pages(capacity: &Capacity) -> u32 {
    if capacity.is_in_memory { 256 } else { 96 }
}

/// Evicts from a namespace that is over its quota. While there is none and pages run short,
/// it evicts from the one that holds most.
#[module]
pub fn kv_evictor(
    capacity: &Capacity,
    balances: Flow<BalanceSig>,
    page_taken: Bool,
    effects: Flow<EffectSig>,
    victims: Flow<VictimSig>,
) -> Evictor {
    let is_short =
        in_use(capacity, page_taken, effects).gt(capacity.pages - spare_pages(capacity)).delayed();
    let standings = balances.map(|balance| standing(capacity, balance));
    let by_quota = foremost(standings, |it| (it.pages, it.is_over_quota, it.is_pressing).pack());
    let by_size = foremost(standings, |it| it.pages);
    let must_yield = is_short & !any_is_pressing(capacity, standings);
    let chosen = must_yield.select(by_size, by_quota);
    let is_due = must_yield.select(by_size.keys.any(), by_quota.is_over_quota);

    let most = if capacity.is_in_memory { OVERLAPPING } else { 1 };
    let under_way = Occupancy::new(most);
    let may_overlap = chosen.keys.ge(MANY_KEYS) & under_way.count.lt(most);
    let is_wanted = is_due & (under_way.is_empty | may_overlap);
    let StandingSig { namespace, keys, has_no_quota: is_wipe, .. } = chosen;
    let taken = victims.filter(is_wanted & victims.payload.namespace.eq(namespace));
    under_way.track(taken.valid, balances.valid & balances.payload.ends_eviction);
    let evictions =
        taken.map(|victim| ChoreSig { namespace, place: victim.place, is_wipe, ..Chore::zeros() });
    let search = reg(Search::zeros());
    search.set(SearchSig { is_wanted, namespace, keys, is_wipe });
    Evictor { search, evictions: evictions.short_queue(most.max(2)) }
}

fn standing(capacity: &Capacity, balance: BalanceSig) -> StandingSig {
    let BalanceSig { namespace, pages, keys, is_over_quota, has_no_quota, .. } = balance;
    let is_sparse = keys.lt(capacity.key_places / SPARSE) & capacity.is_in_memory;
    let is_pressing = is_over_quota & (has_no_quota | !is_sparse);
    StandingSig { namespace, pages, keys, is_over_quota, is_pressing, has_no_quota }
}

/// The latest standing of the namespace whose `rank` is the highest.
#[named]
fn foremost(standings: Flow<StandingSig>, rank: impl Fn(StandingSig) -> UInt) -> StandingSig {
    let (standing, leader) = (standings.payload, reg(Standing::zeros()));
    let replaces = standing.namespace.eq(leader.namespace) | rank(standing).gt(rank(leader));
    leader.set_when(standings.valid & replaces, standing);
    leader
}

/// The foremost may be settled before the next one's standing has come by again.
#[named]
fn any_is_pressing(capacity: &Capacity, standings: Flow<StandingSig>) -> Bool {
    let (standing, pressing) = (standings.payload, reg(uint(capacity.namespaces as usize, 0)));
    let own_bit = uint(pressing.width(), 1) << standing.namespace;
    pressing.set_when(
        standings.valid,
        standing.is_pressing.select(pressing | own_bit, pressing & !own_bit),
    );
    pressing.any().delayed()
}

/// The pages that are taken and not on their way back.
#[named]
fn in_use(capacity: &Capacity, page_taken: Bool, effects: Flow<EffectSig>) -> UInt {
    let pages = counter(capacity.pages as usize + 1);
    let freed = effects.valid.select(effects.payload.freed_pages, 0);
    pages.set(pages.increment_if(page_taken.delayed()) - freed.widen(pages.width()));
    pages
}
