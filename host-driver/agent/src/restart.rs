//! Starting again after the node has been reset.

use std::net::Ipv4Addr;

use dpu_abi::registers::{self as map, DatagramQp, Network};
use dpu_driver::{RegisterBus, Registers};
use hdl_gen::regmap::Ro;

use super::pool::Pool;
use super::sram::Sram;
use super::{Agent, Result, identify};

impl<B: RegisterBus> Agent<B> {
    /// Whether the node has lost the addresses that every agent gives it.
    pub fn was_reset(&mut self) -> Result<bool> {
        Ok(!self.bus.get(Ro::<Network>::at(map::NETWORK.offset))?.enable)
    }

    /// Forgets every connection, queue pair and region, and then does as [`start`](Self::start).
    /// The RMT program is loaded again.
    pub fn restart(&mut self, mac: [u8; 6], ip: Ipv4Addr) -> Result<()> {
        // Every field is named, so that a new one cannot be forgotten here.
        let Self {
            bus,
            random,
            gate,
            sizes,
            accelerators,
            pool,
            live,
            callers,
            draining,
            failures_seen,
            opened,
            sram,
            regions,
            windows,
            set_up_registers,
            host_halves: _,
            drivers: _,
            declined: _,
            running: _,
        } = self;
        (*sizes, *accelerators) = identify(bus)?;
        bus.set(map::DATAGRAM_QP, DatagramQp::DEFAULT)?;
        gate.qpn = DatagramQp::DEFAULT.number.get() as u32;
        (*pool, *sram) = (Pool::new(sizes, gate.qpn), Sram::new(sizes.sram_bytes));
        (*live, *callers, *draining, *opened, *regions, *windows) = Default::default();
        *failures_seen = 0;
        set_up_registers.clear();
        // The former clients may still be sending to the numbers that they were given.
        pool.skip_generations(random.next_u32());
        self.make_drivers()?;
        self.sweep()?;
        self.each_driver(|driver, window| driver.start(window))?;
        self.restore_program()?;
        self.set_addresses(mac, ip, false)
    }
}
