//! Taking over a node that an earlier agent has left as it was.

use dpu_abi::mailbox::LEND_QUEUE_PAIRS;
use dpu_abi::registers::{self as map, Bookmark, ConnectionCommand, RegionCommand, SramWindow};
use dpu_driver::{RegisterBus, Registers};

use super::pool::Lease;
use super::{Agent, AgentError, MAX_DRAIN_POLLS, Result};

impl<B: RegisterBus + ?Sized> Agent<B> {
    /// Leaves no whitelist entry, queue pair, region or client's state in the node. An agent enables
    /// the network before it makes any, so a node on which that is disabled needs nothing.
    pub(super) fn sweep(&mut self) -> Result<()> {
        if self.was_reset()? {
            return Ok(());
        }
        // No ledger describes the node from here on.
        self.bus.set(map::LEDGER, Bookmark::NONE)?;
        self.books.inherits_sram = true;
        self.bus.set(LEND_QUEUE_PAIRS, false)?;
        let places = (0..self.sizes.queue_pairs).map(|index| Lease {
            connection: index as u16,
            qp_number: index,
            slots: 0..0,
        });
        for place in places.clone() {
            self.shut(&place)?;
            self.end_striping(place.connection)?;
        }
        self.each_driver(|driver, window| driver.take_over(window))?;
        self.forget_regions()?;
        // An old request that outlived this could answer on the next holder of its connection.
        let is_idle = self.bus.wait_for(map::BUSY_SLOTS.offset, |busy| busy == 0)?;
        is_idle.ok_or(AgentError::NeedsReset)?;
        for place in places {
            self.await_drained(&place)?;
        }
        self.forget_windows()?;
        // The earlier agent's clients may still be sending to the numbers that it gave out.
        self.pool.skip_generations(self.random.next_u32());
        Ok(())
    }

    fn await_drained(&mut self, place: &Lease) -> Result<()> {
        let no_reads = ConnectionCommand { connection: place.connection, max_reads: 0 };
        for _ in 0..MAX_DRAIN_POLLS {
            if !self.bus.command(map::CONNECTION, no_reads)? {
                return Ok(());
            }
        }
        Err(AgentError::NeedsReset)
    }

    fn forget_regions(&mut self) -> Result<()> {
        let (read, write, atomic) = (false, false, false);
        let region =
            map::Region { address: 0, length: 0, sram_offset: 0, domain: 0, read, write, atomic };
        (0..self.sizes.regions).try_for_each(|index| {
            Ok(self.bus.command(map::REGION, RegionCommand { index, rkey: 0, region })?)
        })
    }

    fn forget_windows(&mut self) -> Result<()> {
        for index in 0..self.accelerators.len() as u32 {
            if self.bus.get(map::sram_wanted(index))? > 0 {
                self.bus.set(map::sram_window(index), SramWindow { base: 0, length: 0 })?;
            }
        }
        Ok(())
    }
}
