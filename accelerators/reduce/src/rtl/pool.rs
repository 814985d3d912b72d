//! The slots that no job holds.

use dpu_reduce_host::abi::Capacity;
use hdl_gen::prelude::*;

use crate::rtl::messages::Slot;

/// Every slot, at first and each time it is `freed`, is offered to be wiped, and then joins the
/// pool. Gives those to be wiped, the pool, and how many that holds.
#[module]
pub fn reduce_pool(capacity: &Capacity, freed: Flow<UInt>) -> (Stream<UInt>, Stream<UInt>, UInt) {
    let slots = capacity.slots as usize;
    let unwiped = free_list(slots, freed, Prefer::Unused);
    let wiped = unwiped.tap().stage();
    let pool = wiped.queue(slots).cut();
    let level = Occupancy::new(slots).track(wiped.valid, pool.fire().delayed()).count;
    let widen = |slot: UInt| slot.widen(Slot::WIDTH);
    (unwiped.map(widen), pool.map(widen), level)
}
