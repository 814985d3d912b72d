//! A world whose node is inside its plugin, in a model of the shell, behind the card's driver.

use std::time::Duration;

use dpu_abi::counters::Counter;
use dpu_abi::shell::{BOX_BASE, BOX_BYTES, Port};
use dpu_card::{Card, CardBus, CardError};
use dpu_driver::{BusError, RegisterBus};

use super::{Bench, Result, World, WorldError};
use crate::shell::Shell;
use crate::time::Picos;
use crate::wire::Host;

/// What an access to one of the shell's own registers takes.
const ACCESS_TIME: Duration = Duration::from_nanos(32);

/// The BAR2 of the simulated card. Each access takes simulated time, in which traffic goes on.
struct SimBar<'a>(&'a mut Bench);

impl SimBar<'_> {
    fn access_shell<T>(
        &mut self,
        offset: u32,
        access: impl FnOnce(&mut Shell, Picos) -> Option<T>,
    ) -> Result<T, BusError> {
        self.wait(ACCESS_TIME)?;
        let now = self.0.now();
        let shell = self.0.node.shell_mut().filter(|_| offset.is_multiple_of(4));
        shell.and_then(|shell| access(shell, now)).ok_or(BusError::Refused(offset))
    }
}

/// The shell takes the box's base off an address before the plugin sees it.
fn in_box(offset: u32) -> Option<u32> {
    offset.checked_sub(BOX_BASE).filter(|&offset| offset < BOX_BYTES)
}

impl RegisterBus for SimBar<'_> {
    fn read(&mut self, offset: u32) -> Result<u32, BusError> {
        match in_box(offset) {
            Some(offset) => self.0.read_port(offset),
            None => self.access_shell(offset, |shell, now| shell.read(offset, now)),
        }
    }

    fn write(&mut self, offset: u32, value: u32) -> Result<(), BusError> {
        if let Some(offset) = in_box(offset) {
            return self.0.write_port(offset, value);
        }
        // Unlike a read, a write may reach the plugin: as a reset.
        self.0.wake().map_err(|error| self.0.failure.keep(error, offset))?;
        self.0.stay_awake();
        self.access_shell(offset, |shell, now| shell.write(offset, value, now))
    }
}

impl CardBus for SimBar<'_> {
    fn wait(&mut self, span: Duration) -> Result<(), BusError> {
        let limit = self.0.now() + Picos::from(span);
        self.0.run(limit, |_| false).map_err(|error| self.0.failure.keep(error, 0))
    }
}

impl Bench {
    /// The driver of the card, if the node is on one.
    pub(super) fn card(&mut self) -> Option<Card<'_>> {
        self.node.shell()?;
        Some(Card::reopen(SimBar(self), Port(0)))
    }

    /// Does for a node on a card what `dpu card up` does.
    pub(super) fn start_card(&mut self) -> Result<()> {
        let Some(fec) = self.node.shell().map(|shell| shell.options().peer_fec) else {
            return Ok(());
        };
        self.network.leave_buffering_to_shell();
        self.with_card(|card| card.bring_up(fec).and_then(|()| card.wait_for_link()).map(drop))
    }

    fn with_card<R>(&mut self, act: impl FnOnce(&mut Card) -> Result<R, CardError>) -> Result<R> {
        self.node.shell().ok_or(WorldError::NoCard)?;
        let outcome = Card::open(SimBar(self), Port(0)).and_then(|mut card| act(&mut card));
        outcome.map_err(|error| self.failure.explain(error))
    }
}

impl World {
    /// Opens the card as a second program would, beside the agent. Traffic goes on meanwhile.
    pub fn with_card<R>(
        &mut self,
        act: impl FnOnce(&mut Card) -> Result<R, CardError>,
    ) -> Result<R> {
        self.bench().with_card(act)
    }

    /// The shell, if the world was made of a plugin.
    pub fn shell(&self) -> Option<&Shell> {
        self.agent.bus().node.shell()
    }

    /// The same, for planting faults.
    pub fn shell_mut(&mut self) -> Result<&mut Shell> {
        let bench = self.bench();
        bench.wake()?;
        bench.cycle()?;
        bench.node.shell_mut().ok_or(WorldError::NoCard)
    }

    /// After a reset of the node: fails every client's requests, and lets the agent start afresh.
    pub fn restart_agent(&mut self) -> Result<()> {
        self.bench().clients.close_all();
        self.bench().standing_handles = 0;
        self.settle()?;
        let Host { mac, ip } = self.address;
        let (frames_in, frames_out) = self.with_agent(|agent| {
            agent.restart(mac, ip)?;
            Ok((agent.counter(Counter::RxFrames)?, agent.counter(Counter::TxFrames)?))
        })?;
        // The node counts from its reset, so the final check does too.
        let wire = &mut self.bench().node.wire;
        (wire.frames_in, wire.frames_out) = (frames_in, frames_out);
        Ok(())
    }

    /// Makes the host keep its frames for [`take_for_host`](Self::take_for_host), as that of an
    /// open world does.
    pub fn keep_host_frames(&mut self) {
        self.bench().node.host.keeps_frames = true;
    }
}
