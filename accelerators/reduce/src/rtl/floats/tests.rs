//! One lane of the arithmetic, against software that works on whole sums.

use dpu_reduce_host::client::{Element, Operator, combine};
use hdl_gen::prelude::*;
use hdl_testbench::{Bench, Result};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;

use super::Float;
use super::bins::{Sum, reduce_bins};
use super::rounding::{divisor, reduce_divide, reduce_normalise, reduce_round};

#[derive(Bundle, Clone, Copy)]
struct Given {
    bits: u32,
    float: Float,
    is_first: bool,
    /// The sums that a low lane and a high one hold, and which of them is rounded.
    low: Sum,
    high: Sum,
    is_high: bool,
    others: U<6>,
}

/// Terms that provoke ties, cancellation, subnormals, overflow and special values.
fn column(random: &mut ChaCha8Rng, element: Element) -> Vec<u32> {
    let (width, fraction) = match element {
        Element::F32 => (32, 23),
        Element::Bf16 => (16, 7),
        _ => (16, 10),
    };
    let highest = (1_u32 << (width - 1 - fraction)) - 1;
    let top = [random.random_range(0..highest), random.random_range(0..8), highest - 1, highest];
    let top = top[random.random_range(0..16_usize).saturating_sub(12)];
    let spread = [1, 3, 12, 40, 90][random.random_range(0..5)];
    let members = [2, 3, random.random_range(2..9), random.random_range(2..=64)];
    let mut terms: Vec<u32> = Vec::new();
    for _ in 0..members[random.random_range(0..4)] {
        let exponent = top.saturating_sub(random.random_range(0..spread));
        let digits = [random.random(), u32::MAX, 1 << random.random_range(0..fraction), 0];
        let digits = digits[random.random_range(0..6_usize).saturating_sub(2)] % (1 << fraction);
        let fresh = random.random_range(0..2) << (width - 1) | exponent << fraction | digits;
        let cancels = !terms.is_empty() && random.random_ratio(1, 4);
        terms.push(if cancels { terms[terms.len() - 1] ^ 1 << (width - 1) } else { fresh });
    }
    terms
}

#[test]
fn a_lane_gives_the_bits_of_the_stated_sums_and_averages() -> Result {
    let (mut bench, (given, sums, result)) = Bench::new(|io| {
        let (given, GivenSig { bits, float, is_first, low, high, is_high, others }) =
            io.input::<Given>("given");
        let (always, divisor) = (true.constant(), divisor(others));
        let lane = |bits, held| reduce_bins(Flow::new(always, (bits, float, is_first)), held);
        let sums = [("low", lane(bits.bits(16..), low)), ("high", lane(bits, high))];
        let number = reduce_normalise(Flow::new(always, (is_high, divisor.shift)), [low, high]);
        let quotient = reduce_divide(Flow::new(always, (number, divisor.reciprocal)));
        let result = reduce_round(Flow::new(always, (quotient, float)));
        (
            given,
            sums.map(|(name, sum)| io.output::<Sum>(name, sum)),
            io.output::<u32>("result", result),
        )
    })?;
    let mut now = Given::from_bytes(&[0; Given::BYTES]).unwrap();
    let mut random = ChaCha8Rng::seed_from_u64(0);
    let formats =
        [(Float::F32, Element::F32), (Float::Bf16, Element::Bf16), (Float::F16, Element::F16)];
    for (float, element) in formats.into_iter().cycle().take(30_000) {
        let (terms, unused) = (column(&mut random, element), 32 - 8 * element.bytes());
        for (index, bits) in terms.iter().enumerate() {
            let neighbour = random.random::<u32>() % (1 << unused);
            (now.bits, now.float, now.is_first) = (bits << unused | neighbour, float, index == 0);
            bench.set(given, now);
            bench.run(3)?;
            [now.low, now.high] = sums.map(|it| bench.get(it));
        }
        let bytes = Vec::from_iter(terms.iter().map(|it| it.to_le_bytes()));
        let inputs = Vec::from_iter(bytes.iter().map(|it| &it[..element.bytes()]));
        for (operator, others) in [(Operator::Sum, 0), (Operator::Average, terms.len() - 1)] {
            (now.is_high, now.others) =
                (float == Float::F32 || random.random(), U::new(others as u128));
            bench.set(given, now);
            bench.run(11)?;
            let found = &bench.get(result).to_le_bytes()[unused / 8..];
            assert_eq!(
                found,
                combine(operator, element, &inputs),
                "{operator:?} of {element} {terms:x?}"
            );
        }
    }
    Ok(())
}
