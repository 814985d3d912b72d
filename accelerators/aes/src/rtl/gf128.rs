//! Arithmetic in GCM's field, GF(2¹²⁸) modulo x¹²⁸ + x⁷ + x² + x + 1. Bit i is the coefficient of xⁱ.
//!
//! Every product is made of 32-bit limbs. A limb's product is shallow, is synthesised once, and fits
//! one machine word in a simulator. The sums around the products are modules, because Yosys maps each
//! by itself to one LUT a bit, and merged to three.

use hdl_gen::prelude::*;

const BITS: usize = 128;
const LIMB_BITS: usize = 32;
/// The modulus's lower terms, which x¹²⁸ equals.
const TAPS: [usize; 4] = [0, 1, 2, 7];

/// Blocks as elements, or elements as blocks: GCM gives each byte's highest bit the lowest power.
#[named]
pub fn reflect(mut blocks: UInt) -> UInt {
    for (distance, mask) in [(1_usize, 0x55), (2, 0x33), (4, 0x0f)] {
        let mask = uint(8, mask).repeat(blocks.width() / 8);
        let swapped = ((blocks & mask) << distance) | ((blocks >> distance) & mask);
        blocks = swapped;
    }
    blocks
}

/// `element` squared, which takes no multiplier: each bit moves to twice its place.
#[named]
pub fn square(element: UInt) -> UInt {
    let spread = |limb: UInt| {
        [16_usize, 8, 4, 2, 1].into_iter().fold(limb.widen(64), |bits, run| {
            (bits | (bits << run)) & uint(2 * run, (1 << run) - 1).repeat(LIMB_BITS / run)
        })
    };
    reduce(concat(element.chunks(LIMB_BITS).into_iter().map(spread)))
}

/// What a multiplier is built for.
#[derive(Clone, Copy, Debug)]
pub enum Aim {
    /// A fifth fewer LUTs.
    Small,
    /// A level less, so that its result can be its next factor.
    Shallow,
}

/// `a · b + addend`, from nine limb products. Latency 1, full rate.
#[module]
pub fn gf128_multiply_add(aim: &Aim, enable: Bool, a: UInt, b: UInt, addend: UInt) -> UInt {
    let factors = gf128_limbs(a).into_iter().zip(gf128_limbs(b));
    let products: Vec<_> = factors.map(|(a, b)| gf128_limb_product(aim, enable, a, b)).collect();
    let halves = [0, 3, 6].map(|first| gf128_join([0, 1, 2].map(|at| products[first + at])));
    reduce(gf128_join(halves)) ^ addend.sample(enable)
}

/// Karatsuba's method: the products of two factors' parts [`join`] to the product of the whole.
fn parts(factor: UInt) -> [UInt; 3] {
    let (low, high) = (factor.bits(..factor.width() / 2), factor.bits(factor.width() / 2..));
    [low, high, low ^ high]
}

fn join([low, high, both]: [UInt; 3]) -> UInt {
    concat([low, high]) ^ ((low ^ high ^ both).widen(2 * low.width()) << (low.width() / 2))
}

#[module]
fn gf128_limbs(factor: UInt) -> Vec<UInt> {
    parts(factor).into_iter().flat_map(parts).collect()
}

#[module]
fn gf128_join(products: [UInt; 3]) -> UInt {
    join(products)
}

/// The product of two limbs, without carries. Latency 1, full rate.
#[module]
fn gf128_limb_product(aim: &Aim, enable: Bool, a: UInt, b: UInt) -> UInt {
    let product = match aim {
        Aim::Small => join([0, 1, 2].map(|at| long_multiplication(parts(a)[at], parts(b)[at]))),
        Aim::Shallow => long_multiplication(a, b),
    };
    product.sample(enable)
}

#[named]
fn long_multiplication(a: UInt, b: UInt) -> UInt {
    let width = a.width();
    let row = |(place, bit): (usize, UInt)| (a & bit.repeat(width)).widen(2 * width) << place;
    sum(&Vec::from_iter(b.chunks(1).into_iter().enumerate().map(row)))
}

/// The element that a longer polynomial equals.
#[named]
fn reduce(polynomial: UInt) -> UInt {
    if polynomial.width() <= BITS {
        return polynomial;
    }
    let high = polynomial.bits(BITS..);
    let width = (high.width() + TAPS[3]).max(BITS);
    let folded = sum(&TAPS.map(|tap| high.widen(width) << tap));
    reduce(polynomial.bits(..BITS).widen(width) ^ folded)
}

/// The sum of `terms`, as a tree.
fn sum(terms: &[UInt]) -> UInt {
    match terms.split_at(terms.len() / 2) {
        ([], only) => only[0],
        (low, high) => sum(low) ^ sum(high),
    }
}
