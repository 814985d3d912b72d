//! What each namespace holds, and has seen.

use dpu_kv_host::abi::{Capacity, QuotaSig, Tally, TallySig};
use hdl_gen::prelude::*;

use crate::rtl::messages::{Count, Effect, EffectSig, HoldingSig, Namespace};

/// An account, after an [`Effect`].
#[derive(Bundle, Clone, Copy)]
pub struct Balance {
    pub namespace: Namespace,
    pub pages: Count,
    pub keys: Count,
    pub is_over_quota: bool,
    pub has_no_quota: bool,
    pub ends_eviction: bool,
    pub tally: Tally,
}

#[derive(Clone, Copy, Signal)]
struct Stock {
    pages: UInt,
    keys: UInt,
}

#[derive(Clone, Copy, Signal)]
struct Account {
    held: Stock,
    /// The part of that which has not been flushed.
    counted: Stock,
    /// Hits, misses and evictions.
    events: [UInt; 3],
}

/// Gives a balance for each effect, and in the cycles between them for each namespace in turn. The
/// second result tells that the tables are ready. Latency 4, full rate.
#[module]
pub fn kv_accounts(
    capacity: &Capacity,
    quotas: Flow<QuotaSig>,
    effects: Flow<EffectSig>,
) -> (Flow<BalanceSig>, Bool) {
    let (namespaces, none) =
        (capacity.namespaces as usize, uint(index_width(capacity.pages as usize + 1), 0));
    let nothing = Stock { pages: none, keys: none };
    let empty = Account { held: nothing, counted: nothing, events: [u64::zeros(); 3] };
    let (accounts, limits) = (Table::new(empty, namespaces), Table::new(none, namespaces));
    limits.write(quotas.valid, quotas.payload.namespace, quotas.payload.pages.resize(none.width()));
    let is_ready = accounts.ready();

    let turn = wrapping_count(namespaces, !effects.valid);
    let look = EffectSig { namespace: turn.widen(Namespace::WIDTH), ..Effect::zeros() };
    let effects = Flow::new(is_ready, effects.valid.select(effects.payload, look));
    let (mut pipe, effect) = Pipeline::from_flow(effects);
    let (account, limit) =
        (pipe.read(accounts, effect.namespace), pipe.read(limits, effect.namespace));
    let counted = |it: HoldingSig| it.is_counted.select(it.pages, 0);
    let held_gain = gain(effect.before.pages, effect.after.pages, none.width());
    let counted_gain = gain(counted(effect.before), counted(effect.after), none.width());
    meet!(pipe, account, effect, held_gain, counted_gain);

    let events = [effect.is_hit, effect.is_miss, effect.is_eviction];
    let account = Account {
        held: account.held.plus(held_gain),
        counted: effect.flushes.select(nothing, account.counted.plus(counted_gain)),
        events: std::array::from_fn(|it| {
            effect.opens.select(0, account.events[it].increment_if(events[it]))
        }),
    };
    accounts.write(pipe.fire(), effect.namespace, account);
    step!(pipe, effect, limit, account);

    let (Account { held, counted, events: [hits, misses, evictions] }, has_no_quota) =
        (account, !limit.any());
    let balance = BalanceSig {
        namespace: effect.namespace,
        pages: held.pages.widen(Count::WIDTH),
        keys: held.keys.widen(Count::WIDTH),
        // A value that fits the quota may stay, even if its head does not.
        is_over_quota: held.pages.gt(limit) & (held.keys.gt(1) | has_no_quota),
        has_no_quota,
        ends_eviction: effect.ends_eviction,
        tally: TallySig {
            hits,
            misses,
            evictions,
            items: counted.keys.widen(32),
            pages: counted.pages.widen(32),
        },
    };
    (pipe.flow(balance).stage(), is_ready)
}

/// What an item adds by going from `before` pages to `after`, in two's complement.
fn gain(before: UInt, after: UInt, width: usize) -> Stock {
    let keys = |pages: UInt| pages.any().pack().widen(width);
    Stock { pages: after.widen(width) - before.widen(width), keys: keys(after) - keys(before) }
}

impl Stock {
    fn plus(self, gain: Self) -> Self {
        Self { pages: self.pages + gain.pages, keys: self.keys + gain.keys }
    }
}
