//! Shares the free pages out between values and heads.

use hdl_gen::prelude::*;

const SPARES: usize = 8;
/// The orders that can pass on the strength of one look at the spares.
const UNSEEN: usize = 4;

/// Pages for the heads of new keys.
#[derive(Interface)]
pub struct Spares {
    pub pages: Stream<UInt>,
    /// An order that needs one may be let in, and will find one.
    pub are_ample: Bool,
}

#[derive(Interface)]
pub struct Pool {
    pub for_values: Stream<UInt>,
    pub for_heads: Spares,
    pub is_taken: Bool,
}

/// Heads come first, so that a value that has arrived can always be stored. A cache that `is_broken`
/// shows nothing any more, so any page will do.
#[module]
pub fn kv_pool(free: Stream<UInt>, is_broken: Bool) -> Pool {
    let pages = Stream::new(free.valid | is_broken, free.valid.select(free.payload, 0));
    free.ready.set(pages.ready);
    let is_taken = pages.fire();

    let spares = Occupancy::new(SPARES);
    let (for_heads, for_values) = pages.split(!spares.count.top_bit());
    let for_heads = for_heads.into_flow();
    let for_heads_queue = for_heads.short_queue(SPARES);
    spares.track(for_heads.valid, for_heads_queue.fire());
    let are_ample = spares.count.ge(UNSEEN).delayed();
    Pool {
        for_values: for_values.cut(),
        for_heads: Spares { pages: for_heads_queue, are_ample },
        is_taken,
    }
}
