//! Verbs on regions: how an accelerator reaches memory that belongs to none of its requests.
//!
//! A *region* is memory that a client has exported, or a part of the node's own. A verb names one by its
//! number, and acts with the rights of the tenant whose connection it names. It needs no claim. It
//! waits in the node for as long as the region's owner makes it, and holds up no other owner's verbs.
//!
//! Verbs are not ordered among themselves. One that starts after another's end sees what that did.

use hdl_gen::packet::{Beat, Packets};
use hdl_gen::prelude::*;

/// The most that one verb moves.
pub const MAX_VERB_BYTES: usize = 8192;
/// The verbs that all of a node's accelerators can have under way together.
pub const MAX_LABELS: usize = 4096;

/// What a [`RegionVerb`] does.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Read,
    /// Its bytes are asked for with a [`Demand`].
    Write,
    /// Both atomics act on an aligned little-endian word of 8 bytes, and give what it held before.
    CompareSwap,
    FetchAdd,
}

/// The numbers that an atomic needs.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Operands {
    /// What is swapped in, or added.
    pub operand: u64,
    pub compare: u64,
}

/// One access to a region.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct RegionVerb {
    /// Below the accelerator's `region_labels`, and that of none of its verbs that have not ended.
    pub label: u16,
    /// That of the request on whose behalf it is made.
    pub connection: u16,
    pub action: Action,
    pub region: u32,
    pub offset: u32,
    /// An atomic's is 8, whatever this says.
    pub length: u16,
    pub operands: Operands,
}

/// Why a verb failed.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[bundle(width = 4)]
#[non_exhaustive]
pub enum RegionFault {
    #[doc(hidden)]
    #[error("the access succeeded")]
    None,
    /// A region in which the tenant has no right looks the same.
    #[error("there is no such region, or it has been withdrawn")]
    NoRegion,
    #[error("the tenant lacks that right in the region")]
    Forbidden,
    #[error("the access reaches beyond the region's end")]
    OutOfBounds,
    #[error("an atomic's offset must be a multiple of 8")]
    Misaligned,
    #[error("one access moves at most {MAX_VERB_BYTES} bytes")]
    TooLong,
    /// A write or an atomic may or may not have happened.
    #[error("the connection to the region's owner has failed")]
    OwnerLost,
    #[error("the node's memory answered with an error")]
    MemoryError,
}

impl RegionFault {
    /// A request that ends with a fault has `Status::CoreError`, and the fault's number plus this.
    pub const FIRST_CODE: u32 = 256;

    /// The fault that such a `code` stands for.
    pub fn of_error(code: u32) -> Option<Self> {
        let number = code.checked_sub(Self::FIRST_CODE)?;
        Self::from_code(number.into()).filter(|&fault| fault != Self::None)
    }

    /// The code of `fault`, 32 bits wide.
    #[doc(hidden)]
    pub fn error_of(fault: Enum<Self>) -> UInt {
        fault.pack().widen(32) | Self::FIRST_CODE
    }
}

/// The head of what comes of a verb: a part of the bytes that it has read, or else an empty packet.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Outcome {
    pub label: u16,
    /// How far into the read the packet starts: a multiple of 256.
    pub position: u16,
    /// The verb has ended with this packet, and its label is free. A write is in the region by then.
    pub ends_verb: bool,
    /// It counts on the last beat of a packet that ends its verb.
    pub fault: RegionFault,
}

/// Asks for the bytes of a write, as one packet of this length.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Demand {
    pub label: u16,
    pub length: u16,
}

/// What an accelerator that uses regions drives.
#[derive(Interface)]
pub struct RegionRequests {
    pub verbs: Stream<RegionVerbSig>,
    /// One packet for each demand, in their order.
    pub payloads: Packets<()>,
    /// Holds while it can serve nobody until some of its verbs end. If others wait for it meanwhile,
    /// the node gives a silent owner up early.
    pub is_blocked: Bool,
}

/// What it is answered. All users of regions share these paths, so it must take each outcome and meet
/// each demand without waiting for any client.
#[derive(Interface)]
pub struct RegionReplies {
    pub outcomes: Packets<OutcomeSig>,
    pub demands: Stream<DemandSig>,
}

/// A user's requests, as the accelerator that serves the regions gets them.
#[doc(hidden)]
#[derive(Interface)]
pub struct RegionUser {
    pub labels: usize,
    pub requests: RegionRequests,
}

impl RegionRequests {
    /// Asks for nothing.
    #[track_caller]
    pub fn idle() -> Self {
        let is_blocked = false.constant();
        Self { verbs: idle::<RegionVerb>(), payloads: idle::<Beat<()>>(), is_blocked }
    }
}

impl RegionReplies {
    /// Answers nothing.
    #[track_caller]
    pub fn idle() -> Self {
        Self { outcomes: idle::<Beat<Outcome>>(), demands: idle::<Demand>() }
    }
}

/// A stream that never offers anything, and needs no consumer.
#[track_caller]
pub(crate) fn idle<B: Bundle>() -> Stream<B::Sig> {
    Stream { valid: false.constant(), payload: B::zeros(), ready: wire(true) }
}
