//! Simulated time.

use std::cell::Cell;
use std::ops::{Add, Mul, Sub};
use std::rc::Rc;
use std::time::Duration;

/// A moment since the start of the simulation, or a span, in picoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Picos(pub u64);

impl Picos {
    /// The start of the simulation, or no time at all.
    pub const ZERO: Self = Self(0);
    /// One cycle of the node's 250 MHz clock.
    pub const CYCLE: Self = Self::from_nanos(4);
    /// Later than any event.
    pub const NEVER: Self = Self(u64::MAX);

    /// That many nanoseconds, or [`NEVER`](Self::NEVER) if they are too many.
    pub const fn from_nanos(nanos: u64) -> Self {
        Self(nanos.saturating_mul(1000))
    }

    /// The whole nanoseconds.
    pub const fn as_nanos(self) -> u64 {
        self.0 / 1000
    }

    /// The whole cycles of the node's clock.
    pub const fn cycles(self) -> u64 {
        self.0 / Self::CYCLE.0
    }
}

impl Add for Picos {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl Sub for Picos {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

impl Mul<u64> for Picos {
    type Output = Self;

    fn mul(self, factor: u64) -> Self {
        Self(self.0.saturating_mul(factor))
    }
}

impl From<Picos> for Duration {
    fn from(time: Picos) -> Self {
        Self::from_nanos(time.as_nanos())
    }
}

impl From<Duration> for Picos {
    fn from(time: Duration) -> Self {
        Self::from_nanos(time.as_nanos().try_into().unwrap_or(u64::MAX))
    }
}

/// The time of one simulation. Clones show the same time.
#[derive(Clone, Debug, Default)]
pub struct SimClock(Rc<Cell<Picos>>);

impl SimClock {
    /// The current time.
    #[inline]
    pub fn get(&self) -> Picos {
        self.0.get()
    }

    /// Moves on to `time`; a time in the past changes nothing. The clock of a network is moved by
    /// that network alone.
    #[inline]
    pub fn advance(&self, time: Picos) {
        self.0.set(time.max(self.get()));
    }
}
