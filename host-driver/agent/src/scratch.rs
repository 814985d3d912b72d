//! The region on which perftest's clients work, in a protection domain that has nothing else.

use dpu_abi::mailbox::{FIRST_LENT_QP, LEND_QUEUE_PAIRS};
use dpu_abi::raap::PROBE;
use dpu_driver::{RegisterBus, Registers};

use super::queue_pairs::Owner;
use super::{Agent, AgentError, Entry, Region, Result, Setup, SetupError};

/// Where perftest's server listens, for TCP and for the connection manager.
pub const PERFTEST_PORT: u16 = 18515;
pub(super) const SCRATCH_DOMAIN: u16 = 0xfffe;
/// `PERF` in ASCII.
const RKEY: u32 = 0x5045_5246;
const ADDRESS: u64 = 1 << 32;
/// Even with the shortest messages, perftest moves through a page.
const LEAST_BYTES: u32 = 4096;

impl<B: RegisterBus + ?Sized> Agent<B> {
    /// Gives the scratch region, which it first makes if need be: half of the SRAM, or the largest
    /// power of two of which no byte has held anybody's data since the node's reset.
    pub(crate) fn offer_scratch(&mut self) -> Result<Region> {
        if let Some(region) = self.books.scratch {
            return Ok(region);
        }
        if self.books.inherits_sram {
            return Err(AgentError::InheritedSram);
        }
        let books = &self.books;
        let fixed = books.opened.values().filter(|it| it.owner == Owner::SetUp);
        let setup = Setup {
            regions: books.regions.values().map(|placed| placed.region).collect(),
            queue_pairs: fixed.filter_map(|it| it.settings.clone()).collect(),
            listeners: books.listeners.values().cloned().collect(),
            ..Setup::new([0; 6], self.gate.ip)
        };
        setup.spare_scratch().map_err(|refusal| refusal.cause)?;

        // Without room for the probe, no tenant could connect.
        let probe = if books.regions.contains_key(&PROBE.rkey) { 0 } else { LEAST_BYTES };
        let room = self
            .sram
            .untouched_bytes()
            .saturating_sub(probe)
            .min(self.sizes.sram_bytes / 2)
            .max(LEAST_BYTES);
        let region = Region::new(RKEY, ADDRESS, 1 << room.ilog2());
        let region = Region { domain: SCRATCH_DOMAIN, ..region };
        self.bus.set(LEND_QUEUE_PAIRS, true)?;
        self.add_untouched_region(region)?;
        Ok(*self.books.scratch.insert(region))
    }
}

impl Setup {
    /// Checks that it keeps clear of all that is perftest's.
    pub(super) fn spare_scratch(&self) -> Result<(), SetupError> {
        let refuse = |entry: Entry, what| Err(entry.blame(AgentError::KeptForPerftest(what)));
        const DOMAIN: &str = "the domain 65534";
        for (entry, region) in (0..).map(Entry::Region).zip(&self.regions) {
            match (region.domain, region.rkey) {
                (SCRATCH_DOMAIN, _) => return refuse(entry, DOMAIN),
                (_, RKEY) => return refuse(entry, "the rkey 0x50455246"),
                _ => {}
            }
        }
        for (entry, settings) in (0..).map(Entry::QueuePair).zip(&self.queue_pairs) {
            match (settings.domain, settings.number) {
                (SCRATCH_DOMAIN, _) => return refuse(entry, DOMAIN),
                (_, FIRST_LENT_QP..) => return refuse(entry, "every number from 0xffff00 up"),
                _ => {}
            }
        }
        for (entry, listener) in (0..).map(Entry::Listener).zip(&self.listeners) {
            match (listener.domain, listener.port) {
                (Some(SCRATCH_DOMAIN), _) => return refuse(entry, DOMAIN),
                (_, PERFTEST_PORT) => return refuse(entry, "the port 18515"),
                _ => {}
            }
        }
        Ok(())
    }
}
