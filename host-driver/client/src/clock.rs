//! The driver's source of time, and its only way to wait.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

/// A monotonic clock, real or simulated.
pub trait Clock {
    /// The time since an origin that never changes.
    fn now(&self) -> Duration;

    /// Lets time pass, until `deadline` or until a completion may have arrived. It may always
    /// return early. A simulated clock runs its world meanwhile.
    ///
    /// `Break` tells the caller to stop waiting, for a reason that the clock's owner knows.
    fn wait(&mut self, deadline: Duration) -> ControlFlow<()>;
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

    /// Only yields the processor, because the shortest sleep outlasts most requests.
    fn wait(&mut self, _deadline: Duration) -> ControlFlow<()> {
        std::thread::yield_now();
        ControlFlow::Continue(())
    }
}
