//! What travels from the parser to the deparser.

use dpu_abi::rmt::{CONTAINERS, Destination, Kind, METADATA, SLOTS, Source};
use hdl_gen::prelude::*;

pub const SLOT_COUNT: usize = SLOTS.len();

/// The containers of all slots.
pub type Extracted = [UInt; METADATA.start];

/// The header vector, and all else that a stage reads or changes.
#[derive(Clone, Copy, Signal)]
pub struct Vector {
    pub containers: [UInt; CONTAINERS],
    /// The set of headers that were parsed.
    pub headers: UInt,
    pub source: Enum<Source>,
    pub is_egress: Bool,
    /// Whether the table of the stage before has matched, there or earlier.
    pub is_matched: Bool,
    /// The set of headers to remove.
    pub pop: UInt,
    pub push: PushSig,
    pub destination: Enum<Destination>,
}

#[derive(Bundle, Clone, Copy)]
pub struct Push {
    pub is_wanted: bool,
    /// A set of headers.
    pub after: u16,
    pub template: U<4>,
}

/// Where a frame's headers lie.
#[derive(Clone, Copy, Signal)]
pub struct Layout {
    pub slots: [ExtentSig; SLOT_COUNT],
    /// Some [`Span`]s, in the frame's order.
    pub spans: UInt,
    /// The frame's bytes, in egress.
    pub length: UInt,
}

/// Where a slot's bytes came from.
#[derive(Bundle, Clone, Copy)]
pub struct Extent {
    pub is_present: bool,
    /// In words.
    pub at: U<6>,
    pub kind: Kind,
}

/// A header, which starts where the one before it ends.
#[derive(Bundle, Clone, Copy)]
pub struct Span {
    pub is_parsed: bool,
    pub header: U<4>,
    /// In words. Zero in the spans before the first header.
    pub end: U<7>,
}
