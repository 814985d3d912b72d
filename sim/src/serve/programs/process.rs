//! A program's process. It is a host of its own on the simulated network.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Instant;

use dpu_client_core::simulated::messages::Order;

use super::clock::LONGEST_HOLD;
use super::nic::Nic;
use super::sockets::Line;
use crate::rnic::{Rnic, SharedPort};
use crate::time::Picos;
use crate::{World, WorldError};

pub struct Process {
    lines: BTreeSet<Line>,
    nics: BTreeMap<Line, Nic>,
    /// One for each node that it has called through each of its ports.
    rnics: BTreeMap<(usize, u8), Rnic>,
    ports: BTreeMap<u8, SharedPort>,
    /// Whether it has asked for the time.
    pub is_measuring: bool,
    /// When it was last given something to react to.
    prompted_at: Instant,
}

impl Process {
    pub fn new() -> Self {
        let (lines, nics, rnics, ports) = Default::default();
        Self { lines, nics, rnics, ports, is_measuring: false, prompted_at: Instant::now() }
    }

    /// Notes a new socket, and gives the RNIC that faces its node.
    pub fn open(&mut self, line: Line, shares_port: bool, make: impl FnOnce() -> Rnic) -> Rnic {
        self.lines.insert(line);
        self.prompted_at = Instant::now();
        let rnic = self.rnics.entry((line.node, line.port)).or_insert_with(|| {
            let rnic = make();
            if shares_port {
                rnic.share(self.ports.entry(line.port).or_default().clone());
            }
            rnic
        });
        rnic.clone()
    }

    pub fn add_nic(&mut self, line: Line, nic: Nic) {
        self.nics.insert(line, nic);
    }

    /// Frees all that a socket held, and tells whether there are others.
    pub fn close(&mut self, line: Line) -> bool {
        self.nics.remove(&line);
        self.lines.remove(&line);
        !self.lines.is_empty()
    }

    /// Each with its node.
    pub fn into_rnics(self) -> impl Iterator<Item = (usize, Rnic)> {
        self.rnics.into_iter().map(|((node, _), rnic)| (node, rnic))
    }

    pub fn dismiss(self, reason: &str) {
        self.nics.into_values().for_each(|nic| nic.dismiss(reason));
    }

    pub fn nics(&self) -> impl Iterator<Item = &Nic> {
        self.nics.values()
    }

    pub fn obey(
        &mut self,
        line: Line,
        order: Order,
        bytes: &[u8],
        world: &mut World,
    ) -> Result<(), WorldError> {
        if matches!(order, Order::Begin) {
            self.prompted_at = Instant::now();
        }
        let Some(nic) = self.nics.get_mut(&line) else { return Ok(()) };
        if let Err(refusal) = nic.obey(line.process, order, bytes, world)? {
            self.nics.remove(&line).into_iter().for_each(|nic| nic.dismiss(&refusal.to_string()));
        }
        Ok(())
    }

    /// A program that asks for the time is about to post. One that only watches the time must not
    /// hold it for ever, so a hold is never made longer, and the last must have been made up for.
    pub fn ask_time(&mut self, is_clock_behind: bool) {
        self.is_measuring = true;
        if self.prompted_at.elapsed() >= LONGEST_HOLD && !is_clock_behind {
            self.prompted_at = Instant::now();
        }
    }

    pub fn give_turns(&mut self, node: usize, is_interrupted: bool, now: Picos) {
        for (_, nic) in self.nics.iter_mut().filter(|(line, _)| line.node == node) {
            if nic.give_turn(is_interrupted, now) {
                self.prompted_at = Instant::now();
            }
        }
    }

    /// Until when no time may pass: while its library works, and if somebody is measuring, also
    /// while the program does.
    pub fn holds_time(&self, is_measured: bool) -> Option<Instant> {
        let is_running = self.nics().any(Nic::is_live) && !self.nics().any(Nic::is_awaited);
        let program = (is_measured && is_running).then_some(self.prompted_at);
        let since = self.nics().filter_map(Nic::has_turn_since).chain(program).max();
        since.map(|since| since + LONGEST_HOLD)
    }
}
