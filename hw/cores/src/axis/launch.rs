//! What precedes a request's input: its arguments, and the write that starts the core.

use dpu_abi::cores::{Access, AccessSig};
use hdl_gen::prelude::*;

use super::journal::Reply;
use super::{AxisCore, Restart, Start};

/// The register in which HLS tools put a core's control bits, and those bits.
const AP_CTRL: u32 = 0;
const AP_START: u32 = 1;
const AP_DONE: u32 = 1 << 1;
const AP_IDLE: u32 = 1 << 2;
const AP_CONTINUE: u32 = 1 << 4;
const AUTO_RESTART: u32 = 1 << 7;

/// A value that a core is given for each request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Argument {
    pub source: Source,
    pub bits: usize,
    pub target: Target,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Source {
    /// The request's body, from this byte on.
    Body(usize),
    /// The input's length in units of so many bytes, rounded up.
    Length(u32),
    Connection,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    /// An input, by the core's name for it.
    Port(String),
    /// As many AXI-Lite registers as it needs, from this offset up.
    Register(u32),
}

impl Argument {
    /// Whether it reaches the core later than the request's input could.
    pub(super) fn takes_time(&self) -> bool {
        matches!(self.target, Target::Register(_))
            || matches!(self.source, Source::Length(unit) if !unit.is_power_of_two())
    }
}

/// All holds while it is active.
#[derive(Clone, Copy)]
pub(super) struct Request {
    pub is_active: Bool,
    pub arguments: UInt,
    pub length: UInt,
    pub connection: UInt,
}

pub(super) struct Launch {
    /// Unless there is no register to write.
    pub accesses: Option<Stream<AccessSig>>,
    /// One for each request, once the accesses are done. It has the values of the arguments' ports,
    /// and a further bit so that it is never empty. They stay while the request does.
    pub calls: Stream<UInt>,
    pub is_refused: Bool,
}

/// `answer` counts as an access is taken.
#[named]
pub(super) fn launch(core: &AxisCore, request: Request, is_ready: Bool, answer: Reply) -> Launch {
    let (mut steps, mut for_ports, mut may_go) = (vec![], vec![], request.is_active & is_ready);
    // A core that was not reset may still be at the end of its last run, and would miss the start.
    let polls = (core.start, core.restart, core.is_always_reset)
        == (Start::ByRegister, Restart::Never, false);
    steps.extend(polls.then(|| AccessSig { address: AP_CTRL.constant(), ..Access::zeros() }));
    for Argument { source, bits, target } in &core.arguments {
        let value = match *source {
            Source::Body(offset) => request.arguments.bits(8 * offset..),
            Source::Connection => request.connection,
            Source::Length(unit) => {
                let units = count_units(request, unit);
                may_go = may_go & units.valid;
                units.payload
            }
        };
        let value = value.resize(*bits);
        match *target {
            Target::Port(_) => for_ports.push(value),
            Target::Register(first) => {
                let words = value.widen(bits.next_multiple_of(32)).chunks(32);
                steps.extend((0..).zip(words).map(|(index, word)| write(first + 4 * index, word)));
            }
        }
    }
    if core.start == Start::ByRegister {
        let again = if core.restart == Restart::Always { AUTO_RESTART } else { 0 };
        let resume = if core.is_always_reset { 0 } else { AP_CONTINUE };
        steps.push(write(AP_CTRL, (AP_START | again | resume).constant()));
    }

    let step = counter(steps.len() + 2);
    let call = concat(for_ports.into_iter().chain([uint(1, 0)]));
    let calls = Stream::new(may_go & step.eq(steps.len()), call);
    step.set_when(calls.fire(), step + 1);
    let is_refused = reg(false);
    let accesses = (!steps.is_empty()).then(|| {
        let is_due = may_go & step.lt(steps.len()) & !is_refused;
        let accesses = Stream::new(is_due, step.resize(index_width(steps.len())).choose(&steps));
        let has = |bits: u32| (answer.data & bits).any();
        let is_busy = step.eq(0) & (has(AP_START) | !has(AP_DONE | AP_IDLE)) & polls;
        step.set_when(accesses.fire() & !answer.failed & !is_busy, step + 1);
        is_refused.set_when(accesses.fire(), answer.failed);
        accesses
    });
    when(!request.is_active, || (step, is_refused).set((step.zeroed(), false.constant())));
    Launch { is_refused: is_refused & accesses.is_some(), accesses, calls }
}

fn write(address: u32, data: UInt) -> AccessSig {
    AccessSig { address: address.constant(), data, is_write: true.constant(), ..Access::zeros() }
}

/// The request's length in units of `bytes`, rounded up. Unless those are a power of two, that takes
/// a cycle for each bit.
#[named]
fn count_units(request: Request, bytes: u32) -> Flow<UInt> {
    if bytes.is_power_of_two() {
        return Flow::new(true.constant(), request.length.div_ceil(bytes as usize));
    }
    let (width, rest_bits) = (request.length.width() + 1, index_width(bytes as usize));
    // The dividend leaves at the top of `digits` as the quotient enters at the bottom.
    let (digits, rest, steps) = (reg(uint(width, 0)), reg(uint(rest_bits, 0)), counter(width + 2));
    let (partial, is_done) = (concat([digits.top_bit().pack(), rest]), steps.eq(width + 1));
    let goes_in = partial.ge(bytes);
    when(!request.is_active, || steps.set(0))
        .else_when(steps.eq(0), || {
            digits.set(request.length.widen(width) + (bytes - 1));
            rest.set(0);
            steps.set(1);
        })
        .else_when(!is_done, || {
            digits.set(concat([goes_in.pack(), digits.bits(..width - 1)]));
            rest.set(goes_in.select(partial - bytes, partial).resize(rest_bits));
            steps.set(steps + 1);
        });
    Flow::new(is_done, digits)
}

#[cfg(test)]
mod tests {
    use hdl_testbench::{Bench, Result};

    use super::*;

    #[test]
    fn a_length_is_divided_and_rounded_up() -> Result {
        const UNITS: [u32; 4] = [3, 8, 1568, u32::MAX];
        let (mut bench, (is_active, length, results)) = Bench::new(|io| {
            let (is_active, length) = (io.input::<bool>("is_active"), io.input::<u32>("length"));
            let (arguments, connection) = (uint(0, 0), uint(0, 0));
            let request =
                Request { is_active: is_active.1, arguments, length: length.1, connection };
            let results = UNITS.map(|unit| {
                let units = count_units(request, unit);
                let shown = units.valid.select(units.payload.resize(32), u32::MAX);
                io.output::<u32>(&format!("in_{unit}"), shown)
            });
            (is_active.0, length.0, results)
        })?;
        for bytes in [0, 1, 3, 4, 1567, 1568, 1569, 0x8000_0001, u32::MAX] {
            bench.set(length, bytes);
            for (level, cycles) in [(false, 2), (true, 35)] {
                bench.set(is_active, level);
                bench.run(cycles)?;
            }
            assert_eq!(results.map(|it| bench.get(it)), UNITS.map(|unit| bytes.div_ceil(unit)));
        }
        Ok(())
    }
}
