//! A plain core in Verilog, behind its AXI-Stream ports.
//!
//! ```text
//! input ─► narrow ─► ┌───────────────┐ ─► close gaps ─► result
//! accesses ⇄ journal ⇄ the black box │
//!                    └───────────────┘
//! ```

mod journal;
mod lite;
mod pace;
mod widths;

use dpu_abi::cores::AddressBits;
use dpu_abi::raap::Status;
use hdl_gen::axi_stream::{Word, narrow};
use hdl_gen::black_box::{BlackBox, Instance};
use hdl_gen::prelude::*;
use hdl_gen::reset_by;

use self::journal::{JobSig, Reply, core_journal};
pub use self::journal::{Order, register_port};
use self::lite::lite_master;
use self::pace::Pace;
use self::widths::close_gaps;
use crate::parts::breaks_handshake;
use crate::plain::{CoreIn, CoreOut, CoreState, OutcomeSig};

/// The widest address that AXI has.
pub const MAX_ADDRESS_BITS: usize = 64;

/// The usual name of each port that a core may have, and whether it is an input.
pub const PORTS: [(&str, bool); 32] = [
    ("clk", true),
    ("rst", true),
    ("s_axis_tdata", true),
    ("s_axis_tkeep", true),
    ("s_axis_tstrb", true),
    ("s_axis_tlast", true),
    ("s_axis_tuser", true),
    ("s_axis_tvalid", true),
    ("s_axis_tready", false),
    ("m_axis_tdata", false),
    ("m_axis_tkeep", false),
    ("m_axis_tlast", false),
    ("m_axis_tuser", false),
    ("m_axis_tvalid", false),
    ("m_axis_tready", true),
    ("s_axil_awaddr", true),
    ("s_axil_awvalid", true),
    ("s_axil_awready", false),
    ("s_axil_wdata", true),
    ("s_axil_wvalid", true),
    ("s_axil_wready", false),
    ("s_axil_bresp", false),
    ("s_axil_bvalid", false),
    ("s_axil_bready", true),
    ("s_axil_araddr", true),
    ("s_axil_arvalid", true),
    ("s_axil_arready", false),
    ("s_axil_rdata", false),
    ("s_axil_rresp", false),
    ("s_axil_rvalid", false),
    ("s_axil_rready", true),
    ("s_axil_wstrb", true),
];

/// A core, and how it is wired.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AxisCore {
    pub black_box: BlackBox,
    /// Those of [`PORTS`] that are the adapter's to drive or read, each with the core's name for it.
    /// The clock and the reset are among them only at half rate.
    pub ports: Vec<(&'static str, String)>,
    pub address_bits: AddressBits,
    pub input_bytes: usize,
    pub output_bytes: usize,
    pub is_half_rate: bool,
    pub resets_low: bool,
}

/// One instance's ports, by their usual names.
struct Pins<'a>(&'a AxisCore, Instance);

impl Pins<'_> {
    fn get(&self, usual: &str) -> Option<UInt> {
        self.0.ports.iter().find(|port| port.0 == usual).map(|port| self.1.port(&port.1))
    }

    /// Whether the output `usual`, which the core must have, is high.
    fn is_high(&self, usual: &str) -> Bool {
        self.get(usual).expect("the configuration requires the port").any()
    }

    /// Sets the input `usual`, which the core may have any number of.
    fn set(&self, usual: &str, value: impl Signal) {
        for (_, name) in self.0.ports.iter().filter(|port| port.0 == usual) {
            self.1.port(name).set(value.pack());
        }
    }
}

/// One instance of `core`. If it has an AXI-Lite port it is given `accesses`, and replies to each
/// as it takes it. Latency 1 in, and 1 out and one for each doubling of the output's bytes.
#[module]
pub fn axis_core(
    core: &AxisCore,
    order: &Order,
    given: CoreIn,
    accesses: Option<Stream<JobSig>>,
) -> (CoreOut, Option<Reply>) {
    let CoreIn { is_reset, input, arguments } = given;
    let pace = Pace::new(core.is_half_rate);
    let pins = Pins(core, reset_by(is_reset, || core.black_box.instance()));
    let is_running = pace.is_running(is_reset);
    pins.set("clk", pace.clock());
    pins.set("rst", if core.resets_low { is_running } else { !is_running });
    pins.set("s_axis_tuser", pace.drive(arguments));

    let (is_ready, is_stale, reply) = match accesses {
        None => (true.constant(), false.constant(), None),
        Some(accesses) => {
            let answer = wire_like(Reply { failed: is_reset, data: u32::zeros() });
            let journal = core_journal(order, is_reset, accesses, answer);
            answer.set(reset_by(is_reset, || lite_master(&pins, pace, journal.accesses)));
            (journal.is_ready, journal.is_stale, Some(journal.reply))
        }
    };
    // A beat's bits have a net of their own, which leaves the register's loads to the core.
    let words = reset_when(is_reset, || narrow(input.skid(), core.input_bytes));
    let out = reset_by(is_reset, || {
        let takes = offer(&pins, pace, words);
        let (words, breaks_handshake) = collect(&pins, pace, is_running);
        CoreOut {
            result: close_gaps(words),
            state: CoreState { is_ready, is_stale, takes, breaks_handshake },
        }
    });
    (out, reply)
}

/// Gives `words` to the core. For each that it takes, tells whether it was the last.
#[named]
fn offer(pins: &Pins, pace: Pace, words: Stream<Word<()>>) -> Flow<Bool> {
    let (valid, word) = pace.drive((words.valid, words.payload));
    pins.set("s_axis_tdata", word.data);
    pins.set("s_axis_tkeep", word.keep);
    pins.set("s_axis_tstrb", word.keep);
    pins.set("s_axis_tlast", word.last);
    pins.set("s_axis_tvalid", valid);
    words.ready.set(pace.ticks() & valid & pins.is_high("s_axis_tready"));
    words.tap().map(|word| word.last).stage()
}

/// Takes the core's output, and tells if it breaks the handshake.
#[named]
fn collect(pins: &Pins, pace: Pace, is_running: Bool) -> (Stream<Word<OutcomeSig>>, Bool) {
    let code = pins.get("m_axis_tuser").map_or(u8::zeros(), |code| code.widen(8));
    let word = Word {
        data: pins.get("m_axis_tdata").expect("the configuration requires the port"),
        keep: pins.get("m_axis_tkeep").unwrap_or_else(|| !uint(pins.0.output_bytes, 0)),
        last: pins.is_high("m_axis_tlast"),
        user: OutcomeSig { status: code.any().select(Status::CoreError, Status::Ok), code },
    };
    let (valid, ready) = (pins.is_high("m_axis_tvalid") & is_running, wire_like(is_running));
    let words = Stream::new(pace.ticks() & valid & ready, word);
    ready.set(pace.drive(words.ready));
    pins.set("m_axis_tready", ready);
    (words.cut(), breaks_handshake(Flow::new(valid, word), ready, pace.ticks()))
}
