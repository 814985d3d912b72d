//! Sums of floats, against the same in `f64`.

use dpu_host_driver::Element::{self, Bf16, F16, F32};
use dpu_host_driver::Operator::{Average, Max, Min, Sum};
use dpu_host_driver::Request;
use rand::Rng;
use rand::seq::SliceRandom;

use super::*;

/// The bits of a float's exponent and of its fraction.
fn fields(element: Element) -> (u32, u32) {
    match element {
        F32 => (8, 23),
        Bf16 => (8, 7),
        _ => (5, 10),
    }
}

/// What a float is worth. The bits of an infinity count as the next power of two.
fn value(element: Element, bits: u32) -> f64 {
    let (exponent_bits, fraction_bits) = fields(element);
    let (exponent, fraction) =
        ((bits >> fraction_bits) % (1 << exponent_bits), bits % (1 << fraction_bits));
    let mantissa = f64::from(fraction + (exponent.min(1) << fraction_bits));
    let power = exponent.max(1) as i32 - (1 << (exponent_bits - 1)) + 1 - fraction_bits as i32;
    mantissa
        * 2_f64.powi(power)
        * if bits >> (exponent_bits + fraction_bits) == 1 { -1.0 } else { 1.0 }
}

/// What every member gets, which must be the same bits.
fn reduce(
    world: &mut World,
    group: &Group,
    element: Element,
    request: impl Fn() -> Request,
    inputs: &[Vec<u32>],
) -> Vec<u32> {
    let size = element.bytes();
    let acks = group.call(world, |rank| {
        let input = inputs[rank].iter().flat_map(|it| it.to_le_bytes().into_iter().take(size));
        request().output(vec![7; size * inputs[rank].len()]).input(Vec::from_iter(input))
    });
    let results: Vec<_> =
        acks.into_iter().map(|ack| ack.output.unwrap()[..ack.result.unwrap()].to_vec()).collect();
    assert!(results.iter().all(|it| *it == results[0] && it.len() == size * inputs[0].len()));
    let bits = |bytes: &[u8]| bytes.iter().rev().fold(0, |bits, &it| bits << 8 | u32::from(it));
    results[0].chunks(size).map(bits).collect()
}

/// Asserts that `found` is the float nearest to some number within `bound` of `exact`.
#[track_caller]
fn assert_rounded(element: Element, found: u32, exact: f64, bound: f64) {
    let sign = 1 << (8 * element.bytes() - 1);
    let neighbours =
        [found + 1, if found.is_multiple_of(sign) { (found ^ sign) + 1 } else { found - 1 }];
    let [one, other] = neighbours.map(|it| value(element, it).midpoint(value(element, found)));
    let allowed = one.min(other) - bound..=one.max(other) + bound;
    assert!(allowed.contains(&exact), "{element}: {found:x} for {exact:e}");
}

#[test]
fn sums_of_all_scales_keep_their_bound_and_their_bits_in_any_order_under_every_fault() {
    let mut world = faulty_world(1, [0.01; 4]);
    for (members, length) in [(2, 3000), (8, 1500), (64, 300)] {
        let mut group = Group::mixed(&mut world, members);
        for element in [F32, Bf16, F16] {
            // Even elements have one scale for all members, and odd ones another for each.
            let random = &mut group.random;
            let scales = Vec::from_iter((0..length).map(|_| random.random_range(-30.0..30.0)));
            let mut term = |(at, &shared): (usize, &f32)| {
                let scale = if at % 2 == 0 { shared } else { random.random_range(-30.0..30.0) };
                let bits = (10_f32.powf(scale) * random.random_range(-1.0..1.0)).to_bits();
                match element {
                    F32 => bits,
                    Bf16 => bits >> 16,
                    _ => bits >> 31 << 15 | (bits % 0x6000),
                }
            };
            let vector = |_| Vec::from_iter(scales.iter().enumerate().map(&mut term));
            let mut inputs = Vec::from_iter((0..members).map(vector));
            let dense = |operator| move || Request::all_reduce(operator, element);
            let sums = reduce(&mut world, &group, element, dense(Sum), &inputs);
            let averages = reduce(&mut world, &group, element, dense(Average), &inputs);

            let (count, mut errors) = (members as f64, [0.0; 2]);
            for at in 0..length {
                let terms = || inputs.iter().map(|input| value(element, input[at]));
                let (exact, largest) = (terms().sum(), terms().map(f64::abs).fold(0.0, f64::max));
                // The second term is for the errors of `f64`.
                let bound = count * largest * (2_f64.powi(-32) + 2_f64.powi(-46));
                assert_rounded(element, sums[at], exact, bound);
                assert_rounded(element, averages[at], exact / count, bound / count);
                let looped = terms().fold(0_f32, |sum, term| sum + term as f32);
                for (error, sum) in errors.iter_mut().zip([value(element, sums[at]), looped.into()])
                {
                    *error += (sum - exact).abs() / largest / length as f64;
                }
            }
            if element == F32 {
                let [own, looped] = errors;
                println!(
                    "{members} workers: a mean error of {own:.2e}, and {looped:.2e} in a loop"
                );
                assert!(members == 2 || own < looped);
            }

            inputs.shuffle(&mut group.random);
            inputs.reverse();
            assert_eq!(sums, reduce(&mut world, &group, element, dense(Sum), &inputs));
        }
    }
    assert!(world.finish().unwrap().network.link_faults().iter().all(|&(_, count)| count > 0));
}

#[test]
fn special_values_have_their_stated_results_and_spare_their_neighbours() {
    let mut world = world();
    let group = Group::form(&mut world, 3);
    for element in [F32, Bf16, F16] {
        let (exponent_bits, fraction_bits) = fields(element);
        let (minus, unit) = (1 << (exponent_bits + fraction_bits), 1 << fraction_bits);
        let (infinity, one) = (minus - unit, minus / 2 - unit);
        let (nan, most, odd_nan) = (infinity + unit / 2, infinity - 1, minus + infinity + 1);
        let half_step = one - (fraction_bits + 1) * unit;
        // The terms, and then their sum, minimum and maximum.
        let cases = [
            ([one, odd_nan, one], [nan, nan, nan]),
            ([one, one, minus + one], [one, minus + one, one]),
            ([odd_nan, infinity, 0], [nan, nan, nan]),
            ([infinity, minus + most, 0], [infinity, minus + most, infinity]),
            ([infinity, minus + infinity, one], [nan, minus + infinity, infinity]),
            ([most, most, minus + most], [most, minus + most, most]),
            ([minus + most, minus + most, 0], [minus + infinity, minus + most, 0]),
            ([minus, minus, minus], [0, minus, minus]),
            ([minus, 0, minus], [0, minus, 0]),
            ([minus + one, one, minus], [0, minus + one, one]),
            ([1, 2, unit - 1], [unit + 2, 1, unit - 1]),
            ([minus + 1, minus + 2, minus + 4], [minus + 7, minus + 4, minus + 1]),
            ([one, half_step, 0], [one, 0, one]),
            ([one + 1, half_step, 0], [one + 2, 0, one + 1]),
        ];
        let inputs = [0, 1, 2].map(|rank| Vec::from(cases.map(|(terms, _)| terms[rank])));
        for (at, operator) in [Sum, Min, Max].into_iter().enumerate() {
            let request = || Request::all_reduce(operator, element);
            let found = reduce(&mut world, &group, element, request, &inputs);
            assert_eq!(found, cases.map(|(_, results)| results[at]), "{operator:?} of {element}");
        }
        let inputs = [vec![most, minus + 1, 1], vec![most, 0, 1], vec![most, 0, 0]];
        let request = || Request::all_reduce(Average, element);
        assert_eq!(reduce(&mut world, &group, element, request, &inputs), [most, minus, 1]);
    }
    world.finish().unwrap();
}

#[test]
fn a_sparse_sum_equals_the_dense_one_whichever_halves_of_its_chunks_have_blocks() {
    let mut world = world();
    let mut group = Group::mixed(&mut world, 3);
    for element in [F32, Bf16] {
        let (block, minus_zero) = (1024 / element.bytes(), 1 << (8 * element.bytes() - 1));
        let blocks: [&[usize]; 3] = [&[0, 12, 27, 28, 68], &[3, 15, 27, 40], &[41]];
        let inputs = blocks.map(|blocks| {
            let mut term = |at: usize| match at / block {
                41 => minus_zero,
                index if blocks.contains(&index) => group.random.random_range(0..minus_zero),
                _ => 0,
            };
            Vec::from_iter((0..68 * block + 5).map(&mut term))
        });
        let dense =
            reduce(&mut world, &group, element, || Request::all_reduce(Sum, element), &inputs);
        let sparse = || Request::sparse_all_reduce(element);
        assert!(dense == reduce(&mut world, &group, element, sparse, &inputs));
    }
    world.finish().unwrap();
}
