//! Puts the orders of all sources in one sequence.

use dpu_kv_host::abi::Capacity;
use hdl_gen::prelude::*;

use crate::rtl::item::Item;
use crate::rtl::messages::{Action, ChoreSig, Errand, ErrandSig, Order};
use crate::rtl::turns::in_turns;

#[derive(Interface)]
pub struct Orders {
    pub singles: Stream<Order>,
    pub batches: Stream<Order>,
    pub commits: Stream<Order>,
    pub chores: Stream<ChoreSig>,
}

/// An order, with a chore that counts only if the order is one, and the page for its head if it may insert a key.
pub type Started = (Order, ChoreSig, UInt);

/// Takes an order in each cycle in which it `is_open`.
///
/// The sources take turns, and a batch's turn lasts to its end, as its records are one result. An
/// order that needs one of the `spares` waits outside, so that it never holds an eviction up.
#[named]
pub fn in_sequence(
    capacity: &Capacity,
    orders: Orders,
    spares: Stream<UInt>,
    is_open: Bool,
) -> Flow<Started> {
    let Orders { singles, batches, commits, chores } = orders;
    let chore = chores.payload;
    let action = chore.opens.select(Action::Open, Action::Evict);
    let chores =
        chores.with(Order::single(ErrandSig { action, ..Errand::zeros() }, Item::zeros(capacity)));

    let sources = [singles, batches, commits, chores].map(|orders| {
        let may_pass = spares.valid | !orders.payload.errand.may_insert;
        orders.pass_when(may_pass)
    });
    let orders = in_turns(sources.into(), |order| !order.batching.goes_on, is_open);
    let (_, spare) = spares.accept_when(orders.valid & orders.payload.errand.may_insert);
    orders.map(|order| (order, chore, spare))
}
