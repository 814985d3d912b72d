//! Loading an RMT program into the simulated node.

use dpu_agent::Program;

use super::{Result, World, WorldError};
use crate::network::{FarEnd, client_host};
use crate::wire::{Frame, Opcode, Packet, Psn};

impl World {
    /// Has the agent load `program`. Unless the world is open, its clients get the far end that the
    /// program's frames ask for. Call it after any set-up, and before clients connect.
    pub fn load_program(&mut self, program: Program) -> Result<()> {
        self.with_agent(|agent| agent.load_program(program))?;
        if self.bench().outside.is_none() {
            let packet = Packet::new(Opcode::CNP, 2, Psn::new(0));
            let sample = Frame::roce(self.address, client_host(0), packet).to_bytes();
            let far_end = self.agent.on_the_wire(&sample).and_then(|it| FarEnd::facing(&it));
            self.network().set_far_end(far_end.ok_or(WorldError::NoFarEnd)?);
        }
        Ok(())
    }
}
