//! The clock of a core: the node's, or every other edge of it.

use hdl_gen::prelude::*;

/// At half rate, a register makes the core's clock. What the core is given changes only as that
/// falls, and what it gives is read just before it rises. So the skew between the two clocks may be
/// most of a cycle.
#[derive(Clone, Copy)]
pub struct Pace {
    half_clk: Option<Bool>,
}

impl Pace {
    #[named]
    pub fn new(is_half_rate: bool) -> Self {
        let divided = is_half_rate.then(|| {
            // It must run during reset.
            let half_clk = reg_at_power_on(false);
            half_clk.set(!half_clk);
            half_clk
        });
        Self { half_clk: divided }
    }

    /// Only of use at half rate.
    pub fn clock(self) -> Bool {
        self.half_clk.unwrap_or_else(|| false.constant())
    }

    /// Whether the core's clock rises at the end of this cycle.
    pub fn ticks(self) -> Bool {
        !self.clock()
    }

    /// `value`, as the core is to see it.
    pub fn drive<T: Signal>(self, value: T) -> T {
        self.half_clk.map_or(value, |falls| value.sample(falls))
    }

    /// The same for the opposite of `is_reset`, which is false from the very first cycle.
    #[named]
    pub fn is_running(self, is_reset: Bool) -> Bool {
        let Some(falls) = self.half_clk else { return !is_reset };
        let is_running = reg_at_power_on(false);
        is_running.set_when(falls, !is_reset);
        is_running
    }
}
