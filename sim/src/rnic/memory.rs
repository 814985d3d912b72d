//! The registered memory of one protection domain.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::ops::Range;

use dpu_client_core::transport::{Access, Region, RegisterError, TransportError};
use dpu_client_core::{Buffer, DeviceView, Rights};

use super::Violation;
use crate::wire::Reth;

/// Hands out the names of an RNIC's regions.
///
/// They are invented, because real addresses would differ from run to run. They are not reused
/// and differ between RNICs, so that a node which mixes two up is caught.
pub(super) struct RegionNames {
    next_address: u64,
    next_rkey: u32,
}

impl RegionNames {
    const PAGE: u64 = 4096;

    pub fn new(ip: Ipv4Addr) -> Self {
        let salt = ip.to_bits();
        Self {
            next_address: 0x7f00_0000_0000 + (u64::from(salt & 0xffff) << 24),
            next_rkey: salt.reverse_bits(),
        }
    }

    /// Names `range` of a buffer that starts on a page boundary, with a guard page behind it.
    fn next(&mut self, range: &Range<usize>) -> Region {
        self.next_rkey = self.next_rkey.wrapping_add(1);
        let region = Region::new(self.next_address + range.start as u64, self.next_rkey);
        self.next_address += (range.end as u64).next_multiple_of(Self::PAGE) + Self::PAGE;
        region
    }
}

#[derive(Default)]
pub(super) struct Memory {
    by_rkey: BTreeMap<u32, Registration>,
    /// What the peer has written, if another process must be told: rkeys, and bytes of their regions.
    pub journal: Option<Vec<(u32, Range<usize>)>>,
}

struct Registration {
    buffer: Buffer,
    range: Range<usize>,
    address: u64,
    rights: Rights,
    /// The owner sees what is written at once, and needs no journal.
    is_shared: bool,
}

impl Memory {
    pub fn register(
        &mut self,
        names: &mut RegionNames,
        mut buffer: Buffer,
        range: Range<usize>,
        rights: &[Access],
    ) -> Result<Region, RegisterError> {
        if buffer.get(range.clone()).is_none() {
            return Err(RegisterError {
                cause: TransportError::BadRange(range, buffer.len()),
                buffer,
            });
        }
        if rights.contains(&Access::RemoteWrite) && buffer.bytes_mut().is_none() {
            return Err(RegisterError { cause: TransportError::ReadOnly, buffer });
        }
        let region = names.next(&range);
        let rights = rights.iter().fold(Rights::NONE, |all, access| match access {
            Access::RemoteRead => all | Rights::READ,
            Access::RemoteWrite => all | Rights::WRITE,
        });
        let (address, is_shared) = (region.address, false);
        self.by_rkey
            .insert(region.rkey, Registration { buffer, range, address, rights, is_shared });
        Ok(region)
    }

    pub fn share(&mut self, names: &mut RegionNames, view: DeviceView, rights: Rights) -> Region {
        let (range, buffer) = (0..view.0.len(), Buffer::new(view));
        let region = names.next(&range);
        let (address, is_shared) = (region.address, true);
        self.by_rkey
            .insert(region.rkey, Registration { buffer, range, address, rights, is_shared });
        region
    }

    pub fn deregister(&mut self, region: Region) -> Option<Buffer> {
        self.contents(&region)?;
        self.by_rkey.remove(&region.rkey).map(|registration| registration.buffer)
    }

    /// The registered bytes, if the region is one of this domain's.
    pub fn contents(&self, region: &Region) -> Option<&[u8]> {
        let Registration { buffer, range, address, .. } = self.by_rkey.get(&region.rkey)?;
        (*address == region.address).then(|| &buffer[range.clone()])
    }

    pub fn is_empty(&self) -> bool {
        self.by_rkey.is_empty()
    }

    /// The same, for the host to change.
    pub fn contents_mut(&mut self, region: &Region) -> Option<&mut [u8]> {
        self.contents(region)?;
        let Registration { buffer, range, .. } = self.by_rkey.get_mut(&region.rkey)?;
        Some(&mut buffer.bytes_mut()?[range.clone()])
    }

    pub fn knows(&self, rkey: u32) -> bool {
        self.by_rkey.contains_key(&rkey)
    }

    /// The bytes that a READ names. An empty access needs no valid rkey.
    pub fn readable(&self, reth: Reth) -> Result<&[u8], Violation> {
        if reth.length == 0 {
            return Ok(&[]);
        }
        let registration = self.by_rkey.get(&reth.rkey).ok_or(Violation::Rkey)?;
        Ok(&registration.buffer[registration.locate(reth, Rights::READ)?])
    }

    /// The bytes that a WRITE names. An empty access needs no valid rkey.
    pub fn writable(&mut self, reth: Reth) -> Result<&mut [u8], Violation> {
        if reth.length == 0 {
            return Ok(&mut []);
        }
        let registration = self.by_rkey.get_mut(&reth.rkey).ok_or(Violation::Rkey)?;
        let range = registration.locate(reth, Rights::WRITE)?;
        Ok(&mut registration.buffer.bytes_mut().ok_or(Violation::Rights)?[range])
    }

    /// The word that an atomic names.
    pub fn word(&mut self, address: u64, rkey: u32) -> Result<&mut [u8; 8], Violation> {
        let registration = self.by_rkey.get_mut(&rkey).ok_or(Violation::Rkey)?;
        let range = registration.locate(Reth { address, rkey, length: 8 }, Rights::ATOMIC)?;
        let bytes = registration.buffer.bytes_mut().ok_or(Violation::Rights)?;
        bytes[range].first_chunk_mut().ok_or(Violation::Bounds)
    }

    /// Notes that the first `length` bytes of what `reth` names have been written.
    pub fn note_write(&mut self, reth: Reth, length: usize) {
        let Some(journal) = self.journal.as_mut().filter(|_| length > 0) else { return };
        let Registration { address, is_shared: false, .. } = self.by_rkey[&reth.rkey] else {
            return;
        };
        let start = (reth.address - address) as usize;
        match journal.last_mut() {
            Some((rkey, range)) if (*rkey, range.end) == (reth.rkey, start) => range.end += length,
            _ => journal.push((reth.rkey, start..start + length)),
        }
    }
}

impl Registration {
    fn locate(&self, reth: Reth, right: Rights) -> Result<Range<usize>, Violation> {
        if !self.rights.contains(right) {
            return Err(Violation::Rights);
        }
        let offset = reth.address.checked_sub(self.address).ok_or(Violation::Bounds)?;
        if offset.saturating_add(reth.length.into()) > self.range.len() as u64 {
            return Err(Violation::Bounds);
        }
        let start = self.range.start + offset as usize;
        Ok(start..start + reth.length as usize)
    }
}
