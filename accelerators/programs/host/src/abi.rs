//! The requests, instructions and registers of `programs`.

use dpu_abi::raap::MAX_BODY_BYTES;
use hdl_gen::prelude::*;
use hdl_gen::regmap::{Command, Ro};

pub const NAME: &str = "programs";
/// The tenants that can be connected or have programs at a time.
pub const TENANTS: usize = 64;
/// The verbs that a run can have under way. A helper that starts the last of them waits for all.
pub const VERBS_PER_THREAD: usize = 4;
/// What a division counts as, in instructions.
pub const DIVISION_STEPS: u32 = 64;

/// All the memory that a run has: the request's body, and then zeros, whose end is its stack.
///
/// ```text
/// 0      8                   200     248    256                                1024
/// │ head │ arguments  ◄─ r1  │       │ word │                     the stack ─► │ ◄─ r10
/// ```
pub const MEMORY_BYTES: usize = 1024;
/// Its address. Every other is wild, zero too.
pub const MEMORY_ADDRESS: u64 = 0x1000_0000;
/// Where in it the result of an atomic or a division arrives.
pub const WORD_OFFSET: usize = 248;
pub const MAX_ARGUMENT_BYTES: usize = MAX_BODY_BYTES - Head::BYTES;

/// What a program returns if its key is not there. The request then has `Status::NotFound`.
pub const NOT_FOUND: u32 = 1;
/// The highest code of a program's own. It stands for any higher one too.
pub const MAX_OWN_CODE: u32 = 255;

/// The start of a request's body.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Head {
    /// Together these two are the program's number.
    pub entry: u16,
    pub serial: u16,
    /// That of the arguments which follow.
    pub length: u32,
}

/// Why the node has stopped a program.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ProgramFault {
    #[doc(hidden)]
    #[error("the program has not been stopped")]
    None,
    /// Another tenant's program looks the same.
    #[error("there is no such program, or it has been unloaded")]
    NoProgram,
    /// A load, a store or a helper's pointer.
    #[error("the program has used an address outside its own memory")]
    BadAddress,
    /// It is over the tenant's `max_program_steps`.
    #[error("the program has run more instructions than one request may")]
    OutOfSteps,
    /// It is over the tenant's `max_program_verbs`.
    #[error("the program has made more verbs than one request may")]
    OutOfVerbs,
    /// It is over the tenant's `max_program_bytes`.
    #[error("the program has moved more bytes than one request may")]
    OutOfBytes,
}

impl ProgramFault {
    /// A request that ends with one has `Status::CoreError`, and its number plus this.
    pub const FIRST_CODE: u32 = 272;

    /// The fault that such a `code` stands for.
    pub fn of_error(code: u32) -> Option<Self> {
        let number = code.checked_sub(Self::FIRST_CODE)?;
        Self::from_code(number.into()).filter(|&fault| fault != Self::None)
    }
}

/// What an [`Instruction`] does with its `left` register and its right operand.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    /// No program has this word.
    Vacant,
    /// Makes every register zero. A run can start nowhere else.
    Enter,
    Add,
    Subtract,
    Multiply,
    Or,
    And,
    Xor,
    ShiftLeft,
    ShiftRight,
    Move,
    /// Reverses the low `size` bytes.
    Swap,
    /// Puts the right operand's low half above the left's.
    SetHigh,
    /// The address is the left operand and `offset`.
    Load,
    Store,
    /// These go to the instruction at `offset`.
    JumpIfEqual,
    JumpIfLess,
    JumpIfGreater,
    JumpIfAny,
    /// Leaves the core for the [`Errand`] in `offset`, with its two operands, and r3 and r4.
    Call,
}

/// What a run has done for it outside the core.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Errand {
    Exit,
    Wait,
    /// These take a region, an offset, and a pointer and a length or else two operands.
    Read,
    Write,
    CompareSwap,
    FetchAdd,
    Output,
    Reply,
    Divide,
    Remainder,
}

/// 1, 2, 4 or 8 bytes.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    Byte,
    Half,
    Word,
    Double,
}

/// An instruction as the loader has decoded it.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Instruction {
    pub immediate: u32,
    pub offset: u16,
    pub operation: Operation,
    /// Registers. The right operand is the immediate, and nothing is written, if theirs is `NO_REGISTER`.
    pub left: U<4>,
    pub right: U<4>,
    pub target: U<4>,
    /// The bytes of the result that count, and are extended; or those of a store.
    pub size: Size,
    /// If not, the operands and the result have 32 bits.
    pub is_wide: bool,
    pub is_signed: bool,
    /// A jump is taken unless its condition holds. A call goes on without waiting for its verb.
    pub is_inverse: bool,
}

impl Instruction {
    pub const NO_REGISTER: u8 = 15;
    /// The one that cannot be written, and points beyond the stack.
    pub const FRAME_POINTER: u8 = 10;

    pub const VACANT: Self = Self {
        immediate: 0,
        offset: 0,
        operation: Operation::Vacant,
        left: U::ZERO,
        right: U::new(Self::NO_REGISTER as u128),
        target: U::new(Self::NO_REGISTER as u128),
        size: Size::Double,
        is_wide: true,
        is_signed: false,
        is_inverse: false,
    };
}

/// Whose an instruction is. A run executes only those with its own tag.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Tag {
    pub serial: u16,
    pub tenant: U<{ index_width(TENANTS) }>,
}

hdl_gen::registers! {
    /// The sizes that it was built with.
    pub const CAPACITY: Ro<Capacity> = Ro::at(0x0000);
    /// How many threads run a request.
    pub const BUSY_THREADS: Ro<u32> = Ro::at(0x0010);
    /// Requests that have been given a thread.
    pub const RUNS: Ro<u64> = Ro::at(0x0020);
    /// Instructions that have been executed.
    pub const STEPS: Ro<u64> = Ro::at(0x0028);
    /// Runs that the node has stopped, or in which a verb has failed.
    pub const FAULTS: Ro<u64> = Ro::at(0x0030);
    /// Says which tenant a connection is of, and what one of its requests may use.
    pub const SEAT: Command<Seat, ()> = Command::at(0x0100);
    /// Fills a run of words of the program store with one instruction.
    pub const STORE: Command<Store, ()> = Command::at(0x0200);
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Capacity {
    /// The requests that can run at once. One tenant gets a quarter of them. Both are powers of two.
    pub threads: u32,
    pub instructions: u32,
}

/// What one request may use.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Budget {
    pub bytes: U<28>,
    pub steps: U<24>,
    pub verbs: U<16>,
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Seat {
    pub connection: u16,
    pub tenant: U<{ index_width(TENANTS) }>,
    pub budget: Budget,
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Store {
    pub first: u16,
    pub last: u16,
    pub tag: Tag,
    pub instruction: Instruction,
}
