//! The node's event counters: 64 bits each, cleared by reset.
//!
//! Every frame that arrives raises `rx_frames`, and exactly one of [`Counter::frame_fates`].

use hdl_gen::prelude::*;
use hdl_gen::regmap::Ro;

macro_rules! counters {
    ($($(#[doc = $doc:literal])+ $name:ident = $code:literal,)*) => {
        #[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Counter {
            $($(#[doc = $doc])+ $name = $code,)*
        }

        impl Counter {
            /// What it counts.
            pub fn doc(self) -> &'static str {
                match self {
                    $(Self::$name => concat!($($doc),+).trim_ascii(),)*
                }
            }
        }
    };
}

counters! {
    /// Frames that arrived at the port.
    RxFrames = 0,
    /// Frames that left by the port.
    TxFrames = 1,
    /// Frames dropped because the receive buffer was full, or that of frames sent back.
    RxOverflows = 2,
    /// RoCEv2 frames dropped for a bad ICRC.
    RxIcrcErrors = 3,
    /// Frames dropped as too long, or shorter than their headers say.
    RxLengthErrors = 4,
    /// Frames dropped for a bad IPv4 checksum, and pings for a bad one of ICMP.
    RxChecksumErrors = 5,
    /// Frames that were steered to the engine, and dropped as not of a protocol that it speaks.
    RxNotOurs = 6,
    /// RoCEv2 frames dropped for their opcode, version or partition.
    RxUnsupported = 7,
    /// ARP and ping requests answered.
    RxAnswered = 8,
    /// ARP and ping requests dropped because too many answers were waiting, or no host can have sent them.
    RxUnanswered = 9,
    /// Datagrams passed to the gate.
    RxDatagrams = 10,
    /// Datagrams dropped because their QP number is of no UD QP that is ready.
    RxDatagramQpErrors = 11,
    /// Datagrams dropped for their Q_Key.
    RxQkeyErrors = 12,
    /// ACKs, NAKs and READ responses that the requester used.
    RxResponses = 13,
    /// RC packets dropped because their QP is not ready, or has another peer.
    RxQpErrors = 14,
    /// Responses dropped as duplicates, or for a PSN that was never sent.
    RxStale = 15,
    /// READ responses dropped because an earlier one is missing.
    RxOutOfOrder = 16,
    /// Responses dropped because they do not fit the request, by length or kind.
    RxBadResponses = 17,
    /// Frames that are not the node's, passed to the host.
    RxForwarded = 18,
    /// Frames for the host, dropped because it was not taking them or they were too long.
    RxHostDrops = 19,
    /// RC requests, and datagrams for a bound QP, that the responder executed.
    RxRequests = 20,
    /// RC requests that had been executed before.
    RxDuplicates = 21,
    /// RC requests dropped because an earlier one is missing.
    RxSequenceErrors = 22,
    /// RC requests refused with an RNR NAK.
    RxNotReady = 23,
    /// RC requests refused with NAK 0x61, for their opcode or length.
    RxInvalidRequests = 24,
    /// RC requests refused with NAK 0x62, for their rkey, bounds or rights.
    RxAccessErrors = 25,
    /// Congestion notification packets.
    RxCnps = 26,
    /// Datagrams dropped because no receive was posted.
    RxDatagramNoRoom = 27,
    /// Datagrams dropped as longer than their receive.
    RxDatagramTooLong = 28,
    /// Frames that the match-action program dropped.
    RxProgramDrops = 29,
    /// Frames that the match-action program sent back to the wire.
    RxTurnedBack = 30,
    /// Frames that the match-action pipeline could not mend, found damaged, or had no room for.
    RxPipelineDrops = 31,

    /// Request packets sent again.
    Retransmits = 32,
    /// Times that a QP waited in vain for a response.
    Timeouts = 33,
    /// Sequence NAKs obeyed.
    SequenceNaks = 34,
    /// RNR NAKs obeyed.
    RnrNaks = 35,
    /// QPs that failed, by a fatal NAK in either direction or by running out of retries.
    QpFailures = 36,
    /// Frames from the host that left by the port.
    TxForwarded = 37,
    /// Packets of a known QP that arrived with a congestion mark.
    EcnMarks = 38,
    /// CNPs sent in answer to marks.
    TxCnps = 39,
    /// Times that a CNP cut a QP's rate.
    RateCuts = 40,
    /// Frames for the wire that the match-action program dropped.
    TxProgramDrops = 41,
    /// Frames for the wire that the match-action pipeline could not mend.
    TxPipelineDrops = 42,
    /// Those of `rx_pipeline_drops` that found no room, because pushed headers had taken it.
    PipelineOverflows = 43,
    /// Frames from the wire, dropped while the node waited for its match-action program.
    RxHeldDrops = 44,
    /// Frames for the wire, dropped while the node waited for its match-action program.
    TxHeldDrops = 45,
    /// Times that a QP probed its peer before the time-out, after two round trips without progress.
    EarlyProbes = 50,
    /// Request packets sent on a stripe, repeats included.
    StripedPackets = 51,

    /// Packets kept for the agent, such as those of the connection manager.
    RxMail = 62,
    /// Packets for the agent, dropped because it was not taking them or they were too long.
    RxMailDrops = 63,

    /// Requests admitted to a slot, malformed ones included.
    Requests = 64,
    /// Requests that the whitelist dropped: the sum of its six causes, each of which has a counter.
    WhitelistDrops = 65,
    /// Datagrams dropped as too short to say who sent them.
    RuntRequests = 66,
    /// Requests dropped for naming a credit that the connection does not have.
    CreditDrops = 67,
    /// Requests dropped for their sequence number: resent, or replayed.
    DuplicateRequests = 68,
    /// Requests dropped because their slot was still in use.
    BusySlotDrops = 69,
    /// Requests that the gate answered with an error: the sum of four flaws, each with a counter.
    MalformedRequests = 70,
    /// Whitelist drops that named a connection which has never had an entry.
    UnknownConnectionDrops = 71,
    /// Whitelist drops that named a connection whose entry has been removed.
    RevokedDrops = 72,
    /// Whitelist drops that came from another IP address than their connection's.
    WrongAddressDrops = 73,
    /// Whitelist drops that came from another QP than their connection's.
    WrongQpDrops = 74,
    /// Whitelist drops that carried another token than their connection's.
    WrongTokenDrops = 75,
    /// Whitelist drops that named an accelerator which their connection may not call.
    WrongAcceleratorDrops = 76,
    /// Malformed requests of a version that the node does not speak.
    WrongVersionRequests = 77,
    /// Malformed requests that were shorter than a header, or longer than a slot.
    WrongLengthRequests = 78,
    /// Malformed requests that set a flag or a reserved bit.
    ReservedBitRequests = 79,
    /// Malformed requests with a buffer that wraps around the end of the address space.
    WrappingBufferRequests = 80,

    /// Requests finished, with any status.
    Completions = 96,
    /// Verbs refused for their handle, their bounds or a lack of claimed room.
    VerbViolations = 97,
    /// Accelerators' SRAM reads, writes and receives refused as too long or outside their window.
    WindowViolations = 98,
}

impl Counter {
    /// What can become of a frame. When the node is idle, these add up to `RxFrames`.
    pub fn frame_fates() -> impl Iterator<Item = Self> {
        let is_fate = |it: &Self| (Self::RxOverflows..=Self::RxPipelineDrops).contains(it);
        let later = [Self::RxHeldDrops, Self::RxMail, Self::RxMailDrops];
        Self::ALL.iter().copied().filter(is_fate).chain(later)
    }

    /// The causes that add up to `WhitelistDrops`. A request counts under the first that applies.
    pub const WHITELIST_CAUSES: [Self; 6] = [
        Self::UnknownConnectionDrops,
        Self::RevokedDrops,
        Self::WrongAddressDrops,
        Self::WrongQpDrops,
        Self::WrongTokenDrops,
        Self::WrongAcceleratorDrops,
    ];

    /// The flaws that add up to `MalformedRequests`, likewise.
    pub const REQUEST_FLAWS: [Self; 4] = [
        Self::WrongVersionRequests,
        Self::WrongLengthRequests,
        Self::ReservedBitRequests,
        Self::WrappingBufferRequests,
    ];

    /// Its register.
    pub const fn register(self) -> Ro<u64> {
        Ro::at(0x4000 + 8 * self as u32)
    }
}
