//! What travels from the parser to the deparser.

use dpu_abi::rmt::{
    CONTAINERS, Destination, Kind, LONG_BYTES, METADATA, NETWORK, SLOTS, Source, TRANSPORT,
};
use hdl_gen::prelude::*;

pub const SLOT_COUNT: usize = SLOTS.len();
/// Of the word at which a header ends.
pub const END_BITS: usize = index_width(LONG_BYTES / 2);

/// The containers of all slots.
pub type Extracted = [UInt; METADATA.start];

/// The header vector, and all else that a stage reads or changes.
#[derive(Clone, Copy, Signal)]
pub struct Vector {
    pub containers: [UInt; CONTAINERS],
    pub flow_hash: UInt,
    /// The set of headers that were parsed.
    pub headers: UInt,
    pub source: Enum<Source>,
    pub is_egress: Bool,
    /// Whether the table of the stage before has matched, there or earlier.
    pub is_matched: Bool,
    /// The set of headers to remove.
    pub pop: UInt,
    pub push: PushSig,
    pub verifies: Bool,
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

impl ExtentSig {
    pub fn holds(self, kind: Kind) -> Bool {
        self.is_present & self.kind.eq(kind)
    }
}

/// What the slots of IP, and of UDP or TCP, hold.
#[derive(Clone, Copy, Signal)]
pub struct Roles {
    pub has_ipv4: Bool,
    pub has_ipv6: Bool,
    pub has_udp: Bool,
    pub has_tcp: Bool,
}

impl Roles {
    #[named]
    pub fn of(extents: [ExtentSig; SLOT_COUNT]) -> Self {
        let (network, transport) = (extents[NETWORK], extents[TRANSPORT]);
        let (has_ipv4, has_ipv6) = (network.holds(Kind::Ipv4), network.holds(Kind::Ipv6));
        let follows_ip = (has_ipv4 | has_ipv6) & transport.at.gt(network.at);
        let [has_udp, has_tcp] = [Kind::Udp, Kind::Tcp].map(|it| follows_ip & transport.holds(it));
        Self { has_ipv4, has_ipv6, has_udp, has_tcp }
    }
}

/// A header, which starts where the one before it ends.
#[derive(Bundle, Clone, Copy)]
pub struct Span {
    pub is_parsed: bool,
    pub header: U<4>,
    /// In words. Zero in the spans before the first header.
    pub end: U<END_BITS>,
}
