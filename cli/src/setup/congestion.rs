//! The table `[congestion]`, in microseconds and Mb/s where the registers have units of their own.

use std::time::Duration;

use dpu_abi::congestion::{Decrease, Increase, LINE_RATE, Parameters};
use dpu_abi::time::ticks;
use dpu_toml::values::{BinarySize, Number, PowerOfTwo};
use hdl_gen::U;
use serde::Deserialize;

const LINE_MBPS: u64 = 100_000;

/// As long as 255 ticks.
type ShortTime = Number<u64, 1, 261>;
type Rate = Number<u64, 1, LINE_MBPS>;

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CongestionKeys {
    cnp_interval_us: Option<ShortTime>,
    obeys_cnps: Option<bool>,
    cut_period_us: Option<ShortTime>,
    min_rate_mbps: Option<Rate>,
    initial_alpha_percent: Option<Number<u32, 1, 100>>,
    alpha_period_us: Option<ShortTime>,
    alpha_divisor: Option<PowerOfTwo<2, 1024>>,
    step_period_us: Option<Number<u64, 1, 4000>>,
    step_bytes: Option<BinarySize<{ 1 << 10 }, { 32 << 20 }>>,
    fast_steps: Option<Number<u8, 0, 15>>,
    additive_mbps: Option<Rate>,
    hyper_after: Option<Number<u8, 0, 255>>,
    hyper_mbps: Option<Rate>,
}

impl CongestionKeys {
    /// Times and rates are rounded up.
    pub fn parameters(self) -> Parameters {
        let Parameters { cnp_interval, decrease, increase } = Parameters::DEFAULT;
        let in_ticks = |micros: u64| ticks(Duration::from_micros(micros));
        let short = |time: ShortTime| in_ticks(time.0) as u8;
        let rate = |mbps: Rate| (mbps.0 * u64::from(LINE_RATE)).div_ceil(LINE_MBPS) as u16;
        let alpha = |percent: u32| (percent * u32::from(u16::MAX) / 100) as u16;
        Parameters {
            cnp_interval: self.cnp_interval_us.map_or(cnp_interval, short),
            decrease: Decrease {
                enable: self.obeys_cnps.unwrap_or(decrease.enable),
                cut_period: self.cut_period_us.map_or(decrease.cut_period, short),
                min_rate: self.min_rate_mbps.map_or(decrease.min_rate, rate),
                initial_alpha: self
                    .initial_alpha_percent
                    .map_or(decrease.initial_alpha, |it| alpha(it.0)),
                alpha_period: self.alpha_period_us.map_or(decrease.alpha_period, short),
                gain_shift: self
                    .alpha_divisor
                    .map_or(decrease.gain_shift, |it| U::new(it.0.ilog2().into())),
            },
            increase: Increase {
                period: self.step_period_us.map_or(increase.period, |it| U::new(in_ticks(it.0))),
                kibibytes: self.step_bytes.map_or(increase.kibibytes, |it| (it.0 >> 10) as u16),
                fast_steps: self.fast_steps.map_or(increase.fast_steps, |it| U::new(it.0.into())),
                additive: self.additive_mbps.map_or(increase.additive, rate),
                hyper_after: self.hyper_after.map_or(increase.hyper_after, |it| it.0),
                hyper: self.hyper_mbps.map_or(increase.hyper, rate),
            },
        }
    }
}
