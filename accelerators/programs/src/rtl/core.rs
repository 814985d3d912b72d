//! The core: a pipeline of six stages, each of which works for another thread.
//!
//! ```text
//! pick, fetch ─► registers ─► operands ─► execute ─► branch, load ─► store ─► write back ─┐
//!  ▲                                        └─► stops                                     │
//!  └──────────────────────────────────────────────────────────────────────────────────────┘
//! ```
//!
//! A thread's next instruction starts only after its last has ended. So nothing is forwarded, predicted
//! or stalled, and six threads keep the core busy.

use dpu_programs_host::abi::{
    Capacity, DIVISION_STEPS, Errand, Instruction, InstructionSig, MEMORY_ADDRESS, MEMORY_BYTES,
    Operation, ProgramFault, Size, Tag, TagSig,
};
use hdl_gen::prelude::*;

use super::alu;
use super::messages::{PLACE_BITS, StopSig, StoringSig, Turn, TurnSig, address_of};
use super::scratch::LOAD_CYCLES;

/// While quick threads want every turn, slow ones get one in so many of those that come free.
const SLOW_TURNS: usize = 16;

#[derive(Interface)]
pub struct Core {
    /// Addresses in the scratch.
    pub loads: Flow<UInt>,
    pub stores: Flow<StoringSig>,
    pub stops: Flow<StopSig>,
    /// An instruction is executed.
    pub steps: Bool,
}

/// Runs each of `turns` until it stops. `loaded` is what the scratch gives for each load. While that
/// `is_wanted` by others, slow threads leave it alone.
#[module]
pub fn barrel_core(
    capacity: &Capacity,
    code: Flow<(UInt, TagSig, InstructionSig)>,
    turns: Stream<TurnSig>,
    loaded: UInt,
    is_wanted: Bool,
) -> Core {
    let threads = capacity.threads as usize;
    let store = Ram::like((Tag::zeros(), Instruction::zeros()), capacity.instructions as usize);
    store.write(code.valid, store.wrap(code.payload.0), (code.payload.1, code.payload.2));
    // With a memory for each register, one instruction can read four of them and clear all.
    let files = Vec::from_iter((0..Instruction::FRAME_POINTER).map(|_| Ram::<u64>::new(threads)));

    let finished = back_edge::<Flow<Turn>>();
    let (mut pipe, turn) = Pipeline::from_flow(pick(threads, finished, turns, is_wanted));
    let (tag, instruction) = pipe.read(store, store.wrap(turn.next));
    meet!(pipe, turn, tag, instruction);
    let mut registers = Vec::from_iter(files.iter().map(|&it| pipe.read(it, it.wrap(turn.thread))));
    step!(pipe, turn, tag, instruction);

    registers.push((MEMORY_ADDRESS + MEMORY_BYTES as u64).constant());
    let left = instruction.left.choose(&registers);
    let (third, fourth) = (registers[3], registers[4]);
    registers.push(instruction.immediate.signed().widen(64).pack());
    let right = instruction.right.choose(&registers);
    let is = |operation: Operation| instruction.operation.eq(operation);
    let is_foreign =
        tag.ne(turn.tag) | is(Operation::Vacant) | (turn.age.eq(0) & !is(Operation::Enter));
    let fault = wire(ProgramFault::None);
    fault.set_when(turn.steps_left.top_bit(), ProgramFault::OutOfSteps);
    fault.set_when(is_foreign, ProgramFault::NoProgram);
    fault.set_when(turn.has_strayed, ProgramFault::BadAddress);
    step!(pipe, turn, instruction, left, right, third, fourth, fault);

    let InstructionSig { operation, offset, is_signed, is_inverse, .. } = instruction;
    let (first, second) = (alu::operand(instruction, left), alu::operand(instruction, right));
    let errand = Enum::<Errand>::from_code(offset.bits(..Errand::WIDTH));
    let divides =
        operation.eq(Operation::Call) & errand.is_any(&[Errand::Divide, Errand::Remainder]);
    let turn = TurnSig {
        next: turn.next + 1,
        steps_left: turn.steps_left - divides.select(DIVISION_STEPS, uint(25, 1)),
        age: turn.age.increment_if(!turn.age.top_bit()),
        ..turn
    };
    let has_fault = fault.ne(ProgramFault::None);
    let (leaves, steps) =
        (has_fault | operation.eq(Operation::Call), (pipe.fire() & !has_fault).any_stage());
    let stop = StopSig {
        turn,
        fault,
        errand,
        goes_on: is_inverse,
        is_signed,
        first,
        second,
        third,
        fourth,
    };
    let stops = pipe.flow(stop).filter(leaves);
    pipe.filter(!leaves);
    let address = left + offset.signed().widen(64).pack();
    step!(pipe, turn, instruction, address, parts = alu::execute(instruction, first, second));

    let is = |operation: Operation| instruction.operation.eq(operation);
    let loads = pipe.flow(address_of(turn.thread, address)).filter(is(Operation::Load));
    let has_strayed =
        (is(Operation::Load) | is(Operation::Store)) & !is_inside(address, instruction.size);
    let next = alu::jumps(instruction, parts).select(instruction.offset, turn.next);
    let (value, columns) = (alu::value(instruction, parts), alu::columns(parts));
    let asked_at = pipe.latency();
    step!(pipe, instruction, address, value, columns, turn = TurnSig { next, has_strayed, ..turn });

    let storing = StoringSig {
        address: address_of(turn.thread, address),
        data: value,
        size: instruction.size,
    };
    let stores =
        pipe.flow(storing).filter(instruction.operation.eq(Operation::Store) & !turn.has_strayed);
    let value = instruction.operation.eq(Operation::Multiply).select(alu::product(columns), value);
    step!(pipe, turn, instruction, value);

    assert_eq!(pipe.latency() - asked_at, LOAD_CYCLES, "a load's word comes in the last stage");
    let result =
        alu::result(instruction, instruction.operation.eq(Operation::Load).select(loaded, value));
    for (number, file) in files.into_iter().enumerate() {
        let is_written = instruction.target.eq(number) | instruction.operation.eq(Operation::Enter);
        file.write(pipe.fire() & is_written, file.wrap(turn.thread), result);
    }
    finished.set(pipe.flow(turn));
    Core { loads, stores, stops, steps }
}

/// Chooses the next thread. One that has `finished` an instruction keeps its place in the pipeline while
/// it is young. So a long or endless run gets only the turns that short ones leave.
#[named]
fn pick(
    threads: usize,
    finished: Flow<TurnSig>,
    turns: Stream<TurnSig>,
    is_wanted: Bool,
) -> Flow<TurnSig> {
    let is_slow = finished.payload.age.top_bit();
    let (quick, slow) = (finished.filter(!is_slow), finished.filter(is_slow).queue(threads));
    let is_due = wrapping_count(SLOW_TURNS, !quick.valid).all();
    let takes_slow = slow.valid & !is_wanted & (is_due | !turns.valid);
    let (has_slow, slow) = slow.accept_when(!quick.valid & takes_slow);
    let (has_other, other) = turns.accept_when(!quick.valid & !takes_slow);
    quick.or(Flow::new(has_slow | has_other, takes_slow.select(slow, other))).any_stage()
}

/// Whether `size` bytes at `address` lie in a thread's memory.
#[named]
fn is_inside(address: UInt, size: Enum<Size>) -> Bool {
    let place = address.bits(..PLACE_BITS);
    let fits = size.pack().choose(&[1, 2, 4, 8].map(|bytes| place.le(MEMORY_BYTES - bytes)));
    address.bits(PLACE_BITS..).eq(MEMORY_ADDRESS >> PLACE_BITS) & fits
}
