//! The requester's atomics, in an engine that makes them.
//!
//! An atomic is ordered, repeated and answered as a READ of 8 bytes is, and only its packets differ.
//! They pass for a READ's if the last bytes of their headers are taken for payload:
//!
//! ```text
//! request:   BTH │ address, rkey │ operand, compare
//! response:  BTH │ AETH          │ what the word held
//!                  "the headers"   "the payload"
//! ```

use dpu_abi::engine::{ReadKind, Verb};
use dpu_abi::regions::Operands;
use dpu_abi::wire::Opcode;
use hdl_gen::packet::BeatSig;
use hdl_gen::prelude::*;

use crate::packetize::OutgoingSig;

/// The bytes between the BTH and what counts as the payload of a packet that leaves.
pub fn sent_extension(opcode: Opcode, makes_atomics: bool) -> usize {
    let is_atomic = makes_atomics && matches!(opcode, Opcode::CompareSwap | Opcode::FetchAdd);
    opcode.extension_bytes() - if is_atomic { Operands::BYTES } else { 0 }
}

/// The same for one that arrives.
pub fn received_extension(opcode: Opcode, makes_atomics: bool) -> usize {
    let is_atomic = makes_atomics && opcode == Opcode::AtomicAcknowledge;
    opcode.extension_bytes() - if is_atomic { u64::BYTES } else { 0 }
}

/// Turns the packet of a READ into an atomic's, if its work had this `verb` and `immediate`.
#[named]
pub fn as_atomic(
    beat: BeatSig<OutgoingSig>,
    verb: Enum<Verb>,
    immediate: UInt,
) -> BeatSig<OutgoingSig> {
    let kind = ReadKind::unpack(immediate.bits(ReadKind::BITS));
    let is_atomic = verb.eq(Verb::Read) & kind.is_atomic;
    let opcode = kind.adds.select(Opcode::FetchAdd, Opcode::CompareSwap);
    let head = OutgoingSig {
        opcode: is_atomic.select(opcode, beat.head.opcode),
        length: is_atomic.select(Operands::BYTES, beat.head.length),
        ..beat.head
    };
    BeatSig { head, bytes: is_atomic.select(Operands::BYTES, beat.bytes), ..beat }
}
