//! A stream socket of any family, as a library may use one.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use rustix::net::{RecvFlags, SendFlags, Shutdown, recv, send, shutdown};

use crate::fork;

/// Writing to it never raises SIGPIPE, which would kill a C program. It ends with its process, whatever
/// children that has.
pub struct Socket(OwnedFd);

impl Socket {
    pub fn new(stream: impl Into<OwnedFd>) -> Self {
        let stream = stream.into();
        fork::withhold(stream.as_raw_fd());
        Self(stream)
    }

    /// Ends it for the peer and for every thread.
    pub fn shut_down(&self) {
        // This fails only if the peer was first.
        let _ = shutdown(&self.0, Shutdown::Both);
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        fork::forget(self.0.as_raw_fd());
    }
}

impl AsFd for Socket {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Read for &Socket {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        Ok(recv(&self.0, bytes, RecvFlags::empty())?.0)
    }
}

impl Write for &Socket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        Ok(send(&self.0, bytes, SendFlags::NOSIGNAL)?)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
