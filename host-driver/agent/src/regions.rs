//! Windows of the shared SRAM that peers can reach.

use dpu_abi::raap::{PROBE, RemoteBuffer};
use dpu_abi::registers::{self as map, RegionCommand};
use dpu_driver::{RegisterBus, Registers};
use serde::{Deserialize, Serialize};

use super::sram::ALIGNMENTS;
use super::{Agent, AgentError, RAAP_DOMAIN, Result};

/// A window of the shared SRAM, as its peers see it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Region {
    pub rkey: u32,
    /// The address of its first byte.
    pub address: u64,
    pub length: u32,
    /// Only queue pairs of this protection domain reach it.
    pub domain: u16,
    pub read: bool,
    pub write: bool,
    pub atomic: bool,
}

impl Region {
    /// A region of domain 0, with every right.
    pub fn new(rkey: u32, address: u64, length: u32) -> Self {
        Self { rkey, address, length, domain: 0, read: true, write: true, atomic: true }
    }

    pub(super) fn check(&self) -> Result<()> {
        let last = self.length.checked_sub(1);
        let last = last.ok_or(AgentError::OutOfRange("a region's length", "at least 1"))?;
        if self.address.checked_add(last.into()).is_none() {
            return Err(AgentError::OutOfRange("a region's last address", "below 2^64"));
        }
        match self.domain {
            RAAP_DOMAIN => Err(AgentError::OutOfRange("a region's domain", "below 65535")),
            _ => Ok(()),
        }
    }
}

/// A region that the node has.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Placed {
    pub region: Region,
    index: u32,
    sram_offset: u32,
}

impl<B: RegisterBus + ?Sized> Agent<B> {
    /// Gives a region the lowest free place in the SRAM, and tells its offset there. It holds what
    /// that place last held, which is zeros after a reset.
    pub fn add_region(&mut self, region: &Region) -> Result<u32> {
        self.add_region_aligned(region, &ALIGNMENTS)
    }

    /// Lets clients READ [`PROBE`], unless they can already. It takes the last region, and the
    /// highest SRAM that this agent has never given out. On a node that outlives its agents, call
    /// it first: it then has the same place every time, so that nothing is ever written there.
    pub fn offer_probe(&mut self) -> Result<()> {
        let RemoteBuffer { address, rkey, length } = PROBE;
        match self.books.regions.get(&rkey) {
            Some(placed) if placed.region.domain == RAAP_DOMAIN => return Ok(()),
            Some(_) => return Err(AgentError::RkeyInUse(rkey)),
            None => {}
        }
        let (domain, write, atomic) = (RAAP_DOMAIN, false, false);
        let region = Region { domain, write, atomic, ..Region::new(rkey, address, length) };
        self.add_untouched_region(region)
    }

    pub(super) fn add_untouched_region(&mut self, region: Region) -> Result<()> {
        let Region { rkey, length, .. } = region;
        let is_free = |index: &u32| self.books.regions.values().all(|other| other.index != *index);
        let index = (0..self.sizes.regions).rfind(is_free);
        let index = index.ok_or(AgentError::OutOfRegions(self.sizes.regions))?;
        let placed = Placed { region, index, sram_offset: self.sram.take_untouched(length)? };
        self.books.regions.insert(rkey, placed);
        self.record_fixtures()?;
        self.write_region(placed)
    }

    /// Makes the node refuse an rkey, and frees its place. A message that has begun goes on, so
    /// close the queue pairs that use the region before that place is given to another domain.
    pub fn remove_region(&mut self, rkey: u32) -> Result<()> {
        let placed = *self.books.regions.get(&rkey).ok_or(AgentError::UnknownRegion(rkey))?;
        let region = Region { read: false, write: false, atomic: false, ..placed.region };
        self.write_region(Placed { region, ..placed })?;
        self.books.regions.remove(&rkey);
        self.sram.give_back(placed.sram_offset);
        self.record_fixtures()
    }

    pub(super) fn add_region_aligned(
        &mut self,
        region: &Region,
        alignments: &[u32],
    ) -> Result<u32> {
        region.check()?;
        if self.books.regions.contains_key(&region.rkey) {
            return Err(AgentError::RkeyInUse(region.rkey));
        }
        let is_free = |index: &u32| self.books.regions.values().all(|other| other.index != *index);
        let index = (0..self.sizes.regions).find(is_free);
        let index = index.ok_or(AgentError::OutOfRegions(self.sizes.regions))?;
        let sram_offset = self.sram.take_low(region.address, region.length, alignments)?;
        let placed = Placed { region: *region, index, sram_offset };
        self.books.regions.insert(region.rkey, placed);
        self.record_fixtures()?;
        self.write_region(placed).map(|()| sram_offset)
    }

    pub(super) fn write_region(
        &mut self,
        Placed { region, index, sram_offset }: Placed,
    ) -> Result<()> {
        let Region { rkey, address, length, domain, read, write, atomic } = region;
        let region = map::Region { address, length, sram_offset, domain, read, write, atomic };
        Ok(self.bus.command(map::REGION, RegionCommand { index, rkey, region })?)
    }
}
