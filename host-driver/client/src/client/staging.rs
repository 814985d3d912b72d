//! Registered memory of the library's own, which stands in for a buffer that is lent for one
//! request. A block stays registered, and serves later requests too.
//!
//! Every such input is copied. A copy of a READ can reach the NIC after its request has ended: the
//! network may repeat or delay it, and a NIC may still be serving a resent one. If its rkey is no
//! longer valid by then, the NIC ends the connection. The caller's buffer cannot stay registered,
//! since the caller has it back.
//!
//! A short output is copied too, since that is quicker than two system calls.

mod share;

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use dpu_abi::raap::RemoteBuffer;

use crate::transport::{Access, Region, RegisterError, TransportError};
use crate::{Buffer, Rights, SharedMemory, Transport};

/// How long an idle block stays registered. InfiniBand's default lifetime of a packet is as long.
const LINGER: Duration = Duration::from_secs(1);
/// Memory is pinned by the page, so smaller blocks would save nothing.
const SMALLEST_BLOCK: usize = 4096;
/// A longer output is registered itself, which also spares the memlock limit.
pub const LONGEST_STAGED_OUTPUT: usize = 16 << 10;

pub struct Block {
    pub region: Region,
    pub access: Access,
    capacity: usize,
}

/// A transport, and the blocks that are registered with it.
pub(super) struct Staging<T: ?Sized> {
    pub transport: Box<T>,
    /// Those that no request is using, which hold only zeros: by right and capacity, each with when
    /// it became idle. The latest is last, and is used first, so that those not needed grow old.
    idle: BTreeMap<(Access, usize), Vec<(Duration, Block)>>,
    /// Shared memory, by its credit; and what was shared until some time, for the sake of late READs.
    shared: BTreeMap<u16, Region>,
    unshared: Vec<(Duration, Region)>,
    tidy_at: Option<Duration>,
}

impl<T: Transport + ?Sized> Staging<T> {
    pub fn new(transport: Box<T>) -> Self {
        let (idle, shared, unshared) = Default::default();
        Self { transport, idle, shared, unshared, tidy_at: None }
    }

    /// A block that starts with `bytes`.
    pub fn copy(&mut self, bytes: &[u8], access: Access) -> Result<Block, TransportError> {
        let capacity = capacity_for(bytes.len());
        let mut fitting =
            self.idle.range_mut((access, capacity)..=(access, capacity.saturating_mul(2)));
        if let Some((_, block)) = fitting.find_map(|(_, blocks)| blocks.pop()) {
            self.transport
                .edit(&block.region, bytes.len(), &mut |room| room.copy_from_slice(bytes))?;
            return Ok(block);
        }
        let mut copy = Vec::with_capacity(capacity);
        copy.extend_from_slice(bytes);
        copy.resize(capacity, 0);
        let region = self.register(copy.into(), 0..capacity, access);
        Ok(Block { region: region.map_err(|refusal| refusal.cause)?, access, capacity })
    }

    /// Keeps a block, after wiping its first `length` bytes. `save` sees them first.
    pub fn take_back(
        &mut self,
        block: Block,
        length: usize,
        mut save: impl FnMut(&[u8]),
        now: Duration,
    ) -> Result<(), TransportError> {
        self.transport.edit(&block.region, length, &mut |room| {
            save(room);
            room.fill(0);
        })?;
        self.idle.entry((block.access, block.capacity)).or_default().push((now, block));
        self.tidy_at.get_or_insert(now.saturating_add(LINGER));
        Ok(())
    }

    /// Registers any buffer. If the memlock limit stands in its way, the longest idle blocks go.
    pub fn register(
        &mut self,
        mut buffer: Buffer,
        range: Range<usize>,
        access: Access,
    ) -> Result<Region, RegisterError> {
        loop {
            let refusal = match self.transport.register(buffer, range.clone(), access) {
                Err(refusal @ RegisterError { cause: TransportError::MemoryLock { .. }, .. }) => {
                    refusal
                }
                other => return other,
            };
            if !self.give_way() {
                return Err(refusal);
            }
            buffer = refusal.buffer;
        }
    }

    /// Registers `memory` for as long as `credit` stands for it. Idle blocks give way to it too.
    pub fn share(
        &mut self,
        credit: u16,
        memory: &SharedMemory,
        rights: Rights,
    ) -> Result<RemoteBuffer, TransportError> {
        let region = loop {
            match self.transport.share(memory, rights) {
                Err(TransportError::MemoryLock { .. }) if self.give_way() => {}
                outcome => break outcome?,
            }
        };
        let (address, rkey) = (region.address, region.rkey);
        self.shared.insert(credit, region);
        Ok(RemoteBuffer { address, rkey, length: memory.len() as u32 })
    }

    /// Lets that registration linger as an idle block does, and tells whether there was one.
    pub fn unshare(&mut self, credit: u16, now: Duration) -> bool {
        let Some(region) = self.shared.remove(&credit) else { return false };
        self.unshared.push((now, region));
        self.tidy_at.get_or_insert(now.saturating_add(LINGER));
        true
    }

    /// Releases the longest idle blocks, and tells whether there were any.
    pub fn give_way(&mut self) -> bool {
        self.longest_idle_since().inspect(|&since| self.release(since)).is_some()
    }

    /// When a block is next due to be released.
    pub fn tidy_at(&self) -> Option<Duration> {
        self.tidy_at
    }

    /// Releases the blocks that no late READ can reach any more.
    pub fn tidy(&mut self, now: Duration) {
        if self.tidy_at.is_some_and(|due| due <= now) {
            self.release(now - LINGER);
        }
    }

    /// Releases the blocks that have been idle since `time`, or longer. At the end of time, which is
    /// that of the connection, shared memory goes too.
    pub fn release(&mut self, time: Duration) {
        let shared = self.shared.extract_if(.., |_, _| time == Duration::MAX).map(|it| it.1);
        let unshared = self.unshared.extract_if(.., |it| it.0 <= time).map(|it| it.1);
        shared.chain(unshared).for_each(|region| drop(self.transport.deregister(region)));
        self.idle.retain(|_, blocks| {
            let old = blocks.partition_point(|&(since, _)| since <= time);
            // A block that the device withholds is lost, but holds nothing.
            blocks
                .drain(..old)
                .for_each(|(_, block)| drop(self.transport.deregister(block.region)));
            !blocks.is_empty()
        });
        self.tidy_at = self.longest_idle_since().map(|since| since.saturating_add(LINGER));
    }

    fn longest_idle_since(&self) -> Option<Duration> {
        let blocks = self.idle.values().filter_map(|blocks| Some(blocks.first()?.0));
        blocks.chain(self.unshared.first().map(|it| it.0)).min()
    }
}

/// Rounds up by an eighth at most, so that inputs of similar lengths share blocks.
fn capacity_for(length: usize) -> usize {
    length.next_multiple_of((length.next_power_of_two() / 16).max(SMALLEST_BLOCK))
}
