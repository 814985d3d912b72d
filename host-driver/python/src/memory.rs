//! Python's buffers, as memory that can be lent to a node.

#![allow(unsafe_code, reason = "the buffer protocol gives a pointer and a length")]

use std::ptr::NonNull;
use std::sync::mpsc::{self, Receiver, Sender};
use std::sync::{LazyLock, Mutex};

use dpu_host_driver::Buffer;
use pyo3::buffer::PyUntypedBuffer;
use pyo3::exceptions::{PyMemoryError, PyTypeError};
use pyo3::prelude::*;

/// Exports that have ended. Releasing one takes the GIL, and they end under a connection's lock.
static ENDED: LazyLock<(Sender<PyUntypedBuffer>, Mutex<Receiver<PyUntypedBuffer>>)> =
    LazyLock::new(|| {
        let (sender, receiver) = mpsc::channel();
        (sender, receiver.into())
    });

/// While this lives, Python can neither free nor resize the object's memory.
struct Export {
    view: Option<PyUntypedBuffer>,
    ended: Sender<PyUntypedBuffer>,
}

impl Export {
    fn of(object: &Bound<PyAny>) -> PyResult<Self> {
        let view = PyUntypedBuffer::get(object)?;
        if !view.is_c_contiguous() {
            return Err(PyTypeError::new_err("the buffer is not contiguous"));
        }
        Ok(Self { view: Some(view), ended: ENDED.0.clone() })
    }

    fn view(&self) -> &PyUntypedBuffer {
        self.view.as_ref().expect("it is taken only by drop")
    }

    fn bytes(&self) -> NonNull<[u8]> {
        // Only an empty buffer may have no address.
        let start = NonNull::new(self.view().buf_ptr().cast()).unwrap_or(NonNull::dangling());
        NonNull::slice_from_raw_parts(start, self.view().len_bytes())
    }
}

impl AsRef<[u8]> for Export {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the export is contiguous, and keeps its bytes in place. The manual forbids
        // changing a buffer that a request holds.
        unsafe { self.bytes().as_ref() }
    }
}

impl AsMut<[u8]> for Export {
    fn as_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above, and `writable` lets no read-only export get here.
        unsafe { self.bytes().as_mut() }
    }
}

impl Drop for Export {
    fn drop(&mut self) {
        self.view.take().into_iter().for_each(|view| drop(self.ended.send(view)));
    }
}

pub fn readable(object: &Bound<PyAny>) -> PyResult<Buffer> {
    Export::of(object).map(Buffer::read_only)
}

pub fn writable(object: &Bound<PyAny>) -> PyResult<Buffer> {
    match Export::of(object)? {
        export if export.view().readonly() => {
            Err(PyTypeError::new_err("a read-only buffer cannot take an output"))
        }
        export => Ok(Buffer::new(export)),
    }
}

/// Memory of the library's own, for a result that becomes `bytes`.
pub fn room(length: usize) -> PyResult<Buffer> {
    // `vec!` would end the process. It follows, because it alone leaves the pages untouched.
    let failed = |_| PyMemoryError::new_err(format!("no memory for an output of {length} bytes"));
    Vec::<u8>::new().try_reserve_exact(length).map_err(failed)?;
    Ok(vec![0; length].into())
}

/// Gives Python back the buffers that no request holds any more.
pub fn release_ended(py: Python) {
    // A release can run any Python code, so the lock is given up first.
    let ended = ENDED.1.lock().map(|receiver| Vec::from_iter(receiver.try_iter()));
    ended.into_iter().flatten().for_each(|view| view.release(py));
}
