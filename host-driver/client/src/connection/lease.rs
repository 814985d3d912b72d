//! The session with the agent, which a connection lasts as long as.

use std::io;
use std::os::fd::AsFd;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use dpu_protocol::Control;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde_json::Value;

use crate::connection::Session;
use crate::socket::Socket;
use crate::{ControlError, lock};

/// What a connection needs of its agent, from several threads at once.
pub trait Lease: Send + Sync {
    /// Makes a control call.
    fn control(&self, call: &Control) -> Result<Value, ControlError>;

    /// Renews the lease until it ends, and tells why it did.
    fn hold(&self) -> ControlError;

    /// Gives the connection back, which ends the lease.
    fn release(&self);
}

pub struct SharedSession {
    session: Mutex<Session>,
    /// The session's socket, which is watched without the lock.
    socket: Socket,
}

impl SharedSession {
    pub fn new(session: Session) -> io::Result<Self> {
        let socket = Socket::new(session.as_fd().try_clone_to_owned()?);
        Ok(Self { socket, session: session.into() })
    }
}

impl Lease for SharedSession {
    fn control(&self, call: &Control) -> Result<Value, ControlError> {
        lock(&self.session).control(call)
    }

    fn hold(&self) -> ControlError {
        loop {
            let mut session = lock(&self.session);
            if let Err(error) = session.keep_alive(Duration::ZERO) {
                return error;
            }
            let left = session.renewal_due().saturating_duration_since(Instant::now());
            drop(session);
            // However this ends, the session is asked next what has happened.
            let left = Timespec::try_from(left).ok();
            let _ = poll(&mut [PollFd::new(&self.socket, PollFlags::IN)], left.as_ref());
        }
    }

    /// Waits for the answer, so that the tenant's quota has room for the next connection. An agent
    /// that gives none frees the connection when it finds the socket closed.
    fn release(&self) {
        let _ = lock(&self.session).release();
        self.socket.shut_down();
    }
}
