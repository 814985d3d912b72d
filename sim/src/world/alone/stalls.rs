//! When a core's input is late, and its output is not taken.

use rand::Rng;
use rand_chacha::ChaCha8Rng;

/// By default there are none.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stalls {
    pub seed: u64,
    pub input: Option<Pattern>,
    pub output: Option<Pattern>,
    /// The chance that a channel of the memory stalls in a cycle.
    pub memory: f64,
}

/// A stream is held and open by turns, held first, each time for at least half so many cycles.
#[derive(Clone, Copy, Debug)]
pub struct Pattern {
    pub held: u64,
    pub open: u64,
}

pub struct Staller {
    pattern: Option<Pattern>,
    is_held: bool,
    /// The cycles until that changes.
    left: u64,
}

impl Staller {
    pub fn new(pattern: Option<Pattern>) -> Self {
        Self { pattern, is_held: false, left: 0 }
    }

    /// Whether the stream is held in the next cycle.
    pub fn holds(&mut self, random: &mut ChaCha8Rng) -> bool {
        let Some(Pattern { held, open }) = self.pattern else { return false };
        if self.left == 0 {
            self.is_held = !self.is_held;
            let most = if self.is_held { held } else { open }.max(1);
            self.left = random.random_range(most.div_ceil(2)..=most);
        }
        self.left -= 1;
        self.is_held
    }
}
