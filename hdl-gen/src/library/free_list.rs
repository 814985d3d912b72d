//! The numbers of a pool's free pages or slots.

use crate::prelude::*;

/// Which numbers a [`free_list`] gives out first.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prefer {
    /// Those that it has never given out, so that a freed one rests for as long as it can.
    Unused,
    /// Those that were freed, so that few are ever touched.
    Freed,
}

/// Offers each number below `count` once, and again each time it is `freed`. It makes them by
/// counting, so it needs no time after reset. They are as wide as `count` needs. Full rate.
#[track_caller]
#[named]
pub fn free_list(count: usize, freed: Flow<UInt>, prefer: Prefer) -> Stream<UInt> {
    let (width, next) = (index_width(count), counter(count + 1));
    let has_unused = match count.is_power_of_two() {
        true => !next.top_bit(),
        false => reg(true),
    };
    let unused = Stream::new(has_unused, next.resize(width));
    next.set_when(unused.fire(), next + 1);
    if !count.is_power_of_two() {
        has_unused.set_when(unused.fire(), next.ne(count - 1));
    }
    let returned = freed.map(|number| number.resize(width)).queue(count.next_power_of_two().max(2));
    priority(match prefer {
        Prefer::Unused => [unused, returned],
        Prefer::Freed => [returned, unused],
    })
}
