//! The driver's source of time.

use std::time::{Duration, Instant};

/// A monotonic clock, real or simulated.
pub trait Clock {
    /// The time since an origin that never changes.
    fn now(&self) -> Duration;
}

/// The operating system's monotonic clock, counted from this value's creation.
#[derive(Clone, Copy, Debug)]
pub struct SystemClock {
    origin: Instant,
}

impl Default for SystemClock {
    fn default() -> Self {
        Self { origin: Instant::now() }
    }
}

impl Clock for SystemClock {
    fn now(&self) -> Duration {
        self.origin.elapsed()
    }
}
