//! Memory of another device, such as a GPU, which the NIC reaches and the CPU does not.

use std::fmt;
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use crate::{TransportError, lock};

/// Bytes of a Linux dma-buf, such as a GPU's driver exports. **No GPU has tried this.**
///
/// It becomes a [`Buffer`](crate::Buffer), which must be registered with the connection before a
/// request takes it. The library never touches the bytes, so clones and slices may be lent to several
/// requests at once. They all share its registrations, which end when the last is dropped.
#[derive(Clone)]
pub struct DmaBuf {
    shared: Arc<Shared>,
    /// From the start of the file.
    offsets: Range<usize>,
}

struct Shared {
    /// Standing registrations, which end before the file is closed.
    attached: Mutex<Vec<Arc<dyn Send + Sync>>>,
    file: OwnedFd,
    id: u64,
}

impl DmaBuf {
    /// The bytes of `file` at `offsets`. The NIC's driver checks both when they are registered.
    pub fn new(file: impl Into<OwnedFd>, offsets: Range<usize>) -> Self {
        static MADE: AtomicU64 = AtomicU64::new(0);
        let id = MADE.fetch_add(1, Ordering::Relaxed);
        let shared = Arc::new(Shared { attached: Mutex::default(), file: file.into(), id });
        Self { shared, offsets: offsets.start..offsets.start + offsets.len() }
    }

    /// The part of its bytes at `range`, if it has that.
    pub fn slice(&self, range: Range<usize>) -> Option<Self> {
        let start = self.offsets.start;
        (range.start <= range.end && range.end <= self.offsets.len()).then(|| Self {
            shared: self.shared.clone(),
            offsets: start + range.start..start + range.end,
        })
    }

    /// Tells it from every other that was made, but not from its clones and slices.
    pub(crate) fn id(&self) -> u64 {
        self.shared.id
    }

    pub(crate) fn offsets(&self) -> Range<usize> {
        self.offsets.clone()
    }

    pub(crate) fn file(&self) -> BorrowedFd<'_> {
        self.shared.file.as_fd()
    }

    pub(crate) fn attach(&self, registration: Arc<dyn Send + Sync>) {
        let mut attached = lock(&self.shared.attached);
        if !attached.iter().any(|other| Arc::ptr_eq(other, &registration)) {
            attached.push(registration);
        }
    }
}

impl fmt::Debug for DmaBuf {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "DmaBuf({:?})", self.offsets)
    }
}

pub(crate) const UNREADABLE: TransportError =
    TransportError::DmaBuf("this request needs the CPU to read or write its bytes");
pub(crate) const NO_DEVICE: TransportError =
    TransportError::DmaBuf("only an RDMA device reaches one, and a simulated NIC does not");
