//! The clock and reset of one domain.

use crate::pins::port;
use crate::verilator::{Model, PortId};

const DEFAULT_HALF_PERIOD_PS: u64 = 2000;

pub struct Clock {
    pub clk: PortId,
    pub rst: PortId,
    pub half_period: u64,
    pub next_edge: u64,
    /// A cycle begins with a falling edge, at which inputs change, and ends with a rising one.
    pub is_high: bool,
    pub cycles: u64,
}

impl Clock {
    /// The clock whose ports' names start with `prefix`.
    pub fn new(model: &Model, prefix: &str) -> Self {
        Self {
            clk: port(model, &format!("{prefix}clk")),
            rst: port(model, &format!("{prefix}rst")),
            half_period: DEFAULT_HALF_PERIOD_PS,
            next_edge: 0,
            is_high: true,
            cycles: 0,
        }
    }

    pub fn falls_at(&self, time: u64) -> bool {
        self.next_edge == time && self.is_high
    }

    pub fn rises_at(&self, time: u64) -> bool {
        self.next_edge == time && !self.is_high
    }

    pub fn toggle(&mut self, model: &mut Model) {
        self.is_high = !self.is_high;
        self.cycles += u64::from(self.is_high);
        self.next_edge += self.half_period;
        model.set_u64(self.clk, self.is_high.into());
    }
}
