//! Ranks that follow Zipf's law, by the method of Gray et al., "Quickly generating billion-record
//! synthetic databases" (SIGMOD 1994), with YCSB's constants.

/// The skew.
const THETA: f64 = 0.99;

/// Turns uniform numbers into ranks, of which 0 is the most popular.
pub(super) struct Zipfian {
    /// The size of the population at the start. YCSB keeps using it for the tail's shape.
    first_items: u64,
    items: u64,
    /// The sum of all items' weights.
    zeta: f64,
}

impl Zipfian {
    /// What YCSB scrambles, however many records there are. Its sum would take minutes to add up.
    pub const VAST: Self =
        Self { first_items: 10_000_000_001, items: 10_000_000_001, zeta: 26.469_028_201_783_02 };

    pub fn new(items: u64) -> Self {
        let mut zipfian = Self { first_items: items, items: 0, zeta: 0.0 };
        zipfian.grow_to(items);
        zipfian
    }

    pub fn grow_to(&mut self, items: u64) {
        while self.items < items {
            self.zeta += weight(self.items);
            self.items += 1;
        }
    }

    /// The rank for a number from 0 up to 1.
    pub fn rank(&self, uniform: f64) -> u64 {
        let first_two = weight(0) + weight(1);
        match uniform * self.zeta {
            mass if mass < weight(0) => 0,
            mass if mass < first_two => 1,
            _ => {
                let head = (2.0 / self.first_items as f64).powf(1.0 - THETA);
                let eta = (1.0 - head) / (1.0 - first_two / self.zeta);
                let share = (eta * uniform - eta + 1.0).powf(1.0 / (1.0 - THETA));
                (self.items as f64 * share) as u64
            }
        }
    }
}

fn weight(rank: u64) -> f64 {
    1.0 / ((rank + 1) as f64).powf(THETA)
}
