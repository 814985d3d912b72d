//! Wakes a thread that sleeps on something else when a client arrives.

use std::io::{self, Read, Write};
use std::net::TcpListener;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use rustix::event::{PollFd, PollFlags, poll};

/// Watches a server's listeners from a thread of its own, which ends when this is dropped.
pub struct Doorbell {
    orders: UnixStream,
    is_armed: Arc<AtomicBool>,
}

impl Doorbell {
    pub(super) fn new(
        listeners: Vec<TcpListener>,
        ring: impl Fn() + Send + 'static,
    ) -> io::Result<Self> {
        let ((orders, mut inbox), is_armed) = (UnixStream::pair()?, Arc::<AtomicBool>::default());
        let flag = Arc::clone(&is_armed);
        thread::Builder::new().spawn(move || {
            while inbox.read_exact(&mut [0]).is_ok() {
                let sockets = listeners.iter().map(AsFd::as_fd).chain([inbox.as_fd()]);
                let watch = |socket| PollFd::from_borrowed_fd(socket, PollFlags::IN);
                // Ringing for nothing does no harm.
                let _ = poll(&mut Vec::from_iter(sockets.map(watch)), None);
                flag.store(false, Ordering::SeqCst);
                ring();
            }
        })?;
        Ok(Self { orders, is_armed })
    }

    /// Makes it ring once, as soon as a TCP connection waits to be accepted.
    pub fn arm(&mut self) {
        if !self.is_armed.swap(true, Ordering::SeqCst) {
            self.orders.write_all(&[0]).expect("the thread reads for as long as this lives");
        }
    }

    /// Whether it has yet to ring.
    pub fn is_armed(&self) -> bool {
        self.is_armed.load(Ordering::SeqCst)
    }
}
