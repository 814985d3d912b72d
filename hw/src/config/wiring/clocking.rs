//! A core's clock and reset.

use hdl_gen::black_box::Pin;

use super::Wiring;
use crate::config::core::Level;

pub const PORTS: &[&str] = &["clk", "rst"];

impl Wiring<'_> {
    /// Gives a warning for each reset whose name belies the polarity that it gets by default.
    pub fn clocking(&mut self) -> Vec<String> {
        let level = self.keys.reset_active;
        let reset = if level == Some(Level::Low) { Pin::ResetLow } else { Pin::Reset };
        for (usual, pin) in [("clk", Pin::Clock), ("rst", reset)] {
            self.pins.extend(self.names.of(usual).into_iter().map(|name| (name, pin)));
        }
        let doubtful =
            self.names.of("rst").into_iter().filter(|it| level.is_none() && sounds_low(it));
        let advice = "give `reset_active = \"low\"`, or \"high\" if that is meant";
        let warn =
            |name| format!("`{name}` is driven active high, though its name says low: {advice}");
        doubtful.map(warn).collect()
    }
}

/// Whether `name` is such as `aresetn`, `ap_rst_n`, `rst_ni`, `reset_b` or `nrst`.
fn sounds_low(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    let around = name.split_once("reset").or_else(|| name.split_once("rst"));
    around.is_some_and(|(before, after)| {
        let (before, after) = (before.trim_end_matches('_'), after.trim_start_matches('_'));
        before.rsplit('_').next() == Some("n")
            || matches!(after.split('_').next(), Some("n" | "ni" | "b" | "l"))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_tells_of_a_reset_that_is_active_low() {
        let low = ["aresetn", "ap_rst_n", "rst_ni", "RESET_B", "nrst", "i_n_reset", "rstn_i"];
        assert_eq!(low.map(sounds_low), [true; 7]);
        let high = ["rst", "ap_rst", "reset_in", "main_rst", "rst_i", "rst_net", "clear"];
        assert_eq!(high.map(sounds_low), [false; 7]);
    }
}
