//! The runs of a check. Each starts from power-up, and differs from the first in one thing.

use std::path::Path;
use std::sync::Arc;

use anyhow::{Error, Result};
use dpu_agent::{AgentError, Entry};
use dpu_cli::console;
use dpu_cli::setup::SetupFile;
use dpu_hw::Alone;
use dpu_sim::WorldError;
use dpu_sim::alone::{Call, Pattern, Rig, RigOptions, Stalls};
use dpu_workload::{Calls, WorkloadError};
use hdl_gen::packet::BEAT_BYTES;
use hdl_testbench::verilator::{self, Library};

use super::difference::Difference;
use super::verdict::{Effect, Verdict};
use crate::commands::traffic::call::explain;

/// A run's stalls add about as many cycles as it has without them, or so many if that is more.
const STALL_CYCLES: u64 = 50_000;
/// Long enough for a slow core to fill the registers behind it.
const LONGEST_OUTPUT_STALL: u64 = 1024;
/// An input is cut into about so many bursts.
const BURSTS: u64 = 16;
/// More than the cycles from the adapter's input to the core's.
const INPUT_LATENCY: u64 = 32;
/// The most of an input that is made up to come before the real one.
const MADE_UP_BYTES: usize = 64 << 10;
const MEMORY_STALL: f64 = 0.5;
const FIRST: &str = "in the first run";
const BOTH: &str = "when its input has gaps and its output is stalled";

pub struct Trials<'a> {
    pub library: &'a Library,
    pub core: &'a Alone,
    pub calls: &'a Calls,
    pub setup: Option<&'a SetupFile>,
    /// Those of all accelerators, which a set-up may name.
    pub names: &'a [&'a str],
    pub expected: Option<&'a [u8]>,
    pub seed: u64,
    pub runs: u32,
    pub wave: Option<&'a Path>,
}

#[derive(Clone, Default)]
struct Trial {
    /// It follows the word "fails".
    words: &'static str,
    /// Added to the seed of the initial state.
    state: u64,
    stalls: Stalls,
    before: Before,
}

/// What the core has seen before the request that counts.
#[derive(Clone, Default)]
enum Before {
    #[default]
    Nothing,
    /// This input, from another connection.
    Other(Arc<[u8]>),
    /// The same request, with which it overlaps.
    Itself,
}

enum Run {
    Done {
        result: Vec<u8>,
        cycles: u64,
    },
    Failed(String),
    /// The simulation stopped during the other connection's request.
    Spoilt(String),
}

/// Why a check ends early.
enum Stop {
    Fails(Box<Trial>, String),
    Error(Error),
}

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl Trials<'_> {
    pub fn run(&self) -> Result<Verdict> {
        let mut verdict = Verdict { is_shared: self.core.is_shared, ..Verdict::default() };
        match self.all(&mut verdict) {
            Ok(()) => {}
            Err(Stop::Error(error)) => return Err(error),
            Err(Stop::Fails(trial, cause)) => {
                if trial.words != FIRST {
                    console::note(format!("Repeating the run that fails {}", trial.words));
                    self.attempt(&trial, true)?;
                }
                verdict.failure = Some(format!("{}: {cause}", trial.words));
            }
        }
        Ok(verdict)
    }

    fn all(&self, verdict: &mut Verdict) -> Result<(), Stop> {
        let first = Trial { words: FIRST, ..Trial::default() };
        let (result, cycles) = match self.attempt(&first, true)? {
            Run::Done { result, cycles } => (result, cycles),
            Run::Failed(cause) | Run::Spoilt(cause) => {
                return Err(Stop::Fails(first.into(), cause));
            }
        };
        (verdict.result, verdict.cycles) = (Some(result.clone()), Some(cycles));
        verdict.is_expected = self.expected.map(|expected| expected == result);
        if let Some(difference) = self.expected.and_then(|it| Difference::between(&result, it)) {
            return Err(wrong(verdict, first, &difference));
        }

        for trial in (0..self.runs).map(|run| self.stalled(run, cycles)) {
            if let Effect::Changes(difference) = self.effect(&trial, &result)? {
                return Err(wrong(verdict, trial, &difference));
            }
            verdict.stalled_runs += 1;
        }

        let trial = Trial { words: "from another initial state", state: 1, ..Trial::default() };
        verdict.initial_state = self.effect(&trial, &result)?;
        if let (Effect::Changes(difference), Some(_)) = (&verdict.initial_state, self.expected) {
            let difference = difference.clone();
            return Err(wrong(verdict, trial, &difference));
        }

        for input in self.other_inputs() {
            let words = "after another client's request";
            let trial = Trial { words, before: Before::Other(input), ..Trial::default() };
            match self.effect(&trial, &result)? {
                Effect::Untried => {}
                Effect::None => verdict.other_client = Effect::None,
                Effect::Changes(difference) => {
                    verdict.other_client = Effect::Changes(difference.clone());
                    if !self.core.is_shared {
                        break;
                    }
                    let words =
                        "as a `shared` core, since its result depends on the request before";
                    return Err(wrong(verdict, Trial { words, ..trial }, &difference));
                }
            }
        }

        let words = "right behind a request of the same client";
        let trial = Trial { words, before: Before::Itself, ..Trial::default() };
        verdict.same_client = self.effect(&trial, &result)?;
        Ok(())
    }

    /// The run with stalls of this number, for a request that takes `cycles` without them.
    fn stalled(&self, run: u32, cycles: u64) -> Trial {
        let pattern = |held| Some(Pattern { held, open: held * cycles / cycles.max(STALL_CYCLES) });
        // The adapter would take a longer stall of the output for the core's.
        let long_output = LONGEST_OUTPUT_STALL.min(u64::from(self.core.limits.timeout_cycles) / 4);
        let beats = self.calls.input.len().div_ceil(BEAT_BYTES).max(1) as u64;
        // The adapter takes a beat in each cycle, so a gap must outlast the core's work on a burst.
        let open = beats.div_ceil(BURSTS);
        let gaps =
            Some(Pattern { open, held: 2 * ((open + 1) * cycles.div_ceil(beats) + INPUT_LATENCY) });
        let (words, input, output) = match run % 4 {
            0 => ("when its output is stalled", None, pattern(long_output)),
            1 => ("when its input has gaps", gaps, None),
            2 => (BOTH, gaps, pattern(long_output / 16)),
            _ => (BOTH, Some(Pattern { held: 3, open: 3 }), Some(Pattern { held: 3, open: 3 })),
        };
        let seed = self.seed.wrapping_add(u64::from(run) << 32);
        let stalls = Stalls { seed, input, output, memory: MEMORY_STALL };
        Trial { words, stalls, ..Trial::default() }
    }

    /// The input itself; its opposite, which changes every bit that the core keeps; and a longer one,
    /// which reaches further into its memories.
    fn other_inputs(&self) -> [Arc<[u8]>; 3] {
        let input = &self.calls.input;
        let opposite = input.iter().take(MADE_UP_BYTES).map(|byte| !byte);
        let most = MADE_UP_BYTES.min(self.core.limits.max_input as usize);
        let longer = (0..most.min(2 * input.len() + 4096) as u32)
            .map(|index| (index ^ self.seed as u32).wrapping_mul(0x9e37_79b1).to_be_bytes()[0]);
        [input.clone(), opposite.collect(), longer.collect()]
    }

    /// Whether `trial` gives something else than the `first` result.
    fn effect(&self, trial: &Trial, first: &[u8]) -> Result<Effect, Stop> {
        match self.attempt(trial, false)? {
            Run::Done { result, .. } => {
                Ok(Difference::between(&result, first).map_or(Effect::None, Effect::Changes))
            }
            Run::Failed(cause) => Err(Stop::Fails(trial.clone().into(), cause)),
            Run::Spoilt(cause) => {
                console::note(format!("A made-up input cannot come first: {cause}"));
                Ok(Effect::Untried)
            }
        }
    }

    /// Only a run that `is_shown` prints what the core does, and is recorded.
    fn attempt(&self, trial: &Trial, is_shown: bool) -> Result<Run> {
        let options = RigOptions {
            seed: self.seed.wrapping_add(trial.state),
            stalls: trial.stalls,
            wave: self.wave.filter(|_| is_shown).map(Path::to_owned),
            is_muted: !is_shown,
        };
        let mut rig = match Rig::new(self.library, &options) {
            Ok(rig) => rig,
            Err(error) => return Ok(Run::Failed(stoppage(error.into())?)),
        };
        let run = match self.serve(&mut rig, &trial.before) {
            Ok(run) => run,
            Err(error) => Run::Failed(stoppage(error)?),
        };
        rig.finish()?;
        Ok(run)
    }

    fn serve(&self, rig: &mut Rig, before: &Before) -> Result<Run> {
        self.set_up(rig)?;
        let Calls { arguments, input, capacity, .. } = self.calls;
        let (arguments, capacity) = (arguments[..].into(), *capacity as u32);
        let call = Call { connection: 0, arguments, input: input.clone(), capacity };
        if let Before::Other(input) = before {
            // The core may well refuse what was made up. Only what it keeps of it matters.
            let other = Call { connection: 1, input: input.clone(), ..call.clone() };
            if let Err(error) = rig.serve(&[other]) {
                return Ok(Run::Spoilt(stoppage(error.into())?));
            }
        }
        let copies = if matches!(before, Before::Itself) { 2 } else { 1 };
        let last = rig.serve(&vec![call; copies])?.pop().expect("each call has a result");
        Ok(match last {
            Ok(result) => Run::Done { result, cycles: rig.busy_cycles()? },
            Err(cause) => {
                let error = WorkloadError::Request { cause, damage: String::new() };
                let words = format!("{:#}", explain(error, self.calls));
                let lead = format!("the call of `{}` failed: ", self.calls.accelerator);
                Run::Failed(words.trim_start_matches(&lead).to_owned())
            }
        })
    }

    fn set_up(&self, rig: &mut Rig) -> Result<()> {
        rig.end(&[0, 1])?;
        let Some(file) = self.setup else { return Ok(()) };
        for (index, register) in file.setup().registers.iter().enumerate() {
            let blame = |cause| file.explain(Entry::Register(index).blame(cause));
            if !self.names.contains(&register.accelerator.as_str()) {
                return Err(blame(AgentError::UnknownAccelerator(register.accelerator.clone())));
            }
            if register.accelerator == self.calls.accelerator {
                rig.set_register(register).map_err(|error| match error {
                    WorldError::Agent(cause) => blame(cause),
                    other => other.into(),
                })?;
            }
        }
        Ok(())
    }
}

fn wrong(verdict: &mut Verdict, trial: Trial, difference: &Difference) -> Stop {
    verdict.wrong_byte = Some(difference.offset);
    Stop::Fails(trial.into(), difference.to_string())
}

/// The words for `error`, if the core has stopped the simulation. Any other is no verdict on it.
fn stoppage(error: Error) -> Result<String> {
    use verilator::Error::{Assertion, Stopped};
    match error.downcast_ref() {
        Some(WorldError::Model(Assertion { .. } | Stopped(_))) => Ok(error.to_string()),
        _ => Err(error),
    }
}
