//! A core's own clock, which is made from the node's.

use hdl_gen::Embedded;
use hdl_gen::prelude::*;

use crate::CYCLES_PER_MICROSECOND as NODE_MHZ;

/// The module whose flip-flop `half_clk` halves the node's clock.
pub const HALF_CLOCK_MODULE: &str = "dpu_half_clock";
/// What the name of each module begins with whose MMCM, `u_core_mmcm`, makes another clock.
pub const MMCM_MODULE_PREFIX: &str = "dpu_core_clock_";

/// A clock below the node's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Clock {
    /// From [`Clock::LEAST_MHZ`].
    pub mhz: u32,
    /// For how many of its cycles the core is reset.
    pub reset_cycles: u32,
}

impl Clock {
    pub const LEAST_MHZ: u32 = 50;

    /// Describes what makes it, and gives the clock.
    #[named]
    pub fn generate(self) -> Bool {
        if 2 * self.mhz == NODE_MHZ {
            return half_clock();
        }
        let Ratio { divider, multiplier_eighths, output_eighths } = Ratio::of(self.mhz);
        let name = format!("{MMCM_MODULE_PREFIX}{}mhz", self.mhz);
        let eighths = |count: u32| format!("{:.3}", f64::from(count) / 8.0);
        let text = include_str!("clock.sv")
            .replace("@NAME@", &name)
            .replace("@MHZ@", &self.mhz.to_string())
            .replace("@NODE_MHZ@", &NODE_MHZ.to_string())
            .replace("@DIVIDER@", &divider.to_string())
            .replace("@MULTIPLIER@", &eighths(multiplier_eighths))
            .replace("@OUTPUT@", &eighths(output_eighths));
        let design = Design::handwritten(&name, text, &["core_clk"]);
        Embedded::new("core_clock", &design).port::<bool>("core_clk")
    }
}

/// Half the node's clock, without a vendor's primitive. It must run during reset.
#[module]
fn half_clock() -> Bool {
    let half_clk = reg_at_power_on(false);
    half_clk.set(!half_clk);
    half_clk
}

/// The settings of an UltraScale+ MMCM, which divides its input, multiplies that to the frequency of
/// its oscillator, and divides again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Ratio {
    divider: u32,
    multiplier_eighths: u32,
    output_eighths: u32,
}

impl Ratio {
    const LEAST_COMPARED_MHZ: u32 = 10;
    const OSCILLATOR_MHZ: std::ops::RangeInclusive<u32> = 800..=1600;
    const EIGHTHS: std::ops::RangeInclusive<u32> = 2 * 8..=128 * 8;

    /// Exactly `mhz`. A small divider and a fast oscillator give the least jitter.
    fn of(mhz: u32) -> Self {
        let dividers = 1..=NODE_MHZ / Self::LEAST_COMPARED_MHZ;
        let mut pairs = dividers.flat_map(|it| Self::EIGHTHS.rev().map(move |output| (it, output)));
        let exact = |(divider, output_eighths): (u32, u32)| {
            let product = mhz * divider * output_eighths;
            let (slowest, fastest) = Self::OSCILLATOR_MHZ.into_inner();
            let multiplier_eighths = product / NODE_MHZ;
            let suits = product.is_multiple_of(NODE_MHZ)
                && Self::EIGHTHS.contains(&multiplier_eighths)
                && (8 * slowest..=8 * fastest).contains(&(mhz * output_eighths));
            suits.then_some(Self { divider, multiplier_eighths, output_eighths })
        };
        pairs.find_map(exact).expect("each whole number of MHz has settings")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_clock_has_exact_settings_within_the_mmcms_limits() {
        for mhz in Clock::LEAST_MHZ..NODE_MHZ {
            let Ratio { divider, multiplier_eighths, output_eighths } = Ratio::of(mhz);
            let compared = 250.0 / f64::from(divider);
            let oscillator = compared * f64::from(multiplier_eighths) / 8.0;
            let made = oscillator / (f64::from(output_eighths) / 8.0);
            assert!((made - f64::from(mhz)).abs() < 1e-9, "{mhz}");
            assert!(compared >= 10.0 && (799.999..=1600.001).contains(&oscillator), "{mhz}");
        }
    }
}
