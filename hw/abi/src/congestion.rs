//! The registers of congestion control. Times are in ticks, and rates in 51,200ths of the line rate.

use hdl_gen::prelude::*;
use hdl_gen::regmap::{Ro, Rw};

/// 100 Gb/s. A rate's unit is a quarter of a byte a tick, which is about 1.95 Mb/s.
pub const LINE_RATE: u16 = 51_200;

hdl_gen::registers! {
    /// A QP's CNPs are more than this many ticks apart.
    pub const CNP_INTERVAL: Rw<u8> = Rw::at(0x1400, Parameters::DEFAULT.cnp_interval);
    /// How CNPs cut a QP's rate. Rates are in units of 1.95 Mb/s, and times in ticks.
    pub const RATE_DECREASE: Rw<Decrease> = Rw::at(0x1410, Decrease::DEFAULT);
    /// How a QP's rate recovers. Rates are in units of 1.95 Mb/s, and times in ticks.
    pub const RATE_INCREASE: Rw<Increase> = Rw::at(0x1420, Increase::DEFAULT);
    /// How many QPs are below the line rate. Only these ever wait for their turn to send.
    pub const LIMITED_QPS: Ro<u32> = Ro::at(0x1430);
}

/// The values of all three registers.
///
/// A rate rises only after a period without a cut. So the default periods are longer than the 64 µs
/// that a peer may leave between its CNPs, and cuts are as rare, so that every peer's have the same effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Parameters {
    pub cnp_interval: u8,
    pub decrease: Decrease,
    pub increase: Increase,
}

impl Parameters {
    pub const DEFAULT: Self =
        Self { cnp_interval: 4, decrease: Decrease::DEFAULT, increase: Increase::DEFAULT };
}

/// A cut takes `alpha / 2` of the rate, where alpha is between 0 and 1.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Decrease {
    /// No cut goes below this.
    pub min_rate: u16,
    /// Alpha at a QP's first cut, in 65,536ths.
    pub initial_alpha: u16,
    /// The least time between cuts. A CNP that comes sooner waits.
    pub cut_period: u8,
    /// Alpha decays each time that this passes without a cut.
    pub alpha_period: u8,
    /// The gain g, by which alpha moves, is 2 to the minus this.
    pub gain_shift: U<4>,
    /// Whether CNPs are obeyed.
    pub enable: bool,
}

impl Decrease {
    pub const DEFAULT: Self = Self {
        min_rate: 51,
        initial_alpha: u16::MAX,
        cut_period: 72,
        alpha_period: 72,
        gain_shift: U::new(6),
        enable: true,
    };
}

/// Each step takes the rate half way to a target, which starts as the rate before the latest cut.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Increase {
    /// What an additive step adds to the target.
    pub additive: u16,
    /// What a hyper step adds to the target.
    pub hyper: u16,
    /// There is a step each time that this passes without a cut.
    pub period: U<12>,
    /// How many steps after a cut are fast recovery, which leaves the target alone.
    pub fast_steps: U<4>,
    /// There is also a step each time that the QP has sent this many KiB without a cut.
    pub kibibytes: u16,
    /// After this many steps, additive increase gives way to hyper increase.
    pub hyper_after: u8,
}

impl Increase {
    pub const DEFAULT: Self = Self {
        additive: 256,
        hyper: 1024,
        period: U::new(72),
        fast_steps: U::ZERO,
        kibibytes: 4096,
        hyper_after: 16,
    };
}
