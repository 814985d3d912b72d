//! How long SystemVerilog takes to generate, and how that grows with the design.
//!
//! `cargo bench --bench generate` prints the figures, and fails if one is beyond its limit.

use std::hint::black_box;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use dpu_abi::engine::{Receive, Work};
use dpu_abi::rmt::Destination;
use dpu_abi::sizes::Sizes;
use dpu_builtin::Config;
use dpu_hw::NodeBuilder;
use dpu_noc::sram::{shared_sram, sram_feedback};
use dpu_roce::{RoceIn, roce};
use hdl_gen::packet::Beat;
use hdl_gen::prelude::*;
use hdl_gen::regmap::CsrBus;

const NODE_LIMIT: Duration = Duration::from_secs(2);
/// How many times as long ten times a design may take.
const GROWTH_LIMIT: f64 = 12.0;
const ROUNDS: usize = 5;

/// RoCEv2 engines side by side: a deep hierarchy, in which no two engines are the same.
fn engines(count: usize) {
    for index in 0..count {
        let name = |port: &str| format!("engine{index}_{port}");
        let sizes = Sizes { queue_pairs: 16 << ((index + 6) % 12), ..Sizes::DEFAULT };
        let (requests, connect) = sram_feedback();
        let (mut replies, _) = shared_sram(&sizes, vec![requests]);
        let heard = RoceIn {
            rx: input_stream::<Beat<Destination>>(&name("rx")),
            turns_back: true,
            unordered_ports: u32::MAX,
            makes_atomics: false,
            port_frames: ["arrives", "leaves"].map(|port| input::<bool>(&name(port))),
            from_host: input_stream::<Beat<()>>(&name("from_host")),
            work: input_stream::<Beat<Work>>(&name("work")),
            receives: input_stream::<Receive>(&name("receives")),
            urges: input_stream::<u16>(&name("urges")),
            sram: replies.remove(0),
            now: input::<u32>(&name("now")),
        };
        let engine = roce(&sizes, heard, input::<CsrBus>(&name("csr")));
        connect(engine.sram);
        output(&name("frames"), (engine.tx, engine.to_host, engine.datagrams));
        output(&name("results"), (engine.read_data, engine.retired, engine.received));
        output(&name("liveness"), engine.liveness);
        output(&name("register"), engine.csr_data);
    }
}

/// The worst case: one module with no hierarchy, whose thousands of signals all want the same names.
#[named]
fn flat_module(count: usize) {
    let mut stream = input_stream::<u32>("words");
    for step in 0..2000 * count {
        let total = reg(0_u32);
        total.set_when(stream.fire(), total + stream.payload);
        stream = stream.map(|word| (word ^ total) + step).stage();
    }
    output("sums", stream);
}

fn time<T>(generate: impl FnOnce() -> T) -> Duration {
    let start = Instant::now();
    black_box(generate());
    start.elapsed()
}

/// Prints the least time of a design and of ten times it, and gives their ratio. They take turns, so
/// that a busy machine slows both.
fn growth(name: &str, describe: fn(usize)) -> f64 {
    let once = |count| time(|| Design::new("top", || describe(count)).expect("a valid design"));
    let [one, ten] =
        (0..ROUNDS).fold([Duration::MAX; 2], |[one, ten], _| [one.min(once(1)), ten.min(once(10))]);
    let ratio = ten.div_duration_f64(one);
    println!("{name}: {one:.2?}; ten times the design: {ten:.2?}, or {ratio:.1} times as long");
    ratio
}

fn main() -> ExitCode {
    let node = || NodeBuilder::with_builtin(Config::default()).build().expect("a valid node");
    let taken = (0..ROUNDS).map(|_| time(|| node().files())).min().unwrap_or_default();
    println!("The default node, with its plugin: {taken:.2?}");
    let deep = growth("A RoCEv2 engine", engines);
    let ratio = deep.max(growth("One flat module of 2,000 stages", flat_module));
    if taken < NODE_LIMIT && ratio <= GROWTH_LIMIT {
        return ExitCode::SUCCESS;
    }
    eprintln!(
        "The limits are {NODE_LIMIT:?} for the node, and {GROWTH_LIMIT} times for ten times a design"
    );
    ExitCode::FAILURE
}
