//! The Verilated node, bare or inside its plugin, seen through its ports.

use hdl_testbench::verilator::{Library, Model, PortId};

use super::axi::AxiPorts;
use super::host::HostPort;
use super::memory::MemoryPort;
use super::ports::{PortFinder, StreamPorts};
use super::trace::TracePorts;
use super::{Result, WorldOptions};
use crate::network::{Network, RxBeat};
use crate::shell::{Labels, Shell, Transfer};
use crate::time::Picos;

const RESET_CYCLES: usize = 16;
const HALF_CYCLE: Picos = Picos(Picos::CYCLE.0 / 2);

/// A node. Its outputs come from registers, so a cycle reads them, sets the inputs, and ticks.
pub(super) struct Node {
    pub model: Model,
    pub axi: AxiPorts,
    pub host: HostPort,
    pub wire: WirePort,
    pub trace: Option<TracePorts>,
    memory: Option<MemoryPort>,
    mount: Mount,
    clock: PortId,
    has_wave: bool,
    /// When its next cycle starts.
    pub time: Picos,
    pub evaluated_cycles: u64,
}

/// What gives a node its reset.
enum Mount {
    Bare { reset: PortId },
    Card(Box<Card>),
}

struct Card {
    shell: Shell,
    /// Half as fast as the streams' clock, and in phase with it.
    bus_clock: PortId,
    box_reset: PortId,
    module_resets: PortId,
    resets_done: PortId,
}

/// The node's side of the 100G port.
pub(super) struct WirePort {
    rx: StreamPorts,
    tx: StreamPorts,
    pub frames_in: u64,
    pub frames_out: u64,
}

/// The other side: the network's own buffers, or the shell's.
trait Mac {
    fn offered(&self) -> Option<(RxBeat<'_>, Labels)>;
    fn take(&mut self);
    fn is_ready(&self) -> bool;
    fn push(&mut self, beat: &Transfer);
}

impl Node {
    /// Takes a top level that has the plugin's clock for a plugin, and puts it in a shell.
    pub fn new(library: &Library, options: &WorldOptions) -> Result<Self> {
        let mut model = Model::new(library, options.link.seed)?;
        if !options.skip_idle_logic {
            model.set_skipping(false);
        }
        let ports = PortFinder(library, &model);
        let (clock, mount, [rx, tx, from_host, to_host]) = match model.port("axis_aclk") {
            None => (
                ports.find("clk", true, 1)?,
                Mount::Bare { reset: ports.find("rst", true, 1)? },
                [
                    ports.stream("s_axis_rx", true)?,
                    ports.stream("m_axis_tx", false)?,
                    ports.stream("s_axis_host", true)?,
                    ports.stream("m_axis_host", false)?,
                ],
            ),
            Some(clock) => (
                clock,
                Mount::Card(Box::new(Card::find(&ports, Shell::new(options.shell))?)),
                [
                    ports.shell_stream("s_axis_adap_rx_250mhz", true)?,
                    ports.shell_stream("m_axis_adap_tx_250mhz", false)?,
                    ports.shell_stream("s_axis_qdma_h2c", true)?,
                    ports.shell_stream("m_axis_qdma_c2h", false)?,
                ],
            ),
        };
        let axi = AxiPorts::find(&ports)?;
        let memory = MemoryPort::find(&ports, options)?;
        if let Some(path) = &options.wave {
            model.open_wave(path)?;
        }
        Ok(Self {
            trace: TracePorts::find(&model),
            model,
            axi,
            host: HostPort::new(from_host, to_host),
            wire: WirePort { rx, tx, frames_in: 0, frames_out: 0 },
            memory,
            mount,
            clock,
            has_wave: options.wave.is_some(),
            time: Picos::ZERO,
            evaluated_cycles: 0,
        })
    }

    pub fn shell(&self) -> Option<&Shell> {
        if let Mount::Card(card) = &self.mount { Some(&card.shell) } else { None }
    }

    pub fn shell_mut(&mut self) -> Option<&mut Shell> {
        if let Mount::Card(card) = &mut self.mount { Some(&mut card.shell) } else { None }
    }

    /// Takes it through its power-up.
    pub fn reset(&mut self) -> Result<()> {
        // Before its reset the node's outputs mean nothing.
        let memory = self.memory.take().inspect(|memory| memory.hold(&mut self.model));
        if let Mount::Bare { reset } = self.mount {
            self.model.set_u64(reset, 1);
            (0..RESET_CYCLES).try_for_each(|_| self.cycle_alone())?;
            self.model.set_u64(reset, 0);
        }
        while self.shell().is_some_and(Shell::is_in_reset) {
            self.cycle_alone()?;
        }
        self.memory = memory;
        Ok(())
    }

    /// Whether the next cycle has an edge of the AXI-Lite port's clock.
    #[inline]
    pub fn clocks_bus_next(&self) -> bool {
        matches!(self.mount, Mount::Bare { .. }) || self.evaluated_cycles.is_multiple_of(2)
    }

    /// Runs a cycle in which a beat may move on each stream, and tells whether one was offered.
    #[inline]
    pub fn cycle(&mut self, network: &mut Network) -> Result<bool> {
        let wire_is_busy = match &mut self.mount {
            Mount::Bare { .. } => self.wire.cycle(&mut self.model, network),
            Mount::Card(card) => {
                let has_frames = card.shell.advance(self.time, network);
                if card.shell.is_in_reset() {
                    self.host.abandon_frames();
                    return self.cycle_alone().map(|()| true);
                }
                self.wire.cycle(&mut self.model, &mut card.shell) || has_frames
            }
        };
        let host_is_busy = self.host.cycle(&mut self.model, self.time);
        self.tick()?;
        Ok(wire_is_busy || host_is_busy || self.memory.as_ref().is_some_and(MemoryPort::is_busy))
    }

    /// Runs a cycle in which no beat moves.
    pub fn cycle_alone(&mut self) -> Result<()> {
        self.wire.rx.offer(&mut self.model, None);
        self.wire.tx.invite(&mut self.model, false);
        self.host.pause(&mut self.model);
        self.tick()
    }

    pub fn close_wave(&mut self) -> Result<()> {
        if std::mem::take(&mut self.has_wave) { Ok(self.model.close_wave()?) } else { Ok(()) }
    }

    #[inline]
    fn tick(&mut self) -> Result<()> {
        if let Some(memory) = &mut self.memory {
            memory.cycle(&mut self.model)?;
        }
        let (times, clocks_bus) = ([self.time, self.time + HALF_CYCLE], self.clocks_bus_next());
        match &mut self.mount {
            Mount::Card(card) => {
                card.tick(&mut self.model, self.clock, clocks_bus, times, self.has_wave)?;
            }
            _ if self.has_wave => self.model.tick_recorded(self.clock, times[0].0, times[1].0)?,
            _ => self.model.tick_at(self.clock, times[0].0, times[1].0)?,
        }
        self.time = self.time + Picos::CYCLE;
        self.evaluated_cycles += 1;
        Ok(())
    }
}

impl Card {
    fn find(ports: &PortFinder<'_>, shell: Shell) -> Result<Self> {
        Ok(Self {
            shell,
            bus_clock: ports.find("axil_aclk", true, 1)?,
            box_reset: ports.find("box_rstn", true, 1)?,
            module_resets: ports.find("mod_rstn", true, 16)?,
            resets_done: ports.find("mod_rst_done", false, 16)?,
        })
    }

    /// Runs a cycle of `clock`, at whose rising edge the bus's clock rises or falls too. `times`
    /// are those of its halves.
    #[inline]
    fn tick(
        &mut self,
        model: &mut Model,
        clock: PortId,
        clocks_bus: bool,
        times: [Picos; 2],
        has_wave: bool,
    ) -> Result<()> {
        if clocks_bus {
            let lines = self.shell.clock_resets(model.get_u64(self.resets_done) as u16);
            model.set_u64(self.box_reset, (!lines.whole_box).into());
            model.set_u64(self.module_resets, (!lines.modules).into());
        }
        for (half, bus_level) in [!clocks_bus, clocks_bus].into_iter().enumerate() {
            model.set_u64(clock, half as u64);
            model.set_u64(self.bus_clock, bus_level.into());
            model.set_time(times[half].0);
            let evaluated = model.eval();
            evaluated.and(if has_wave { model.record(times[half].0) } else { Ok(()) })?;
        }
        Ok(())
    }
}

impl WirePort {
    /// Moves at most a beat each way, and tells whether one was offered.
    #[inline]
    fn cycle(&mut self, model: &mut Model, mac: &mut impl Mac) -> bool {
        let may_output = mac.is_ready();
        let has_output = self.tx.invite(model, may_output);
        if has_output && may_output {
            let beat = self.tx.read(model);
            self.frames_out += u64::from(beat.last);
            mac.push(&beat);
        }
        let input = mac.offered();
        let (has_input, is_last) = (input.is_some(), input.is_some_and(|(beat, _)| beat.last));
        if self.rx.offer(model, input) {
            self.frames_in += u64::from(is_last);
            mac.take();
        }
        has_input || has_output
    }
}

impl Mac for Network {
    fn offered(&self) -> Option<(RxBeat<'_>, Labels)> {
        self.rx_beat().map(|beat| (beat, Labels::default()))
    }

    fn take(&mut self) {
        self.take_rx_beat();
    }

    fn is_ready(&self) -> bool {
        self.tx_ready()
    }

    fn push(&mut self, beat: &Transfer) {
        self.push_tx_beat(&beat.data, beat.keep, beat.last);
    }
}

impl Mac for Shell {
    fn offered(&self) -> Option<(RxBeat<'_>, Labels)> {
        self.rx_beat()
    }

    fn take(&mut self) {
        self.take_rx_beat();
    }

    fn is_ready(&self) -> bool {
        self.tx_ready()
    }

    fn push(&mut self, beat: &Transfer) {
        self.push_tx_beat(beat);
    }
}
