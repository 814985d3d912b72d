//! The arithmetic of the core, as logic without state. Each function is of one stage.

use dpu_programs_host::abi::{InstructionSig, Operation};
use hdl_gen::prelude::*;

/// A product is made of pieces of this many bits, which a DSP slice multiplies.
const PIECE_BITS: usize = 16;
const PIECES: usize = 64 / PIECE_BITS;

/// All that an instruction may want of its operands.
#[derive(Clone, Copy, Signal)]
pub struct Parts {
    sum: UInt,
    shifted: UInt,
    /// Of the operations that have no carry and no shift. For a store it is the data.
    plain: UInt,
    /// The products of those pieces that reach the low 64 bits, column by column.
    products: [UInt; PIECES * (PIECES + 1) / 2],
    is_equal: Bool,
    is_less: Bool,
    has_common_bit: Bool,
}

/// A register as an operand. One of 32 bits is extended, after which all operations are of 64.
#[named]
pub fn operand(instruction: InstructionSig, register: UInt) -> UInt {
    let sign = (instruction.is_signed & register.bit(31)).pack().repeat(32);
    concat([register.bits(..32), instruction.is_wide.select(register.bits(32..), sign)])
}

#[named]
pub fn execute(instruction: InstructionSig, left: UInt, right: UInt) -> Parts {
    let InstructionSig { operation, is_wide, is_signed, size, .. } = instruction;
    let subtracts = operation.eq(Operation::Subtract);
    let with_carry = |value: UInt| concat([subtracts.pack(), value]);
    let sum = (with_carry(left) + with_carry(subtracts.select(!right, right))).bits(1..);

    let distance = concat([right.bits(..5), (right.bit(5) & is_wide).pack()]);
    let with_sign = concat([left, (is_signed & left.top_bit()).pack()]).signed();
    let shifted = operation
        .eq(Operation::ShiftLeft)
        .select(left << distance, (with_sign >> distance).pack().bits(..64));

    let swapped =
        size.pack().choose(&[1, 2, 4, 8].map(|bytes| left.bytes(..bytes).swap_bytes().widen(64)));
    let plain = one_hot_select(
        [
            (Operation::Move, right),
            (Operation::Enter, u64::zeros()),
            (Operation::Or, left | right),
            (Operation::And, left & right),
            (Operation::Xor, left ^ right),
            (Operation::Swap, swapped),
            (Operation::SetHigh, concat([left.bits(..32), right.bits(..32)])),
        ]
        .map(|(its, value)| (operation.eq(its), value)),
    );

    let (lefts, rights) = (left.chunks(PIECE_BITS), right.chunks(PIECE_BITS));
    let mut pairs = (0..PIECES).flat_map(|column| (0..=column).map(move |it| (it, column - it)));
    let products = std::array::from_fn(|_| {
        let (one, other) = pairs.next().expect("each column has one more than the last");
        let width = (64 - (one + other) * PIECE_BITS).min(2 * PIECE_BITS);
        lefts[one].widen(width) * rights[other].widen(width)
    });

    // With their signs flipped, signed numbers are in the order of unsigned ones.
    let ordered = |value: UInt| concat([value.bits(..63), (value.top_bit() ^ is_signed).pack()]);
    let (is_equal, is_less) = (left.eq(right), ordered(left).lt(ordered(right)));
    Parts { sum, shifted, plain, products, is_equal, is_less, has_common_bit: (left & right).any() }
}

#[named]
pub fn jumps(instruction: InstructionSig, parts: Parts) -> Bool {
    let conditions = [
        (Operation::JumpIfEqual, parts.is_equal),
        (Operation::JumpIfLess, parts.is_less),
        (Operation::JumpIfGreater, !parts.is_less & !parts.is_equal),
        (Operation::JumpIfAny, parts.has_common_bit),
    ];
    any(conditions
        .map(|(its, holds)| instruction.operation.eq(its) & (holds ^ instruction.is_inverse)))
}

/// What any instruction but a load or a multiplication gives.
#[named]
pub fn value(instruction: InstructionSig, parts: Parts) -> UInt {
    let adds = instruction.operation.is_any(&[Operation::Add, Operation::Subtract]);
    let shifts = instruction.operation.is_any(&[Operation::ShiftLeft, Operation::ShiftRight]);
    adds.select(parts.sum, shifts.select(parts.shifted, parts.plain))
}

/// Two numbers whose sum is the product.
#[named]
pub fn columns(parts: Parts) -> (UInt, UInt) {
    let [first, a, b, c, d, e, f, g, h, i] = parts.products;
    let even = concat([first, c + d + e]);
    let (second, fourth) = (a.widen(33) + b.widen(33), (f + g) + (h + i));
    let top = fourth + second.bits(32..).widen(PIECE_BITS);
    (even, concat([uint(PIECE_BITS, 0), second.bits(..32), top]))
}

pub fn product((even, odd): (UInt, UInt)) -> UInt {
    even + odd
}

/// `value` as it is written to a register.
#[named]
pub fn result(instruction: InstructionSig, value: UInt) -> UInt {
    let extended = [8, 16, 32, 64].map(|bits| {
        let sign = (instruction.is_signed & value.bit(bits - 1)).pack();
        concat([value.bits(..bits), sign.repeat(64 - bits)])
    });
    let sized = instruction.size.pack().choose(&extended);
    concat([sized.bits(..32), instruction.is_wide.select(sized.bits(32..), 0)])
}
