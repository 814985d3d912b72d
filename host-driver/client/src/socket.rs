//! A stream socket of any family, as a library may use one.

use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use rustix::net::{RecvFlags, SendFlags, Shutdown, recv, send, shutdown};

/// Writing to it never raises SIGPIPE, which would kill a C program.
pub struct Socket(OwnedFd);

impl Socket {
    pub fn new(stream: impl Into<OwnedFd>) -> Self {
        Self(stream.into())
    }

    /// Ends it for the peer and for every thread, even if the child of a `fork` has a copy.
    pub fn shut_down(&self) {
        // This fails only if the peer was first.
        let _ = shutdown(&self.0, Shutdown::Both);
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
