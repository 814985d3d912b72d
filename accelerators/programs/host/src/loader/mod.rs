//! From an eBPF object to the core's instructions.
//!
//! The client finds the code in the object, and the agent translates it. That checks each opcode,
//! register, jump and helper. It proves nothing about addresses or loops, as Linux's verifier does:
//! the hardware bounds those while the program runs.

mod object;
#[cfg(test)]
mod tests;
mod translate;

pub use object::code_of;
pub use translate::translate;

/// The bytes of an eBPF instruction. One that loads 64 bits takes two such slots.
pub const SLOT_BYTES: usize = 8;
/// The most slots that any node has room for.
pub const MAX_SLOTS: usize = 16_384;

/// Why a program cannot be loaded.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BadProgram {
    /// The file is not an eBPF object with one function in it.
    #[error("{0}")]
    Object(String),
    /// The node does not run this instruction.
    #[error("instruction {index}: {problem}")]
    #[non_exhaustive]
    Instruction {
        /// Its number from 0, as `llvm-objdump -d` shows it.
        index: usize,
        /// What it is, and what to do about that.
        problem: String,
    },
}
