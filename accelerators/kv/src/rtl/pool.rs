//! Shares the free pages out between values and heads.

use hdl_gen::prelude::*;

const SPARES: usize = 4;

#[derive(Interface)]
pub struct Pool {
    pub for_values: Stream<UInt>,
    pub for_heads: Stream<UInt>,
    pub is_taken: Bool,
}

/// Heads come first, so that a value that has arrived can always be stored. A cache that `is_broken`
/// shows nothing any more, so any page will do.
#[module]
pub fn kv_pool(free: Stream<UInt>, is_broken: Bool) -> Pool {
    let pages = Stream::new(free.valid | is_broken, free.valid.select(free.payload, 0));
    free.ready.set(pages.ready);
    let is_taken = pages.fire();

    let (takes_spare, is_spare_used) = (back_edge::<bool>(), back_edge::<bool>());
    let (for_heads, for_values) = pages.split(credits(SPARES, takes_spare, is_spare_used));
    let spares = for_heads.into_flow();
    let for_heads = spares.queue(SPARES);
    takes_spare.set(spares.valid);
    is_spare_used.set(for_heads.fire());
    Pool { for_values: for_values.cut(), for_heads, is_taken }
}
