//! RAAP: an accelerator call made of standard verbs. Fields are little-endian.

use hdl_gen::prelude::*;

pub const VERSION: u8 = 1;
/// The size of a slot, and so of the longest request: a header, and then the body.
pub const SLOT_BYTES: usize = 256;
/// The longest body: the accelerator's arguments, and any small input.
pub const MAX_BODY_BYTES: usize = SLOT_BYTES - RequestHeader::BYTES;
/// The most credits that one connection can have.
pub const MAX_CREDITS: usize = 1 << 12;
/// The most steps that a chain has.
pub const MAX_STEPS: usize = 8;

/// Zeros that every client may READ on its RC queue pair, to try a full-size frame from the node.
pub const PROBE: RemoteBuffer = RemoteBuffer { address: 0, rkey: 0x5052_4f42, length: 4096 };

/// The start of the UD SEND that makes a request. Every version keeps the fields up to `token`.
#[derive(Bundle, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RequestHeader {
    pub version: u8,
    /// The accelerator's index in the node.
    pub accelerator: u8,
    pub connection: u16,
    /// Which of the connection's slots the request takes, from 0.
    pub credit: u16,
    /// Must be zero.
    pub flags: u16,
    /// How many requests this credit has carried before.
    pub sequence: u32,
    /// Must be zero.
    pub reserved: u32,
    pub token: u64,
    pub input: RemoteBuffer,
    pub output: RemoteBuffer,
}

/// Registered memory of the client's.
#[derive(Bundle, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RemoteBuffer {
    pub address: u64,
    pub rkey: u32,
    pub length: u32,
}

/// How a request ended.
///
/// Like `errno`, these are one fixed vocabulary that all accelerators share. One that has something
/// else to say gives [`CoreError`](Self::CoreError), with a code of its own.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[bundle(width = 5)]
#[non_exhaustive]
pub enum Status {
    #[error("the request succeeded")]
    Ok,
    #[error("the node does not speak this client's version of RAAP")]
    UnsupportedVersion,
    /// The request is too short or too long, sets reserved bits, or has a buffer that wraps around.
    #[error("the node found the request malformed")]
    Malformed,
    #[error("the accelerator does not accept the request's arguments")]
    BadArguments,
    #[error("the connection has no key for this operation")]
    NoKey,
    /// The length is what the result needs.
    #[error("the result does not fit the output")]
    Overflow,
    /// No client ever sees this.
    #[error("the connection failed")]
    ConnectionFailed,
    /// It may also have broken the rules of HVerb.
    #[error("the accelerator failed")]
    AcceleratorFault,
    #[error("nothing is stored under the key")]
    NotFound = 8,
    #[error("the key is longer than the accelerator takes")]
    KeyTooLong,
    #[error("the value is longer than the accelerator takes")]
    ValueTooLong,
    #[error("the connection has no namespace")]
    NoNamespace,
    #[error("the tenant's quota has no room for the value")]
    NoRoom,
    /// The output must not be used.
    #[error("the authentication tag does not match")]
    BadTag = 13,
    #[error("the input is longer than the accelerator takes")]
    TooLong = 15,
    #[error("the accelerator stalled past its time-out, and was reset")]
    TimedOut,
    /// The length is the error's code.
    #[error("the core reports an error")]
    CoreError,
    #[error("the connection is in no group")]
    NoGroup,
    #[error("a member of the group has died or left")]
    MemberLost,
    #[error("a member of the group missed the deadline")]
    DeadlineMissed,
    #[error("the members' elements differ in type")]
    TypeMismatch,
    #[error("the members ask for different operations, operators or roots")]
    OperationMismatch,
    #[error("the members' vectors differ in length")]
    LengthMismatch,
}

/// The immediate of a request's final WRITE, as a 32-bit number.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Completion {
    pub credit: U<12>,
    pub status: Status,
    pub reserved: bool,
    /// The result's total length, or [`Completion::SEE_RECEIPT`].
    pub length: U<14>,
}

impl Completion {
    /// The final WRITE has filled the credit's [`Receipt`]: the length is this or more, or a failure
    /// has a [`Detail`].
    pub const SEE_RECEIPT: u32 = (1 << 14) - 1;
}

/// What a [`Completion`] has no room for. A client keeps an array with one for each credit.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Receipt {
    pub length: u32,
    /// A [`Detail`], or zero.
    pub detail: u32,
}

/// More about a failure. If it has a cause, the receipt's length is the bytes that the core took.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Detail {
    /// The bytes that the core gave. All ones stand for that many or more.
    pub given: U<24>,
    pub cause: Cause,
    /// The step of a chain that failed, from 1; or zero.
    pub step: U<4>,
}

/// What a core that stalled was waited for, or which rule one broke.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[bundle(width = 4)]
#[non_exhaustive]
pub enum Cause {
    #[error("no more is known")]
    Unknown,
    #[error("the node waited for it to accept its registers")]
    NotReady,
    #[error("the node waited for it to take the news that a connection has ended")]
    NoticeRefused,
    #[error("the node waited for it to take more input")]
    InputRefused,
    #[error("the node waited for the end of its result")]
    ResultUnfinished,
    #[error("its result went on and on, beyond all that there was room or use for")]
    ResultEndless,
    #[error("it changed or withdrew a word that it had offered")]
    Handshake,
    #[error("it offered more after the end of its result")]
    SecondResult,
    #[error("its AXI4 master addressed memory outside its window")]
    OutsideWindow,
    #[error("its AXI4 master broke a rule of the bus")]
    BusRule,
    #[error("its AXI4 master left a burst unfinished")]
    BusHung,
    #[error("the memory answered one of its accesses with an error")]
    MemoryError,
    #[error("it refused the write of an argument, or of its start")]
    RefusedRegister,
}
