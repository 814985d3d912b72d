//! The agent of a node in any other shell, of which it sees only the registers.

use std::path::{self, Path};

use anyhow::{Context, Result, ensure};
use dpu_abi::registers::{ID, MAGIC};
use dpu_abi::rmt::{Commit, RMT_RUNNING};
use dpu_abi::sizes::Mtu;
use dpu_agent::service::Server;
use dpu_agent::{Agent, AgentError, AnyAgent, MappedRegisters, Setup, identify};
use dpu_cli::Common;
use dpu_driver::Registers;
use sha2::{Digest, Sha256};

use super::run::{Arguments, Attended, Duty, Node, Surroundings};

/// A further reset can spoil an attempt to load the node.
const ATTEMPTS: usize = 3;

pub fn run(file: &Path, arguments: &Arguments, common: &Common) -> Result<Attended> {
    let unusable = || format!("cannot use --registers {}", file.display());
    let given = arguments.program()?;
    let mut registers = MappedRegisters::claim(file).with_context(unusable)?;
    // Nothing is written to a file before it has shown itself to be a node.
    identify(&mut registers).with_context(unusable)?;
    let Commit { ingress, egress, holds, .. } = registers.get(RMT_RUNNING)?;
    let around =
        Surroundings { is_guarded: ingress || egress || holds, max_mtu: Mtu::MAX, interface: None };

    // A link that udev keeps for a device outlasts the device's number, so it is not followed.
    let digest = Sha256::digest(path::absolute(file)?.as_os_str().as_encoded_bytes());
    let kept = arguments.kept(format!("registers-{}", hex::encode(&digest[..8])))?;
    let host_halves = common.host_halves()?;
    let duty = Duty::prepare(arguments, &mut registers, around, &host_halves, given, kept)?;

    let setup = duty.setup.clone();
    let mut agent = Agent::start_for_clients(registers, setup.mac, setup.ip, host_halves)?;
    agent.load_program(duty.program.clone())?;
    agent.offer_probe()?;
    agent.load(&setup).map_err(|refusal| duty.explain(refusal))?;
    duty.attend(&mut OnRegisters { agent, setup })
}

struct OnRegisters {
    agent: Agent<MappedRegisters>,
    setup: Setup,
}

impl OnRegisters {
    fn was_reset(&mut self) -> Result<bool> {
        let id = self.agent.bus_mut().get(ID)?;
        ensure!(id == MAGIC, AgentError::NotANode(id));
        Ok(self.agent.was_reset()?)
    }

    fn reload(&mut self) -> Result<()> {
        self.agent.restart(self.setup.mac, self.setup.ip)?;
        self.agent.offer_probe()?;
        Ok(self.agent.load(&self.setup)?)
    }
}

impl Node for OnRegisters {
    fn agent(&mut self) -> &mut AnyAgent<'_> {
        &mut self.agent
    }

    fn recover(&mut self, server: &mut Server) -> Result<bool> {
        if let Ok(false) = self.was_reset() {
            return Ok(false);
        }
        server.node_was_reset();
        let reloaded = (1..ATTEMPTS).fold(self.reload(), |done, _| done.or_else(|_| self.reload()));
        reloaded.map(|()| true).context("the agent has lost its node")
    }
}
