//! A plain core in Verilog, behind its ports.
//!
//! ```text
//!       the node's clock       ╎          the core's clock
//! request ─► launch ───────────╎─► start ─────────► ┌───────────┐
//!              └─┐             ╎                    │    the    │
//! jobs ⇄ journal ┴⇄ accesses ──╎─⇄ lite ⇄─────────► │ black box │
//! input ───────────────────────╎─► words ─► offer ► │           │ ► collect ─► parts ─► ending ─┐
//!                              ╎                    └───────────┘                               │
//! memory ⇄ buffers ────────────╎─⇄ masters ⇄──────────────┘                                     │
//! result ◄─────────────────────╎────────────────────────────────────────────────────────────────┘
//! ```
//!
//! Each of the core's interfaces has a file. All that passes the dotted line goes through the
//! [`Crossing`], which is only wires for a core on the node's clock.

mod clock;
mod crossing;
mod ending;
mod input;
mod journal;
mod launch;
mod lite;
mod masters;
mod output;
mod start;
mod widths;

use dpu_abi::cores::AddressBits;
use dpu_abi::raap::Cause;
use hdl_gen::black_box::{BlackBox, Instance};
use hdl_gen::prelude::*;

pub use self::clock::{Clock, HALF_CLOCK_MODULE, MMCM_MODULE_PREFIX};
use self::crossing::Crossing;
use self::ending::end_result;
pub use self::ending::{Framing, ResultLength};
pub use self::input::Flush;
use self::input::offer;
use self::journal::{JobSig, Reply, core_journal};
pub use self::journal::{Order, register_port};
pub use self::launch::{Argument, Source, Target};
use self::launch::{Request, launch};
use self::lite::{lite_master, share};
use self::masters::serve_masters;
use self::output::collect;
pub use self::start::{Restart, Start};
use self::start::{start, start_frames, tell_of_ends};
use self::widths::into_words;
use crate::memory::{Master, Replies, User};
use crate::plain::{CoreIn, CoreOut, CoreState};

/// The widest address that AXI has.
pub const MAX_ADDRESS_BITS: usize = 64;
/// The widest word of a core's streams.
pub const MAX_WORD_BYTES: usize = 4096;

/// A core, and how it is wired.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AxisCore {
    pub black_box: BlackBox,
    /// The usual name and the core's, of each port that the adapter drives or reads. Those of
    /// `arguments` are not among them.
    pub ports: Vec<(&'static str, String)>,
    pub address_bits: AddressBits,
    pub masters: Vec<Master>,
    /// The bytes in a word of each stream.
    pub input_bytes: usize,
    pub output_bytes: usize,
    pub framing: Framing,
    pub flush: Flush,
    pub arguments: Vec<Argument>,
    pub start: Start,
    pub restart: Restart,
    /// Whether a reset follows every request, and so undoes whatever the core does after its result.
    pub is_always_reset: bool,
    /// Its own clock, unless it has the node's.
    pub clock: Option<Clock>,
}

impl AxisCore {
    /// Whether the port of this usual name is wired.
    pub fn has(&self, usual: &str) -> bool {
        self.ports.iter().any(|port| port.0 == usual)
    }

    /// Whether the input must wait until the core has been given its arguments and started.
    fn needs_launch(&self) -> bool {
        self.clock.is_some()
            || self.start != Start::Never
            || self.arguments.iter().any(Argument::takes_time)
    }
}

/// One instance's ports, by their usual names.
struct Pins<'a>(&'a AxisCore, Instance);

impl Pins<'_> {
    fn get(&self, usual: &str) -> Option<UInt> {
        self.0.ports.iter().find(|port| port.0 == usual).map(|port| self.1.port(&port.1))
    }

    /// Whether the port `usual`, which the core must have, is high.
    fn is_high(&self, usual: &str) -> Bool {
        self.get(usual).expect("the configuration requires the port").any()
    }

    /// Sets the input `usual`, if the core has it.
    fn set(&self, usual: &str, value: impl Signal) {
        self.get(usual).into_iter().for_each(|port| port.set(value.pack()));
    }
}

/// What an instance with an AXI-Lite port gets from its [`register_port`].
#[derive(Interface)]
pub struct Registers {
    pub jobs: Stream<JobSig>,
    pub is_preset: Bool,
}

/// One instance of `core`, which is given `core_clk` if it has a clock of its own. It replies to each
/// job of its `registers` as it takes it. Each of its masters is given replies from `memory`, and is a user of that.
///
/// On the node's clock, and with words that divide a beat, the latency is 1 in, and 1 out and one for
/// each doubling of the output's bytes.
#[module]
pub fn axis_core(
    core: &AxisCore,
    order: &Order,
    given: CoreIn,
    core_clk: Option<Bool>,
    registers: Option<Registers>,
    memory: Vec<Replies>,
) -> ((CoreOut, Option<Reply>), Vec<User>) {
    let CoreIn { is_reset, input, arguments, is_active, length, connection, ended } = given;
    let crossing = Crossing::new(core.clock.zip(core_clk), is_reset);
    let Crossing { near, far, is_down, .. } = crossing;
    let pins = Pins(core, far.run(|| core.black_box.instance()));

    let answer = wire(Reply { failed: false.constant(), data: u32::zeros() });
    let journal = registers.map(|it| (core_journal(order, is_down, it.jobs, answer), it.is_preset));
    let is_set =
        journal.as_ref().map_or(true.constant(), |(it, is_preset)| it.is_ready & *is_preset);
    let is_ready = if core.clock.is_some() { is_set & !is_down } else { is_set };
    let request = Request { is_active, arguments, length, connection };
    let launch = near.run(|| launch(core, request, is_ready, answer));
    let (is_stale, reply) = journal.as_ref().map(|it| (it.0.is_stale, it.0.reply)).unzip();
    if let Some((journal, _)) = journal {
        let accesses = near.run(|| share(journal.accesses, launch.accesses));
        answer.set(crossing.ask(accesses, |accesses| lite_master(&pins, accesses)));
    }
    match core.has("ended_tvalid") {
        true => drop(crossing.ask(ended, |ended| tell_of_ends(&pins, ended))),
        false => drop(ended.into_flow()),
    }

    let (calls, input) = (crossing.inward(launch.calls, 2), crossing.inward(input, 16));
    let (result, takes, breaks_handshake) = far.run(|| {
        let (started, input) = start(&pins, calls, input);
        let beats = input.tap().map(|beat| (beat.bytes, beat.last));
        let words = crossing.reset_apart(|| into_words(input.skid(), core.input_bytes));
        let offered = offer(&pins, words, started.is_repeating);
        let (parts, breaks_handshake) = collect(&pins);
        let is_at_rest = start_frames(&pins, offered.announces_frame);
        let result = end_result(core, parts, started, beats, offered, is_at_rest);
        (result, offered.takes, breaks_handshake)
    });
    let (users, trouble) = serve_masters(&core.masters, &pins.1, crossing, memory);
    let state = CoreState {
        is_ready,
        is_stale: is_stale.unwrap_or_else(|| false.constant()),
        takes: crossing.outward_flow(takes),
        breaks_handshake: crossing.outward_alarm(breaks_handshake),
        failure: Flow::new(launch.is_refused, Cause::RefusedRegister.constant())
            .or(trouble.failure),
        owes_bus: trouble.owes_bus,
    };
    ((CoreOut { result: crossing.outward(result, 16), state }, reply), users)
}
