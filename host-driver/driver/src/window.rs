//! The registers of one accelerator.

use dpu_abi::registers::{ACCELERATOR_WINDOW_BYTES, accelerator_window};
use dpu_abi::sizes::Sizes;
use hdl_gen::Bundle;
use hdl_gen::regmap::{Command, Ro, Rw};
use rand_core::CryptoRng;

use crate::{BusError, Outcome, RegisterBus, Registers};

/// All that a [`Driver`](crate::Driver) reaches of the node: its accelerator's registers, whose
/// offsets count from the start of its window. Every wait is bounded.
pub struct Window<'a> {
    pub(crate) bus: &'a mut dyn RegisterBus,
    pub(crate) index: u8,
    sizes: &'a Sizes,
    random: &'a mut dyn CryptoRng,
}

/// Where a register of accelerator `index` is in the node.
pub fn in_window<T: Bundle>(index: u8, register: Ro<T>) -> Ro<T> {
    Ro::at(accelerator_window(index.into()) + register.offset)
}

impl<'a> Window<'a> {
    #[doc(hidden)]
    pub fn new(
        bus: &'a mut dyn RegisterBus,
        index: u8,
        sizes: &'a Sizes,
        random: &'a mut dyn CryptoRng,
    ) -> Self {
        Self { bus, index, sizes, random }
    }

    /// The sizes of the node. It has `queue_pairs` connections.
    pub fn sizes(&self) -> &Sizes {
        self.sizes
    }

    /// Fills `bytes` from the operating system's randomness, or in a simulation from its seed.
    pub fn randomise(&mut self, bytes: &mut [u8]) {
        self.random.fill_bytes(bytes);
    }

    /// Reads a register.
    pub fn get<T: Bundle>(&mut self, register: Ro<T>) -> Outcome<T> {
        Ok(self.bus.get(Ro::at(self.place(register.offset)?))?)
    }

    /// Writes a register.
    pub fn set<T: Bundle>(&mut self, mut register: Rw<T>, value: T) -> Outcome {
        register.offset = self.place(register.offset)?;
        Ok(self.bus.set(register, value)?)
    }

    /// Reads a counter, even while it carries from one word into the other.
    pub fn count(&mut self, counter: Ro<u64>) -> Outcome<u64> {
        Ok(self.bus.count(Ro::at(self.place(counter.offset)?))?)
    }

    /// Gives a command, and waits for its answer. The arguments are then wiped from the node's
    /// staging words, so they may be secret.
    pub fn command<A: Bundle, R: Bundle>(
        &mut self,
        command: Command<A, R>,
        arguments: A,
    ) -> Outcome<R> {
        Ok(self.bus.secret_command(Command::at(self.place(command.offset)?), arguments)?)
    }

    /// The same for a command that answers `true` to decline, as it does only if driver and
    /// hardware disagree.
    pub fn order<A: Bundle>(&mut self, command: Command<A, bool>, arguments: A) -> Outcome {
        let declined = BusError::BadValue(self.place(command.offset)?);
        if self.command(command, arguments)? { Err(declined.into()) } else { Ok(()) }
    }

    fn place(&self, offset: u32) -> Result<u32, BusError> {
        match offset < ACCELERATOR_WINDOW_BYTES {
            true => Ok(accelerator_window(self.index.into()) + offset),
            false => Err(BusError::Refused(offset)),
        }
    }
}
