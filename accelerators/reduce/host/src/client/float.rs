//! Turns vectors of `f32` into the integers that the node combines, and back.

use super::Operator;
use crate::abi::BLOCK_BYTES;

pub const WORD_BYTES: usize = 4;
/// A group has at most 64 members, so the count of one infinity stays clear of the other's.
const PLUS_INFINITY: i32 = 1;
const MINUS_INFINITY: i32 = 1 << 8;

/// The largest exponent of a finite value in each block, and then whether any value is not finite.
/// The greatest of each word among the members makes the group's [`Scales`].
pub fn survey(floats: &[u8]) -> Vec<u8> {
    let exponents = floats.chunks(BLOCK_BYTES).map(|block| {
        let finite = words(block).filter(|&word| float(word).is_finite());
        finite.map(|word| word >> 23 & 0xff).max().unwrap_or(0)
    });
    let has_specials = words(floats).any(|word| !float(word).is_finite());
    exponents.chain([has_specials.into()]).flat_map(i32::to_le_bytes).collect()
}

/// What the members of a sum have agreed on.
pub struct Scales {
    /// For each block, the value of the integer 1.
    steps: Vec<f64>,
    /// Whether any member has a NaN or an infinity.
    pub has_specials: bool,
}

impl Scales {
    pub fn new(surveys: &[u8], members: usize) -> Self {
        let (exponents, flag) = surveys.split_at(surveys.len().saturating_sub(WORD_BYTES));
        // A value is below 2^(exponent - 126), and the sum of all must stay below 2^31 steps.
        let headroom = members.next_power_of_two().ilog2() as i32;
        let step = |exponent: i32| power_of_two(exponent.clamp(0, 254) - 126 + headroom - 31);
        let has_specials = words(flag).any(|word| word != 0);
        Self { steps: words(exponents).map(step).collect(), has_specials }
    }

    /// Rounds each value to whole steps. One that is not finite counts as zero.
    pub fn quantise(&self, floats: &[u8]) -> Vec<u8> {
        let mut integers = floats.to_vec();
        self.convert(&mut integers, |word, step| match float(word) {
            value if value.is_finite() => (f64::from(value) / step).round_ties_even() as i32,
            _ => 0,
        });
        integers
    }

    /// Turns sums of steps into floats.
    pub fn restore(&self, sums: &mut [u8]) {
        self.convert(sums, |sum, step| bits((f64::from(sum) * step) as f32));
    }

    fn convert(&self, vector: &mut [u8], change: impl Fn(i32, f64) -> i32) {
        for (block, &step) in vector.chunks_mut(BLOCK_BYTES).zip(&self.steps) {
            map(block, |word| change(word, step));
        }
    }
}

/// A vector whose sum counts each element's infinities. A NaN counts as one of each sign.
pub fn mark_specials(floats: &[u8]) -> Vec<u8> {
    let mut marks = floats.to_vec();
    map(&mut marks, |word| match float(word) {
        f32::INFINITY => PLUS_INFINITY,
        f32::NEG_INFINITY => MINUS_INFINITY,
        value if value.is_nan() => PLUS_INFINITY + MINUS_INFINITY,
        _ => 0,
    });
    marks
}

/// Replaces the sums of the elements that some member has marked.
pub fn apply_specials(sums: &mut [u8], marks: &[u8]) {
    for (sum, marks) in sums.as_chunks_mut().0.iter_mut().zip(words(marks)) {
        *sum = match (marks % MINUS_INFINITY, marks / MINUS_INFINITY) {
            (0, 0) => continue,
            (_, 0) => f32::INFINITY,
            (0, _) => f32::NEG_INFINITY,
            _ => f32::NAN,
        }
        .to_le_bytes();
    }
}

/// Integers that compare as the floats do, among which a NaN wins.
pub fn order(floats: &[u8], operator: Operator) -> Vec<u8> {
    let winner = if operator == Operator::Min { i32::MIN } else { i32::MAX };
    let mut integers = floats.to_vec();
    map(&mut integers, |word| if float(word).is_nan() { winner } else { mirror(word) });
    integers
}

/// Undoes [`order`].
pub fn unorder(integers: &mut [u8]) {
    map(integers, |word| if float(mirror(word)).is_nan() { bits(f32::NAN) } else { mirror(word) });
}

/// Reverses the order of the negative numbers, which takes sign and magnitude to two's complement
/// less one, and back.
fn mirror(word: i32) -> i32 {
    if word < 0 { word ^ i32::MAX } else { word }
}

/// `powi` does not promise to be exact, and all members must get the same bits.
fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((1023 + exponent) as u64) << 52)
}

fn float(word: i32) -> f32 {
    f32::from_bits(word as u32)
}

fn bits(value: f32) -> i32 {
    value.to_bits() as i32
}

fn words(vector: &[u8]) -> impl Iterator<Item = i32> {
    vector.as_chunks().0.iter().map(|&word| i32::from_le_bytes(word))
}

fn map(vector: &mut [u8], change: impl Fn(i32) -> i32) {
    for word in vector.as_chunks_mut().0 {
        *word = change(i32::from_le_bytes(*word)).to_le_bytes();
    }
}
