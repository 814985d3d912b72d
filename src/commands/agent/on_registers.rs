//! The agent of a node in any other shell, of which it sees only the registers.

use std::net::SocketAddr;
use std::os::unix::fs::FileTypeExt;
use std::path::{self, Path};
use std::{fs, io};

use anyhow::{Context, Result, ensure};
use dpu_abi::registers::{ID, MAGIC};
use dpu_abi::rmt::{Commit, RMT_RUNNING};
use dpu_abi::sizes::Mtu;
use dpu_agent::remote_bus::RemoteBus;
use dpu_agent::service::Server;
use dpu_agent::{Agent, AgentError, AnyAgent, MappedRegisters, Setup, identify};
use dpu_cli::{Common, usage};
use dpu_driver::{RegisterBus, Registers};
use sha2::{Digest, Sha256};

use super::run::{Arguments, Attended, Duty, Node, Surroundings};

/// A further reset can spoil an attempt to load the node.
const ATTEMPTS: usize = 3;

/// Whether `file` leads to a simulator.
pub fn is_socket(file: &Path) -> bool {
    fs::metadata(file).is_ok_and(|it| it.file_type().is_socket())
}

pub fn run(file: &Path, arguments: &Arguments, common: &Common) -> Result<Attended> {
    match is_socket(file) {
        true => run_on::<RemoteBus>(file, arguments, common),
        false => run_on::<MappedRegisters>(file, arguments, common),
    }
}

/// A way to the registers.
trait Bus: RegisterBus + Sized {
    const HAS_PROGRAMS: bool;

    fn claim(file: &Path) -> io::Result<Self>;

    /// Says where the agent listens, if anybody there must know.
    fn announce(&mut self, _address: SocketAddr) -> Result<()> {
        Ok(())
    }
}

impl Bus for MappedRegisters {
    const HAS_PROGRAMS: bool = false;

    fn claim(file: &Path) -> io::Result<Self> {
        Self::claim(file)
    }
}

impl Bus for RemoteBus {
    const HAS_PROGRAMS: bool = true;

    fn claim(file: &Path) -> io::Result<Self> {
        Self::claim(file)
    }

    fn announce(&mut self, address: SocketAddr) -> Result<()> {
        match address {
            SocketAddr::V4(address) if address.ip().is_loopback() => Ok(self.announce(address)?),
            _ => Err(usage("the agent of a simulated node must --listen on 127.0.0.1")),
        }
    }
}

fn run_on<B: Bus>(file: &Path, arguments: &Arguments, common: &Common) -> Result<Attended> {
    let unusable = || format!("cannot use --registers {}", file.display());
    let given = arguments.program()?;
    let is_taken = |error: &io::Error| error.kind() == io::ErrorKind::ResourceBusy;
    let mut registers = arguments.claim(|| B::claim(file), is_taken).with_context(unusable)?;
    // Nothing is written to a file before it has shown itself to be a node.
    identify(&mut registers).with_context(unusable)?;
    let Commit { ingress, egress, holds, .. } = registers.get(RMT_RUNNING)?;
    let (is_guarded, has_programs) = (ingress || egress || holds, B::HAS_PROGRAMS);
    let around = Surroundings { is_guarded, max_mtu: Mtu::MAX, interface: None, has_programs };

    // A link that udev keeps for a device outlasts the device's number, so it is not followed.
    let digest = Sha256::digest(path::absolute(file)?.as_os_str().as_encoded_bytes());
    let name = format!("registers-{}", hex::encode(&digest[..8]));
    let (succession, kept) = (arguments.succession(&name)?, arguments.kept(name)?);
    let host_halves = common.host_halves()?;
    let duty = Duty::prepare(arguments, &mut registers, around, &host_halves, given, kept)?;
    registers.announce(duty.address)?;

    let setup = duty.setup.clone();
    let mut agent = match &succession {
        Some(succession) => Agent::succeed(registers, setup.mac, setup.ip, host_halves, succession),
        None => Agent::start_for_clients(registers, setup.mac, setup.ip, host_halves),
    }?;
    agent.load_program(duty.program.clone())?;
    agent.offer_probe()?;
    agent.load(&setup).map_err(|refusal| duty.explain(refusal))?;
    duty.attend(&mut OnRegisters { agent, setup })
}

struct OnRegisters<B> {
    agent: Agent<B>,
    setup: Setup,
}

impl<B: Bus> OnRegisters<B> {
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

impl<B: Bus> Node for OnRegisters<B> {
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
