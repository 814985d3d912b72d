//! The queues and memory behind one transport.

use std::collections::VecDeque;

use dpu_host_driver::transport::{Completion, UdPeer};

use super::memory::Memory;
use super::responder::Responder;
use crate::time::Picos;
use crate::wire::Psn;

/// InfiniBand reserves the lowest numbers.
const FIRST_QPN: u32 = 0x10;

/// One of the two queue pairs of a connection.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Service {
    Ud,
    Rc,
}

/// Names a queue pair within its RNIC.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Qp {
    pub connection: usize,
    pub service: Service,
}

impl Qp {
    pub fn ud(connection: usize) -> Self {
        Self { connection, service: Service::Ud }
    }

    pub fn rc(connection: usize) -> Self {
        Self { connection, service: Service::Rc }
    }

    pub fn number(self) -> u32 {
        FIRST_QPN + 2 * self.connection as u32 + self.service as u32
    }

    pub fn from_number(qpn: u32) -> Option<Self> {
        let offset = qpn.checked_sub(FIRST_QPN)? as usize;
        Some(if offset.is_multiple_of(2) { Self::ud(offset / 2) } else { Self::rc(offset / 2) })
    }
}

pub(super) struct Datagram {
    pub ready_at: Picos,
    pub peer: UdPeer,
    pub payload: Vec<u8>,
}

#[derive(Default)]
pub(super) struct Connection {
    pub memory: Memory,
    pub datagrams: VecDeque<Datagram>,
    pub datagram_psn: Psn,
    /// Present from `connect` on. It outlasts a fault, in order to send the NAK.
    pub responder: Option<Responder>,
    /// Whether the RC queue pair is in its error state.
    pub failed: bool,
    pub posted_receives: usize,
    /// Each with the time from which software can see it.
    pub completions: VecDeque<(Picos, Completion)>,
    /// For each [`Service`], whether its queue pair stands in line for the wire.
    pub in_line: [bool; 2],
}

impl Connection {
    /// Enters the error state, or flushes what was posted since.
    pub fn fail(&mut self, visible_at: Picos) {
        self.failed = true;
        let unused = std::mem::take(&mut self.posted_receives);
        self.completions.extend(std::iter::repeat_n((visible_at, Completion::Flushed), unused));
    }

    pub fn is_ready(&self, service: Service, now: Picos) -> bool {
        match service {
            Service::Ud => self.datagrams.front().is_some_and(|next| next.ready_at <= now),
            Service::Rc => self.responder.as_ref().is_some_and(|rc| rc.is_ready(now)),
        }
    }
}
