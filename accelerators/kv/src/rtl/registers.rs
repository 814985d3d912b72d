//! The cache's registers.

use dpu_abi::sizes::Sizes;
use dpu_kv_host::abi::{
    ATTACH, Attachment, AttachmentSig, CAPACITY, Capacity, EVICTIONS, HITS, MEMORY_ERRORS, MISSES,
    QUOTA, Quota, QuotaSig, SEED, STORES, USAGE,
};
use hdl_gen::prelude::*;
use hdl_gen::regmap::{CsrBusSig, RegMap};

use crate::rtl::accounts::BalanceSig;
use crate::rtl::messages::EffectSig;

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
    pub write_failed: Bool,
    pub read_failed: Bool,
}

/// Commands wait until the tables are ready.
#[module]
pub fn kv_registers(
    sizes: &Sizes,
    capacity: &Capacity,
    csr: CsrBusSig,
    is_ready: Bool,
    events: Events,
) -> (Settings, UInt) {
    let map = RegMap::new(csr);
    let is_unknown = |namespace: UInt| namespace.ge(capacity.namespaces);
    map.ro(CAPACITY, *capacity);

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

    // Every namespace's balance comes by, in turn.
    let (commands, answer) = map.command(USAGE);
    let (asked, balance) = (commands.payload, events.balances.payload);
    let has_come = events.balances.valid & balance.namespace.widen(16).eq(asked);
    let (is_answered, _) = commands.accept_when(has_come | is_unknown(asked));
    answer.set(Flow::new(is_answered, is_unknown(asked).select(0, balance.pages.widen(31))));

    let Flow { valid, payload: effect } = events.effects;
    map.count(HITS, valid & effect.is_hit);
    map.count(MISSES, valid & effect.is_miss);
    map.count(STORES, valid & effect.is_store);
    map.count(EVICTIONS, valid & effect.is_eviction);
    let failures = events.write_failed.pack().widen(2).increment_if(events.read_failed);
    map.count_by(MEMORY_ERRORS, failures);

    let (settings, read_data) = (Settings { seed, attachments, quotas }, map.finish());
    (settings, read_data)
}
