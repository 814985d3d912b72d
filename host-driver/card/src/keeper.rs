//! Keeps an agent's state in a card that can be reset under it.

use dpu_agent::{Agent, AgentError, Entry, Program, Setup, Succession};
use dpu_driver::HostHalves;

use super::lock::TURN_PATIENCE;
use super::{Card, Fec, Result};

/// A further reset can spoil an attempt to load the node.
const ATTEMPTS: usize = 3;

/// The agent of a card, and what it loads there.
pub struct Keeper<'a, 'bus> {
    agent: Agent<&'a mut Card<'bus>>,
    setup: Setup,
    fec: Fec,
    /// The node's count of resets before it was last loaded.
    resets: u32,
}

impl<'a, 'bus> Keeper<'a, 'bus> {
    /// Takes the node over and loads `program`, and then `setup`. A port that nobody has enabled is
    /// brought up with `fec`. With a `succession`, it adopts what it can.
    pub fn start(
        card: &'a mut Card<'bus>,
        host_halves: HostHalves,
        setup: Setup,
        program: Program,
        fec: Fec,
        succession: Option<&Succession>,
    ) -> Result<Self> {
        let most = card.mtu()?.bytes();
        if let Some(place) = setup.queue_pairs.iter().position(|it| it.mtu.bytes() > most) {
            let cause = AgentError::OutOfRange("a queue pair's MTU", "at most that of the plugin");
            return Err(Entry::QueuePair(place).blame(cause).into());
        }
        let resets = prepare(card, fec, has_tables(&program))?;
        let mut agent = match succession {
            Some(succession) => Agent::succeed(card, setup.mac, setup.ip, host_halves, succession),
            None => Agent::start_for_clients(card, setup.mac, setup.ip, host_halves),
        }?;
        agent.load_program(program)?;
        let mut keeper = Self { agent, setup, fec, resets };
        keeper.load()?;
        Ok(keeper)
    }

    pub fn agent(&mut self) -> &mut Agent<&'a mut Card<'bus>> {
        &mut self.agent
    }

    /// Looks whether the node has been reset. If so, it calls `fail_connections`, loads the node
    /// again and gives `true`. Call it before each use of the agent.
    pub fn recover(&mut self, fail_connections: impl FnOnce()) -> Result<bool> {
        // Programming the card anew may leave the count as it was.
        let resets = self.agent.bus_mut().resets();
        if resets.is_ok_and(|resets| resets == self.resets) && !self.agent.was_reset()? {
            return Ok(false);
        }
        fail_connections();
        (1..ATTEMPTS).fold(self.reload(), |outcome, _| outcome.or_else(|_| self.reload()))?;
        Ok(true)
    }

    fn reload(&mut self) -> Result<()> {
        let awaits_program = self.agent.program().is_some_and(has_tables);
        self.resets = prepare(self.agent.bus_mut(), self.fec, awaits_program)?;
        self.agent.restart(self.setup.mac, self.setup.ip)?;
        self.load()
    }

    fn load(&mut self) -> Result<()> {
        self.agent.offer_probe()?;
        Ok(self.agent.load(&self.setup)?)
    }
}

fn has_tables(program: &Program) -> bool {
    !program.tables().is_empty()
}

/// Gets a card ready for an agent, and gives its count of resets.
fn prepare(card: &mut Card, fec: Fec, awaits_program: bool) -> Result<u32> {
    card.in_turn(TURN_PATIENCE, |card| {
        let resets = card.resets()?;
        card.wait_until_ready()?;
        // A card that has just been configured is open, and must close before its port comes up.
        if awaits_program {
            card.hold_frames()?;
        }
        card.ensure_enabled(fec).map(|()| resets)
    })
}
