//! Registers that look into a running node, and those of its loopback tester.
//!
//! They share no command with the agent, so another program may use them while it works. Times are
//! values of the time base.

use hdl_gen::prelude::*;
use hdl_gen::regmap::{Command, Ro};

use crate::counters::Counter;
use crate::registers::QpState;
use crate::sizes::Mtu;

/// A link is stalled once it has offered the same thing in vain for this many cycles, or at most
/// twice as many.
pub const STALL_CYCLES: usize = 4096;

/// The engine's events that [`FIRST_ERROR`] records, beside a malformed request.
pub const ERRORS: [Counter; 20] = [
    Counter::RxOverflows,
    Counter::RxIcrcErrors,
    Counter::RxLengthErrors,
    Counter::RxChecksumErrors,
    Counter::RxUnsupported,
    Counter::RxDatagramQpErrors,
    Counter::RxQkeyErrors,
    Counter::RxQpErrors,
    Counter::RxOutOfOrder,
    Counter::RxBadResponses,
    Counter::RxSequenceErrors,
    Counter::RxNotReady,
    Counter::RxInvalidRequests,
    Counter::RxAccessErrors,
    Counter::RxDatagramNoRoom,
    Counter::RxDatagramTooLong,
    Counter::Timeouts,
    Counter::SequenceNaks,
    Counter::RnrNaks,
    Counter::QpFailures,
];

/// What accelerator `index` is doing.
pub const fn accelerator_activity(index: u32) -> Ro<Activity> {
    Ro::at(0x5400 + 16 * index)
}

hdl_gen::registers! {
    /// Looks for the first QP, from this index on, that is ready, has failed or holds work.
    pub const FIND_QUEUE_PAIR: Command<u16, Found> = Command::at(0x5000);
    /// The QP that was found, as it was then.
    pub const FOUND_QUEUE_PAIR: Ro<QpRecord> = Ro::at(0x5020);
    /// Looks for the first slot, from this one on, that is busy.
    pub const FIND_REQUEST: Command<u16, Found> = Command::at(0x5100);
    /// The request that was found.
    pub const FOUND_REQUEST: Ro<RequestRecord> = Ro::at(0x5120);
    /// The links that have been valid and not ready for 16 µs or more. From bit 0: to the wire, to
    /// the host, datagrams to the gate, work to the engine, and retired work to the NoC.
    pub const STALLED_LINKS: Ro<u32> = Ro::at(0x5200);
    /// The first dropped frame, time-out, NAK or malformed request since reset.
    pub const FIRST_ERROR: Ro<FirstError> = Ro::at(0x5210);
    /// The first QP that failed since reset.
    pub const FIRST_FAILURE: Ro<FirstFailure> = Ro::at(0x5220);

    /// Sends test frames to the wire. Answers as they start, which is once earlier ones have left.
    pub const SEND_TEST_FRAMES: Command<TestFrames, ()> = Command::at(0x5300);
    /// Test frames that arrived with every byte right.
    pub const TEST_FRAMES_INTACT: Ro<u64> = Ro::at(0x5310);
    /// Test frames that arrived with a wrong byte or length.
    pub const TEST_FRAMES_DAMAGED: Ro<u64> = Ro::at(0x5318);
}

/// The bits of [`STALLED_LINKS`].
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeLink {
    ToWire,
    ToHost,
    Datagrams,
    Work,
    Retired,
}

/// The bits of [`Activity::stalled_links`].
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub enum AcceleratorLink {
    Requests,
    Verdicts,
    Segments,
    Written,
    Messages,
    Claims,
    Writes,
}

impl AcceleratorLink {
    /// Whether the accelerator is the one that has to be ready.
    pub fn is_input(self) -> bool {
        !matches!(self, Self::Claims | Self::Writes)
    }
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Found {
    pub index: u16,
    /// Whether there was one.
    pub exists: bool,
}

/// When something happened, if it has.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Moment {
    pub time: u32,
    pub has_happened: bool,
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct QpRecord {
    pub progress: QpProgress,
    /// The PSN that the peer's next request must have.
    pub expected_psn: U<24>,
    /// Counts only while `progress` shows time-outs.
    pub silence: Silence,
    /// The latest datagram that named this connection, admitted or not.
    pub heard: Moment,
}

/// How far a QP's own requests have come.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct QpProgress {
    pub peer_ip: u32,
    pub number: U<24>,
    pub state: QpState,
    pub mtu: Mtu,
    pub holds_work: bool,
    /// The oldest PSN that is not complete, the first never sent, and the next to give out.
    pub oldest_psn: U<24>,
    pub unsent_psn: U<24>,
    pub next_psn: U<24>,
    /// The time-outs, and the RNR NAKs, since it last made progress.
    pub timeouts: U<5>,
    pub rnr_naks: U<3>,
    /// Whether it is waiting as an RNR NAK asked.
    pub awaits_receiver: bool,
}

/// The first of a QP's time-outs in a row, and what it was waiting for.
#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Silence {
    pub time: u32,
    /// What its oldest READ still lacked.
    pub read_bytes: u16,
    /// The payload of its oldest request.
    pub sent_bytes: u16,
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequestRecord {
    pub admitted_at: u32,
    pub connection: u16,
    /// Their count, for a malformed request that waits for its answer.
    pub accelerator: u8,
    /// A standing handle, which keeps its slot for as long as its QP is bound.
    pub is_standing: bool,
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Activity {
    /// When it last took a request, input or a message, or gave output.
    pub moved_at: u32,
    /// The beats of 64 bytes that wait in its inbox.
    pub inbox_beats: U<24>,
    /// A bit for each [`AcceleratorLink`].
    pub stalled_links: u8,
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct FirstError {
    pub at: Moment,
    /// The code of the [`Counter`] that it raised.
    pub counter: u8,
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct FirstFailure {
    pub at: Moment,
    pub number: U<24>,
    pub state: QpState,
}

#[derive(Bundle, Clone, Copy, Debug, PartialEq, Eq)]
pub struct TestFrames {
    pub count: u16,
    /// Without the FCS. At least 60.
    pub length: u16,
}
