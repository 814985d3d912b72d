//! Chooses what to drop, and when.

use dpu_kv_host::abi::Capacity;
use hdl_gen::prelude::*;

use crate::rtl::accounts::{Balance, BalanceSig};
use crate::rtl::messages::{Action, EffectSig, Order, OrderSig, VictimSig};

/// The pages that are kept free, so that a SET seldom waits: two of the longest values.
pub const SPARE_PAGES: u32 = 32;

/// Evicts the least recently used key of a namespace that is over its quota. While there is none and
/// pages or places run short, it evicts that of the namespace that holds most of them.
///
/// It orders one eviction at a time, which takes 15 cycles. The second result asks SETs to wait,
/// because they fill the index faster than that.
#[module]
pub fn kv_evictor(
    capacity: &Capacity,
    balances: Flow<BalanceSig>,
    page_taken: Bool,
    effects: Flow<EffectSig>,
) -> (Stream<OrderSig>, Bool) {
    let (pages, keys) = occupancy(capacity, page_taken, effects);
    let most_keys = capacity.key_places / 4 * 3;
    let lacks_pages = pages.gt(capacity.pages - SPARE_PAGES).delayed();
    let is_short = lacks_pages | keys.gt(most_keys).delayed();
    let is_overfull = keys.gt(most_keys + capacity.key_places / 64).delayed();

    let balance = balances.payload;
    let by_pages = foremost(balances, |it| concat([it.pages, it.is_over_quota.pack()]));
    let by_keys = foremost(balances, |it| it.keys);
    let chosen = (by_pages.is_over_quota | lacks_pages).select(by_pages, by_keys);
    let over_quota = reg(uint(capacity.namespaces as usize, 0));
    let own_bit = uint(over_quota.width(), 1) << balance.namespace;
    let noted = balance.is_over_quota.select(over_quota | own_bit, over_quota & !own_bit);
    over_quota.set_when(balances.valid, noted);

    let is_under_way = reg(false);
    let must_yield = is_short & !over_quota.any().delayed() & chosen.pages.any();
    let victim = VictimSig {
        place: chosen.oldest,
        namespace: chosen.namespace,
        is_wiped: chosen.has_no_quota,
    };
    let order = OrderSig { action: Action::Evict.constant(), victim, ..Order::zeros() };
    let is_due = (chosen.is_over_quota | must_yield) & !is_under_way;
    let orders = Stream::new(is_due, order).stage();
    is_under_way.set_when(is_due, true);
    is_under_way.set_when(balances.valid & balance.ends_eviction, false);
    (orders, is_overfull)
}

/// The latest balance of the namespace whose `rank` is the highest.
#[named]
fn foremost(balances: Flow<BalanceSig>, rank: impl Fn(BalanceSig) -> UInt) -> BalanceSig {
    let (balance, leader) = (balances.payload, reg(Balance::zeros()));
    let replaces = balance.namespace.eq(leader.namespace) | rank(balance).gt(rank(leader));
    leader.set_when(balances.valid & replaces, balance);
    leader
}

/// The pages that are taken and not on their way back, and the keys in the index.
#[named]
fn occupancy(capacity: &Capacity, page_taken: Bool, effects: Flow<EffectSig>) -> (UInt, UInt) {
    let pages = counter(capacity.pages as usize + 1);
    let keys = counter(capacity.key_places as usize + 1);
    let effect = effects.valid.select(effects.payload, effects.payload.zeroed());
    pages.set(pages.increment_if(page_taken.delayed()) - effect.freed_pages.widen(pages.width()));
    keys.set_when(effect.adds_key, keys + 1);
    keys.set_when(effect.removes_key, keys - 1);
    (pages, keys)
}
