//! The comparisons and sums that the verdict needs, made a cycle before it.

use dpu_kv_host::abi::{Capacity, FOREVER, LANE_BYTES, Record};
use hdl_gen::packet::LastBeat;
use hdl_gen::prelude::*;

use crate::rtl::heads::Found;
use crate::rtl::item::{Head, Value};
use crate::rtl::messages::{Action, Order, Room, RulingSig};

/// An order, and the item that it has met.
#[derive(Clone, Copy, Signal)]
pub struct Case {
    pub order: Order,
    pub ruling: RulingSig,
    pub found: Found,

    pub has_caller: Bool,
    pub stores: Bool,
    pub counts: Bool,
    /// It gives the item a new lifetime.
    pub renews: Bool,
    /// It deletes on a condition, which the index could not wait for. So it leaves an empty item.
    pub empties: Bool,

    pub is_same_key: Bool,
    pub is_flushed: Bool,
    pub is_expired: Bool,
    pub has_version: Bool,

    /// The end of the order's lifetime, and what is left of the old item's.
    expiry: UInt,
    pub time_left: UInt,
    pub old_pages: UInt,
    pub new_pages: UInt,
    /// The lanes that the old value takes in a batch's result.
    pub lanes: UInt,
    /// The bytes of a result that has the old value, and the last part of that.
    pub result_bytes: UInt,
    pub last_part: LastBeat,
}

impl Case {
    #[named]
    pub fn new(
        capacity: &Capacity,
        order: Order,
        ruling: RulingSig,
        found: Found,
        now: UInt,
    ) -> Self {
        let (action, options, terms) = (ruling.action, order.errand.options, order.errand.terms);
        let (old, value) = (found.head, found.head.item.value());
        let stores = action.is_any(Action::STORING);
        let is_endless = !options.has_lifetime | terms.lifetime.top_bit();

        let result_bytes = options.wants_record.select(value.length + Record::BYTES, value.length);
        // The record of a value in pages is a part by itself.
        let is_apart = value.is_paged & options.wants_record;
        let end = LastBeat::of_length(value.is_paged.select(value.length, result_bytes));
        Self {
            order,
            ruling,
            found,
            has_caller: !action.is_any(Action::CHORES),
            stores,
            counts: action.is_any(Action::COUNTING),
            renews: stores | options.has_lifetime,
            empties: action.eq(Action::Delete) & options.if_version,
            is_same_key: old.item.has_key_of(order.item),
            is_flushed: old.version.le(ruling.flushed),
            is_expired: old.expiry.le(now),
            has_version: old.version.eq(terms.version),
            expiry: endless_if(is_endless, now + terms.lifetime),
            time_left: endless_if(old.expiry.top_bit(), old.expiry - now),
            old_pages: value.item_pages(capacity),
            new_pages: order.item.value().item_pages(capacity),
            lanes: value.length.div_ceil(LANE_BYTES).resize(Room::WIDTH),
            result_bytes,
            last_part: LastBeat { index: end.index.increment_if(is_apart), ..end },
        }
    }

    /// The head as the order leaves it, if it succeeds. `counted` is the new value of a counter.
    #[named]
    pub fn rewritten(self, counted: Value) -> Head {
        let (old, errand) = (self.found.head, self.order.errand);
        let kept = self.counts.select(old.item.with_value(counted), old.item);
        let kept = self.empties.select(kept.with_value(Value::none()), kept);
        let version = (self.stores | self.counts).select(self.ruling.version, old.version);
        Head {
            item: self.stores.select(self.order.item, kept),
            flags: self
                .stores
                .select(errand.options.has_flags.select(errand.terms.flags, 0), old.flags),
            version: self.empties.select(0, version),
            expiry: self.renews.select(self.expiry, old.expiry),
        }
    }
}

pub fn endless_if(condition: Bool, ticks: UInt) -> UInt {
    ticks | condition.select(uint(ticks.width(), FOREVER.into()), 0)
}
