//! Starting with an empty node, as after its reset.

use std::net::Ipv4Addr;

use dpu_abi::registers::{self as map, DatagramQp, Network};
use dpu_driver::{RegisterBus, Registers};
use hdl_gen::regmap::Ro;

use super::pool::Pool;
use super::sram::Sram;
use super::{Agent, Books, Result, identify};

impl<B: RegisterBus + ?Sized> Agent<B> {
    /// Whether the node has lost the addresses that every agent gives it.
    pub fn was_reset(&mut self) -> Result<bool> {
        Ok(!self.bus.get(Ro::<Network>::at(map::NETWORK.offset))?.enable)
    }

    /// Forgets every connection, queue pair and region, and then does as [`start`](Self::start).
    /// The RMT program is loaded again.
    pub fn restart(&mut self, mac: [u8; 6], ip: Ipv4Addr) -> Result<()> {
        (self.sizes, self.accelerators) = identify(&mut self.bus)?;
        // An attempt that fails must leave the next one the ledger's place.
        let ledger = self.ledger.take();
        self.forget_books();
        // The former clients may still be sending to the numbers that they were given.
        self.pool.skip_generations(self.random.next_u32());
        let started = self.start_afresh(mac, ip);
        self.ledger = ledger;
        started?;
        let path = self.ledger.as_ref().map(|it| it.path().to_owned());
        path.map_or(Ok(()), |path| self.begin_ledger(&path))
    }

    pub(super) fn forget_books(&mut self) {
        self.pool = Pool::new(&self.sizes, DatagramQp::DEFAULT.number.get() as u32);
        (self.sram, self.books) = (Sram::new(self.sizes.sram_bytes), Books::default());
        self.ledger = None;
    }

    /// Makes the node as empty as the books are, and gives it its program and its addresses.
    pub(super) fn start_afresh(&mut self, mac: [u8; 6], ip: Ipv4Addr) -> Result<()> {
        self.set_gate(DatagramQp::DEFAULT.number.get() as u32)?;
        self.make_drivers()?;
        self.sweep()?;
        self.take_over_cores()?;
        self.each_driver(|driver, window| driver.start(window))?;
        self.restore_program()?;
        self.set_addresses(mac, ip, false)
    }
}
