//! One buffer that several requests use at once, each its own bytes.

#![allow(unsafe_code, reason = "the slices share an owner, which the compiler cannot follow")]

use std::ptr::NonNull;
use std::sync::{Arc, Mutex, PoisonError};

use super::loan::Loan;
use super::request::Part;
use crate::transport::Access;
use crate::{Buffer, lock};

/// A buffer whose bytes are out as slices. Nothing looks at it until the last of those has gone.
pub struct Sliced(Arc<Mutex<Loan>>);

struct Slice {
    bytes: NonNull<[u8]>,
    _owner: Arc<Mutex<Loan>>,
}

// SAFETY: it stands for a borrow of plain bytes, whose owner may move between threads.
unsafe impl Send for Slice {}

impl AsRef<[u8]> for Slice {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: the owner is alive and untouched, and no other slice has these bytes.
        unsafe { self.bytes.as_ref() }
    }
}

impl AsMut<[u8]> for Slice {
    fn as_mut(&mut self) -> &mut [u8] {
        // SAFETY: as above. Only a slice of bytes that were borrowed for writing is made writable.
        unsafe { self.bytes.as_mut() }
    }
}

impl Sliced {
    /// Cuts a loan into consecutive slices of these `lengths`, without a copy. Those for which it is
    /// too short, or lacks the `access`, are shorter or empty.
    pub fn cut(
        loan: Loan,
        access: Access,
        lengths: impl IntoIterator<Item = usize>,
    ) -> (Self, Vec<Buffer>) {
        let owner = Arc::new(Mutex::new(loan));
        let mut rest = match access {
            Access::RemoteRead => NonNull::from(lock(&owner).bytes().unwrap_or_default()),
            Access::RemoteWrite => NonNull::from(lock(&owner).bytes_mut().unwrap_or_default()),
        };
        let slice = |length: usize| {
            let (start, length) = (rest.cast::<u8>(), length.min(rest.len()));
            // SAFETY: that is within the bytes, or at their end.
            rest = NonNull::slice_from_raw_parts(unsafe { start.add(length) }, rest.len() - length);
            let bytes = NonNull::slice_from_raw_parts(start, length);
            let slice = Slice { bytes, _owner: owner.clone() };
            match access {
                Access::RemoteRead => Buffer::read_only(slice),
                Access::RemoteWrite => Buffer::new(slice),
            }
        };
        let slices = lengths.into_iter().map(slice).collect();
        (Self(owner), slices)
    }

    /// The buffer, if there was one, unless a slice is still out.
    pub fn rejoin(self) -> Option<Part> {
        Arc::into_inner(self.0)?.into_inner().unwrap_or_else(PoisonError::into_inner).unlent()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn middle() -> Loan {
        Loan::Unregistered(Part { buffer: vec![0; 7].into(), range: 1..6 })
    }

    #[test]
    fn slices_are_the_buffers_own_bytes_within_its_range() {
        let (whole, slices) = Sliced::cut(middle(), Access::RemoteWrite, [2, 0, 9, 1]);
        (1..).zip(slices).for_each(|(mark, mut slice)| slice.bytes_mut().unwrap().fill(mark));
        assert_eq!(*whole.rejoin().unwrap().buffer, [0, 1, 1, 3, 3, 3, 0]);
    }

    #[test]
    fn a_slice_that_is_withheld_keeps_the_buffer() {
        let (whole, mut slices) = Sliced::cut(middle(), Access::RemoteRead, [4]);
        assert!(whole.rejoin().is_none() && slices[0].bytes_mut().is_none());
        assert_eq!(*slices[0], [0; 4]);
    }
}
