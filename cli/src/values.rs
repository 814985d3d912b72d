//! Reads the values of flags: sizes and chances.

pub use dpu_toml::size;

/// A probability.
pub fn chance(text: &str) -> Result<f64, String> {
    let chance = text.trim().parse().ok().filter(|it| (0.0..=1.0).contains(it));
    chance.ok_or_else(|| "expected a chance from 0 to 1, such as 0.01 for 1%".into())
}
