//! The adapter for plain cores, which take one whole request and give one whole result.
//!
//! ```text
//!                       ┌─ one lane for each instance ───────────────────────┐
//! requests ─► intake ─► │ fetcher ⇄ READs          room ⇄ writer ◄─ packer   │ ─► writes
//! segments ───────────► │ feed ─────────► runner ⇄ the core    runner ─┘     │
//!                       └────────────────────────────────────────────────────┘
//! ```
//!
//! A result's length is not known in advance, so room is claimed only for what the core has given.
//! Whatever the core does, the lane takes all of the input and ends the request.

mod fetcher;
mod intake;
mod lane;
mod packer;
mod runner;
mod writer;

use dpu_abi::cores::{BUSY_CYCLES, FAULTS, INSTANCES};
use dpu_abi::hverb::{HverbIn, HverbOut, SegmentSig, Verdict, WriteSig};
use dpu_abi::raap::Status;
use dpu_noc::sharing::{Addressed, AddressedSig, ForPort, gather, tally};
use hdl_gen::packet::{self, BEAT_BYTES, Packets, byte_count};
use hdl_gen::prelude::*;
use hdl_gen::regmap::RegMap;

use self::intake::{Job, plain_intake};
use self::lane::{LaneIn, plain_lane};
use crate::DEFAULT_TIMEOUT_CYCLES;
use crate::parts::breaks_handshake;

/// What a plain core takes, and what it is allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// From 1 to [`Limits::MAX_INSTANCES`].
    pub instances: usize,
    pub argument_bits: usize,
    /// The most bytes that it gives in a cycle.
    pub output_bytes: usize,
    /// The longest input, in bytes.
    pub max_input: u32,
    pub takes_empty_input: bool,
    pub timeout_cycles: u32,
    /// At least 2.
    pub reset_cycles: u32,
    /// If not, the reset is left out between requests of one connection that overlap.
    pub always_resets: bool,
}

impl Limits {
    pub const MAX_INSTANCES: usize = 16;
    pub const DEFAULT: Self = Self {
        instances: 1,
        argument_bits: 0,
        output_bytes: BEAT_BYTES,
        max_input: u32::MAX,
        takes_empty_input: true,
        timeout_cycles: DEFAULT_TIMEOUT_CYCLES,
        reset_cycles: 4,
        always_resets: true,
    };
}

/// How a request ended.
#[derive(Bundle, Clone, Copy)]
pub struct Outcome {
    pub status: Status,
    /// For `CoreError`.
    pub code: u8,
}

/// Some bytes of a result: any number, from the lowest of `data`.
#[derive(Clone, Copy, Signal)]
pub struct Part {
    pub data: UInt,
    /// 7 bits wide.
    pub bytes: UInt,
    pub last: Bool,
    /// Counts on the last.
    pub outcome: OutcomeSig,
}

/// What one instance of a core is given.
#[derive(Interface)]
pub struct CoreIn {
    /// Comes straight from a register.
    pub is_reset: Bool,
    /// Zeros follow its bytes.
    pub input: Packets<()>,
    /// They hold from before the input until the result has ended, and are zero after a reset.
    pub arguments: UInt,
}

/// What one instance of a core gives.
#[derive(Interface)]
pub struct CoreOut {
    pub result: Stream<Part>,
    pub state: CoreState,
}

#[derive(Clone, Copy, Signal)]
pub struct CoreState {
    /// Whether input may begin. Once it holds, it does until the next reset.
    pub is_ready: Bool,
    /// Whether its registers have been written since its reset. It is then reset before the next
    /// request, as it may read them only when it starts.
    pub is_stale: Bool,
    /// Each time that the core itself takes some input: whether that was the last.
    pub takes: Flow<Bool>,
    pub breaks_handshake: Bool,
}

/// Serves requests with the instances that `core` describes, one at a time each, and adds its
/// registers to `map`. It has no use for a standing handle, and ends one.
///
/// A single instance gets requests in order, and a beat a cycle. The next request's input is fetched
/// ahead only if it is of the same connection, since only those arrive in order.
#[named]
pub fn plain(
    limits: &Limits,
    hverb: HverbIn,
    map: &RegMap,
    mut core: impl FnMut(CoreIn) -> CoreOut,
) -> HverbOut {
    let HverbIn { requests, verdicts, segments, .. } = hverb.ignorable();
    let jobs = to_first_free(plain_intake(limits, requests), limits.instances);
    let answers = back_edge::<Flow<Addressed<Verdict>>>();
    let (mut claims, mut writes, mut faults, mut busy) = (vec![], vec![], vec![], vec![]);
    let mut is_blocked = true.constant();
    for (index, (jobs, segments)) in jobs.into_iter().zip(copies(segments, limits)).enumerate() {
        let (no, data) = (false.constant(), uint(8 * limits.output_bytes, 0));
        let part = Part { data, bytes: byte_count(0), last: no, outcome: Outcome::zeros() };
        let (result, result_inlet) = Stream::feedback_like(part);
        let takes = Flow::new(no, no);
        let state =
            wire_like(CoreState { is_ready: no, is_stale: no, takes, breaks_handshake: no });
        let verdicts = [0, 1].map(|channel| answers.for_port(2 * index + channel));
        let heard = LaneIn { jobs, segments, verdicts, core: CoreOut { result, state } };
        let lane = plain_lane(limits, heard);
        let given = core(lane.core);
        result_inlet.connect(given.result);
        state.set(given.state);
        claims.extend(lane.claims);
        writes.push(lane.writes);
        faults.push(lane.fault);
        busy.push(lane.is_busy);
        is_blocked = is_blocked & lane.is_blocked;
    }
    map.ro(INSTANCES, limits.instances);
    map.count_by(FAULTS, tally(&faults));
    map.count_by(BUSY_CYCLES, tally(&busy));

    // Verdicts come in the order of their claims, so a queue remembers who asked.
    let (claims, askers) = gather(claims).fork();
    let askers = askers.map(|claim| claim.port).queue(2 * Limits::MAX_INSTANCES);
    let answered = askers.join(verdicts).into_flow().stage();
    answers.set(answered.map(|(port, item)| AddressedSig { port, item }));
    HverbOut::new(claims.map(|claim| claim.item), merge(writes)).blocked_when(is_blocked)
}

/// One instance of a `core` that is written in the DSL. The status on its last beat is the result's.
#[named]
pub fn packet_core<A: Bundle>(
    given: CoreIn,
    core: impl FnOnce(Packets<A::Sig>) -> Packets<Enum<Status>>,
) -> CoreOut {
    // The last tenant's data must not show, even while it is not valid.
    let input = reset_when(given.is_reset, || {
        given.input.skid().stage_with(|go, beat| {
            let held = reg(beat.zeroed());
            held.set_when(go, beat);
            held
        })
    });
    hdl_gen::reset_by(given.is_reset, || {
        let takes = input.tap().map(|beat| beat.last);
        let output = core(input.map_head(|()| A::unpack(given.arguments)));
        let offer = Flow::new(output.valid, output.payload);
        let breaks_handshake = breaks_handshake(offer, output.ready, true.constant());
        let result = output.cut().map(|beat| Part {
            data: beat.data,
            bytes: beat.bytes.top_bit().select(BEAT_BYTES, beat.bytes),
            last: beat.last,
            outcome: OutcomeSig { status: beat.head, code: u8::zeros() },
        });
        let (is_ready, is_stale) = (true.constant(), false.constant());
        CoreOut { result, state: CoreState { is_ready, is_stale, takes, breaks_handshake } }
    })
}

/// Offers each job to the first of `count` lanes that is ready, which must not wait for an offer.
#[named]
fn to_first_free(jobs: Stream<Job>, count: usize) -> Vec<Stream<Job>> {
    let (mut offers, mut is_taken) = (Vec::new(), false.constant());
    for _ in 0..count {
        let offer = Stream::new(jobs.valid & !is_taken, jobs.payload);
        is_taken = is_taken | offer.ready;
        offers.push(offer);
    }
    jobs.ready.set(is_taken);
    offers
}

/// Shows every lane all segments. Only a lane that is alone may make them wait.
#[named]
fn copies(segments: Packets<SegmentSig>, limits: &Limits) -> Vec<Packets<SegmentSig>> {
    if limits.instances == 1 {
        return vec![segments];
    }
    let beats = segments.into_flow().stage();
    (0..limits.instances).map(|_| Stream::new(beats.valid, beats.payload)).collect()
}

/// Merges up to 16 streams of WRITEs. One arbiter for all would be too deep.
#[named]
fn merge(mut writes: Vec<Packets<WriteSig>>) -> Packets<WriteSig> {
    while writes.len() > 1 {
        let group: Vec<_> = writes.drain(..writes.len().min(4)).collect();
        writes.push(packet::merge(group).skid());
    }
    writes.pop().expect("there is a lane")
}
