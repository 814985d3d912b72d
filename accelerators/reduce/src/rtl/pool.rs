//! The slots that no job holds.

use dpu_reduce_host::abi::Capacity;
use hdl_gen::prelude::*;

use crate::rtl::messages::Slot;

/// Every slot, at first and each time it is `freed`, is offered to be wiped, and then joins the
/// pool. Gives those to be wiped, the pool, and how many that holds.
#[module]
pub fn reduce_pool(capacity: &Capacity, freed: Flow<UInt>) -> (Stream<UInt>, Stream<UInt>, UInt) {
    let (slots, width) = (capacity.slots as usize, index_width(capacity.slots as usize));
    let (issued, level) = (reg(uint(width + 1, 0)), reg(uint(width + 1, 0)));
    let unused = Stream::new(!issued.top_bit(), issued.resize(width));
    issued.set_when(unused.fire(), issued + 1);

    let unwiped = priority([unused, freed.map(|slot| slot.resize(width)).queue(slots)]);
    let wiped = unwiped.tap().stage();
    let pool = wiped.queue(slots).cut();
    level.set(level.increment_if(wiped.valid).decrement_if(pool.fire().delayed()));
    let widen = |slot: UInt| slot.widen(Slot::WIDTH);
    (unwiped.map(widen), pool.map(widen), level)
}
