//! Holds each SET back until the memory has all of its value.

use dpu_abi::raap::Status;
use dpu_abi::sizes::Sizes;
use hdl_gen::prelude::*;

use crate::rtl::filler::FilledSig;
use crate::rtl::messages::{Action, CallerSig, Key, Order, OrderSig};

/// The pages that may await the memory's answer.
const WRITES_IN_FLIGHT: usize = 64;

/// A SET whose value is on its way.
#[derive(Bundle, Clone, Copy)]
pub struct Waiting {
    pub slot: u16,
    pub connection: u16,
    pub key: Key,
}

/// Gives an order for each value whose last page is `written`: to store it, or to refuse it if any
/// of it is missing. The second result tells of those that the memory spoiled.
///
/// Latency 2 from the memory's answer, full rate.
#[module]
pub fn kv_commit(
    sizes: &Sizes,
    waiting: Flow<WaitingSig>,
    filled: Stream<FilledSig>,
    written: Stream<Bool>,
) -> (Stream<OrderSig>, Bool) {
    let (slots, WaitingSig { slot, connection, key }) = (sizes.slots as usize, waiting.payload);
    let connection = connection.resize(index_width(sizes.queue_pairs as usize));
    let by_slot = Ram::like((connection, key), slots);
    by_slot.write(waiting.valid, by_slot.wrap(slot), (connection, key));

    let spoiled = ForwardingRam::like(bool::zeros(), slots);
    let pages = filled.queue(WRITES_IN_FLIGHT).join(written).skid();
    let answered = pages.stage_with(|go, (page, failed)| {
        ((page, failed).sample(go), spoiled.read(go, page.handle.slot))
    });
    let ((page, failed), was_spoiled) = answered.payload;
    let is_spoiled = failed | (was_spoiled & !page.starts_value);
    spoiled.write(answered.fire(), page.handle.slot, is_spoiled);

    let whole = answered.filter(page.ends_value).stage_with(|go, _| {
        ((page, is_spoiled).sample(go), by_slot.read(go, by_slot.wrap(page.handle.slot)))
    });
    let ((page, is_spoiled), (connection, key)) = whole.payload;
    let failed = (whole.fire() & is_spoiled).delayed();
    let orders = whole.with(OrderSig {
        action: (is_spoiled | page.is_broken).select(Action::Refuse, Action::Store),
        caller: CallerSig { handle: page.handle, is_standing: false.constant() },
        connection: connection.widen(16),
        status: page.is_broken.select(Status::ConnectionFailed, Status::AcceleratorFault),
        key,
        has_value: true.constant(),
        value: page.value,
        ..Order::zeros()
    });
    (orders, failed)
}
