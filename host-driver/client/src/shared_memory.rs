//! Memory that its owner and a node use at the same time.

#![allow(unsafe_code, reason = "the memory is mapped, and a device changes it")]

use std::fs::File;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
use std::os::unix::fs::FileExt;
use std::ptr::{self, NonNull};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::{fmt, io, slice};

use dpu_abi::raap::RemoteBuffer;

use crate::{Buffer, ConnectionError, TransportError};

/// Memory that can be exported. It starts as zeros, and clones are the same memory.
///
/// A [`Buffer`] is either its owner's or the node's. This is both's at once, so it hands out no plain
/// references: bytes are copied in and out, or reached as atomic [`words`](Self::words).
///
/// ```
/// # use dpu_client_core::SharedMemory;
/// # use std::sync::atomic::Ordering;
/// let memory = SharedMemory::new(4096)?;
/// memory.write(8, &7_u64.to_le_bytes());
/// assert_eq!(memory.words()[1].load(Ordering::Acquire), 7);
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone)]
pub struct SharedMemory(Arc<Mapping>);

/// What the agent must be told of memory that is shared.
#[derive(Clone, Copy, Debug)]
pub struct Share {
    pub credit: u16,
    pub buffer: RemoteBuffer,
}

#[derive(Debug, thiserror::Error)]
pub enum ShareError {
    #[error("an export takes one of the connection's credits, and cannot have its last")]
    LastCredit,
    #[error(transparent)]
    Ended(ConnectionError),
    #[error("cannot register the memory: {0}")]
    Transport(TransportError),
}

/// A file in memory, so that a simulator's RNIC can reach it too.
struct Mapping {
    file: File,
    start: NonNull<u8>,
    length: usize,
}

// SAFETY: the mapping belongs to no thread, and is reached only through atomics and system calls.
unsafe impl Send for Mapping {}
// SAFETY: likewise.
unsafe impl Sync for Mapping {}

impl SharedMemory {
    /// Allocates `length` bytes: at least one, and less than 4 GiB.
    pub fn new(length: usize) -> io::Result<Self> {
        if length == 0 || length >= u32::MAX as usize {
            let rule =
                format!("shared memory has at least a byte and less than 4 GiB, not {length}");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, rule));
        }
        let flags = libc::MFD_CLOEXEC | libc::MFD_ALLOW_SEALING;
        // SAFETY: the name ends with a zero, and the new descriptor is nobody else's.
        let file =
            unsafe { File::from_raw_fd(checked(libc::memfd_create(c"dpu".as_ptr(), flags))?) };
        file.set_len(length as u64)?;
        // SAFETY: the descriptor is open.
        checked(unsafe { libc::fcntl(file.as_raw_fd(), libc::F_ADD_SEALS, libc::F_SEAL_SHRINK) })?;
        Self::map(file)
    }

    fn map(file: File) -> io::Result<Self> {
        let (length, descriptor) = (file.metadata()?.len() as usize, file.as_raw_fd());
        // SAFETY: the descriptor is open.
        if checked(unsafe { libc::fcntl(descriptor, libc::F_GET_SEALS) })? & libc::F_SEAL_SHRINK
            == 0
        {
            return Err(io::Error::other("its pages could be taken away"));
        }
        let rights = libc::PROT_READ | libc::PROT_WRITE;
        // SAFETY: the kernel chooses a free place.
        let start =
            unsafe { libc::mmap(ptr::null_mut(), length, rights, libc::MAP_SHARED, descriptor, 0) };
        let start = NonNull::new(start.cast()).filter(|_| start != libc::MAP_FAILED);
        let start = start.ok_or_else(io::Error::last_os_error)?;
        Ok(Self(Arc::new(Mapping { file, start, length })))
    }

    /// How many bytes it has.
    #[expect(clippy::len_without_is_empty, reason = "it is never empty")]
    pub fn len(&self) -> usize {
        self.0.length
    }

    /// Copies bytes out, from `offset` on.
    ///
    /// # Panics
    ///
    /// If they reach beyond its end.
    pub fn read(&self, offset: usize, bytes: &mut [u8]) {
        self.check(offset, bytes.len());
        self.0.file.read_exact_at(bytes, offset as u64).expect("the bytes are in memory");
    }

    /// Copies bytes in, from `offset` on. A reader may see them change in any order.
    ///
    /// # Panics
    ///
    /// If they reach beyond its end.
    pub fn write(&self, offset: usize, bytes: &[u8]) {
        self.check(offset, bytes.len());
        self.0.file.write_all_at(bytes, offset as u64).expect("the machine has the memory");
    }

    /// A copy of all of it.
    pub fn to_vec(&self) -> Vec<u8> {
        let mut bytes = vec![0; self.len()];
        self.read(0, &mut bytes);
        bytes
    }

    /// Its whole words, which take no system call to reach. The node's atomics need not be atomic
    /// against the CPU's.
    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping starts a page, and lasts as long as `self`.
        unsafe { slice::from_raw_parts(self.as_ptr().cast(), self.len() / size_of::<u64>()) }
    }

    /// Its first byte, which starts a page.
    pub fn as_ptr(&self) -> *mut u8 {
        self.0.start.as_ptr()
    }

    pub(crate) fn descriptor(&self) -> RawFd {
        self.0.file.as_raw_fd()
    }

    /// A buffer that shows none of it, and keeps it alive.
    pub(crate) fn keeper(&self) -> Buffer {
        Buffer::read_only(Keeper { _memory: self.clone() })
    }

    #[track_caller]
    fn check(&self, offset: usize, count: usize) {
        let length = self.len();
        let fits = offset.checked_add(count).is_some_and(|end| end <= length);
        assert!(fits, "{count} bytes at {offset} do not lie in shared memory of {length}");
    }
}

impl fmt::Debug for SharedMemory {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SharedMemory({} bytes)", self.len())
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: nothing refers to it any more.
        unsafe { libc::munmap(self.start.as_ptr().cast(), self.length) };
    }
}

fn checked(result: libc::c_int) -> io::Result<libc::c_int> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) }
}

struct Keeper {
    _memory: SharedMemory,
}

impl AsRef<[u8]> for Keeper {
    fn as_ref(&self) -> &[u8] {
        &[]
    }
}

/// Shared memory as a simulated RNIC reaches it. As with any mapped file, the bytes may change
/// under a reader, who must only copy them.
pub struct DeviceView(pub SharedMemory);

impl DeviceView {
    /// The memory that another `process` of the same user has open under `descriptor`.
    pub fn of_process(process: i32, descriptor: RawFd) -> io::Result<Self> {
        let path = format!("/proc/{process}/fd/{descriptor}");
        SharedMemory::map(File::options().read(true).write(true).open(path)?).map(Self)
    }
}

impl AsRef<[u8]> for DeviceView {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the mapping lasts as long as `self`, and any bytes are valid.
        unsafe { slice::from_raw_parts(self.0.as_ptr(), self.0.len()) }
    }
}

impl AsMut<[u8]> for DeviceView {
    fn as_mut(&mut self) -> &mut [u8] {
        // SAFETY: likewise. A simulator has one thread, which keeps no such slice beyond a packet.
        unsafe { slice::from_raw_parts_mut(self.0.as_ptr(), self.0.len()) }
    }
}
