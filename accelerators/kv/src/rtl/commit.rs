//! Holds each store back until the memory has all of its value.

use dpu_abi::raap::Status;
use dpu_abi::sizes::Sizes;
use dpu_kv_host::abi::{Capacity, MAX_KEY_BYTES};
use hdl_gen::prelude::*;

use crate::rtl::filler::Filled;
use crate::rtl::item::Item;
use crate::rtl::messages::{Action, CallerSig, Errand, ErrandSig, KeyLength, Order};

/// A store whose value is on its way.
#[derive(Bundle, Clone, Copy)]
pub struct Waiting {
    pub errand: Errand,
    pub key: [u8; MAX_KEY_BYTES],
    pub key_length: KeyLength,
}

/// Gives an order for each value whose last page is `written`: to store it, or to refuse it if any
/// of it is missing. The second result tells of those that the memory spoiled.
///
/// Latency 3 from the memory's answer, full rate.
#[module]
pub fn kv_commit(
    sizes: &Sizes,
    capacity: &Capacity,
    waiting: Flow<WaitingSig>,
    filled: Stream<Filled>,
    written: Stream<Bool>,
) -> (Stream<Order>, Bool) {
    let (slots, WaitingSig { errand, key, key_length }) = (sizes.slots as usize, waiting.payload);
    let ErrandSig { action, caller, connection, options, terms, may_insert, .. } = errand;
    let connection = connection.resize(index_width(sizes.queue_pairs as usize));
    let kept = ((action, caller.is_reply, connection, options, terms, may_insert), key, key_length);
    let by_slot = Ram::like(kept, slots);
    let (is_kept, slot, kept) =
        (waiting.valid.delayed(), caller.handle.slot, kept.sample(true.constant()));
    by_slot.write(is_kept, by_slot.wrap(slot.sample(waiting.valid)), kept);

    let pages = filled.queue(if capacity.is_in_memory { 64 } else { 8 });
    let is_paged = pages.payload.value.is_paged;
    let pages = pages.join_if(is_paged, written).map(|(page, failed)| (page, failed & is_paged));
    let spoiled = ForwardingRam::like(bool::zeros(), slots);
    let answered = pages.skid().stage_with(|go, (page, failed)| {
        ((page, failed).sample(go), spoiled.read(go, page.handle.slot))
    });
    let ((page, failed), was_spoiled) = answered.payload;
    let is_spoiled = failed | (was_spoiled & !page.starts_value);
    spoiled.write(answered.fire(), page.handle.slot, is_spoiled);

    let whole = answered.filter(page.ends_value).stage_with(|go, _| {
        ((page, is_spoiled).sample(go), by_slot.read(go, by_slot.wrap(page.handle.slot)))
    });
    let (
        (page, is_spoiled),
        ((action, is_reply, connection, options, terms, may_insert), key, key_length),
    ) = whole.payload;
    let failed = (whole.fire() & is_spoiled).delayed();
    let errand = ErrandSig {
        action: (is_spoiled | page.is_broken).select(Action::Refuse, action),
        status: page.is_broken.select(Status::ConnectionFailed, Status::AcceleratorFault),
        caller: CallerSig { handle: page.handle, is_reply },
        connection: connection.widen(16),
        options,
        terms,
        may_insert,
    };
    let orders =
        whole.with(Order::single(errand, Item::new(capacity, key, key_length, page.value)));
    (orders.stage(), failed)
}
