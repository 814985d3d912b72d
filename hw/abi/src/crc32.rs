//! CRC-32 as linear maps over GF(2), each output bit the parity of some input bits.

use hdl_gen::prelude::*;

/// Ethernet's polynomial, lowest term in the highest bit.
pub const POLYNOMIAL: u32 = 0xedb8_8320;
/// What is left in the register after a message and its own CRC.
pub const RESIDUE: u32 = 0xdebb_20e3;

/// The register that is the polynomial 1.
pub const ONE: u32 = 1 << 31;

/// The register after `bits` more zero bits.
pub fn advanced(register: u32, bits: usize) -> u32 {
    (0..bits).fold(register, |r, _| if r & 1 == 1 { (r >> 1) ^ POLYNOMIAL } else { r >> 1 })
}

/// The register as it was `bits` zero bits ago.
pub fn rewound(register: u32, bits: usize) -> u32 {
    (0..bits).fold(register, |r, _| if r >> 31 == 1 { (r ^ POLYNOMIAL) << 1 | 1 } else { r << 1 })
}

/// The register after `data`, if it started at zero.
pub fn of_data(data: UInt) -> UInt {
    let width = data.width();
    linear_map(data, |bit| advanced(1, width - bit))
}

/// [`advanced`] in hardware.
pub fn advance(register: UInt, bytes: usize) -> UInt {
    linear_map(register, |bit| advanced(1 << bit, 8 * bytes))
}

/// Undoes [`advance`].
pub fn rewind(register: UInt, bytes: usize) -> UInt {
    linear_map(register, |bit| rewound(1 << bit, 8 * bytes))
}

/// The product of two registers, in 63 bits. With `advanced(ONE, bits)` for one, and once
/// [`remainder`], it is the other advanced by as much.
pub fn product(a: UInt, b: UInt) -> UInt {
    fn xor_of(terms: &[UInt]) -> UInt {
        match terms.split_at(terms.len() / 2) {
            ([], only) => only[0],
            (low, high) => xor_of(low) ^ xor_of(high),
        }
    }
    xor_of(&Vec::from_iter((0..32).map(|bit| a.bit(bit).select(b.widen(63) << bit, 0))))
}

/// A [`product`] as a register.
pub fn remainder(product: UInt) -> UInt {
    linear_map(product, |bit| advanced(ONE, 62 - bit))
}

/// The XOR of `image(i)` over the bits `i` that are set in `input`.
fn linear_map(input: UInt, image: impl Fn(usize) -> u32) -> UInt {
    let images: Vec<u32> = (0..input.width()).map(image).collect();
    let taps = |output: usize| {
        let word = |images: &[u32]| {
            let bits = images.iter().rev().fold(0, |word, image| word << 1 | (image >> output) & 1);
            uint(images.len(), bits.into())
        };
        concat(images.chunks(32).map(word))
    };
    concat((0..32).map(|output| (input & taps(output)).parity().pack()))
}
