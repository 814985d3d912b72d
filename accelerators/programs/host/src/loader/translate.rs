//! Checks the instructions of RFC 9669, and decodes each into one or two of the core's.

use hdl_gen::{Bundle, U, Variants};

use super::{BadProgram, MAX_SLOTS, SLOT_BYTES};
use crate::abi::{
    Errand, Head, Instruction, MEMORY_ADDRESS, MEMORY_BYTES, Operation, Size, WORD_OFFSET,
};

const FRAME_POINTER: u8 = Instruction::FRAME_POINTER;
const LOAD_IMMEDIATE: u8 = 0x18;
/// The helpers of `dpu_bpf.h`, from number 1: their errands, and whether they return at once.
const HELPERS: [(Errand, bool); 9] = [
    (Errand::Read, false),
    (Errand::Read, true),
    (Errand::Write, false),
    (Errand::Write, true),
    (Errand::Wait, false),
    (Errand::CompareSwap, false),
    (Errand::FetchAdd, false),
    (Errand::Output, true),
    (Errand::Reply, false),
];

/// An eBPF instruction.
#[derive(Clone, Copy)]
struct Slot {
    opcode: u8,
    destination: u8,
    source: u8,
    offset: i16,
    immediate: i32,
}

/// What a slot becomes. A jump's distance counts slots, from the next.
struct Decoded {
    instructions: Vec<Instruction>,
    distance: Option<i32>,
}

type Verdict<T = Decoded> = Result<T, String>;

/// The core's instructions for eBPF `code`. The targets of its jumps count from the first.
pub fn translate(code: &[u8]) -> Result<Vec<Instruction>, BadProgram> {
    let (slots, []) = code.as_chunks::<SLOT_BYTES>() else {
        return Err(BadProgram::Object("the code is not whole instructions of 8 bytes".into()));
    };
    if !(1..=MAX_SLOTS).contains(&slots.len()) {
        let problem = format!("a program has 1 to {MAX_SLOTS} instructions, not {}", slots.len());
        return Err(BadProgram::Object(problem));
    }
    let slots = Vec::from_iter(slots.iter().map(Slot::read));
    let blame = |index: usize| move |problem| BadProgram::Instruction { index, problem };

    let mut program = prologue();
    // Where each slot's instructions start. The second of a 64-bit load has none.
    let (mut starts, mut jumps) = (vec![None; slots.len()], Vec::new());
    let (mut index, mut last) = (0, 0);
    while let Some(&slot) = slots.get(index) {
        let decoded = slot.decode(slots.get(index + 1)).map_err(blame(index))?;
        starts[index] = Some(program.len());
        jumps.extend(decoded.distance.map(|distance| (index, program.len(), distance)));
        program.extend(decoded.instructions);
        (last, index) = (index, index + 1 + usize::from(slot.opcode == LOAD_IMMEDIATE));
    }
    if !matches!(slots[last].opcode, 0x95 | 0x05 | 0x06) {
        return Err(blame(last)(
            "the program can run past its end, which must be `exit` or `ja`".into(),
        ));
    }
    for (index, place, distance) in jumps {
        let target =
            (index + 1).checked_add_signed(distance as isize).and_then(|it| starts.get(it));
        let target = target
            .ok_or("it jumps out of the program")
            .and_then(|start| start.ok_or("it jumps into the middle of a 64-bit load"));
        program[place].offset = target.map_err(|problem| blame(index)(problem.into()))? as u16;
    }
    Ok(program)
}

/// Clears the registers, and then points r1 at the arguments and gives r2 their length.
fn prologue() -> Vec<Instruction> {
    let arguments = (MEMORY_ADDRESS + Head::BYTES as u64) as u32;
    vec![
        of(Operation::Enter),
        Instruction { target: number(1), immediate: arguments, ..of(Operation::Move) },
        load_own(2, Head::BYTES - u32::BYTES, Size::Word),
    ]
}

fn of(operation: Operation) -> Instruction {
    Instruction { operation, ..Instruction::VACANT }
}

fn number(register: u8) -> U<4> {
    U::new(register.into())
}

/// Loads `target` from so far into the run's memory.
fn load_own(target: u8, place: usize, size: Size) -> Instruction {
    let (left, offset) = (number(FRAME_POINTER), place.wrapping_sub(MEMORY_BYTES) as u16);
    Instruction { left, offset, target: number(target), size, ..of(Operation::Load) }
}

fn call(errand: Errand) -> Instruction {
    Instruction { offset: errand.code() as u16, ..of(Operation::Call) }
}

fn plain<const N: usize>(instructions: [Instruction; N]) -> Verdict {
    Ok(Decoded { instructions: instructions.into(), distance: None })
}

fn size_of_bits(bits: i32) -> Option<Size> {
    Size::ALL.iter().copied().find(|&size| 8 << size as i32 == bits)
}

impl Slot {
    fn read(&[opcode, registers, a, b, c, d, e, f]: &[u8; SLOT_BYTES]) -> Self {
        let (offset, immediate) = (i16::from_le_bytes([a, b]), i32::from_le_bytes([c, d, e, f]));
        Self { opcode, destination: registers & 15, source: registers >> 4, offset, immediate }
    }

    fn decode(self, next: Option<&Self>) -> Verdict {
        if let Some(register) =
            [self.destination, self.source].iter().find(|&&it| it > FRAME_POINTER)
        {
            return Err(format!("there is no register r{register}"));
        }
        match self.opcode & 7 {
            0 => self.load_immediate(next),
            1..=3 => self.access(),
            4 => self.arithmetic(false),
            5 => self.jump(true),
            6 => self.jump(false),
            _ => self.arithmetic(true),
        }
    }

    fn unknown<T>(self) -> Verdict<T> {
        let Self { opcode, offset, immediate, .. } = self;
        Err(format!(
            "opcode {opcode:#04x} with offset {offset} and immediate {immediate} is no instruction"
        ))
    }

    fn uses_register(self) -> bool {
        self.opcode & 8 != 0
    }

    /// The destination, as a register that is written.
    fn target(self) -> Verdict<U<4>> {
        match self.destination {
            FRAME_POINTER => Err("r10 cannot be written".into()),
            register => Ok(number(register)),
        }
    }

    /// An instruction with its destination and its source or immediate as operands.
    fn binary(self, operation: Operation, is_wide: bool) -> Verdict<Instruction> {
        let right = match (self.uses_register(), self.source, self.immediate) {
            (true, source, 0) => source,
            (false, 0, _) => Instruction::NO_REGISTER,
            _ => return Err("it has both a source register and an immediate".into()),
        };
        let (left, right, immediate) =
            (number(self.destination), number(right), self.immediate as u32);
        Ok(Instruction { left, right, immediate, is_wide, ..of(operation) })
    }

    fn load_immediate(self, next: Option<&Self>) -> Verdict {
        let high = match (self.opcode, self.source, next) {
            (0x20 | 0x28 | 0x30 | 0x38, ..) => {
                return Err(left_out("`ldabs`", "there is no packet"));
            }
            (0x40 | 0x48 | 0x50 | 0x58, ..) => {
                return Err(left_out("`ldind`", "there is no packet"));
            }
            (LOAD_IMMEDIATE, 1.., _) => {
                return Err(left_out("`lddw` of a map or an address", "use a region"));
            }
            (
                LOAD_IMMEDIATE,
                _,
                Some(&Self { opcode: 0, destination: 0, source: 0, offset: 0, immediate }),
            ) if self.offset == 0 => immediate,
            (LOAD_IMMEDIATE, ..) => return Err("`lddw` lacks its second half".into()),
            _ => return self.unknown(),
        };
        let target = self.target()?;
        let low = Instruction { target, immediate: self.immediate as u32, ..of(Operation::Move) };
        let high_half =
            Instruction { left: target, target, immediate: high as u32, ..of(Operation::SetHigh) };
        if high == self.immediate >> 31 { plain([low]) } else { plain([low, high_half]) }
    }

    fn access(self) -> Verdict {
        const PLAIN: u8 = 3;
        const SIGNED: u8 = 4;
        const ATOMIC: u8 = 6;
        let size =
            [Size::Word, Size::Half, Size::Byte, Size::Double][usize::from(self.opcode >> 3 & 3)];
        let (offset, immediate) = (self.offset as u16, self.immediate as u32);
        let store =
            Instruction { left: number(self.destination), offset, size, ..of(Operation::Store) };
        match (self.opcode & 7, self.opcode >> 5, self.source, immediate) {
            (1, mode @ (PLAIN | SIGNED), source, 0) if mode == PLAIN || size != Size::Double => {
                let (left, target, is_signed) = (number(source), self.target()?, mode == SIGNED);
                plain([Instruction {
                    left,
                    target,
                    offset,
                    size,
                    is_signed,
                    ..of(Operation::Load)
                }])
            }
            (2, PLAIN, 0, _) => plain([Instruction { immediate, ..store }]),
            (3, PLAIN, source, 0) => plain([Instruction { right: number(source), ..store }]),
            (3, ATOMIC, ..) => {
                let name = match immediate & !1 {
                    0x00 => "add",
                    0x40 => "or",
                    0x50 => "and",
                    0xa0 => "xor",
                    0xe0 => "xchg",
                    0xf0 => "cmpxchg",
                    _ => return self.unknown(),
                };
                let advice =
                    "a run shares no memory; use `dpu_fetch_add` or `dpu_compare_swap` on a region";
                Err(left_out(&format!("`lock {name}`"), advice))
            }
            _ => self.unknown(),
        }
    }

    fn arithmetic(self, is_wide: bool) -> Verdict {
        use Operation::*;
        let (code, target) = (self.opcode >> 4, self.target()?);
        let with =
            |operation| Ok::<_, String>(Instruction { target, ..self.binary(operation, is_wide)? });
        let instruction = match (code, self.offset) {
            (0x0, 0) => with(Add)?,
            (0x1, 0) => with(Subtract)?,
            (0x2, 0) => with(Multiply)?,
            (0x4, 0) => with(Or)?,
            (0x5, 0) => with(And)?,
            (0x6, 0) => with(ShiftLeft)?,
            (0x7, 0) => with(ShiftRight)?,
            (0xa, 0) => with(Xor)?,
            (0xb, 0) => with(Move)?,
            (0xc, 0) => Instruction { is_signed: true, ..with(ShiftRight)? },
            (0x8, 0) if !self.uses_register() && self.immediate == 0 => {
                Instruction { immediate: u32::MAX, ..with(Multiply)? }
            }
            (0x3 | 0x9, 0 | 1) => {
                let errand = if code == 0x3 { Errand::Divide } else { Errand::Remainder };
                let (offset, is_signed) = (errand.code() as u16, self.offset == 1);
                let division = Instruction { offset, is_signed, ..self.binary(Call, is_wide)? };
                let size = if is_wide { Size::Double } else { Size::Word };
                return plain([division, load_own(self.destination, WORD_OFFSET, size)]);
            }
            (0xb, bits @ (8 | 16 | 32)) if self.uses_register() && (is_wide || bits < 32) => {
                let size = size_of_bits(bits.into()).expect("these are sizes");
                Instruction { size, is_signed: true, ..with(Move)? }
            }
            (0xd, 0) if self.source == 0 && !(is_wide && self.uses_register()) => {
                let size = size_of_bits(self.immediate).filter(|&size| size != Size::Byte);
                let Some(size) = size else { return self.unknown() };
                // To make a number little-endian only cuts it to size.
                let operation = if is_wide || self.uses_register() { Swap } else { Move };
                Instruction { left: target, right: target, target, size, ..of(operation) }
            }
            _ => return self.unknown(),
        };
        plain([instruction])
    }

    fn jump(self, is_wide: bool) -> Verdict {
        use Operation::*;
        let Self { opcode, destination, source, offset, immediate } = self;
        let jumping = |instruction, distance| {
            Ok(Decoded { instructions: vec![instruction], distance: Some(distance) })
        };
        let always = Instruction { right: number(0), ..of(JumpIfEqual) };
        let (operation, is_signed, is_inverse) = match (opcode, opcode >> 4) {
            (0x05, _) if (destination, source, immediate) == (0, 0, 0) => {
                return jumping(always, offset.into());
            }
            (0x06, _) if (destination, source, offset) == (0, 0, 0) => {
                return jumping(always, immediate);
            }
            (0x85, _) if (destination, offset) == (0, 0) => return self.call(),
            (0x8d, _) => {
                return Err(left_out(
                    "`callx`",
                    "call helpers by their numbers, and compile with -O2",
                ));
            }
            (0x95, _) if (destination, source, offset, immediate) == (0, 0, 0, 0) => {
                return plain([call(Errand::Exit)]);
            }
            (_, 0x1) => (JumpIfEqual, false, false),
            (_, 0x5) => (JumpIfEqual, false, true),
            (_, 0x4) => (JumpIfAny, false, false),
            (_, code @ (0x2 | 0x6)) => (JumpIfGreater, code == 0x6, false),
            (_, code @ (0xb | 0xd)) => (JumpIfGreater, code == 0xd, true),
            (_, code @ (0xa | 0xc)) => (JumpIfLess, code == 0xc, false),
            (_, code @ (0x3 | 0x7)) => (JumpIfLess, code == 0x7, true),
            _ => return self.unknown(),
        };
        jumping(
            Instruction { is_signed, is_inverse, ..self.binary(operation, is_wide)? },
            offset.into(),
        )
    }

    fn call(self) -> Verdict {
        let helper =
            usize::try_from(self.immediate).ok().and_then(|it| HELPERS.get(it.checked_sub(1)?));
        let &(errand, is_inverse) = match (self.source, helper) {
            (0, Some(helper)) => helper,
            (0, None) => {
                return Err(format!(
                    "there is no helper {}: `dpu_bpf.h` has them all",
                    self.immediate
                ));
            }
            (1, _) => return Err(left_out("`call` of a local function", "mark that `DPU_INLINE`")),
            _ => return Err(left_out("`call` of a kernel function", "there is no kernel")),
        };
        let instruction =
            Instruction { left: number(1), right: number(2), is_inverse, ..call(errand) };
        match errand {
            Errand::CompareSwap | Errand::FetchAdd => {
                plain([instruction, load_own(0, WORD_OFFSET, Size::Double)])
            }
            _ => plain([instruction]),
        }
    }
}

fn left_out(name: &str, advice: &str) -> String {
    format!("{name} is left out: {advice}")
}

impl Instruction {
    /// The same in a program that starts at `entry`.
    pub fn placed_at(self, entry: u16) -> Self {
        use Operation::*;
        match self.operation {
            JumpIfEqual | JumpIfLess | JumpIfGreater | JumpIfAny => {
                Self { offset: self.offset + entry, ..self }
            }
            _ => self,
        }
    }
}
