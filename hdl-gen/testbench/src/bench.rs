//! A design under test: how it is built, and how time passes in it.

use std::panic::Location;
use std::path::PathBuf;
use std::{env, fs, thread};

use hdl_gen::{Bundle, Design};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

use crate::clock::Clock;
use crate::pins::Pins;
use crate::stream::{Driver, Monitor};
use crate::verilator::{self, BuildOptions, Library, Model, Sources, WaveFormat};
use crate::{Error, Input, Io, Output, Result};

/// Long enough to flush a synchroniser.
const RESET_CYCLES: u64 = 4;

/// How a [`Bench`] runs.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// Decides the initial state, the stalls, and payloads that are not valid.
    pub seed: u64,
    /// A `.vcd` or `.fst` file for the waveform, which is complete once the bench is dropped.
    pub wave: Option<PathBuf>,
}

impl Options {
    /// The defaults, with another seed.
    pub fn seeded(seed: u64) -> Self {
        Self { seed, ..Self::default() }
    }
}

/// Runs `verilator --lint-only -Wall` on `design`, and also `VERILATOR_NEXT` if that is set.
/// Any warning is an error.
pub fn lint(design: &Design) -> Result {
    let sources = Sources::from(design);
    verilator::lint(&sources)?;
    if let Some(next) = path_from("VERILATOR_NEXT") {
        verilator::lint_with(&sources, &next)?;
    }
    Ok(())
}

/// A design that runs under Verilator, with the test's end of each of its ports.
///
/// A handle works only with the bench that made it, or one made by the same closure.
pub struct Bench {
    design: Design,
    model: Model,
    is_recording: bool,
    is_in_reset: bool,
    /// One for each domain, the main one first.
    clocks: Vec<Clock>,
    plain: Vec<Pins>,
    pub(crate) drivers: Vec<Driver>,
    pub(crate) monitors: Vec<Monitor>,
    pub(crate) random: ChaCha8Rng,
}

impl Bench {
    /// Builds and resets the design that `describe` wires up, and passes on its handles.
    #[track_caller]
    pub fn new<H>(describe: impl FnOnce(&mut Io) -> H) -> Result<(Self, H)> {
        Self::with_options(Options::default(), describe)
    }

    /// As [`Bench::new`], with a seed or a waveform.
    #[track_caller]
    pub fn with_options<H>(
        options: Options,
        describe: impl FnOnce(&mut Io) -> H,
    ) -> Result<(Self, H)> {
        let (mut io, mut handles) = (Io::new(), None);
        let design = Design::new("testbench", || handles = Some(describe(&mut io)))?;
        let wave = options.wave.or_else(wave_of_this_test);
        let model = start_model(&design, options.seed, wave.as_ref())?;

        let others = design.clock_domains()[1..].iter().map(|name| format!("{name}_"));
        let prefixes = [String::new()].into_iter().chain(others);
        let mut clocks: Vec<_> = prefixes.map(|prefix| Clock::new(&model, &prefix)).collect();
        for (domain, half_period) in io.periods {
            clocks[domain].half_period = half_period.get().into();
        }
        let mut bench = Self {
            plain: io.plain.iter().map(|names| Pins::new(&model, names)).collect(),
            drivers: io.sources.into_iter().map(|it| Driver::new(&model, it)).collect(),
            monitors: io.sinks.into_iter().map(|it| Monitor::new(&model, it)).collect(),
            random: ChaCha8Rng::seed_from_u64(options.seed),
            is_recording: wave.is_some(),
            is_in_reset: false,
            design,
            model,
            clocks,
        };
        bench.reset()?;
        Ok((bench, handles.expect("the design was described")))
    }

    /// The SystemVerilog that runs.
    pub fn design(&self) -> &Design {
        &self.design
    }

    /// Runs [`lint`] on the design.
    pub fn lint(&self) -> Result {
        lint(&self.design)
    }

    /// Drives an input from now on. Outputs follow at once, and no time passes.
    pub fn set<T: Bundle>(&mut self, input: Input<T>, value: T) {
        self.plain[input.0].write(&mut self.model, &value.to_bytes());
        // A failure lasts, so the next step reports it.
        let _ = self.model.eval();
    }

    /// An output, as it is since the latest clock edge or [`set`](Bench::set).
    ///
    /// # Panics
    /// If it holds a code that its enum lacks.
    #[track_caller]
    pub fn get<T: Bundle>(&self, output: Output<T>) -> T {
        let bytes = self.plain[output.0].read(&self.model);
        T::from_bytes(&bytes).expect("the output holds an unknown enum code")
    }

    /// The cycles of the main clock since reset.
    pub fn cycle(&self) -> u64 {
        self.clocks[0].cycles
    }

    /// Resets every domain, empties the queues of sources and sinks, and restarts the cycle count.
    pub fn reset(&mut self) -> Result {
        self.drivers.iter_mut().for_each(|driver| driver.reset(&mut self.model));
        self.monitors.iter_mut().for_each(Monitor::reset);
        self.hold_reset(true);
        while self.clocks.iter().any(|clock| clock.cycles < RESET_CYCLES) {
            self.step()?;
        }
        self.hold_reset(false);
        Ok(())
    }

    fn hold_reset(&mut self, is_held: bool) {
        self.is_in_reset = is_held;
        for clock in &mut self.clocks {
            self.model.set_u64(clock.rst, is_held.into());
            clock.cycles = 0;
        }
    }

    /// Runs one cycle of the main clock, up to and including its rising edge.
    pub fn step(&mut self) -> Result {
        let cycle = self.cycle();
        while self.cycle() == cycle {
            self.next_edge().map_err(|message| Error::Violation { cycle, message })?;
        }
        Ok(())
    }

    /// Runs `cycles` cycles.
    pub fn run(&mut self, cycles: u64) -> Result {
        (0..cycles).try_for_each(|_| self.step())
    }

    /// Runs until `is_done` holds, for at most `limit` cycles. It is asked before each cycle.
    #[track_caller]
    pub fn run_until(&mut self, limit: u64, is_done: impl FnMut(&mut Self) -> bool) -> Result {
        self.wait(limit, is_done, |_| "a condition".to_owned())
    }

    #[track_caller]
    pub(crate) fn wait(
        &mut self,
        limit: u64,
        mut is_done: impl FnMut(&mut Self) -> bool,
        awaited: impl FnOnce(&Self) -> String,
    ) -> Result {
        let mut waited = 0;
        while !is_done(self) {
            if waited == limit {
                return Err(self.timeout(awaited(self), limit));
            }
            self.step()?;
            waited += 1;
        }
        Ok(())
    }

    #[track_caller]
    pub(crate) fn timeout(&self, awaited: String, limit: u64) -> Error {
        Error::Timeout { awaited, limit, location: Location::caller() }
    }

    pub(crate) fn violation(&self, message: String) -> Error {
        Error::Violation { cycle: self.cycle(), message }
    }

    fn next_edge(&mut self) -> std::result::Result<(), String> {
        let now = self.clocks.iter().map(|clock| clock.next_edge).min().unwrap_or_default();
        if !self.is_in_reset {
            self.sample(now)?;
            self.drive(now);
        }
        let due = self.clocks.iter_mut().filter(|clock| clock.next_edge == now);
        due.for_each(|clock| clock.toggle(&mut self.model));
        self.model.set_time(now);
        let mut result = self.model.eval();
        if self.is_recording {
            result = result.and(self.model.record(now));
        }
        result.map_err(|error| error.to_string())
    }

    fn sample(&mut self, now: u64) -> std::result::Result<(), String> {
        for driver in &mut self.drivers {
            if self.clocks[driver.end.channel.domain].rises_at(now) {
                driver.sample(&self.model);
            }
        }
        for monitor in &mut self.monitors {
            let clock = &self.clocks[monitor.end.channel.domain];
            if clock.rises_at(now) {
                monitor.sample(&self.model, clock.cycles)?;
            }
        }
        Ok(())
    }

    fn drive(&mut self, now: u64) {
        for driver in &mut self.drivers {
            if self.clocks[driver.end.channel.domain].falls_at(now) {
                driver.drive(&mut self.model, &mut self.random);
            }
        }
        for monitor in &self.monitors {
            if self.clocks[monitor.end.channel.domain].falls_at(now) {
                monitor.drive(&mut self.model, &mut self.random);
            }
        }
    }
}

fn start_model(design: &Design, seed: u64, wave: Option<&PathBuf>) -> Result<Model> {
    let format = wave.map(|path| WaveFormat::from_path(path)).transpose()?;
    let options = BuildOptions { trace: format, ..BuildOptions::default() };
    let mut model = Model::new(&Library::build(&Sources::from(design), &options)?, seed)?;
    if let Some(path) = wave {
        model.open_wave(path)?;
    }
    Ok(model)
}

pub(crate) fn path_from(variable: &str) -> Option<PathBuf> {
    env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}

/// Cargo runs each test on a thread that is named after it.
pub(crate) fn wave_of_this_test() -> Option<PathBuf> {
    let folder = path_from("HDL_WAVES")?;
    // If this fails, so does opening the file, which names the cause.
    let _ = fs::create_dir_all(&folder);
    let test = thread::current().name().unwrap_or("bench").replace("::", ".");
    Some(folder.join(format!("{test}.vcd")))
}
