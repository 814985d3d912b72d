//! A plain core and its adapter by themselves, with software in the place of the node.
//!
//! ```text
//! calls ⇄ noc ⇄ HVerb ports ⇄ adapter ⇄ the core
//!          ▲                     ▲
//!          └────── stalls ───────┘
//! ```

mod channels;
mod noc;
mod stalls;

use std::path::PathBuf;

use dpu_abi::cores::{BUSY_CYCLES, ENDED, HEARS_OF_ENDS};
use dpu_agent::{AgentError, CoreRegister};
use dpu_client_core::CallError;
use dpu_driver::{BusError, RegisterBus, Registers};
use hdl_gen::regmap::CsrBus;
use hdl_gen::{Bundle, U};
use hdl_testbench::Pins;
use hdl_testbench::verilator::{Library, Model, PortId};
use rand::SeedableRng;
use rand_chacha::ChaCha8Rng;

pub use self::noc::Call;
use self::noc::Noc;
use self::stalls::Staller;
pub use self::stalls::{Pattern, Stalls};
use super::memory::MemoryPort;
use super::ports::PortFinder;
use super::{Result, WorldError, WorldOptions};
use crate::time::Picos;

const RESET_CYCLES: usize = 16;
/// After these, a register has been written or shows its value.
const ACCESS_CYCLES: usize = 4;
/// Enough for an instance to be free again, so that the next call goes to the same one.
const REST_CYCLES: usize = 32;
/// The adapter ends a request whose core makes no progress. This is for one that failed to.
const WATCHDOG_CYCLES: u64 = 500_000_000;

/// The choices of a [`Rig`].
#[derive(Clone, Debug, Default)]
pub struct RigOptions {
    /// Decides all state before the reset.
    pub seed: u64,
    pub stalls: Stalls,
    /// Where to write a waveform, in the format that the library was built for.
    pub wave: Option<PathBuf>,
    /// Whether what the core prints is dropped.
    pub is_muted: bool,
}

/// A model of a core and its adapter, from its power-up on.
pub struct Rig {
    model: Model,
    noc: Noc,
    memory: Option<MemoryPort>,
    clock: PortId,
    holds_results: PortId,
    csr: Pins,
    read_data: PortId,
    input: Staller,
    output: Staller,
    random: ChaCha8Rng,
    has_wave: bool,
    time: Picos,
    /// Why an access to a register could not go on.
    failure: Option<WorldError>,
}

impl Rig {
    pub fn new(library: &Library, options: &RigOptions) -> Result<Self> {
        let mut model = Model::new(library, options.seed)?;
        if options.is_muted {
            model.mute();
        }
        if let Some(path) = &options.wave {
            model.open_wave(path)?;
        }
        let (ports, mut world) = (PortFinder(library, &model), WorldOptions::default());
        (world.link.seed, world.dram.stall) = (options.seed, options.stalls.memory);
        let (reset, memory) = (ports.find("rst", true, 1)?, MemoryPort::find(&ports, &world)?);
        let mut rig = Self {
            noc: Noc::find(&ports)?,
            memory: None,
            clock: ports.find("clk", true, 1)?,
            holds_results: ports.find("holds_results", true, 1)?,
            csr: channels::pins::<CsrBus>(&ports, "csr")?,
            read_data: ports.find("read_data", false, 32)?,
            input: Staller::new(options.stalls.input),
            output: Staller::new(options.stalls.output),
            random: ChaCha8Rng::seed_from_u64(options.stalls.seed),
            has_wave: options.wave.is_some(),
            time: Picos::ZERO,
            failure: None,
            model,
        };
        // Before the reset, outputs mean nothing.
        rig.model.set_u64(reset, 1);
        (0..RESET_CYCLES).try_for_each(|_| rig.tick())?;
        rig.model.set_u64(reset, 0);
        rig.memory = memory;
        Ok(rig)
    }

    /// Tells a core that wants to know that these `connections` have ended, as an agent does when it starts.
    pub fn end(&mut self, connections: &[u16]) -> Result<()> {
        let mut tell = || {
            let heard = if self.get(HEARS_OF_ENDS)? { connections } else { &[] };
            heard.iter().try_for_each(|&connection| self.command(ENDED, connection))
        };
        let outcome = tell().map_err(AgentError::from);
        self.failure.take().map_or_else(|| Ok(outcome?), Err)
    }

    /// Writes a register as an agent does.
    pub fn set_register(&mut self, register: &CoreRegister) -> Result<()> {
        let outcome = register.write_in_window(self);
        self.failure.take().map_or_else(|| Ok(outcome?), Err)
    }

    /// Makes all of `calls` at once, and gives their results.
    pub fn serve(&mut self, calls: &[Call]) -> Result<Vec<Result<Vec<u8>, CallError>>> {
        self.noc.post(calls);
        let mut quiet = 0;
        while !self.noc.is_done() {
            let (holds_input, holds_output) =
                (self.input.holds(&mut self.random), self.output.holds(&mut self.random));
            self.model.set_u64(self.holds_results, holds_output.into());
            self.noc.drive(&mut self.model, holds_input, &mut self.random);
            self.model.set_time(self.time.0);
            self.model.eval()?;
            quiet = if self.noc.sample(&self.model) { 0 } else { quiet + 1 };
            if quiet == WATCHDOG_CYCLES {
                let state = "the adapter holds a request".to_owned();
                return Err(WorldError::Stalled { cycles: quiet, state });
            }
            self.tick()?;
        }
        self.model.set_u64(self.holds_results, 0);
        self.noc.drive(&mut self.model, true, &mut self.random);
        (0..REST_CYCLES).try_for_each(|_| self.tick())?;
        Ok(self.noc.results())
    }

    /// The cycles so far in which a request has waited for the core.
    pub fn busy_cycles(&mut self) -> Result<u64> {
        let count = self.count(BUSY_CYCLES);
        self.failure.take().map_or_else(|| Ok(count?), Err)
    }

    /// Completes the waveform.
    pub fn finish(mut self) -> Result<()> {
        Ok(self.model.close_wave()?)
    }

    fn tick(&mut self) -> Result<()> {
        if let Some(memory) = &mut self.memory {
            memory.cycle(&mut self.model)?;
        }
        let (low, high) = (self.time.0, self.time.0 + Picos::CYCLE.0 / 2);
        self.time = self.time + Picos::CYCLE;
        Ok(match self.has_wave {
            true => self.model.tick_recorded(self.clock, low, high),
            false => self.model.tick_at(self.clock, low, high),
        }?)
    }

    fn access(&mut self, offset: u32, written: Option<u32>) -> Result<u32, BusError> {
        let (address, data) = (U::new(offset.into()), written.unwrap_or(0));
        let mut bus = CsrBus { write: written.is_some(), read: written.is_none(), address, data };
        for _ in 0..=ACCESS_CYCLES {
            self.csr.write(&mut self.model, &bus.to_bytes());
            (bus.write, bus.read) = (false, false);
            if let Err(error) = self.tick() {
                self.failure.get_or_insert(error);
                return Err(BusError::NoAnswer(offset));
            }
        }
        Ok(self.model.get_u64(self.read_data) as u32)
    }
}

impl RegisterBus for Rig {
    fn read(&mut self, offset: u32) -> Result<u32, BusError> {
        self.access(offset, None)
    }

    fn write(&mut self, offset: u32, value: u32) -> Result<(), BusError> {
        self.access(offset, Some(value)).map(drop)
    }
}
