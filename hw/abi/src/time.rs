//! The node's time base, which counts ticks and wraps around.

use std::time::Duration;

use hdl_gen::prelude::*;

use crate::sizes::TICK_CYCLES;

/// A span in ticks at 250 MHz, rounded up.
pub fn ticks(span: Duration) -> u128 {
    span.as_nanos().div_ceil(4 * TICK_CYCLES as u128)
}

/// The requests that an accelerator holds without working on them, until something else happens or
/// a deadline passes.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Waiting {
    /// The time at which the first of them ends by itself, if there are any.
    pub deadline: u32,
    pub requests: u16,
}

impl Waiting {
    /// A deadline that is further ahead than this many ticks stands for none.
    pub const HORIZON: u32 = 1 << 30;

    /// The deadline of requests that never end by themselves, at the time `now`.
    pub fn no_deadline(now: UInt) -> UInt {
        now + Self::HORIZON / 2 * 3
    }
}
