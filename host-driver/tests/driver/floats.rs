//! The library's own arithmetic, against that of the CPU, and the types that it converts.

use dpu_host_driver::Element::{self, *};
use dpu_host_driver::Operator::{self, Average, Max, Min, Sum};
use dpu_host_driver::Request;
use dpu_reduce_host::client::combine;
use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{RngCore, SeedableRng};

use crate::mock_group::MockGroup;

/// What all members get, if each brings one of these real elements.
fn reduce(operator: Operator, element: Element, terms: &[u64]) -> u64 {
    let (mut group, size) = (MockGroup::new(terms.len()), element.bytes());
    let input = |rank: usize| terms[rank].to_le_bytes()[..size].to_vec();
    let request = || Request::all_reduce(operator, element);
    let acks = group.run(|rank| request().input(input(rank)).output_range(vec![0; 8], 0..size));
    let result = acks[0].output.as_deref().unwrap();
    for (rank, ack) in acks.iter().enumerate() {
        assert_eq!(ack.result.clone().unwrap(), size);
        assert!(
            ack.output.as_deref() == Some(result) && **ack.input.as_ref().unwrap() == input(rank)
        );
    }
    assert_eq!(group.rounds, 1);
    u64::from_le_bytes(result.try_into().unwrap())
}

fn of_doubles(operator: Operator, terms: &[f64]) -> u64 {
    reduce(operator, F64, &Vec::from_iter(terms.iter().map(|it| it.to_bits())))
}

#[test]
fn sums_and_averages_of_doubles_are_rounded_as_the_cpu_rounds() {
    let mut random = ChaCha8Rng::seed_from_u64(1);
    for turn in 0..100_000 {
        // Every exponent comes up, the extremes often, beside others up to 140 below.
        let top = [random.next_u64() % 2047, random.next_u64() % 4, 2046][turn % 3];
        let lower = top.saturating_sub(random.next_u64() % [2, 140][turn % 2]);
        let [one, other] = [top, lower].map(|exponent| {
            let digits = random.next_u64() << (random.next_u32() % 60);
            f64::from_bits(digits & !(0x7ff << 52) | exponent << 52)
        });
        let [a, b, zero] = [one, other, 0.0].map(f64::to_le_bytes);
        assert_eq!(combine(Sum, F64, &[&a, &b]), (one + other + 0.0).to_le_bytes());
        let members = 2 + turn % 63;
        let inputs =
            Vec::from_iter((0..members).map(|rank| if rank == 0 { &a[..] } else { &zero }));
        let quotient = (one + 0.0) / members as f64;
        assert_eq!(combine(Average, F64, &inputs), quotient.to_le_bytes());
    }
}

#[test]
fn doubles_follow_the_rules_of_the_nodes_floats() {
    let (most, infinity, odd_nan) = (f64::MAX, f64::INFINITY, f64::from_bits(u64::MAX));
    for (operator, terms, expected) in [
        (Sum, [1e16, 1.0, -1e16], 1.0),
        (Sum, [most, most, -most], most),
        (Sum, [most, most, 0.0], infinity),
        (Sum, [-0.0, -0.0, -0.0], 0.0),
        (Sum, [-infinity, most, most], -infinity),
        (Sum, [infinity, -infinity, 1.0], f64::NAN),
        (Average, [most, most, most], most),
        (Average, [1.0, odd_nan, 1.0], f64::NAN),
        (Min, [0.0, -0.0, 1.0], -0.0),
        (Min, [-1.5, -2.5, infinity], -2.5),
        (Min, [-infinity, -odd_nan, 1.0], f64::NAN),
        (Max, [-0.0, 0.0, -infinity], 0.0),
        (Max, [infinity, odd_nan, 1.0], f64::NAN),
    ] {
        assert_eq!(of_doubles(operator, &terms), expected.to_bits(), "{operator:?} of {terms:?}");
    }
}

#[test]
fn integers_wrap_in_a_sum_but_not_in_an_average() {
    for (element, is_signed) in [I8, I16, I32, I64]
        .map(|it| (it, true))
        .into_iter()
        .chain([U8, U16, U32, U64].map(|it| (it, false)))
    {
        let ones = u64::MAX >> (64 - 8 * element.bytes());
        let (least, most) = if is_signed { (ones / 2 + 1, ones / 2) } else { (0, ones) };
        assert_eq!(reduce(Sum, element, &[most, 2]), least + 1, "{element}");
        assert_eq!(reduce(Min, element, &[1, least, most]), least, "{element}");
        assert_eq!(reduce(Max, element, &[1, most, least]), most, "{element}");
        assert_eq!(reduce(Average, element, &[most, most, most - 1]), most - 1, "{element}");
        let towards_zero = least + u64::from(is_signed);
        assert_eq!(reduce(Average, element, &[least, least + 1]), towards_zero, "{element}");
    }
}

#[test]
fn any_byte_but_zero_is_true() {
    for (terms, any, all) in [([0, 0], 0, 0), ([0, 2], 1, 0), ([128, 128], 1, 1)] {
        assert_eq!(
            [Sum, Max, Min, Average].map(|it| reduce(it, Bool, &terms)),
            [any, any, all, all]
        );
    }
}

#[test]
fn each_type_has_numpys_name() {
    assert!(Element::ALL.iter().all(|&it| it.to_string().parse() == Ok(it)));
    assert_eq!(["uint16", "complex128"].map(|it| it.parse::<Element>().unwrap().bytes()), [2, 16]);
    let refusal = "f32".parse::<Element>().unwrap_err().to_string();
    assert!(refusal.contains("no element type `f32`; the types are int32, float32, "), "{refusal}");
}
