//! What an RNIC has seen.

use std::collections::BTreeMap;

use crate::wire::ParseError;

/// A breach of the protocol by the sender. No loss, reordering, duplication or corruption on the
/// link causes one, so a correct node commits none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Violation {
    /// A header is missing or the padding is wrong, under a correct ICRC.
    Layout,
    /// The BTH version is not zero.
    Version,
    /// The P_Key is not of the default partition.
    PartitionKey,
    /// No queue pair has this number and this service.
    UnknownQp,
    /// The sender is not the queue pair's peer.
    WrongSource,
    /// A response arrived at a queue pair that makes no requests.
    UnexpectedResponse,
    /// A response names a PSN that was never sent.
    UnsentPsn,
    /// A response is of the wrong kind for its request, or for its place in a READ.
    ResponseOpcode,
    /// A response's payload is not as long as its PSN calls for.
    ResponseLength,
    /// A response's syndrome is reserved, or does not fit its opcode or its request.
    Syndrome,
    /// A response counts fewer messages than it completes, or more than were sent.
    Msn,
    /// The request is not a READ, a WRITE, or a SEND to a plain queue pair (NAK 0x61).
    Opcode,
    /// A message began inside another, or went on without having begun (NAK 0x61).
    OpcodeSequence,
    /// The payload disagrees with the MTU, the RETH or the receive, or exceeds 2 GiB (NAK 0x61).
    Length,
    /// More READs were outstanding than the RNIC allows (NAK 0x61).
    TooManyReads,
    /// No region of this connection has the rkey (NAK 0x62).
    Rkey,
    /// The access leaves its region (NAK 0x62).
    Bounds,
    /// The region does not grant this kind of access (NAK 0x62).
    Rights,
    /// A READ's retry asks for other bytes than its PSN stood for.
    AlteredRetry,
}

/// Why a frame was not acted on, where the link or timing may be to blame.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Discard {
    /// It failed a length check, a checksum or the ICRC.
    Unparsable(ParseError),
    /// It is for another MAC or IP address.
    NotAddressedHere,
    /// It is a ping, other UDP, or a datagram, which a client only sends.
    NoListener,
    /// An ARP message names another sender than its Ethernet header does.
    InconsistentArp,
    /// The queue pair is not connected, or is in its error state.
    QpNotReady,
    /// Its PSN lies beyond a gap.
    OutOfSequence,
    /// It repeats a packet of a WRITE or a SEND.
    DuplicateWrite,
    /// It needs a receive, and none is posted.
    ReceiverNotReady,
    /// It answers a request that is complete, or repeats an RNR NAK.
    StaleResponse,
    /// It is a response, and an earlier one is missing.
    ResponseBeyondGap,
    /// It retries a READ that is no longer remembered.
    ForgottenRead,
    /// It retries more of a READ than an earlier retry did.
    BackwardRetry,
    /// A READ's retry stops short of the original's end, which `hfi` does not serve.
    PartialRetry,
    /// It was to be sent, but ARP found nobody at its destination.
    Unreachable,
}

/// The counters of one RNIC, or the sum of several.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Counters {
    /// Frames received, whatever became of them.
    pub rx_frames: u64,
    /// NAKs sent for gaps.
    pub sequence_naks: u64,
    /// READ retries that were accepted.
    pub read_retries: u64,
    /// Request packets sent again.
    pub retransmits: u64,
    /// Times that a requester waited in vain for a response.
    pub timeouts: u64,
    /// RC packets that arrived with a congestion mark.
    pub ecn_marks: u64,
    /// CNPs received.
    pub rx_cnps: u64,
    /// Each kind of violation that occurred, and how often.
    pub violations: BTreeMap<Violation, u64>,
    /// Each kind of discard that occurred, and how often.
    pub discards: BTreeMap<Discard, u64>,
}

impl Counters {
    pub(super) fn violation(&mut self, kind: Violation) {
        *self.violations.entry(kind).or_default() += 1;
    }

    pub(super) fn discard(&mut self, kind: Discard) {
        *self.discards.entry(kind).or_default() += 1;
    }
}

impl std::iter::Sum for Counters {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        let mut total = Self::default();
        for counters in all {
            total.rx_frames += counters.rx_frames;
            total.sequence_naks += counters.sequence_naks;
            total.read_retries += counters.read_retries;
            total.retransmits += counters.retransmits;
            total.timeouts += counters.timeouts;
            total.ecn_marks += counters.ecn_marks;
            total.rx_cnps += counters.rx_cnps;
            for (kind, count) in counters.violations {
                *total.violations.entry(kind).or_default() += count;
            }
            for (kind, count) in counters.discards {
                *total.discards.entry(kind).or_default() += count;
            }
        }
        total
    }
}
