//! The Verilated node, seen through its ports.

use std::path::Path;

use hdl_testbench::verilator::{Library, Model, PortId};

use super::axi::AxiPorts;
use super::host::HostPort;
use super::{Result, WorldError};
use crate::network::{BEAT_BYTES, Network};
use crate::time::Picos;

/// A node. Its outputs come from registers, so a cycle reads them, sets the inputs, and ticks.
pub(super) struct Node {
    pub model: Model,
    pub axi: AxiPorts,
    pub host: HostPort,
    clock: PortId,
    reset: PortId,
    rx: StreamPorts,
    tx: StreamPorts,
    has_wave: bool,
    /// When its next cycle starts.
    pub time: Picos,
    pub evaluated_cycles: u64,
    pub frames_in: u64,
    pub frames_out: u64,
}

pub(super) struct StreamPorts {
    pub valid: PortId,
    pub ready: PortId,
    pub data: PortId,
    pub keep: PortId,
    pub last: PortId,
}

/// Finds ports, and checks their direction and width.
pub(super) struct PortFinder<'a>(&'a Library, &'a Model);

impl PortFinder<'_> {
    pub fn find(&self, name: &str, is_input: bool, width: usize) -> Result<PortId> {
        let mut ports = self.0.ports().iter();
        let fits = ports.any(|it| it.name == name && it.is_input == is_input && it.width == width);
        let kind = if is_input { "input" } else { "output" };
        let missing = || WorldError::MissingPort { kind, name: name.into(), width };
        self.1.port(name).filter(|_| fits).ok_or_else(missing)
    }

    pub fn stream(&self, prefix: &str, is_input: bool) -> Result<StreamPorts> {
        let find = |name, is_input, width| self.find(&format!("{prefix}_{name}"), is_input, width);
        Ok(StreamPorts {
            valid: find("tvalid", is_input, 1)?,
            ready: find("tready", !is_input, 1)?,
            data: find("tdata", is_input, 8 * BEAT_BYTES)?,
            keep: find("tkeep", is_input, BEAT_BYTES)?,
            last: find("tlast", is_input, 1)?,
        })
    }
}

impl Node {
    pub fn new(library: &Library, seed: u64, wave: Option<&Path>) -> Result<Self> {
        let mut model = Model::new(library, seed)?;
        let ports = PortFinder(library, &model);
        let (clock, reset) = (ports.find("clk", true, 1)?, ports.find("rst", true, 1)?);
        let (rx, tx) = (ports.stream("s_axis_rx", true)?, ports.stream("m_axis_tx", false)?);
        let (axi, host) = (AxiPorts::find(&ports)?, HostPort::find(&ports)?);
        if let Some(path) = wave {
            model.open_wave(path)?;
        }
        Ok(Self {
            model,
            axi,
            host,
            clock,
            reset,
            rx,
            tx,
            has_wave: wave.is_some(),
            time: Picos::ZERO,
            evaluated_cycles: 0,
            frames_in: 0,
            frames_out: 0,
        })
    }

    pub fn reset(&mut self) -> Result<()> {
        const RESET_CYCLES: usize = 16;
        self.model.set_u64(self.reset, 1);
        (0..RESET_CYCLES).try_for_each(|_| self.cycle_alone())?;
        self.model.set_u64(self.reset, 0);
        Ok(())
    }

    /// Runs a cycle in which a beat may move on each stream, and tells whether one was offered.
    #[inline]
    pub fn cycle(&mut self, network: &mut Network) -> Result<bool> {
        let Self { model, rx, tx, .. } = self;
        let (has_output, may_output) = (model.get_u64(tx.valid) != 0, network.tx_ready());
        model.set_u64(tx.ready, may_output.into());
        if has_output && may_output {
            let (mut data, last) = ([0; BEAT_BYTES], model.get_u64(tx.last) != 0);
            model.read_bytes(tx.data, &mut data);
            network.push_tx_beat(&data, model.get_u64(tx.keep), last);
            self.frames_out += u64::from(last);
        }

        let input = network.rx_beat();
        let has_input = input.is_some();
        model.set_u64(rx.valid, has_input.into());
        if let Some(beat) = input {
            model.write_bytes(rx.data, beat.bytes);
            model.set_u64(rx.keep, beat.keep());
            model.set_u64(rx.last, beat.last.into());
            if model.get_u64(rx.ready) != 0 {
                self.frames_in += u64::from(beat.last);
                network.take_rx_beat();
            }
        }
        let host_is_busy = self.host.cycle(model, self.time);
        self.tick()?;
        Ok(has_input || has_output || host_is_busy)
    }

    /// Runs a cycle in which no beat moves.
    pub fn cycle_alone(&mut self) -> Result<()> {
        self.model.set_u64(self.rx.valid, 0);
        self.model.set_u64(self.tx.ready, 0);
        self.host.pause(&mut self.model);
        self.tick()
    }

    pub fn close_wave(&mut self) -> Result<()> {
        if std::mem::take(&mut self.has_wave) { Ok(self.model.close_wave()?) } else { Ok(()) }
    }

    #[inline]
    fn tick(&mut self) -> Result<()> {
        let start = self.time.0;
        if self.has_wave {
            self.model.tick_recorded(self.clock, start, start + Picos::CYCLE.0 / 2)?;
        } else {
            self.model.tick(self.clock)?;
        }
        self.time = self.time + Picos::CYCLE;
        self.evaluated_cycles += 1;
        Ok(())
    }
}
