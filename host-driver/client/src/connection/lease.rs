//! The session with the agent, which a connection lasts as long as.

use std::sync::{Condvar, Mutex};
use std::time::{Duration, Instant};

use dpu_protocol::Control;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde_json::Value;

use super::session::{RESUME_INTERVAL, Session};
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
    /// Ends the pause between two attempts to resume.
    released: Condvar,
}

impl SharedSession {
    pub fn new(session: Session) -> Self {
        Self { session: session.into(), released: Condvar::new() }
    }
}

impl Lease for SharedSession {
    fn control(&self, call: &Control) -> Result<Value, ControlError> {
        lock(&self.session).control(call)
    }

    /// The node serves on while it has no agent, so there is no limit to the wait for the next one.
    fn hold(&self) -> ControlError {
        loop {
            let mut session = lock(&self.session);
            match session.keep_alive(Duration::ZERO).or_else(|_| session.resume().map(drop)) {
                Ok(()) => {}
                Err(_) if session.is_cut() => {
                    drop(self.released.wait_timeout(session, RESUME_INTERVAL));
                    continue;
                }
                Err(error) => return error,
            }
            let left = session.renewal_due().saturating_duration_since(Instant::now());
            let socket = session.socket();
            drop(session);
            // However this ends, the session is asked next what has happened.
            let left = Timespec::try_from(left).ok();
            let _ = poll(&mut [PollFd::new(&socket, PollFlags::IN)], left.as_ref());
        }
    }

    /// Waits for the answer, so that the tenant's quota has room for the next connection. An agent
    /// that gives none frees the connection when it finds the socket closed, or its lease over.
    fn release(&self) {
        let mut session = lock(&self.session);
        let _ = session.release();
        session.end(ControlError::Lost("the connection was given back".into()));
        self.released.notify_all();
    }
}
