//! What passes between the blocks.

use dpu_abi::hverb::Handle;
use dpu_abi::raap::Status;
use dpu_abi::regions::{Operands, RegionFault};
use dpu_parts::words::Word;
use dpu_programs_host::abi::{
    Budget, Errand, MEMORY_BYTES, ProgramFault, Size, TENANTS, Tag, VERBS_PER_THREAD,
};
use hdl_gen::prelude::*;

use super::MAX_THREADS;

pub type Thread = U<{ index_width(MAX_THREADS) }>;
pub type Tenant = U<{ index_width(TENANTS) }>;
/// Its low bits count a thread's verbs, and the others are the thread.
pub type Label = U<{ index_width(MAX_THREADS * VERBS_PER_THREAD) }>;
/// The bits of an address within a thread's memory.
pub const PLACE_BITS: usize = index_width(MEMORY_BYTES);
/// A thread that has run this many instructions gives way to those that have not.
pub const QUICK_STEPS: usize = 256;

/// A thread that can run its next instruction.
#[derive(Bundle, Clone, Copy)]
pub struct Turn {
    pub thread: Thread,
    pub next: u16,
    pub tag: Tag,
    /// In two's complement. At zero it may run one more.
    pub steps_left: U<25>,
    /// The instructions that it has run, up to `QUICK_STEPS`.
    pub age: U<{ index_width(QUICK_STEPS + 1) }>,
    /// It has not left the core yet.
    pub is_new: bool,
    /// Its latest instruction has used a wild address.
    pub has_strayed: bool,
}

/// A thread that leaves the core.
#[derive(Bundle, Clone, Copy)]
pub struct Stop {
    pub turn: Turn,
    /// If there is one, nothing else counts.
    pub fault: ProgramFault,
    pub errand: Errand,
    pub goes_on: bool,
    pub is_signed: bool,
    pub first: u64,
    pub second: u64,
    pub third: u64,
    pub fourth: u64,
}

/// Whom a thread works for.
#[derive(Bundle, Clone, Copy)]
pub struct Caller {
    pub handle: Handle,
    pub connection: u16,
    pub tenant: Tenant,
}

/// A thread that has been given a request.
#[derive(Bundle, Clone, Copy)]
pub struct Context {
    pub thread: Thread,
    pub caller: Caller,
    pub budget: Budget,
}

/// An errand that has been allowed, without the numbers of an atomic or a division.
#[derive(Bundle, Clone, Copy)]
pub struct Task {
    pub errand: Errand,
    pub label: Label,
    pub caller: Caller,
    pub region: u32,
    pub offset: u32,
    pub length: U<14>,
    /// Where its bytes are in the thread's memory.
    pub place: U<PLACE_BITS>,
    /// Where they go in the result. For an exit, the result's length or the error's code.
    pub position: u32,
    /// That of an exit.
    pub status: Status,
}

#[derive(Bundle, Clone, Copy)]
pub struct Job {
    pub task: Task,
    /// A division's are the dividend, and then the divisor.
    pub operands: Operands,
    pub is_signed: bool,
}

/// A job of this thread's has ended.
#[derive(Bundle, Clone, Copy)]
pub struct Done {
    pub thread: Thread,
    pub fault: RegionFault,
}

/// A thread whose request has ended.
#[derive(Bundle, Clone, Copy)]
pub struct Release {
    pub thread: Thread,
    pub tenant: Tenant,
}

/// A store of the core's.
#[derive(Bundle, Clone, Copy)]
pub struct Storing {
    pub address: U<{ index_width(MAX_THREADS) + PLACE_BITS }>,
    pub data: u64,
    pub size: Size,
}

/// A change to a row of the scratch, and what follows from it once it has been made.
#[derive(Clone, Copy, Signal)]
pub struct Fill {
    pub word: Word,
    pub start: Flow<TurnSig>,
    pub done: Flow<DoneSig>,
}

/// The thread that a label is of.
pub fn thread_of(label: UInt) -> UInt {
    label.bits(index_width(VERBS_PER_THREAD)..).resize(Thread::WIDTH)
}

/// The address in the scratch of a `place` in the memory of `thread`.
pub fn address_of(thread: UInt, place: UInt) -> UInt {
    concat([place.bits(..PLACE_BITS), thread])
}

/// Nothing of this type.
pub fn none<B: Bundle>() -> Flow<B::Sig> {
    Flow::new(false.constant(), B::zeros())
}
