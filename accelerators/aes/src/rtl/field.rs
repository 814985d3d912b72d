//! The constants of AES, computed from its field GF(2⁸) as FIPS 197 defines them.

/// `byte` times x, modulo x⁸ + x⁴ + x³ + x + 1.
fn double(byte: u8) -> u8 {
    (byte << 1) ^ ((byte >> 7) * 0x1b)
}

/// The S-box: a byte's inverse, and then an affine map.
pub fn s_box() -> [u8; 256] {
    // x + 1 generates the field, so the inverse of its nth power is its (255 - n)th.
    let powers: Vec<u8> =
        std::iter::successors(Some(1), |&power| Some(power ^ double(power))).take(256).collect();
    let mut inverses = [0; 256];
    for (&power, &inverse) in powers.iter().zip(powers.iter().rev()) {
        inverses[usize::from(power)] = inverse;
    }
    inverses.map(|inverse| (0..5).fold(0x63, |sum, turns| sum ^ inverse.rotate_left(turns)))
}

/// `Rcon[index]`, which counts from 1.
pub fn round_constant(index: usize) -> u8 {
    (1..index).fold(1, |constant, _| double(constant))
}
