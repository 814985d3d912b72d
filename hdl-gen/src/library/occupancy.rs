//! Counting what is inside: of a queue, a pipeline or a pool.

use crate::prelude::*;

/// How many things have entered and not left. Each field is a register, and those that nothing
/// reads cost nothing.
#[derive(Clone, Copy, Signal)]
pub struct Occupancy {
    /// The number.
    pub count: UInt,
    /// Whether it is above zero.
    pub any: Bool,
    /// Whether it is zero.
    pub is_empty: Bool,
}

impl Occupancy {
    /// A count from 0 to `most`, which can be read now and must [`track`](Self::track) something later.
    #[track_caller]
    pub fn new(most: usize) -> Self {
        Self { count: counter(most + 1), any: reg(false), is_empty: reg(true) }
    }

    /// Counts up in each cycle in which something `enters`, and down in each in which something
    /// `leaves`. The caller keeps it within its range.
    #[track_caller]
    pub fn track(self, enters: Bool, leaves: Bool) -> Self {
        // What enters in one stage of a pipeline leaves in another.
        let (enters, leaves) = (enters, leaves).any_stage();
        let (count, is_one) = (self.count, self.count.eq(1));
        let count = enters.select(count + 1, count - 1);
        let next = Self { count, any: enters | !is_one, is_empty: leaves & is_one };
        self.set_when(enters ^ leaves, next);
        self
    }
}

/// Whether fewer than `limit` have been `taken` and not `returned`. A return counts a cycle late,
/// which keeps it off the path to whoever takes.
#[track_caller]
#[named]
pub fn credits(limit: usize, taken: Bool, returned: Bool) -> Bool {
    let out = Occupancy::new(limit).track(taken, returned.delayed()).count;
    if limit.is_power_of_two() { !out.top_bit() } else { out.ne(limit) }
}

/// Counts the cycles in which `enable` holds, from 0 to `values - 1` and round again.
#[track_caller]
pub fn wrapping_count(values: usize, enable: Bool) -> UInt {
    let count = counter(values);
    let next = count.increment_if(true.constant());
    let wraps = count.eq(values.saturating_sub(1)) & !values.is_power_of_two();
    count.set_when(enable, wraps.select(0, next));
    count
}
