//! Memory of a GPU, which C names by the addresses that the GPU's own API has for it.

use std::ffi::{c_int, c_void};
use std::io;
use std::ops::Range;
use std::os::fd::BorrowedFd;
use std::sync::{Arc, Weak};

use dpu_host_driver::DmaBuf;

use super::*;

/// As dpu_register, for `length` bytes from `offset` of the dma-buf `fd`, which is duplicated. The
/// requests of this connection then name them by the addresses from `memory` on, which the CPU never
/// follows: give the GPU's own pointer. A request that needs the CPU to read or write them fails
/// with DPU_ERROR_ARGUMENT. No GPU has tried this.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn dpu_register_dmabuf(
    connection: *mut dpu_connection,
    fd: c_int,
    offset: usize,
    memory: *mut c_void,
    length: usize,
    roles: u32,
    registration: *mut *mut dpu_registration,
) -> Status {
    // SAFETY: the caller's; the descriptor is not negative, and is only duplicated.
    guard(|| unsafe {
        let place = not_null(registration, "the place for the registration")?;
        place.write(ptr::null_mut());
        let handle = dpu_connection::get(connection)?;
        let addresses = Foreign::new(memory, length, "the memory")?.addresses();
        let end = offset.checked_add(length);
        let end = end.ok_or_else(|| Failure::argument(format!("the offset cannot be {offset}")))?;
        let file = match fd {
            ..0 => Err(io::Error::other("it is negative")),
            _ => BorrowedFd::borrow_raw(fd).try_clone_to_owned(),
        };
        let file =
            file.map_err(|cause| Failure::argument(format!("the fd cannot be {fd}: {cause}")))?;
        let dma_buf = Arc::new(DmaBuf::new(file, offset..end));

        let mut known = handle.dma_bufs.write().unwrap_or_else(PoisonError::into_inner);
        known.retain(|(_, other)| other.strong_count() > 0);
        if known.iter().any(|(other, _)| overlap(other, &addresses)) {
            return Err(Failure::argument("another dma-buf is registered at these addresses"));
        }
        let buffer = handle.register(DmaBuf::clone(&dma_buf).into(), roles)?;
        known.push((addresses, Arc::downgrade(&dma_buf)));
        place.write(Box::into_raw(Box::new(dpu_registration(Box::new((buffer, dma_buf))))));
        Ok(DPU_OK)
    })
}

/// A connection's, each by its addresses, for as long as its registration lasts.
pub(crate) type DmaBufs = Vec<(Range<usize>, Weak<DmaBuf>)>;

pub(crate) fn overlap(one: &Range<usize>, other: &Range<usize>) -> bool {
    one.start.max(other.start) < one.end.min(other.end)
}

impl dpu_connection {
    pub(crate) fn input(&self, memory: Foreign) -> Result<Buffer, Failure> {
        Ok(self.dma_buf_at(&memory)?.map_or_else(|| Buffer::read_only(memory), Buffer::from))
    }

    pub(crate) fn output(&self, memory: Foreign) -> Result<Buffer, Failure> {
        Ok(self.dma_buf_at(&memory)?.map_or_else(|| Buffer::new(memory), Buffer::from))
    }

    fn dma_buf_at(&self, memory: &Foreign) -> Result<Option<DmaBuf>, Failure> {
        let (wanted, known) = (memory.addresses(), self.dma_bufs.read());
        let known = known.unwrap_or_else(PoisonError::into_inner);
        let mut touched = known.iter().filter(|(addresses, _)| overlap(addresses, &wanted));
        let Some((start, whole)) = touched.find_map(|(at, it)| Some((at.start, it.upgrade()?)))
        else {
            return Ok(None);
        };
        let part =
            wanted.start.checked_sub(start).and_then(|at| whole.slice(at..wanted.end - start));
        part.map(Some).ok_or_else(|| Failure::argument("a buffer lies partly outside its dma-buf"))
    }
}
