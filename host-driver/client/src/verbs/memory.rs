//! Registrations: for one request, or standing for as long as a buffer lives.

use std::collections::BTreeMap;
use std::ffi::c_uint;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::{Duration, Instant};

use super::abi::{
    IBV_ACCESS_LOCAL_WRITE, IBV_ACCESS_REMOTE_ATOMIC, IBV_ACCESS_REMOTE_READ,
    IBV_ACCESS_REMOTE_WRITE, ibv_sge,
};
use super::objects::{Domain, MemoryRegion};
use crate::transport::{Access, RegisterError, TransportError};
use crate::{Buffer, DmaBuf, Rights, SharedMemory, lock};

/// How long a standing registration outlasts the latest request that read it.
const LATE_READS: Duration = Duration::from_millis(10);

/// The dma-buf whose offsets are meant; `None` for the addresses of the process.
type Space = Option<u64>;
/// A standing registration's space and rights, and where it starts and ends.
type Place = (Space, c_uint, usize, usize);

/// The registrations of one protection domain.
pub struct Memory {
    domain: Arc<Domain>,
    /// Each lasts until the last buffer that was registered so is dropped.
    standing: Mutex<BTreeMap<Place, Weak<Standing>>>,
}

struct Standing {
    region: Arc<MemoryRegion>,
    /// When the latest request that had it as its input ended.
    read_at: Mutex<Option<Instant>>,
}

/// A late copy of a READ would end the connection if its rkey were gone. The memory cannot be kept
/// for it, since its owner is about to free it, so its owner waits instead.
impl Drop for Standing {
    fn drop(&mut self) {
        let rested = lock(&self.read_at).map_or(LATE_READS, |time| time.elapsed());
        thread::sleep(LATE_READS.saturating_sub(rested));
    }
}

/// A buffer that the node can reach. Its fields are dropped in this order.
pub struct Loan {
    pub region: Arc<MemoryRegion>,
    pub addresses: Range<usize>,
    pub buffer: Buffer,
}

impl Memory {
    pub fn new(domain: Arc<Domain>) -> Self {
        Self { domain, standing: Mutex::default() }
    }

    /// Lets the node reach `range` of `buffer`, through a standing registration if one covers it.
    pub fn lend(
        &self,
        mut buffer: Buffer,
        range: Range<usize>,
        access: Access,
    ) -> Result<Loan, RegisterError> {
        let found = addresses(&mut buffer, range, access).and_then(|addresses| {
            let region = match self.covering(space(&buffer), &addresses, access) {
                Some(standing) => standing.region.clone(),
                // An input cannot be copied, so only a standing registration would serve a late READ.
                None if buffer.dma_buf().is_some() => Err(TransportError::DmaBuf(match access {
                    Access::RemoteRead => "it is not registered as an input of this connection",
                    Access::RemoteWrite => "it is not registered as an output of this connection",
                }))?,
                // SAFETY: the loan owns the buffer, and drops the region first.
                None => unsafe { self.register(addresses.clone(), access)? },
            };
            Ok((region, addresses))
        });
        match found {
            Ok((region, addresses)) => Ok(Loan { region, addresses, buffer }),
            Err(cause) => Err(RegisterError { cause, buffer }),
        }
    }

    /// Lets the node reach all of `memory`. Its accesses have no completions that could order them,
    /// so PCIe must not reorder them.
    pub fn share(&self, memory: &SharedMemory, wanted: Rights) -> Result<Loan, TransportError> {
        let flags = [
            (Rights::READ, rights(Access::RemoteRead)),
            (Rights::WRITE, rights(Access::RemoteWrite)),
            (Rights::ATOMIC, IBV_ACCESS_REMOTE_ATOMIC | IBV_ACCESS_LOCAL_WRITE),
        ];
        let flags = flags.iter().filter(|it| wanted.contains(it.0)).fold(0, |all, it| all | it.1);
        let start = memory.as_ptr().expose_provenance();
        let addresses = start..start + memory.len();
        // SAFETY: the loan keeps the memory, whose owner expects it to change.
        let region =
            unsafe { MemoryRegion::with_options(&self.domain, addresses.clone(), flags, 0) };
        let region = region.map_err(|cause| pinning(memory.len(), cause))?;
        Ok(Loan { region: region.into(), addresses, buffer: memory.keeper() })
    }

    /// Registers all of `buffer` until it is dropped or unwrapped.
    pub fn keep(&self, buffer: &mut Buffer, access: Access) -> Result<(), TransportError> {
        let whole = 0..buffer.len();
        let addresses = addresses(buffer, whole, access)?;
        if addresses.is_empty() {
            return Ok(());
        }
        let place = (space(buffer), rights(access), addresses.start, addresses.end);
        let same = lock(&self.standing).get(&place).and_then(Weak::upgrade);
        let standing = match same {
            Some(standing) => standing,
            None => Arc::new(Standing {
                region: match buffer.dma_buf() {
                    Some(memory) => self.register_dma_buf(memory, access)?,
                    // SAFETY: the buffer drops the region before its memory. A loan may hold the
                    // region for longer, but it holds a part of the same memory too.
                    None => unsafe { self.register(addresses, access)? },
                },
                read_at: Mutex::default(),
            }),
        };
        let mut all = lock(&self.standing);
        if all.len().is_power_of_two() {
            all.retain(|_, standing| standing.strong_count() > 0);
        }
        all.insert(place, Arc::downgrade(&standing));
        buffer.attach(standing);
        Ok(())
    }

    /// Whether `bytes` lie in a standing registration with this right.
    pub fn stands(&self, bytes: &[u8], access: Access) -> bool {
        let start = bytes.as_ptr().addr();
        self.covering(None, &(start..start + bytes.len()), access).is_some()
    }

    /// Notes that the node has no more use for a loan, late copies of its READs aside.
    pub fn note_end(&self, loan: &Loan) {
        if let Some(standing) =
            self.covering(space(&loan.buffer), &loan.addresses, Access::RemoteRead)
        {
            *lock(&standing.read_at) = Some(Instant::now());
        }
    }

    /// The nearest registration below is the one, unless registrations overlap.
    fn covering(
        &self,
        space: Space,
        wanted: &Range<usize>,
        access: Access,
    ) -> Option<Arc<Standing>> {
        let (all, rights) = (lock(&self.standing), rights(access));
        let below =
            all.range((space, rights, 0, 0)..=(space, rights, wanted.start, usize::MAX)).rev();
        below.filter(|((.., end), _)| wanted.end <= *end).find_map(|(_, it)| it.upgrade())
    }

    fn register_dma_buf(
        &self,
        memory: &DmaBuf,
        access: Access,
    ) -> Result<Arc<MemoryRegion>, TransportError> {
        let region =
            MemoryRegion::of_dma_buf(&self.domain, memory.file(), memory.offsets(), rights(access));
        region.map(Arc::new).map_err(|cause| {
            match cause.kind() == io::ErrorKind::Unsupported
                || cause.raw_os_error() == Some(libc::EPROTONOSUPPORT)
            {
                true => TransportError::DmaBuf(
                    "that takes Linux 5.12, rdma-core 34, and a NIC whose driver supports it",
                ),
                false => TransportError::Device(cause),
            }
        })
    }

    /// # Safety
    ///
    /// As for [`MemoryRegion::new`].
    unsafe fn register(
        &self,
        addresses: Range<usize>,
        access: Access,
    ) -> Result<Arc<MemoryRegion>, TransportError> {
        let bytes = addresses.len();
        // SAFETY: the caller's.
        let region = unsafe { MemoryRegion::new(&self.domain, addresses, rights(access)) };
        region.map(Arc::new).map_err(|cause| pinning(bytes, cause))
    }
}

/// Verbs allow remote writing only together with local writing.
fn rights(access: Access) -> c_uint {
    match access {
        Access::RemoteRead => IBV_ACCESS_REMOTE_READ,
        Access::RemoteWrite => IBV_ACCESS_REMOTE_WRITE | IBV_ACCESS_LOCAL_WRITE,
    }
}

fn space(buffer: &Buffer) -> Space {
    buffer.dma_buf().map(DmaBuf::id)
}

fn addresses(
    buffer: &mut Buffer,
    range: Range<usize>,
    access: Access,
) -> Result<Range<usize>, TransportError> {
    let (start, length) = match (buffer.dma_buf().map(DmaBuf::offsets), access) {
        (Some(offsets), _) => (offsets.start, offsets.len()),
        (None, Access::RemoteRead) => {
            let bytes: &[u8] = buffer;
            (bytes.as_ptr().expose_provenance(), bytes.len())
        }
        (None, Access::RemoteWrite) => {
            let bytes = buffer.bytes_mut().ok_or(TransportError::ReadOnly)?;
            (bytes.as_mut_ptr().expose_provenance(), bytes.len())
        }
    };
    if range.start > range.end || range.end > length {
        return Err(TransportError::BadRange(range, length));
    }
    Ok(start + range.start..start + range.end)
}

/// Zeroed memory of the transport's own, which no peer can reach.
pub struct Scratch {
    region: MemoryRegion,
    pub bytes: Vec<u8>,
}

impl Scratch {
    pub fn new(
        domain: &Arc<Domain>,
        length: usize,
        rights: c_uint,
    ) -> Result<Self, TransportError> {
        let mut bytes = vec![0; length];
        let start = bytes.as_mut_ptr().expose_provenance();
        // SAFETY: the region is dropped before the bytes.
        let region = unsafe { MemoryRegion::new(domain, start..start + length, rights) };
        Ok(Self { region: region.map_err(|cause| pinning(length, cause))?, bytes })
    }

    pub fn entry(&self, offset: usize, length: usize) -> ibv_sge {
        let addr = (self.region.addresses.start + offset) as u64;
        ibv_sge { addr, length: length as u32, lkey: self.region.lkey }
    }
}

/// Explains the failure of a call that pins about this many bytes.
pub fn pinning(bytes: usize, cause: io::Error) -> TransportError {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: `limit` is the place for the result.
    unsafe { libc::getrlimit(libc::RLIMIT_MEMLOCK, &mut limit) };
    match (cause.raw_os_error(), limit.rlim_cur) {
        (_, libc::RLIM_INFINITY) => TransportError::Device(cause),
        (Some(libc::ENOMEM), limit) | (Some(libc::EPERM), limit @ 0) => {
            TransportError::MemoryLock { bytes, limit }
        }
        _ => TransportError::Device(cause),
    }
}
