//! The cache's registers.

use dpu_abi::sizes::Sizes;
use dpu_kv_host::abi::{
    ATTACH, Attachment, AttachmentSig, BROKEN, CAPACITY, Capacity, EVICTIONS, HITS, MEMORY_ERRORS,
    MISSES, OPEN, OpeningSig, QUOTA, Quota, QuotaSig, READY, SEED, STORES, TALLY, Tally, USAGE,
};
use hdl_gen::prelude::*;
use hdl_gen::regmap::{CsrBusSig, RegMap};

use crate::rtl::accounts::BalanceSig;
use crate::rtl::messages::{Chore, ChoreSig, EffectSig, Namespace};

/// What the agent has chosen. Every number is in range.
#[derive(Clone, Copy, Signal)]
pub struct Settings {
    pub seed: UInt,
    pub attachments: Flow<AttachmentSig>,
    pub quotas: Flow<QuotaSig>,
}

impl Settings {
    pub fn shape() -> Self {
        Self {
            seed: u128::zeros(),
            attachments: Flow::new(bool::zeros(), Attachment::zeros()),
            quotas: Flow::new(bool::zeros(), Quota::zeros()),
        }
    }
}

/// What the registers show.
#[derive(Clone, Copy, Signal)]
pub struct Events {
    pub effects: Flow<EffectSig>,
    pub balances: Flow<BalanceSig>,
    /// Each tells of a request that the memory has failed.
    pub failures: [Bool; 3],
    pub loses_books: Bool,
}

#[derive(Interface)]
pub struct Registers {
    pub settings: Settings,
    pub openings: Stream<ChoreSig>,
    pub is_broken: Bool,
    pub read_data: UInt,
}

/// Commands wait until the tables are ready.
#[module]
pub fn kv_registers(
    sizes: &Sizes,
    capacity: &Capacity,
    csr: CsrBusSig,
    is_ready: Bool,
    events: Events,
) -> Registers {
    let map = RegMap::new(csr);
    let is_unknown = |namespace: UInt| namespace.ge(capacity.namespaces);
    let is_broken = reg(false);
    is_broken.set_when(events.loses_books, true);
    map.ro(CAPACITY, *capacity);
    map.ro(READY, is_ready);
    map.ro(BROKEN, is_broken);

    let (commands, answer) = map.command(SEED);
    let (seeds, seed) = (commands.into_flow(), reg(0_u128));
    seed.set_when(seeds.valid, seeds.payload);
    answer.set(seeds.map(|_| ()));

    let (commands, answer) = map.command(ATTACH);
    let (is_given, attachment) = commands.accept_when(is_ready);
    let is_refused =
        is_unknown(attachment.namespace) | attachment.connection.widen(32).ge(sizes.queue_pairs);
    answer.set(Flow::new(is_given, is_refused));
    let attachments = Flow::new(is_given & !is_refused, attachment).stage();

    let (commands, answer) = map.command(QUOTA);
    let (is_given, QuotaSig { pages, namespace }) = commands.accept_when(is_ready);
    answer.set(Flow::new(is_given, is_unknown(namespace)));
    let quota = QuotaSig { pages: pages.min(capacity.pages), namespace };
    let quotas = Flow::new(is_given & !is_unknown(namespace), quota).stage();

    // It is answered once it has passed the judge, so that no request can get ahead of it.
    let Flow { valid, payload: effect } = events.effects;
    let (commands, answer) = map.command(OPEN);
    let OpeningSig { version, namespace } = commands.payload;
    let is_refused = commands.valid & is_unknown(namespace);
    answer.set(Flow::new(is_refused | (valid & effect.opens), is_refused));
    let namespace = namespace.resize(Namespace::WIDTH);
    let opening = ChoreSig { opens: true.constant(), namespace, version, ..Chore::zeros() };
    let openings = commands.filter(!is_refused).with(opening);

    // Every namespace's balance comes by, in turn.
    let (commands, answer) = map.command(USAGE);
    let (asked, balance, tally) = (commands.payload, events.balances.payload, reg(Tally::zeros()));
    let has_come = events.balances.valid & balance.namespace.widen(16).eq(asked);
    let (is_answered, _) = commands.accept_when(has_come | is_unknown(asked));
    answer.set(Flow::new(is_answered, is_unknown(asked).select(0, balance.pages.widen(31))));
    tally.set_when(is_answered & has_come, balance.tally);
    map.ro(TALLY, tally);

    map.count(HITS, valid & effect.is_hit);
    map.count(MISSES, valid & effect.is_miss);
    map.count(STORES, valid & effect.is_store);
    map.count(EVICTIONS, valid & effect.is_eviction);
    map.count_by(MEMORY_ERRORS, events.failures.into_iter().fold(uint(2, 0), UInt::increment_if));

    let settings = Settings { seed, attachments, quotas };
    Registers { settings, openings, is_broken, read_data: map.finish() }
}
