//! The adapter for plain cores, which take one whole request and give one whole result.
//!
//! ```text
//!                       ┌─ a lane for each instance ─┐      ┌─ its seat ────────┐
//! requests ─► intake ─► │ fetcher ⇄ READs            │      │                   │
//! segments ───────────► │ ring ──────────────────────┼────► │ runner ⇄ the core │ ⇄ chains
//! writes ◄───────────── │ writer ⇄ room ◄─ chunks ◄──┼───── │ packer            │
//!                       └────────────────────────────┘      └───────────────────┘
//! ```
//!
//! A result's length is not known in advance, so room is claimed only for what the core has given.
//! Whatever the core does, the lane takes all of the input and ends the request.

pub mod chain;
mod fetcher;
mod intake;
mod lane;
mod lanes;
mod notices;
mod packer;
mod ring;
mod runner;
mod seat;
mod writer;

use std::mem;

use dpu_abi::chain::StepIn;
use dpu_abi::cores::{ENDED, HEARS_OF_ENDS};
use dpu_abi::hverb::{HverbIn, HverbOut};
use dpu_abi::raap::{Cause, Status};
use dpu_abi::sizes::Sizes;
use hdl_gen::packet::{BEAT_BYTES, Packets, byte_count};
use hdl_gen::prelude::*;
use hdl_gen::regmap::RegMap;

use self::lanes::lanes;
use self::notices::{Notices, plain_notices};
use self::seat::{SeatIn, plain_seat};
use crate::DEFAULT_TIMEOUT_CYCLES;
use crate::hindrance::hindered;
use crate::parts::breaks_handshake;

/// What a plain core takes, and what it is allowed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limits {
    /// From 1 to [`Limits::MAX_INSTANCES`].
    pub instances: usize,
    pub argument_bits: usize,
    /// The bytes that it takes at a time, but for the last.
    pub input_bytes: usize,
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
    /// It is reset only after a fault, or when it is stale. So it must take all of each input, and one
    /// whose client dies is ended for it with an empty beat.
    pub keeps_state: bool,
    /// Whether [`CoreIn::ended`] tells it anything.
    pub hears_of_ends: bool,
    /// Whether it uses [`CoreIn::length`], which only the first step of a chain can be told.
    pub needs_length: bool,
}

impl Limits {
    pub const MAX_INSTANCES: usize = 16;
    pub const DEFAULT: Self = Self {
        instances: 1,
        argument_bits: 0,
        input_bytes: BEAT_BYTES,
        output_bytes: BEAT_BYTES,
        max_input: u32::MAX,
        takes_empty_input: true,
        timeout_cycles: DEFAULT_TIMEOUT_CYCLES,
        reset_cycles: 4,
        always_resets: true,
        keeps_state: false,
        hears_of_ends: false,
        needs_length: false,
    };

    /// How much its READs may ask for together. The lanes store the data, so the inbox need not.
    pub fn inbox_bytes(&self) -> u32 {
        // Several instances have little room each, and a narrow core needs little ahead.
        match (self.instances, self.input_bytes) {
            (1, 16..) => u32::MAX / 2,
            (1, _) => 64 << 10,
            (instances, _) => (instances as u32) << 15,
        }
    }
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
    /// The input's bytes, in 32 bits. It holds as the arguments do.
    pub length: UInt,
    /// The connection that calls, in 16 bits. It holds as the arguments do.
    pub connection: UInt,
    /// A request is in the core. It rises after the arguments hold, whether or not the core is ready,
    /// and is low for at least two cycles between requests.
    pub is_active: Bool,
    /// Each connection that has ended: after its last request, and before its index is used again.
    /// They come only between requests. A reset withdraws the one on offer for as long as it lasts.
    pub ended: Stream<UInt>,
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
    /// Fails the present request, and has the core reset. Between requests it does nothing.
    pub failure: Flow<Enum<Cause>>,
    /// It has left a burst of its AXI4 master unfinished, which is then the cause of a stall.
    pub owes_bus: Bool,
}

impl CoreState {
    /// That of a core that is always ready, and to which nothing happens.
    pub fn plain() -> Self {
        let no = false.constant();
        Self {
            is_ready: true.constant(),
            is_stale: no,
            takes: Flow::new(no, no),
            breaks_handshake: no,
            failure: Flow::new(no, Cause::Unknown.constant()),
            owes_bus: no,
        }
    }
}

/// Serves requests with the instances that `core` describes, one at a time each, and adds its
/// registers to `map`. It has no use for a standing handle, and ends one.
///
/// A single instance gets requests in order, and a beat a cycle, with their input fetched ahead.
/// The chains of which the core is a step are spread over the instances, from the last one down.
#[named]
pub fn plain(
    sizes: &Sizes,
    limits: &Limits,
    mut hverb: HverbIn,
    map: &RegMap,
    mut core: impl FnMut(CoreIn) -> CoreOut,
) -> HverbOut {
    let ends = limits.hears_of_ends.then(|| ends(sizes, map));
    let chains = mem::take(&mut hverb.links.to_steps).into_iter().enumerate();
    let (mut waiting, mut served) = (Vec::from_iter(chains), Vec::new());
    let mut verbs = lanes(sizes, limits, hverb, map, |instance, own| {
        let from_last = limits.instances - 1 - instance;
        let (places, chains): (Vec<usize>, Vec<StepIn>) =
            waiting.extract_if(.., |it| it.0 % limits.instances == from_last).unzip();
        let (no, data) = (false.constant(), uint(8 * limits.output_bytes, 0));
        let part = Part { data, bytes: byte_count(0), last: no, outcome: Outcome::zeros() };
        let (result, result_inlet) = Stream::feedback_like(part);
        let state = wire_like(CoreState::plain());
        let notices = ends.map_or_else(Notices::none, |ends| plain_notices(sizes, ends));
        let heard = SeatIn { own, chains, notices, core: CoreOut { result, state } };
        let seat = plain_seat(limits, heard);
        let given = hindered(limits, core(seat.core));
        result_inlet.connect(given.result);
        state.set(given.state);
        served.extend(places.into_iter().zip(seat.chains));
        seat.own
    });
    served.sort_by_key(|it| it.0);
    verbs.links.from_steps = served.into_iter().map(|it| it.1).collect();
    verbs
}

/// The connections whose ends the agent tells of, from when the tables of notices are cleared.
#[named]
fn ends(sizes: &Sizes, map: &RegMap) -> Flow<UInt> {
    map.ro(HEARS_OF_ENDS, true);
    let (commands, answers) = map.command(ENDED);
    let (is_taken, connection) = commands.accept_when(sweep(sizes.queue_pairs as usize).0);
    answers.set(Flow::new(is_taken, ()));
    Flow::new(is_taken, connection).stage()
}

/// One instance of a `core` that is written in the DSL. The status on its last beat is the result's.
#[named]
pub fn packet_core<A: Bundle>(
    given: CoreIn,
    core: impl FnOnce(Packets<A::Sig>) -> Packets<Enum<Status>>,
) -> CoreOut {
    given.ended.into_flow();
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
        CoreOut { result, state: CoreState { takes, breaks_handshake, ..CoreState::plain() } }
    })
}
