//! A card's BAR2, mapped into this process.

use std::fs::File;
use std::io;
use std::time::Duration;

use dpu_abi::shell::BAR_BYTES;
use dpu_agent::MappedRegisters;
use dpu_driver::{BusError, RegisterBus};

use super::lock::Lock;
use super::{CardBus, CardError};

pub struct Bar {
    registers: MappedRegisters,
    /// The whole card's, for its shell and its debug commands.
    turn: Lock,
    /// One node's, for the agent's commands.
    _ownership: Option<Lock>,
}

impl Bar {
    /// Maps the start of `file`, which has at least `BAR_BYTES`.
    pub(super) fn map(file: &File, turn: Lock, ownership: Option<Lock>) -> io::Result<Self> {
        let registers = MappedRegisters::map(file.try_clone()?, BAR_BYTES)?;
        Ok(Self { registers, turn, _ownership: ownership })
    }
}

impl RegisterBus for Bar {
    fn read(&mut self, offset: u32) -> Result<u32, BusError> {
        self.registers.read(offset)
    }

    fn write(&mut self, offset: u32, value: u32) -> Result<(), BusError> {
        self.registers.write(offset, value)
    }
}

impl CardBus for Bar {
    fn wait(&mut self, span: Duration) -> Result<(), BusError> {
        // Writes are posted. A read does not pass them, so the wait starts once they have arrived.
        self.read(dpu_abi::shell::BUILD_TIME)?;
        std::thread::sleep(span);
        Ok(())
    }

    fn take_turn(&mut self, patience: Duration) -> Result<(), CardError> {
        self.turn.take(patience)
    }

    fn end_turn(&mut self) -> Result<(), CardError> {
        self.turn.release()
    }
}
